"""Numbers, collections and the order of evaluation, where machine code easily parts from Python."""

import math
import sys
import traceback

import numpy as np
import pytest

import packed
from packed import PackedObject, u32, u64
from tests.jit.agreement import outcome, require_same, same_outcome, same_output

pytest.importorskip("llvmlite")

pytestmark = pytest.mark.compiled


class Stock(PackedObject):
    count: u32 = 0
    serial: u64 = 2**63 + 1
    note: str | None = None


def test_an_unsigned_field_cannot_go_below_zero():
    def take(stock, count):
        stock.count -= count

    assert same_outcome(take, Stock(5), 10) is OverflowError


def test_a_square_past_64_bits_raises():
    def squared(stock):
        return stock.count * stock.count

    stock = Stock(4_000_000_000)
    assert squared(stock) >= 2**63
    assert outcome(packed.jit(squared), stock) is OverflowError


def test_nan_is_no_integer():
    assert same_outcome(lambda x: int(x), math.nan) is ValueError


def test_a_negative_number_has_no_square_root():
    assert same_outcome(lambda x: math.sqrt(x), -1.0) is ValueError


def test_a_large_u64_in_a_set():
    def serials(stock):
        found = {1}
        found.add(stock.serial)
        return sorted(found)

    assert same_outcome(serials, Stock()) == [1, 2**63 + 1]


def test_a_large_u64_in_a_dict():
    def serials(stock):
        found = {1: 0}
        found[stock.serial] = 1
        return list(found)

    assert same_outcome(serials, Stock()) == [1, 2**63 + 1]


def test_a_range_longer_than_the_largest_integer():
    def passes(stop):
        count = 0
        for i in range(-5, stop):
            if i == 3:
                break
            count += 1
        return count

    assert same_outcome(passes, sys.maxsize) == 8


def test_the_truth_of_a_string_or_none():
    def has_text(is_given):
        text = "note" if is_given else None
        if text:
            return 1
        return 0

    assert same_outcome(has_text, False) == 0


def test_an_operand_is_read_before_a_later_call_changes_it():
    def steps():
        at, out = 0, []

        def take():
            nonlocal at
            at += 1
            return at

        out.append((at, take()))
        return out

    assert same_outcome(steps) == [(0, 1)]


def test_a_list_assigned_to_its_own_reversal():
    def mirrored(count):
        v = list(range(count))
        v[::-1] = v
        return v

    assert same_outcome(mirrored, 4) == [3, 2, 1, 0]


def test_deleting_every_other_item():
    def odd(count):
        v = list(range(count))
        del v[::2]
        return v

    assert same_outcome(odd, 4) == [1, 3]


def test_a_list_returned_twice_is_one_list():
    def twice(count):
        row = list(range(count))
        return row, row

    require_same(*(len(set(map(id, run(2)))) for run in (packed.jit(twice), twice)))


def test_reversed_starts_from_the_end_that_the_list_had():
    def backwards(count):
        v = list(range(count))
        items = reversed(v)
        v.append(9)
        return list(items)

    assert same_outcome(backwards, 3) == [2, 1, 0]


def test_deleting_from_a_dict_in_its_own_loop():
    def drain(count):
        table = {n: n for n in range(count)}
        for key in table:
            del table[key]
        return len(table)

    assert same_outcome(drain, 4) is RuntimeError


def test_deleting_from_a_set_in_its_own_loop():
    def drain(count):
        members = set(range(count))
        for member in members:
            members.remove(member)
        return len(members)

    assert same_outcome(drain, 4) is RuntimeError


def test_a_list_inside_a_tuple_argument_is_changed():
    def extend(pair):
        pair[0].append(pair[1])
        return len(pair[0])

    assert same_outcome(extend, ([1, 2], 3)) == 3


def test_a_list_argument_keeps_what_another_thread_appends(run_forked):
    program = """
        import contextlib, io, threading

        numbers = [1]

        class Waiting(io.StringIO):
            def write(self, text):
                if text == "wait":
                    (thread := threading.Thread(target=numbers.append, args=[2])).start()
                    thread.join()

        @jit
        def extend(numbers):
            print("wait")
            numbers.append(3)

        with contextlib.redirect_stdout(Waiting()):
            extend(numbers)
        print(numbers)
    """
    assert same_output(run_forked, program) == "[1, 2, 3]"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[count] = n; count += 1", "[1, 4, 9, 16]"),
        ("out[i] = n - last; last = n", "[1, 3, 5, 7]"),
    ],
    ids=["count", "last"],
)
def test_a_parallel_loop_that_carries_a_value(run_forked, body, expected):
    program = f"""
        import numpy
        from packed import prange

        @jit(parallel=True)
        def fill(numbers, out):
            count = last = 0
            for i in prange(len(numbers)):
                n = numbers[i]
                {body}

        out = numpy.zeros(4, "i8")
        fill(numpy.array([1, 4, 9, 16]), out)
        print(out.tolist())
    """
    assert same_output(run_forked, program, PACKED_THREADS="2") == expected


def test_numpys_seed_holds_in_compiled_code():
    def draw():
        return np.random.random()

    def seeded(function):
        np.random.seed(1)
        return function(), draw()

    require_same(seeded(packed.jit(draw)), seeded(draw))


def test_a_global_changes_in_a_module_with_a_standard_name(run_script, tmp_path):
    source = "SPEED = 2\n\ndef travelled(seconds):\n    return SPEED * seconds\n"
    (tmp_path / "wave.py").write_text(source)
    program = """
        import wave

        travelled = jit(wave.travelled)
        before = travelled(10)
        wave.SPEED = 3
        print(before, travelled(10))
    """
    assert same_output(run_script, program) == "20 30"


def test_a_traceback_names_the_line_in_a_notebooks_cell():
    cell = {}
    exec(compile("def share(n):\n    n -= 1\n    return 6 // n\n", "<cell 1>", "exec"), cell)

    def frames(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function(1)
        found = traceback.extract_tb(caught.tb)
        return [(frame.name, frame.lineno) for frame in found if frame.filename == "<cell 1>"]

    assert frames(cell["share"]) == [("share", 3)]
    require_same(frames(packed.jit(cell["share"])), [("share", 3)])


def test_a_float_is_itself_and_a_zero_is_not_its_negative():
    def work(numbers):
        return numbers[0] is numbers[0], numbers[1] is numbers[2]

    assert packed.jit(work)([float("nan"), 0.0, -0.0]) == (True, False)


@pytest.mark.parametrize("kind", [packed.f32, packed.f64])
def test_a_choice_beside_zero_keeps_the_sign_of_a_zero(kind):
    def choices(numbers):
        x = numbers[0]
        return max(x, 0, 0.0), max(x, 0.0), min(x, -0.0), 0.0 if x < 0.0 else x, min(x, 0, -0.0)

    compiled = packed.jit(choices)
    for numbers in packed.Array[kind]([0.0]), packed.Array[kind]([-0.0]):
        assert repr(compiled(numbers)) == repr(choices(numbers))
    alone = packed.jit(lambda numbers: max(numbers[0], 0, 0.0))
    assert repr(alone(packed.Array[kind]([-0.0]))) == "-0.0"


def test_the_length_of_any_object_may_be_the_largest_integer():
    compiled = packed.jit(lambda source: len(source()) + 3)
    assert compiled(iter([range(5)]).__next__) == 8
    with pytest.raises(OverflowError, match="bigint"):
        compiled(iter([range(2, sys.maxsize)]).__next__)
