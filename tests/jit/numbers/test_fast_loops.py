"""Loops with checks are vectorised, and still raise and write exactly as the interpreter does."""

import math
import random
import re
import sys

import numpy as np
import pytest

import packed
from compiling import both_families, outcome
from packed import Array, PackedObject, Pile, f64, i32, u8

pytestmark = pytest.mark.compiled

LENGTH = 600  # more than two batches
WHERE = [None, 0, 1, 7, 255, 256, 257, 511, 598, 599]


class Row(PackedObject):
    x: f64
    y: f64
    z: f64
    count: i32
    small: u8
    maybe: f64 | None


def rows(family, zero_at=None):
    generator = random.Random(5)
    made = family[Row](
        Row(generator.uniform(1, 2), generator.uniform(1, 2), 0, i - 300, i % 100, i % 3 or None)
        for i in range(LENGTH)
    )
    if zero_at is not None:
        made[zero_at].y, made[zero_at].small = 0, 250
    return made


def divide(a):
    for r in a:
        r.z = r.x / r.y


def divide_in_place(a):
    for r in a:
        r.y = r.x / r.y


def write_then_divide(a):
    for r in a:
        r.count += 1
        r.z = r.x / math.sqrt(r.y) / r.y
        r.small += 1


def divide_by_the_last_result(a):
    for i in range(1, len(a)):
        a[i].y = math.floor(a[i].x / a[i - 1].y * 0.5) * 1.0 if i > 280 else a[i].x


def divide_backwards(a):
    for i in range(len(a) - 1, -1, -1):
        a[i].z = 1 / a[i].y


def divide_every_third(a):
    for i in range(1, len(a), 3):
        a[i].z = 1 / a[i].y


def divide_some(a):
    for r in a:
        if r.count % 2:
            r.z = 1 / r.y


def add_to_small(a):
    for r in a:
        r.small += 10


def read_ahead(a):
    for i in range(len(a)):
        a[i].z = a[i + 2].x


def read_behind(a):
    for i in range(len(a)):
        a[i].z = a[i - 1].x / a[i].y


def sum_of_ratios(a):
    total = 0.0
    for r in a:
        total += r.x / math.sqrt(r.y)
    return total


def two_sums_of_some(a):
    first, second = -0.0, 1e16
    for r in a:
        if r.count % 3:
            first += r.x / r.y
        second -= math.sqrt(r.x) / 3
    return first, second


def sum_and_store(a):
    total = 0.0
    for r in a:
        r.z = r.x / r.y
        total += math.sqrt(r.z)
    return total


def sum_until_caught(a):
    total = 0.0
    try:
        for r in a:
            total += r.x / math.sqrt(r.y)
    except Exception:
        total = -total
    return total


def extremes(a):
    least, most = 1000, -1000
    for r in a:
        least, most = min(least, r.count), max(most, r.small)
    return least, most


def add_to_a_field(a):
    target = a[300]
    for r in a:
        target.z += r.x / math.sqrt(r.y)


def add_to_a_field_that_is_read(a):
    target = a[300]
    for r in a:
        target.x += r.x / math.sqrt(r.y)


def pull_in_pairs(a):
    for i in range(2):
        for j in range(i + 1, len(a)):
            pull = a[i].x / math.sqrt(a[j].y)
            a[i].z += pull
            a[j].z -= pull


def count_the_others(a):
    for i in range(2):
        for j in range(len(a)):
            if i != j:
                a[i].count += a[j].small
                a[i].z = 1 / a[j].y


def pull_of_the_others(a):
    for i in (0, 300):
        total = 0.0
        for j in range(len(a)):
            if i != j:
                total += a[i].x / math.sqrt(a[j].y)
                a[j].x += 1
        a[i].z = total


def divide_large_integers(a):
    for r in a:
        r.z = (r.small**7 + 1) / (r.count * 2 + 1)


def use_optional(a):
    for r in a:
        r.z = r.x if r.maybe is None else r.maybe / r.y


@both_families
@pytest.mark.parametrize(
    "loop",
    [
        *(divide, divide_in_place, write_then_divide, divide_by_the_last_result, divide_backwards),
        *(divide_every_third, divide_some, add_to_small, read_ahead, read_behind, sum_of_ratios),
        *(two_sums_of_some, sum_and_store, sum_until_caught, extremes, use_optional),
        *(add_to_a_field, add_to_a_field_that_is_read, pull_in_pairs, count_the_others),
        *(pull_of_the_others, divide_large_integers),
    ],
)
def test_a_loop_stops_where_the_interpreter_does(loop, family):
    compiled = packed.jit(exact=False)(loop)
    for zero_at in WHERE:
        ours, theirs = rows(family, zero_at), rows(family, zero_at)
        assert repr(outcome(compiled, ours)) == repr(outcome(loop, theirs)), zero_at
        assert bytes(ours) == bytes(theirs), zero_at


def subtract_then_divide(targets, sources):
    for i in range(len(targets)):
        targets[i].y = 1 / sources[i].y - 1


@both_families
def test_a_store_may_make_a_later_check_fail(family):
    compiled = packed.jit(subtract_then_divide)
    for start, other in [(0, 0), (1, 0), (0, 1), (40, 0), (300, 0)]:
        results = []
        for function in compiled, subtract_then_divide:
            a = rows(family)
            a[100].y = a[0].y = 1.0 if start else 2.0
            results.append((outcome(function, a[start : start + 300], a[other:]), bytes(a)))
        assert results[0] == results[1]
        assert (results[0][0] is ZeroDivisionError) == (start in (1, 40))


def look_up(a, table):
    total = 0.0
    for r in a:
        total += table[r.count * r.small * 1_000_000]
    return total


def test_nothing_is_read_at_an_index_that_fails_its_check():
    with pytest.raises(IndexError):
        packed.jit(look_up)(rows(Pile), Array[f64]([1.0]))


def decay(a):
    for r in a:
        r.z = math.exp(-r.x) + math.sin(r.y) * math.cos(r.y) + math.log(r.x) + r.x**r.y


def fill_in(a):
    for r in a:
        r.z = math.sqrt(r.x) / (2.0 if r.maybe is None else 3.0)


def code_of(loop, family=Pile, **options):
    compiled = packed.jit(**options)(loop)
    outcome(compiled, rows(family))
    return compiled.inspect_llvm(compiled.signatures[0])


@pytest.mark.parametrize(
    ("loop", "options", "sign"),
    [
        (divide, {}, "fdiv <"),
        (divide, {"checked": False}, "fdiv <"),
        (divide_backwards, {}, "fdiv <"),
        (write_then_divide, {"exact": False}, "fdiv <"),
        (add_to_small, {"exact": False}, "store <"),
        (read_ahead, {}, "store <"),
        (sum_of_ratios, {}, "fdiv <"),
        (two_sums_of_some, {}, "fdiv <"),
        (add_to_a_field, {"exact": False}, "fdiv <"),
        (pull_in_pairs, {}, "fdiv <"),
        (sum_of_ratios, {"checked": False}, "fdiv <"),
        (divide_large_integers, {}, "fdiv <"),
        (pull_of_the_others, {}, "fdiv <"),
        (fill_in, {}, "fdiv <"),
    ],
)
def test_a_check_does_not_stop_vectorisation(loop, options, sign):
    assert sign in code_of(loop, **options)


def test_a_joined_test_on_floats_stays_one_branch():
    def bounce(a):
        for r in a:
            r.z = r.x + r.y
            if r.x < 1.1 and r.y < 1.5:
                r.y, r.count = -r.y, r.count + 1

    ours, theirs, compiled = rows(Array), rows(Array), packed.jit(bounce)
    compiled(ours)
    bounce(theirs)
    assert ours == theirs != rows(Array)
    assert "!unpredictable" in code_of(bounce, family=Array)


def test_fast_math_calls_vector_functions():
    from packed._compiler.llvm.host import offer_vectors
    from packed._compiler.llvm.module import Module

    if not offer_vectors(Module(), "exp", "f64", 1):
        pytest.skip("this platform has no vector library")
    called = set(re.findall(r"call .*@_ZGV\w+_(\w+)", code_of(decay, fastmath=True)))
    assert called == {"exp", "sin", "cos", "log", "pow"}
    assert "_ZGV" not in code_of(decay)
    ours, theirs = rows(Pile), rows(Pile)
    packed.jit(fastmath=True)(decay)(ours)
    decay(theirs)
    np.testing.assert_allclose(ours["z"], theirs["z"], rtol=1e-13)


@pytest.mark.parametrize("first", [0, 40, 599, 600])
def test_a_variable_may_change_its_type_on_any_pass(first):
    def late_values(a, first):
        total, seen, mark = 0, None, 7
        for r in a:
            if r.count + 300 >= first:
                total += r.x
                seen, mark = r.small, 0
        return total, seen, mark

    expected = late_values(rows(Pile), first)
    assert repr(packed.jit(late_values)(rows(Pile), first)) == repr(expected)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs mprotect")
def test_an_unchecked_search_reads_nothing_beyond_its_sentinel(run_forked):
    done = run_forked("""
        import contextlib, ctypes, mmap
        import numpy as np
        import packed

        pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
        items = np.frombuffer(pages, "i4", mmap.PAGESIZE // 4)[-102:]
        items[:-1] = 1
        end = ctypes.c_void_p(items.ctypes.data + items.nbytes)
        assert ctypes.CDLL(None).mprotect(end, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

        @packed.jit(boundscheck=False)
        def by_return(items, most):
            for i in range(most):
                if items[i] == 0:
                    return i

        @packed.jit(boundscheck=False)
        def by_raise(items, most):
            for i in range(most):
                if items[i] == 0:
                    raise LookupError

        assert by_return(items, 1000) == 101
        with contextlib.suppress(LookupError):
            by_raise(items, 1000)
            raise AssertionError
    """)
    assert done.returncode == 0, done.stderr
