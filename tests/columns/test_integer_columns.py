"""Arithmetic and stores in a column of integers give Python's answer, or raise."""

import copy
import itertools
import json
import math
import operator
import pickle
import random
from decimal import Decimal
from typing import Annotated

import numpy as np
import pytest

import packed
from interop_samples import Box, Point, Quad, both_containers, sample
from packed import Array, Bits, Pile, i8, i16, i32, i64, u8, u16, u32, u64

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_integer = pytest.mark.parametrize("number", [i8, u8, i16, u16, i32, u32, i64, u64], ids=repr)
REFUSALS = (OverflowError, ZeroDivisionError, ValueError)


def cells(number, values, kind=Pile, **options):
    cls = packed.record_class("Cell", {"pad": u8, "n": number}, **options)
    return kind[cls]([(0, value) for value in values])


def column(number, values):
    return cells(number, values)["n"]


def limits(number):
    info = np.iinfo(packed.dtype(number))
    return info.min, info.max


def edges(number):
    least, most = limits(number)
    root = math.isqrt(most)
    near = (least, least + 1, -root - 1, -2, -1, 0, 1, 2, 7, root, root + 1, most // 2 + 1, most)
    return [value for value in dict.fromkeys(near) if least <= value <= most]


def in_python(function, operands, bounds):
    """None where a column must refuse."""
    if function in (operator.pow, operator.lshift) and operands[1] > 200:
        operands = operands[0], 200 + operands[1] % 2
    try:
        result = function(*operands)
    except REFUSALS:
        return None
    return result if type(result) is int and bounds[0] <= result <= bounds[1] else None


def outcome(function, *operands):
    try:
        return function(*operands).tolist()
    except REFUSALS:
        return None


@every_integer
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "rshift"]
)
def test_operators_give_pythons_answer_or_raise(number, name):
    function, in_place = getattr(operator, name), getattr(operator, f"i{name}")
    rows = cells(number, [0, 0])
    left, right = rows["n"][:1], rows["n"][1:]
    for a, b in itertools.product(edges(number), repeat=2):
        exact = in_python(function, (a, b), limits(number))
        expected = None if exact is None else [exact]
        left[0], right[0] = a, b
        for operands in ((left, right), (left, b), (a, right)):
            assert outcome(function, *operands) == expected, (a, b)
        assert outcome(in_place, left, right) == expected, (a, b)
        assert rows[0].n == (a if exact is None else exact)


@every_integer
def test_other_ufuncs_give_pythons_answer_or_raise(number):
    twins = {np.negative: operator.neg, np.absolute: abs, np.square: lambda a: a * a}
    twins |= {np.gcd: math.gcd, np.lcm: math.lcm}
    for ufunc, function in twins.items():
        for operands in itertools.product(edges(number), repeat=ufunc.nin):
            exact = in_python(function, operands, limits(number))
            found = outcome(ufunc, *column(number, operands).reshape(-1, 1))
            assert found == (None if exact is None else [exact]), (ufunc, operands)


@every_integer
@both_containers
@pytest.mark.parametrize("byteorder", ["little", "big"])
def test_one_row_that_wraps_is_found_wherever_it_is(number, kind, byteorder):
    least, most = limits(number)
    rows = cells(number, [3] * 150, kind, byteorder=byteorder)
    twos = np.full(150, 2, packed.dtype(number))
    for row in (0, 31, 64, 149):
        for start, change in [(most, np.add), (least, np.subtract), (most, np.multiply)]:
            rows[row].n = start
            for operand in (2, twos):
                with pytest.raises(OverflowError, match=rf"Cell\.n: .*at index {row},"):
                    change(rows["n"], operand, out=rows["n"])
            assert [each.n for each in rows] == [start if i == row else 3 for i in range(150)]
        rows[row].n = 3


@every_integer
def test_reductions_give_pythons_answer_or_raise(number):
    chance = random.Random(1)
    wide = limits(i64 if limits(number)[0] else u64)
    for _ in range(60):
        values = chance.choices(
            edges(number), k=chance.randrange(1, 40, 3) // chance.choice([1, 9])
        )
        n = column(number, values)
        for function, total, running in [
            (operator.add, np.sum, np.cumsum),
            (operator.mul, np.prod, np.cumprod),
        ]:
            steps = list(itertools.accumulate(values, function))
            fits = [wide[0] <= step <= wide[1] for step in steps]
            assert outcome(running, n) == (steps if all(fits) else None), values
            if values:
                assert outcome(total, n) == (steps[-1] if fits[-1] else None), values
                assert outcome(total, n[None, :], 1) == ([steps[-1]] if fits[-1] else None)
        dot = in_python(sum, [[value * value for value in values]], limits(number))
        for product in (np.dot, np.vdot, np.inner, operator.matmul, type(n).dot, np.vecdot):
            assert outcome(product, n, n) == dot, (product, values)


# Each would wrap or cut in NumPy, where `n` is a column of u8.
WRAPPING = """
    a["n"] += 10
    a["n"] = a["n"] + 10
    a["n"] = (a["n"] + 5) + 5
    a["n"][0] += 10
    a["n"][n > 100] += 10
    n[:1] = n.max() + 10
    n[0] = np.int64(300)
    n[0] = 1.5
    n[0] = Decimal("1.5")
    n[0] = float("nan")
    n[0] = "7"
    n[:] = np.array([1, 2, 300])
    n[:] = [1, 2, 300]
    n[:] = np.array([1, 2, -1.0])
    n[:] = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    n[[2, 0]] = np.array([1, 256])
    n.fill(np.int64(300))
    n.fill(0.5)
    n.put([0, 1], np.array([1, 300]))
    n.put([0, 9], [1, 2])
    n.flat[1] = np.int64(300)
    n.flat = np.array([1, 300])
    n.reshape(3, 1)[1] = np.array([300])
    np.put(n, 0, np.int64(-1))
    np.putmask(n, n > 0, [1, 2.5, 3])
    np.place(n, n > 0, [1.5])
    np.copyto(n, np.array([1, 2, 300]), casting="unsafe")
    np.copyto(dst=n, src=np.array([1, 2, 300], "u2"))
    np.put_along_axis(n, np.array([0]), np.array([300]), 0)
    np.take(np.array([1, 2, 300]), [0, 1, 2], out=n)
    np.insert(n, 0, np.array([300]))
    np.full_like(n, 1.5)
    np.where(n > 2, n, 300)
    np.where(n > 2, n, 0) + 10
    np.concatenate([n, n]) + 10
    np.concatenate([n, n], dtype="i1", casting="unsafe")
    n.copy() + 10
    n.astype("i1")
    n += np.array([10, 0, 0], "u2")
    n += np.array([0, 0, 300])
    n |= np.array([256, 0, 0], "u2")
    np.add(n, 0.5, out=n, casting="unsafe")
    np.add(n, n, out=np.zeros(3, "i8"))
    np.add(np.full(3, 200), 100, out=n)
    np.add(n, 1, dtype="i1", casting="unsafe")
    np.maximum(n, np.array([0, 0, 300], "u2"), out=n)
    np.add(n, 10, out=n, where=n > 100)
    np.add.outer(n, n)
    np.add.at(n, [0, 0, 0], 2)
    np.add.at(n, np.zeros(9, int), 1)
    np.add.at(n, [1], 0.5)
    np.add.at(np.zeros(1, "u1"), [0, 0, 0], n + 2)
    np.subtract.at(n, [2, 2], 1)
    np.multiply.at(n, [1] * 7, 2)
    np.negative.at(n, [1])
    np.maximum.at(n, [1], np.array([300]))
    np.sqrt.at(n, [1])
    np.add.reduceat(n + 2, [0], dtype="u1")
    np.subtract.reduce(n[::-1])
    (n + 2).sum(dtype="u1")
    n.sum(dtype="u1", initial=10)
    (n + 2).sum(dtype="u1", where=n > 0)
    (n + 2).cumsum(out=n)
    np.diff(n)
    np.ptp((n // 2).astype("i1") * np.array([1, -50, 1], "i1"))
    np.outer(n, n)
    np.convolve(n, n)
    np.cross(n[[1, 2, 1]], n[[2, 2, 2]])
    np.tensordot(n, n, 1)
    np.einsum("i,i", n, n)
    np.einsum(n, [0], n, [0])
    np.reciprocal(n)
    (n + 5).round(-1)
    divmod(n, n - 1)
    (n.astype("u8") << 55) + np.array([1, 1, 1])
"""


@both_containers
@pytest.mark.parametrize("statement", [line.strip() for line in WRAPPING.strip().splitlines()])
def test_what_would_wrap_or_cut_raises_and_changes_nothing(kind, statement):
    rows = cells(u8, [250, 2, 1], kind)
    scope = {"a": rows, "n": rows["n"], "np": np, "Decimal": Decimal}
    with pytest.raises((OverflowError, TypeError, ValueError, ZeroDivisionError, IndexError)) as e:
        exec(statement, scope)
    assert "Cell.n" in str(e.value) or e.type is IndexError
    assert [row.n for row in rows] == [250, 2, 1]


FITTING = """
    n += 5; r = n
    n += np.array([5, 200, 0], "u2"); r = n
    n[:] = [1.0, 2, True]; r = n
    n.fill(np.int64(7)); r = n
    n.put([0, 2], [4, 5]); r = n
    n.flat[1:] = 9; r = n
    np.putmask(n, n < 9, [7, 8, 9]); r = n
    np.place(n, n < 9, [7]); r = n
    np.copyto(n, np.array([300, 4, 5]), casting="unsafe", where=n < 9); r = n
    np.add(n, 10, out=n, where=n < 100); r = n
    np.add.at(n, [1, 1, 0], 3); r = n
    np.multiply.at(n, [1, 1], 3); r = n
    r = np.zeros(251, "u1"); np.add.at(r, n, 1)
    r = np.zeros(3, "u1"); r += n
    r = np.add(n, n, dtype="i4")
    r = np.add.outer(n[1:], n[1:])
    r = np.add.reduceat(n, [0, 1])
    r = n.astype("i8") * 1000 - 7
    r = n / 4 + n * 0.5
    r = divmod(n, 7)
    r = ~n & 15
    r = n.sum(), n.mean(), n.std(), n.var(), n.min(), n.argmax(), np.ptp(n), np.median(n)
    r = n.sum(where=n < 9), n.sum(initial=4), n.prod(where=n < 9), n[:0].sum(), n[:0].prod(), 0.5
    r = n.cumsum(out=np.zeros(3)), n.sum(keepdims=True).repeat(3)
    r = np.percentile(n, 10), np.quantile(n, 0.5, method="lower"), np.max(n), np.take(n, 1)
    r = np.array2string(n), np.array2string(n, separator=",")
    r = np.percentile(n, [10, 90]), np.histogram(n, 2)[0]
    r = np.unique(n, return_counts=True), np.unique(n, return_inverse=True)
    r = np.sort(n), n.argsort(), n.take([2, 0, 1]), n.clip(2, 9), n.round(-1), np.isin(n, [2])
    r = np.bincount(n), np.bincount(n, n)
    r = n.searchsorted(2, sorter=n.argsort()), np.count_nonzero(n), np.average(n, weights=n)
    r = n @ np.ones(3), n.dot([1, 2, 3]), np.einsum("i->", n[1:]), np.dot(a=n[1:], b=n[1:])
    r = np.cross(n.astype("i4"), [1, 2, 3])
    r = np.array([1], "u8") + n[0], np.array([1], "u8") * n.sum(), [np.maximum(n[0], n[1])]
    r = n.view("i1") + np.int8(127)
    r = n.astype("u8") + np.array([1, -1, 1])
    r = repr(n), str(n), str(n[0]), f"{n[0]:5d}", hash(n[0]), n[0].item(), n[0].dtype.name
"""


@both_containers
@pytest.mark.parametrize("statement", [line.strip() for line in FITTING.strip().splitlines()])
def test_what_fits_gives_numpys_answer(kind, statement):
    ours = {"n": cells(u8, [250, 2, 1], kind)["n"], "np": np}
    theirs = {"n": np.array([250, 2, 1], "u1"), "np": np}
    exec(statement, ours)
    exec(statement, theirs)
    found, expected = np.asarray(ours["r"]), np.asarray(theirs["r"])
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_single_values_compute_as_pythons_integers():
    n = column(u8, [250, 200])
    assert (n[0] + 10, n[1] - n[0], -n.min(), 3 * n.max(), sum(n)) == (260, -50, -200, 750, 450)
    assert json.dumps([n[0], n.sum()]) == "[250, 450]"
    assert (n[0].dtype, n[0].item(), n.max().astype("f4")) == (np.uint8, 250, 250.0)
    assert column(i64, [2**62]).sum() * 4 == 2**64
    assert np.max(n) + 10 == 260 and not isinstance(np.sum(n), np.ndarray)
    with pytest.raises(OverflowError):
        np.square(n[0])
    assert (n[0] - n).tolist() == [0, 50] and n[0] / 4 == 62.5


def test_asarray_gives_numpys_own_rules():
    rows = cells(u8, [250])
    raw = np.asarray(rows["n"])
    raw += 10
    assert type(raw) is np.ndarray and rows[0].n == 4


def test_what_is_no_longer_an_integer_is_an_ordinary_array():
    n = column(i32, [1, 2])
    for result in (n / 2, n > 1, n.astype(float), np.sqrt(n), np.zeros_like(n, float), np.copy(n)):
        assert type(result) is np.ndarray


@both_containers
def test_bitfields_axes_and_nested_records_are_checked_too(kind):
    bits = cells(Annotated[u8, Bits(7)], [127], kind)
    with pytest.raises(OverflowError):
        bits["n"] = bits["n"] * 4 - 130
    quads = kind[Quad].zeros(3)
    quads[2].corners[1].x = 2**31 - 1
    with pytest.raises(OverflowError, match=r"Quad\.corners\.x"):
        quads["corners.x"] += np.array([0, 1], "i4")
    quads["corners.x"] += np.array([1, 0], "i4")
    assert quads["corners.x"].sum(axis=0).tolist() == [3, 2**31 - 1]
    with pytest.raises(OverflowError, match=r"Quad\.corners\.x"):
        quads["corners"]["x"] * 2


def test_stores_in_a_column_of_records():
    boxes = sample(Array, "nested")
    origins = boxes["origin"]
    origins[0] = (7, 8)
    origins["y"] += 1
    for key, value in [(0, (1, 1.5)), ("x", np.array([2**40] * 3)), (..., [(0, 2**31)] * 3)]:
        with pytest.raises((OverflowError, TypeError), match=r"Box\.origin\.[xy]"):
            origins[key] = value
    assert boxes[0].origin == Point(7, 9) and type(boxes[0]) is Box


def test_an_error_that_is_kept_does_not_hold_the_container_in_place():
    rows = cells(u8, [250])
    with pytest.raises(OverflowError) as kept:
        rows["n"] += 10
    with pytest.raises(TypeError) as also_kept:
        rows["n"][0] = 0.5
    rows.resize(100)
    assert kept.value and also_kept.value


def test_a_pickle_is_an_ordinary_array_and_a_copy_is_checked():
    n = column(u8, [250, 2])
    for protocol in (2, 5):
        data = pickle.dumps([n, n[0], column(u8 | None, [1, None])], protocol)
        assert b"packed" not in data
        assert [np.asanyarray(each).tolist() for each in pickle.loads(data)] == [
            [250, 2],
            250,
            [1, None],
        ]
    with pytest.raises(OverflowError):
        copy.deepcopy(n) + 10


def test_pandas_takes_columns():
    pd = pytest.importorskip("pandas")

    def results(n):
        series = pd.Series(n)
        frame = pd.DataFrame({"n": n})
        frame["m"] = n
        yield from (series.describe(), series + n, n + series, series.diff(), series.cumsum())
        yield from (pd.to_numeric(series, downcast="integer"), series.astype("Int64"))
        yield from (pd.util.hash_pandas_object(series), series.value_counts(), series.rank())
        yield from (frame.groupby("m").sum()["n"], frame.merge(frame, on="m")["n_y"])
        yield from (pd.Series(1, pd.Index(n)).sort_index(), series.where(series > 2, 0.5))

    ours = results(column(i64, [2**40, 2, 2, -7]))
    for found, expected in zip(ours, results(np.array([2**40, 2, 2, -7])), strict=True):
        assert found.equals(expected)


@both_containers
@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_arrow_and_polars_take_columns(kind, library):
    module, n = pytest.importorskip(library), cells(i32, [1, 2], kind)["n"]
    for values in (n, list(n), [n[0], n[1]]):
        if library == "pyarrow":
            assert module.array(values).to_pylist() == [1, 2]
        else:
            assert module.Series(values).to_list() == [1, 2]
    if library == "polars":
        assert module.DataFrame({"n": n}).filter(module.col("n") > n[0]).rows() == [(2,)]


@pytest.mark.compiled
def test_numba_takes_columns():
    numba = pytest.importorskip("numba")

    @numba.njit
    def add(values, step):
        for i in range(len(values)):
            values[i] += step

    rows = cells(i32, [1, 2])
    add(rows["n"], rows["n"].max())
    assert [row.n for row in rows] == [3, 4]


@both_containers
@every_integer
def test_a_long_column_is_checked_to_both_ends(kind, number):
    least, most = limits(number)
    rows = type(cells(number, [], kind)).zeros(140_000)
    values = rows["n"]
    values += 2
    for place, edge, step in itertools.product((0, -1), (least, most), (1, -1) if least else (1,)):
        values[place] = edge
        change = operator.iadd if (edge == most) == (step == 1) else operator.isub
        with pytest.raises(OverflowError):
            change(values, step)
        assert values[place] == edge and np.count_nonzero(values == 2) == len(values) - 1
        values[place] = 2
    values[-1] = math.isqrt(most)
    assert (values * values)[[0, -1]].tolist() == [4, math.isqrt(most) ** 2]
    values[-1] += 1
    with pytest.raises(OverflowError, match="at index 139999"):
        values * values
