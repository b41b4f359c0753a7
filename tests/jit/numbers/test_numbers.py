"""Numbers in compiled code, in the settings that generated programs do not reach."""

import itertools
import math
import random
import re

import numpy as np
import pytest

import packed
from compiling import agree, outcome
from packed import Array, PackedObject, Pile, f64, i32, i64, u64

pytestmark = pytest.mark.compiled

exactly = packed.jit(exact=True)


class Row(PackedObject):
    n: i64 = 0
    u: u64 = 0
    v: u64 = 0
    x: f64 = 0.0
    k: i32 = 0
    flag: bool | None = None
    serial: u64 | None = None


def rows():
    return Pile[Row]([Row(3, 2**63 + 5, 1, 0.5), Row(-4, 17, 2, 2.5), Row(7, 2, 3, -1.0)])


def test_optionals_and_bools_are_the_values_that_they_hold():
    def read(r):
        return r.flag is True, -r.flag, ~r.flag + 0, r.serial % 10, 1234 >> r.k, r.flag ^ r.flag

    row = Row(k=64, flag=True, serial=2**63 + 1)
    assert repr(packed.jit(read)(row)) == "(True, -1, -2, 9, 0, False)"
    assert outcome(packed.jit(read), Row()) is TypeError


def test_a_u64_stays_unsigned_beside_a_literal():
    def read(r, a):
        low = r.u & 0xFFFFFFFF
        return (r.u | 1) >> 60, (r.v + 1) * 2**62, low << 61, r.v - 2, r.v % 10 - 5, sum(a)

    a = Array[u64]([2**63, 5])
    assert agree(read, rows()[0], a)[::5] == (8, 2**63 + 5)


def test_checked_stores_raise_for_a_negative_difference_and_for_nan():
    @packed.jit(exact=False)
    def store(r):
        r.u += 1
        r.n = int(r.x)
        r.u -= r.v

    assert agree(store, Row(u=2**63 + 5)) is None
    assert agree(store, Row(u=4, v=8)) is OverflowError
    assert outcome(store, Row(x=math.nan)) is ValueError
    assert agree(store, Row(x=1e30)) is OverflowError
    with pytest.raises(OverflowError, match="cannot hold -3 "):
        store(Row(u=4, v=8))


def test_a_negative_power_of_an_integer_is_a_float():
    def power(r):
        return 10**r.k, len(range(2**r.n))

    assert agree(power, Row(k=-2, n=3), compiler=exactly) == (0.01, 8)
    assert agree(power, Row(k=-2), compiler=packed.jit(exact=False)) == (0.01, 1)


def test_a_variable_is_an_int_or_a_float_as_its_path_had_it():
    @packed.jit
    def total_of(a):
        total = 0
        for r in a:
            total += r.x if r.x > 0 else r.n
        return total, total // 2

    assert repr(total_of(rows()[:0])) == "(0, 0)"
    assert repr(total_of(Pile[Row]([Row(2**53 + 1)]))) == repr((2**53 + 1, 2**52))
    assert repr(total_of(rows())) == "(10.0, 5.0)"


def test_numpys_functions_and_collections_take_our_numbers():
    twice = np.vectorize(lambda x: x * 2)

    def hand_over(a):
        total = 0
        totals = []
        digits = []
        keyed = {}
        for r in a:
            total += r.x
            totals.append(total)
            digits.append(r.u % 10)
            digits.append(-1)
            keyed[r.u ^ r.n] = total
        arrays = np.array(totals) * total, np.arange(3) * (a[1].u % 10), np.zeros(a[2].u - 1)
        numbers = np.sqrt(total), twice(total), total * 1j, str(a[0].u - 1)
        return [[float(x) for x in each] for each in (arrays[0], arrays[2])], (
            list(arrays[1]),
            numbers,
            len(keyed),
            ["".join([str(digit) for digit in digits])],
        )

    assert agree(hand_over, rows(), compiler=packed.jit(exact=False))[1][3] == ["3-17-12-1"]


def test_numpys_bools_and_unsigned_integers_keep_their_own_operators():
    def invert(mask, bits, r):
        return ~mask[0], ~(bits[0] > 1), ~bits[0] >> np.uint64(60), ~r.v >> 60

    assert agree(invert, np.array([True]), np.array([3], np.uint64), Row()) == (0, 0, 15, -1)


def test_a_collection_keeps_ints_and_floats_apart():
    def mixed(a):
        return [r.x if r.x > 0 else r.n for r in a]

    assert repr(exactly(mixed)(rows())) == "[0.5, 2.5, 7]"
    assert repr(exactly(lambda r: {1: r.x, 2: r.n})(Row())) == "{1: 0.0, 2: 0}"


def test_a_float_is_not_cut_to_fit_a_list_of_ints():
    def in_a_list(r):
        totals = [0] * 3
        totals[r.n] += r.x
        return totals

    assert repr(agree(in_a_list, Row(n=1, x=0.5))) == "[0, 0.5, 0]"


def test_lists_and_arrays_of_mixed_signs_keep_their_digits():
    def join(a, ones):
        digits, offsets = [r.u % 10 for r in a], [r.u % 10 - 5 for r in a]
        digits += [a[0].n]
        scaled = ones * (a[0].u // 4) + 1
        return digits + [-1], offsets.index(2), int(scaled[0]), len(np.arange(a[2].u + 1))  # noqa: RUF005

    result = packed.jit(join)(rows(), np.ones(1, np.int64))
    assert repr(result) == repr(([3, 7, 2, 3, -1], 1, 2**61 + 2, 3))


def test_exact_checks_what_goes_into_an_array():
    def store(r, out):
        out[r.k] = r.n
        out[0] = r.n + 1

    compiled, out = exactly(store), np.zeros(1, np.uint8)
    errors = [outcome(compiled, row, out) for row in (Row(256), Row(255), Row(k=1))]
    assert errors == [OverflowError, OverflowError, IndexError]


def test_the_type_of_a_number_is_not_compared_wrongly():
    assert agree(lambda r: (type(r.n) is int, type(r.x) is int), Row()) == (True, False)


def test_not_not_gives_a_bool():
    assert packed.jit(lambda r: not not r.n)(Row(5)) is True  # noqa: SIM208


def test_a_local_may_start_as_none():
    @packed.jit
    def best_of(a):
        best = seen = None
        for r in a:
            if best is None or r.x > best[0]:
                best = r.x, r.n
            if seen is None:
                seen = [0]
            seen.append(r.n)
        x, _ = best
        return best[1], x, len(best), seen[-1]

    assert agree(best_of, rows()) == (-4, 2.5, 2, 7)
    assert agree(best_of, rows()[:0].copy()) is TypeError


def test_prange_reduces_any_kind_of_number():
    @packed.jit(parallel=True)
    def reduce(a):
        real = unsigned = highest = count = 0
        for i in packed.prange(len(a)):
            real += a[i].x
            unsigned += a[i].u
            highest = max(highest, a[i].x)
            either = a[i].u if i else -1
            a[i].n = either % 7 + (i - 1) // 2
            count += i - 1 >= 0
        return real, unsigned, highest, count

    assert agree(reduce, rows()) == (2.0, 2**63 + 24, 2.5, 2)


def test_an_exact_reduction_raises_wherever_it_overflows():
    @packed.jit(parallel=True, exact=True)
    def add_up(a, total):
        for i in packed.prange(len(a)):
            total += a[i]
        return total

    assert add_up(Array[i64]([2**62, 5, -7]), 1) == 2**62 - 1
    for numbers, start in (([2**62] * 64, 0), ([2**62, 2**62], 0), ([1], 2**63 - 1)):
        assert outcome(add_up, Array[i64](numbers), start) is OverflowError


def mix_signs(a, k):
    for r in a:
        r.u += r.v * k - 1


def clamp(a, k):
    for r in a:
        r.x = min(max(r.x, 0), 1)


def add_some(a, k):
    total = 0
    for r in a:
        if r.k > k:
            total += r.x
    return total


@pytest.mark.parametrize(
    "loop",
    [clamp, mix_signs, add_some],
)
def test_mixed_kinds_of_number_do_not_stop_a_loop_from_vectorising(loop):
    compiled = packed.jit(fastmath=loop is add_some)(loop)
    compiled(rows(), 3)
    vector = r"(store|fadd fast) <(vscale x )?\d+ x (i64|double)>"
    assert re.search(vector, compiled.inspect_llvm(compiled.signatures[0]))


def test_vectors_of_u64_give_pythons_answer_for_large_numbers():
    compiled, larges = packed.jit(mix_signs), (2**62, 2**63 - 2, 2**63 + 5, 2**64 - 1)
    for k, large, field in itertools.product((3, 0, 1, 2**40), larges, "uv"):
        many = Pile[Row](Row(u=n + 200, v=n) for n in range(150))
        setattr(many[70], field, large)
        agree(compiled, many, k)


def require_same_answers(function, rows):
    compiled = packed.jit(function)
    for row in rows:
        assert repr(outcome(compiled, *row)) == repr(outcome(function, *row)), row


EDGES = (0.0, -0.0, 0.125, -2.675, 0.5, 3.0, 4.0, 1e-160, 5e-324, 1e200, 1e308, math.inf, math.nan)


def test_hypot_and_round_give_pythons_last_digit():
    generator = random.Random(1)
    pairs = [(x, y) for x in EDGES for y in EDGES]
    for scale in (1, 1e-9, 1e9):
        pairs += [(generator.gauss(0, scale), generator.random()) for _ in range(5000)]
    pairs += [(n / 1000, float(n)) for n in range(-1000, 1000)]
    require_same_answers(lambda x, y: (math.hypot(x, y), math.hypot(x, 1, y), math.hypot(x)), pairs)
    require_same_answers(lambda x, y: (round(x, 0), round(x, 2), round(y, 9), round(x, -1)), pairs)
    require_same_answers(lambda x, y: math.fmod(x, y), pairs)


def test_divisors_and_roots_of_integers():
    small = (0, 1, -1, 12, -18, 2**31 - 1)
    pairs = [(a, b) for a in small for b in small]
    require_same_answers(lambda a, b: (math.gcd(a, b), math.lcm(a, b)), pairs)
    roots = (0, 1, 2**26 + 1, 2**31 - 1, 3037000499)
    squares = [(root * root + step,) for root in roots for step in (-1, 0, 1)]
    require_same_answers(lambda n: math.isqrt(n), [*squares, (2**63 - 1,), (2**63,)])


def test_distances_and_sets_of_ints_have_fast_forms():
    def work(x, n):
        return [(math.dist((x, i), (0.1, n)), i in {0, 2, -1}, i in {1, 8}) for i in range(3)]

    compiled = packed.jit(strict=True)(work)
    for x in (0.1, -7.3, 1e-200, 1e308, math.inf):
        assert compiled(x, 2**60 + 1) == work(x, 2**60 + 1)
        assert compiled(x, 1) == work(x, 1)
