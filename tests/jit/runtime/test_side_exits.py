"""A wrong guess leaves a function's fast code, and goes on in a form that is compiled then."""

import gc
import signal
import sys
import weakref
from fractions import Fraction

import pytest

import packed
from compiling import agree
from packed import PackedObject, Ref, _platform
from packed._compiler import transforms

pytestmark = pytest.mark.skipif(not _platform.HAS_GIL, reason="there are exits only with a GIL")


class Tally(PackedObject, eq=False):
    count: int = 0
    total: float = 0.0


class Node(PackedObject):
    values: list[float]
    next: Ref["Node"] | None = None


@pytest.fixture
def compilations(monkeypatch):
    """The names of the functions whose general forms have been compiled."""
    names, run = [], transforms.run_on_general
    monkeypatch.setattr(
        transforms, "run_on_general", lambda g, o: names.append(g.function.name) or run(g, o)
    )
    return names


def weigh(rows, scale):
    total, wide, seen = 0.0, 2**63, []
    for row in rows:
        for value in row:
            total += value * scale
            seen.append(total > 2)
        wide += len(row)
    return total, wide, seen


def with_odd_one(at):
    rows = [[1.0, 2.0, 3.0] for _ in range(200)]
    rows[at // 3][at % 3] = Fraction(1, 3)
    return rows


def test_the_general_form_is_compiled_once_and_only_if_needed(compilations):
    compiled = packed.jit(weigh)
    agree(compiled, [[1.0, 2.0]], 0.5)
    assert not compilations
    for at in (0, 4, 599):
        agree(compiled, with_odd_one(at), 0.5)
    agree(compiled, [[1.0], (2.0, 3.0), [4.0]], 0.5)
    assert compilations == ["weigh"] and len(compiled.signatures) == 1


def test_counts_balance_across_an_exit():
    compiled, rows = packed.jit(weigh), with_odd_one(4)
    compiled([[1.0]], 0.5)
    watched = [rows, rows[1], rows[1][1]]
    before = list(map(sys.getrefcount, watched))
    for _ in range(3):
        compiled(rows, 0.5)
    assert list(map(sys.getrefcount, watched)) == before


def test_a_record_on_the_stack_goes_along():
    def summed(values):
        tally = alias = Tally()
        for value in values:
            tally.count += 1
            alias.total += value
        return tally.count, tally.total

    compiled = packed.jit(summed)
    assert agree(compiled, [1.0, 2.0]) == (2, 3.0)
    assert agree(compiled, [1.0, Fraction(1, 2), 2.0]) == (3, 3.5)


def depth(node):
    total = 0.0
    for value in node.values:
        total = total + value
    return total if node.next is None else total + depth(node.next)


def test_recursion_through_an_exit_is_bounded():
    compiled, ring = packed.jit(depth), Node([1, 2.0], Node([Fraction(3)]))
    assert agree(compiled, ring) == 6.0
    ring.next.next = ring
    with pytest.raises(RecursionError):
        compiled(ring)


def test_an_interruption_of_that_compiling_reaches_the_handlers(monkeypatch):
    @packed.jit
    def guarded(values, log):
        try:
            for value in values:
                log.append(value + 1.0)
        finally:
            log.append("closed")

    def interrupted(*_):
        raise KeyboardInterrupt

    guarded([1.0], [])
    log, values = [], [1.0, Fraction(1), 2.0]
    before = sys.getrefcount(values[1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transforms, "run_on_general", interrupted)
        guarded(values, log)
    guarded(values, log)
    after = sys.getrefcount(values[1])
    assert log == [2.0, "closed", 2.0, 2.0, 3.0, "closed"] and after == before


def test_what_is_kept_for_later_keeps_no_global_alive():
    namespace = {"TABLE": packed.Array[int]([5, 7])}
    exec("def f(values): return [value + TABLE[1] for value in values]", namespace)
    compiled = packed.jit(namespace["f"])
    assert compiled([1]) == [8] and compiled([1, 0.5]) == [8, 7.5]
    watcher = weakref.ref(namespace.pop("TABLE"))
    gc.collect()
    assert watcher() is None


def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


def wrapped(values, levels):
    return wrapped(values, levels - 1) if levels else [[value + 1.0] for value in values]


def test_the_general_form_may_call_what_the_fast_one_has_folded_away():
    @packed.jit
    def counted(tally, values, others):
        result = 0.0
        for value in values:
            tally.count = 0
            result += value
            if tally.count:
                result += len(wrapped(others, 1))
        return result

    class Meddler:
        def __radd__(self, other):
            tally.count = 1
            return other

    tally = Tally()
    assert counted(tally, [1.0], [1.0]) == 1.0
    assert counted(tally, [1.0, Meddler(), 2.0], [1.0, Fraction(2)]) == 5.0


@pytest.mark.parametrize("has_run", [True, False], ids=["general form", "first call"])
def test_compiling_needs_none_of_the_programs_recursion_limit(has_run):
    def room():
        try:
            return 1 + room()
        except RecursionError:
            return 0

    def descend(levels):
        return descend(levels - 1) if levels else compiled(values)

    compiled, values, before = packed.jit(total), [1.0, Fraction(1)], room()
    assert not has_run or compiled([1.0]) == 1.0
    assert descend(before - 10) == 2.0
    assert compiled.signatures and room() == before


def test_a_signal_handler_that_needs_the_general_form_does_not_start_it_for_ever(monkeypatch):
    compiled, run, results = packed.jit(total), transforms.run_on_general, []
    compiled([1.0])

    def signalled(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return run(*arguments)

    monkeypatch.setattr(transforms, "run_on_general", signalled)
    usual = signal.signal(signal.SIGTERM, lambda *_: results.append(compiled([1.0, Fraction(2)])))
    try:
        assert compiled([1.0, Fraction(1)]) == 2.0
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert results == [3.0, 3.0]


def test_a_guess_may_first_be_wrong_at_the_end_of_a_small_stack(run_script):
    program = """if True:
        import threading, packed
        @packed.jit
        def descend(levels, values):
            if levels:
                return descend(levels - 1, values) + 1.0
            return sum([value + 1.0 for value in values])
        def work():
            most = 0
            for bit in reversed(range(16)):
                try:
                    descend(most + 2**bit, [1.0])
                    most += 2**bit
                except RecursionError:
                    pass
            print(descend(most, [1.0, True]) - most)
        descend(1, [1.0])
        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """
    finished = run_script(program)
    assert finished.stdout.split() == ["4.0"], finished.stderr


def test_a_finalizer_may_guess_wrong_while_python_shuts_down(run_script):
    program = """if True:
        import os, packed
        @packed.jit
        def total(values):
            result = 0.0
            for value in values:
                result += value
            return result
        class Last:
            def __del__(self, total=total, write=os.write):
                write(1, b"%r" % total([1.0, True]))
        total([1.0])
        os.last = Last()
    """
    finished = run_script(program)
    assert (finished.stdout, finished.stderr) == ("2.0", "")


def test_many_exits_with_many_variables_are_not_made(compilations):
    names, namespace = [f"sum{at}" for at in range(30)], {}
    steps = "; ".join(f"{name} += values[at]" for name in names)
    loop = f"for at in range(len(values)): {steps}\n return {', '.join(names)}"
    exec(f"def f(values):\n {' = '.join(names)} = 0.0\n {loop}", namespace)
    compiled = packed.jit(namespace["f"])
    assert compiled([1.0]) == (1.0,) * 30 and compiled([1.0, Fraction(1)]) == (2.0,) * 30
    assert not compilations


def test_lists_of_ints_and_of_floats_each_get_a_version(compilations):
    compiled = packed.jit(weigh)
    for rows in ([[1, 2]], [[1.5, 2.5]], [[3]], [], [[]], [[0.5]]):
        agree(compiled, rows, 0.5)
    assert len(compiled.signatures) == 2 and not compilations
