"""Which `prange` loops are split, and that all of them give Python's answer."""

import copy
import itertools
import math
import random
import warnings
from typing import Annotated
from unittest import mock

import numpy as np
import pytest

import packed
from compiling import both_families, outcome
from packed import Array, PackedObject, PackedWarning, f64, i64, prange
from platforms import follows_references

machine_code = pytest.importorskip("packed._compiler.llvm.machine_code")

pytestmark = pytest.mark.compiled

COUNT = 100_000  # enough for several chunks of the cheapest loop


@pytest.fixture(autouse=True)
def three_threads():
    packed.set_threads(3)
    yield
    packed.set_threads(2)


def run(function, *arguments):
    """Compares it with the interpreter. Gives why it ran on one thread, or None if it was split."""
    compiled = packed.jit(parallel=True)(function)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        mock.patch.object(machine_code, "_link", wraps=machine_code._link) as link,
    ):
        actual = outcome(compiled, *ours)
    assert repr(actual) == repr(outcome(function, *theirs))
    for mine, expected in zip(ours, theirs, strict=True):
        assert np.array_equal(mine, expected) if isinstance(mine, np.ndarray) else mine == expected
    assert all(each.category is PackedWarning for each in caught)
    if not caught:
        object_code = link.call_args_list[0].args[0]  # `inspect_llvm` would optimise it again
        assert b"parallel_for" in object_code
    return " ".join(str(each.message) for each in caught) or None


def looping(body, result="None", start="pass", over="len(a)"):
    lines = "\n        ".join(body.split("\n"))
    source = f"def f(a, b, n):\n    {start}\n    for i in prange({over}):\n        {lines}\n"
    namespace = {"prange": prange, "math": math, "random": random}
    exec(f"{source}    return {result}", namespace)
    return namespace["f"]


def numbers():
    return np.arange(COUNT) % 97, np.zeros(COUNT, np.int64), 200


def test_prange_is_range_wherever_it_is_not_split():
    assert (prange(3), prange(1, 9, 2)) == (range(3), range(1, 9, 2))
    assert packed.jit(lambda n: [*prange(n)])(2) == [0, 1]
    assert packed.jit(parallel=True)(lambda n: len(prange(1, n)))(5) == 4


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("5", "r += i"),
        ("5", "r = r - i + 2"),
        ("0", "if i % 7 == 0:\n    r += i / 4"),
        ("-0.0", "r -= 0.0"),
        ("3", "r *= -1 if i % 3 else 1"),
        ("-1", "r &= ~(1 << i % 50)"),
        ("False", "r |= i == 30_000"),
        ("9", "r ^= i * i"),
        ("0", "r = max(r, i % 1000 * 1.0)"),
        ("0", "r = min(i % 1000 * 1.0, r)"),
        ("0", "r = max(r, (2**62 * (i % 9000 == 1) + i) / 3)"),
        ("math.nan", "r = max(r, i)"),
        ("math.nan", "if i < 9:\n    r = max(i, r)"),
        ("0", "r = max(False if i == 3 else -1, r)"),
        ("0.0", "r = min(-0.0 if i == 3 else 1.0, r)"),
        ("3", "r = max(i % 60_000, r)"),
        ("False", "r ^= i == 70_000"),
        ("2**63 - 10", "r += n // 200 * (i == 5)"),
        ("0", "for j in range(i % 5):\n    while j:\n        r += j\n        j -= 1"),
    ],
)
def test_reductions(start, step):
    assert run(looping(step, "r", f"r = {start}"), *numbers()) is None


def spoiled(kind):
    """Arrays of zeros, in which a few other values lie at the ends of chunks and within them."""
    chance = random.Random(0)
    for count in [0, 1, 2, 3, 5] * 12:
        values = np.zeros(COUNT, kind)
        for _ in range(count):
            at = chance.choice([0, 1, COUNT // 2, COUNT - 2, COUNT - 1, chance.randrange(COUNT)])
            values[at] = chance.choice([math.nan, math.nan, 1, -1, math.inf, -math.inf])
        yield values


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("r = max(r, x)", np.float64),
        ("r = min(r, x, -x)", np.float64),
        ("r = max(x, r)", np.float64),
        ("r = min(x, r)", np.float32),
        ("r = max(x, -x, r)", np.float64),
        ("r = min(-x, min(x, r))", np.float64),
        ("r = max(x if i % 2 else 0, r)", np.float64),
    ],
)
def test_extremes_meet_nan_and_ties_in_order(step, kind):
    body = f"x = a[i]\nif x != 0 or i == 7:\n    {step}"
    compiled = packed.jit(parallel=True)(looping(body, "r", "r = n"))
    expected = looping(f"x = a[i]\n{step}", "r", "r = n")
    expected.__globals__["prange"] = lambda _: sorted({7, *np.flatnonzero(values).tolist()})
    for values, first in zip(spoiled(kind), itertools.cycle([0.0, -0.0, math.nan, 5.0, 0, 2, -1])):
        with warnings.catch_warnings(action="error"):
            actual = compiled(values, None, first)
        terms = values.data if kind is np.float64 else values  # which gives Python's floats
        assert repr(actual) == repr(expected(terms, None, first))


def test_extremes_of_float32_and_other_numbers_are_taken_in_order():
    body = "r = max(r, b[0] if i == 70_000 else 1 + i % 60_000 * 1e-13)"
    assert "float32" in run(looping(body, "r", "r = 0.0"), numbers()[0], np.ones(1, np.float32), 0)


@pytest.mark.parametrize(
    ("start", "step"),
    [("False", "r += a[i]"), ("a[0]", "r += i > 3"), ("a[-1]", "r *= i > 3"), ("True", "r *= n")],
)
def test_sums_and_products_that_start_as_bools_are_taken_in_order(start, step):
    function, mask = looping(step, "r", f"r = {start}"), np.arange(COUNT) > COUNT // 2
    with pytest.warns(PackedWarning, match="may start as a bool"):
        actual = packed.jit(parallel=True)(function)(mask, None, 1)
    assert repr(actual) == repr(np.asarray(function(mask, None, 1)).item())


@pytest.mark.parametrize("over", ["0", "-5, n", "n, 5", "3, len(a), 7", "len(a) - 1, 0, -n"])
def test_any_range(over):
    assert run(looping("r += i * i", "r", "r = 1", over), *numbers()) is None


def test_a_sum_of_floats_is_the_same_on_any_number_of_threads():
    compiled, sums = packed.jit(parallel=True)(looping("r += 1 / (i + 1)", "r", "r = 0.0")), set()
    for threads in (1, 2, 5):
        packed.set_threads(threads)
        sums.add(compiled(*numbers()))
    assert len(sums) == 1
    assert sums.pop() == pytest.approx(compiled.py_func(*numbers()), rel=1e-12)


def test_a_sum_past_64_bits_raises():
    with pytest.raises(OverflowError):
        packed.jit(parallel=True)(looping("r += 2**47", "r", "r = 0"))(*numbers())


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("b[r] = i\nr += 1", "r is carried"),
        ("b[i] = i - r\nr = i", "r is carried"),
        ("r = i - r", "r is carried"),
        ("r += 1\nr *= 1", "r is carried"),
        ("r = (r * 31 + i) % 1009", "r is carried"),
        ("r += r % 2 + 1", "r is carried"),
        ("if i < 40:\n    r = r + r + 1", "r is carried"),
        ("r ^= r ^ i", "r is carried"),
        ("b[i] += 1\nif i == 3:\n    b[4] = 5", "write the same element"),
        ("if i == 3 or i == 70_000:\n    b[0] = i", "write the same element"),
        ("if i != 3:\n    b[3] = i", "write the same element"),
        ("if i == 777:\n    break\nr += 1", "left early"),
        ("if i == 777:\n    return i", "left early"),
        ("r += len(str([i]))", "line 4 needs Python objects"),
        ("try:\n    r += 1 // (i % 2)\nexcept ZeroDivisionError:\n    pass", "Python objects"),
        ("b[a[i]] += 1", "write the same element"),
        ("b[0] = i", "write the same element"),
        ("b[i // 2] = i", "write the same element"),
        ("b[i % n] = i", "write the same element"),
        ("b[i] = b[i - 1] + 1", "read an element that another writes"),
        ("b[i] = b[7] + 1", "read an element that another writes"),
        ("b[i * (n - 200)] += 1", "two passes may meet"),
    ],
)
def test_passes_that_depend_on_each_other_run_in_order(body, why):
    assert why in run(looping(body, "r", "r = 0"), *numbers())


def test_other_loops_that_run_in_order():
    assert "may not be a number" in run(looping("r += 'x'", "r", "r = ''"), *numbers())
    assert "i is carried" in run(looping("pass", "i"), *numbers())
    assert run(looping("b[i] = i", over="-len(a), len(a)"), *numbers())
    assert run(looping("for j in range(n + 1):\n    b[i * n + j] = i", over="n - 1"), *numbers())
    at_the_limit = "j = 0\nwhile True:\n    b[i * n + j] = i\n    if j < n:\n        j += 1\n"
    assert run(looping(f"{at_the_limit}        continue\n    break", over="n - 1"), *numbers())
    after = "j = 0\nwhile j < n:\n    j += 1\nb[i * n + j] = b[i * n] + 1"
    assert run(looping(after, over="n - 1"), *numbers())
    assert run(looping("b[2 * i] = 1\nb[2 * i + 2] = 2", over="len(a) // 2 - 1"), *numbers())
    assert run(looping("r += g.random()", "r", "r, g = 0.0, random.Random(1)"), *numbers())


@pytest.mark.parametrize(
    ("body", "over"),
    [
        ("b[i] = a[i - 1] + a[a[i]]", "len(a)"),
        ("b[i] += 1", "n, len(a)"),
        ("b[i] += 1\nif i == 3:\n    b[i] = 5", "len(a)"),
        ("if i != 0:\n    b[i] = a[i - 1]\nelse:\n    b[0] = 7", "len(a)"),
        ("b[i] += 1\nif i + 1 == n:\n    b[n - 1] *= 3", "n"),
        ("b[i] = i", "0, len(a), n // 100"),
        (f"b[{COUNT - 1} - i] = i", "len(a)"),
        ("b[2 * i] = 1\nb[2 * i + 1] = b[2 * i] + 1", "len(a) // 2"),
        ("for j in range(n):\n    b[i * n + j] += j", "n"),
        ("for j in prange(n):\n    b[i * n + j] = j", "n"),
    ],
)
def test_passes_that_keep_to_their_own_elements_are_split(body, over):
    assert run(looping(body, over=over), *numbers()) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("body", "is_split"),
    [
        ("for j in range(n):\n    b[i, j] = a[j, i] + b[i, 0]", True),
        ("for j in range(n):\n    b[j, i] += a[j, 0]", True),
        ("row = b[i]\nfor j in range(n):\n    row[j] = i", True),
        ("for j in range(n):\n    b[i, j] = b[j, i] + 1", False),
        ("for j in range(n):\n    b[0, j] += i", False),
    ],
)
def test_grids(body, is_split, order):
    a, b = (np.arange(3600.0).reshape(60, 60).copy(order) for _ in range(2))
    assert (run(looping(body), a, b, 60) is None) == is_split


def test_arguments_that_share_memory_run_in_order():
    shift = packed.jit(parallel=True)(looping("b[i] = a[i] + 1"))
    data, grid = np.zeros(COUNT + 1, np.int64), np.zeros((COUNT, 2), np.int64)
    with warnings.catch_warnings(action="error"):
        shift(grid[:, 0], grid[:, 1], 0)
    with pytest.warns(PackedWarning, match="share memory"):
        shift(data[:-1], data[1:], 0)
    assert np.array_equal(data, np.arange(COUNT + 1))
    repeated = np.lib.stride_tricks.as_strided(data, (COUNT,), (0,))
    with pytest.warns(PackedWarning, match="one thread"):
        packed.jit(parallel=True)(looping("a[i] += 1"))(repeated, None, 0)
    assert data[0] == COUNT


class Body(PackedObject):
    x: f64
    speed: f64
    hits: i64

    def pull(self, others):
        for other in others:
            self.speed += other.x - self.x


@both_families
def test_a_pass_may_read_the_fields_that_none_writes(family):
    bodies = family[Body]((n, 0, 0) for n in range(50))
    assert run(looping("a[i].pull(a)"), bodies, None, 0) is None
    assert run(looping("a[i].pull(a)"), bodies[::2], None, 0) is None
    assert "may read" in run(looping("a[i].pull(a)\na[i].x += 1"), bodies, None, 0)
    assert "may write" in run(looping("b.hits += 1"), bodies, Body(), 0)


@both_families
def test_a_reduction_and_a_store_to_one_pass_own_record_are_split(family):
    body = "body = a[i]\nr += body.x\nif i == 3:\n    body.x = 0.5"
    assert run(looping(body, "r", "r = 0"), family[Body].zeros(50), None, 0) is None


def test_a_container_and_a_column_of_it_share_memory():
    bodies = Array[Body].zeros(COUNT)
    with pytest.warns(PackedWarning, match="share memory"):
        packed.jit(parallel=True)(looping("a[i].x = b[i - 1] + 1"))(bodies, bodies["x"], 0)
    assert bodies[-1].x == COUNT


def test_the_exception_is_the_one_that_python_would_raise():
    body = "if i % 9000 == 8999:\n    raise KeyError(i)\nwhile i == 30_000:\n    pass"
    with pytest.raises(KeyError, match="8999") as caught:
        packed.jit(parallel=True)(looping(body))(*numbers())
    assert (caught.traceback[-1].name, caught.traceback[-1].lineno + 1) == ("f", 5)


def test_a_handler_sees_what_python_would_have_done():
    def fill(out):
        try:
            for i in prange(len(out)):
                out[i] = 1 // (i - 5)
        except ZeroDivisionError:
            return -1

    assert "within try" in run(fill, np.ones(COUNT, np.int64))


def test_a_loop_in_a_function_that_a_chunk_calls_is_not_split_again():
    def leaves(depth):
        total = 0
        for _ in prange(3):
            total += leaves(depth - 1) if depth else 1
        return total

    def inner(count):
        total = 0
        for j in prange(count):
            total += j
        return total

    def outer(count):
        total = 0
        for i in prange(count):
            total += inner(i)
        return total

    assert "calls the function that it is in" in run(leaves, 4)
    assert run(outer, 300) is None


def test_passes_do_run_side_by_side():
    class Meeting(PackedObject, layout="c"):
        present: i64

    @packed.jit(parallel=True)
    def meet(meeting):
        for _ in prange(3):
            packed.atomic_add(meeting, "present", 1)
            while packed.atomic_add(meeting, "present", 0) < 3:
                pass

    meeting = Meeting()
    meet(meeting)
    assert meeting.present == 3


def test_a_seed_repeats_random_numbers_on_any_number_of_threads():
    def roll():
        return random.randint(1, 6)

    @packed.jit(parallel=True)
    def draw(reals, dice):
        for i in prange(len(reals)):
            reals[i], dice[i] = random.random(), roll()
        return roll()

    runs = []
    for seed, threads in (1, 1), (1, 4), (2, 4):
        reals, dice = np.zeros(COUNT), np.zeros(COUNT, np.int64)
        random.seed(seed)
        packed.set_threads(threads)
        with warnings.catch_warnings(action="error"):
            runs.append((draw(reals, dice), random.random(), reals.tobytes(), dice.tobytes()))
        assert len(np.unique(reals)) == COUNT
        assert reals.mean() == pytest.approx(0.5, abs=0.01)
        assert np.bincount(dice)[1:] / COUNT == pytest.approx([1 / 6] * 6, abs=0.01)
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("term", ["SCALE * TABLE[i % 3]", "(SCALE + i) * (SCALE * TABLE[i % 3])"])
def test_globals_that_change_are_looked_up_before_the_loop(term):
    function = looping(f"r += {term}", "r", "r = 0")
    namespace, compiled = function.__globals__, packed.jit(parallel=True)(function)
    for scale in (2, 3, 4, 0.5, True):
        namespace.update(SCALE=scale, TABLE=np.arange(3) * int(scale * 2))
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert compiled(*numbers()) == function(*numbers())
        assert len(caught) == (scale == 0.5)  # once, for the first of another type
    del namespace["SCALE"]
    with warnings.catch_warnings(action="ignore", category=PackedWarning):
        assert outcome(compiled, *numbers()) is NameError
        assert compiled(numbers()[0][:0], None, 0) == 0


def test_a_wrong_guess_that_keeps_a_loop_on_one_thread_is_reported():
    compiled = packed.jit(parallel=True)(looping("c[i] = 1", start="c = a[n]", over="len(c)"))
    arrays = [np.zeros(3)] * 30
    arrays[1:3] = np.zeros(COUNT, np.float32), np.zeros(3, np.float32)
    with warnings.catch_warnings(action="error"):
        compiled(arrays, None, 0)
        compiled(arrays, None, 2)  # too short to split
    with pytest.warns(PackedWarning, match="not of the type that it was compiled for"):
        compiled(arrays, None, 1)
    assert all(each.all() for each in arrays)


class Scene(PackedObject):
    bodies: packed.Ref[Array[Body]]


@follows_references
def test_a_reference_is_followed_before_the_loop():
    scene = Scene(Array[Body]((n, 0, 0) for n in range(50)))
    body = "bodies = a.bodies\nbodies[i].pull(bodies)"
    assert run(looping(body, over="50"), scene, None, 0) is None
    assert run(looping("a.bodies[i].pull(a.bodies)", over="50"), scene, None, 0) is None


class Named(PackedObject):
    code: Annotated[str, packed.Length(24)]
    note: packed.text


@both_families
def test_text_in_parallel_loops(family):
    rows = family[Named]([("a" * 20, "b" * 40)] * 100)
    body = "r += len(a[i].note)\na[i].code = 'abcd' * 5"
    assert run(looping(body, "r", "r = 0"), rows, 0, 0) is None
    assert run(looping("a[i].note = 'x'"), rows, 0, 0)


class Vector(PackedObject):
    x: f64
    y: f64

    def plus(self, other):
        return Vector(self.x + other.x, math.hypot(self.y, other.y))


def test_records_that_stay_within_a_pass_are_no_obstacle():
    def total(vectors, sums):
        for i in prange(len(vectors)):
            sums[i].copy_from(vectors[i].plus(Vector(1, 2)))

    def running(vectors, sums):
        for i in prange(len(vectors)):
            found = Vector(0, 0)
            for vector in vectors[:i]:
                if vector.x > 0:
                    found = vector.plus(vector)
            sums[i].x = found.x

    for function in (total, running):
        assert run(function, Array[Vector]([(1, 2)] * 40), Array[Vector].zeros(40)) is None
