"""NumPy's scalars and functions in compiled code."""

import itertools
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import packed
from compiling import outcome
from packed import PackedObject, Pile, f32, i32

pytestmark = pytest.mark.compiled

natively = packed.jit(strict=True)  # which refuses a loop that would call NumPy


def in_a_loop(function):
    def repeat(*arguments):
        for _ in range(1):
            result = function(*arguments)
        return result

    return natively(repeat)


def test_float32_keeps_its_width_and_float64_widens_it():
    def mix(single, double):
        x = single[0]
        narrow = x * 0.1 + 3, -x / 7, abs(x) ** 2, x % 0.3, x * math.sqrt(double[0]), max(x, x + 1)
        return narrow, (x * double[0], float(x) * 0.1, math.sqrt(x), int(x), x == 1.1, x < 2)

    arguments = np.array([1.1], "f4"), np.array([0.3])
    ours, theirs = in_a_loop(mix)(*arguments), mix(*arguments)
    assert repr(ours[0]) == repr(theirs[0])
    assert ours[1] == theirs[1]


def test_a_variable_is_a_float_or_a_float32_as_its_path_had_it():
    def total(a):
        found = 0.1
        for x in a:
            found += x
        return found

    for a in (np.ones(0, "f4"), np.full(9, 0.1, "f4")):
        assert repr(natively(total)(a)) == repr(total(a))


def test_an_item_keeps_its_width_when_it_meets_an_array():
    scale = packed.jit(lambda single, double: single * double[0])
    assert scale(np.ones(2, "f4"), np.array([0.1])).tolist() == [0.1, 0.1]
    assert scale(np.full(1, 200, "u1"), np.array([2])).tolist() == [400]
    assert scale(np.ones(1, "f4"), np.array([2**24 + 1])).tolist() == [2**24 + 1]


def test_scalars_are_arguments():
    double = in_a_loop(lambda x: x + x)
    given = np.int8(100), np.uint64(2**62), np.float64(0.1), np.float32(0.1), np.True_
    assert [repr(double(x)) for x in given] == ["200", str(2**63), "0.2", "np.float32(0.2)", "True"]


def test_scalars_are_made_as_items_are_stored():
    make = in_a_loop(lambda x: (np.uint8(x), np.float32(x), np.float64(x), np.bool_(x)))
    assert make(2.7) == (2, np.float32(2.7), 2.7, True)
    assert outcome(make, 256) is OverflowError


def test_the_inverse_of_a_bool_is_numpys_or_an_error():
    direct = in_a_loop(lambda a, x: (~(a[0] > 1), ~(x[0] < 0), (a[0] > 1) + (x[0] > 1), ~a[0]))
    assert direct(np.array([3], "u1"), np.array([2.0])) == (False, True, True, 252)
    with pytest.raises(TypeError, match="write `not x`"):
        packed.jit(lambda a: ~(a[0] + 1 > 1))(np.array([3]))


def test_rounding_an_item_is_numpys():
    a = np.array([2.675])
    assert packed.jit(lambda a: round(a[0], 2))(a) == round(a[0], 2) != round(2.675, 2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ufuncs_on_single_numbers(dtype):
    def apply(a, i, j):
        x, y = a[i], a[j]
        exact = np.sqrt(x), np.abs(x), np.floor(x), np.ceil(x), np.rint(x), np.trunc(x), np.sign(x)
        pairs = np.minimum(x, y), np.maximum(x, 1), np.divide(x, y), np.square(x), np.clip(x, 0, 1)
        near = np.exp(x), np.log(x), np.sin(x), np.arctan2(x, y), np.hypot(x, y), np.power(x, y)
        return exact + pairs, near, (np.isnan(x), np.isinf(x), np.isfinite(x))

    a, compiled = np.array([0, -2.5, 0.3, 7, np.nan, np.inf], dtype), in_a_loop(apply)
    for i, j in np.ndindex(len(a), len(a)):
        ours, theirs = compiled(a, i, j), apply(a, i, j)
        np.testing.assert_array_equal(np.array(ours[0]), np.array(theirs[0]), strict=True)
        np.testing.assert_allclose(ours[1], theirs[1], 4 * np.finfo(dtype).eps)
        assert ours[2] == theirs[2]


def test_ufuncs_on_ints():
    def apply(n):
        return np.abs(n), np.sign(n), np.minimum(n, 2), np.square(n), np.sqrt(n * n), np.add(n, 0.5)

    assert [in_a_loop(apply)(n) for n in (-3, 0, 5)] == [apply(n) for n in (-3, 0, 5)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_a_vector_is_summed_as_numpy_sums_it(dtype):
    def reduce(a):
        return a.sum(), np.sum(a[::-2]), a.min(), np.max(a), sum(a)

    compiled, numbers = in_a_loop(reduce), np.random.default_rng(1).normal(0, 1000, 3000)
    for length in (1, 7, 8, 9, 127, 128, 129, 1000, 3000):
        assert compiled(a := numbers[:length].astype(dtype)) == reduce(a)
    with pytest.raises(ValueError, match="zero-size array"):
        compiled(np.zeros(0, dtype))


def test_a_nan_is_the_least_and_the_greatest():
    extremes = in_a_loop(lambda a: (a.min(), a.max()))
    for a in ([np.nan, 1, 2], [1, np.nan, 2], [1, 2, np.nan]):
        assert np.isnan(extremes(np.array(a))).all()


def test_dot():
    dot = in_a_loop(lambda a, b: (a.dot(b), np.dot(a, b), a @ b))
    for a in (np.arange(300), np.arange(300.0), np.arange(3.0)):
        assert dot(a, a[::-1].copy()) == (a @ a[::-1],) * 3
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(3,\) not aligned"):
        dot(np.ones(2), np.ones(3))


def test_a_column_is_reduced_natively():
    class Sale(PackedObject):
        units: i32

    units = Pile[Sale]([(2**31 - 1,), (5,)])["units"]
    assert in_a_loop(lambda a: (a.sum(), a.min(), a[1:].max()))(units) == (2**31 + 4, 5, 5)


@pytest.mark.parametrize(
    "expression",
    [
        *("np.zeros(n)", "np.ones((n, 2), np.int32)", "np.full(n, 7)", "np.full(n, 0.5, 'f4')"),
        *("np.zeros(a.shape, dtype=a.dtype)", "np.ones_like(a)", "np.ones((2, n), order='F')"),
        *("np.arange(n)", "np.arange(0, n, 0.5)", "np.linspace(0, 1, n)", "np.eye(n, dtype=bool)"),
        *("np.array((n, 2))", "np.array([n, 2])", "np.array([[0.5, 1.5]] * n)", "a.copy()"),
        *("a * 2", "1.5 - a.T", "a > 2", "-a[0]", "np.sqrt(a)", "a.astype(np.uint8)", "a ** 2"),
        *("a.sum(axis=0)", "a.reshape(-1)", "a[:, ::2].reshape(-1)", "a.ravel()", "a @ a.T"),
        *("np.cumsum(a)", "np.argsort(a[0])", "a[0][a[0] > 0]", "np.where(a > 1, a, 0)"),
        *("np.pad(a, n)", "np.roll(a, n, axis=0)", "np.bincount(a[0])", "np.where(a[0] > n)[0]"),
        *("np.meshgrid(a[0], a[0])[1]", "a - np.median(a)", "np.random.default_rng(1).random(n)"),
        "np.random.default_rng(n).integers(0, 9, size=(n, 2))",
    ],
)
def test_what_numpy_makes_is_indexed_natively(expression):
    grid = np.arange(8).reshape(2, 4)
    ndim = eval(expression, {"np": np, "a": grid, "n": 2}).ndim
    source = f"""def total(a, n):
        made, found = {expression}, 0.0
        for i in range(len(made)):
            found += float(made[i{", -1" * (ndim - 1)}])
        return found"""
    exec(source, scope := {"np": np})
    total, compiled = scope["total"], natively(scope["total"])
    for a in (grid, grid[:1]):
        for n in (0, 1, 5):
            assert outcome(compiled, a, n) == outcome(total, a, n)


@pytest.mark.parametrize("dtypes", ["f8 f8", "f4 f4", "f4 f8", ">f8 f4"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arithmetic_on_vectors_is_numpys(dtypes):
    def compute(a, b):
        return a + b, 0.1 - a, a * b[0], a / b, -a, abs(a) ** 2, np.sqrt(a[::-1]), 3 / a

    first, second = dtypes.split()
    compiled, a = packed.jit(compute), np.array([0.1, -2, 0], first)
    for b in ([0.3, 0, 7], [0.3], [1, 2]):
        ours, theirs = (outcome(f, a, np.array(b, second)) for f in (compiled, compute))
        assert ours is theirs or [(x.dtype, x.tobytes()) for x in ours] == [
            (x.dtype, x.tobytes()) for x in theirs
        ]


@pytest.mark.parametrize("statement", ["a[i:j] += a[k:m]", "a[i:j] = a[k:m]", "a[i:j:2] = a[k:m]"])
def test_vectors_that_overlap_or_differ_in_length(statement):
    exec(f"def change(a, i, j, k, m):\n for _ in range(1): {statement}", scope := {})
    change, compiled = scope["change"], natively(scope["change"])
    for ends in np.ndindex(3, 6, 4, 6):
        ours, theirs = np.arange(1.0, 6), np.arange(1.0, 6)
        assert outcome(compiled, ours, *ends) is outcome(change, theirs, *ends)
        assert ours.tolist() == theirs.tolist()
    assert outcome(compiled, np.frombuffer(bytes(16)), 0, 1, 1, 2) is ValueError


def test_the_signs_of_a_vector_are_changed_natively():
    assert in_a_loop(lambda a: (-a)[0] + abs(a)[1])(np.array([1.0, -4.0])) == 3.0


def test_rows_are_updated_in_place():
    def step(positions, velocities):
        for i in range(len(positions)):
            velocities[i] /= np.linalg.norm(velocities[i])
            positions[i] -= velocities[i]
            positions[i] *= 2

    ours, theirs = (np.array([[[1.0, 2]] * 2, [[3, 4], [0, 2]]]) for _ in range(2))
    natively(step)(*ours)
    step(*theirs)
    assert ours.tolist() == theirs.tolist()


def test_an_array_that_does_not_escape_needs_no_numpy():
    def work(rows, n):
        total = 0.0
        for row in rows:
            grid, before = np.zeros((n, 2), dtype="f4"), row.copy()
            row *= np.full(len(row), 0.5) + np.ones_like(row)
            grid[-1] = np.array((1, 0.1))
            total += grid[:, 1].sum() + ((row - before) ** 2).sum() + np.zeros(10**5)[-1]
        return total

    compiled = natively(work)
    for n in (2, 1, 0, -1, 2**62):
        ours, theirs = (np.arange(6.0).reshape(2, 3) for _ in range(2))
        assert outcome(compiled, ours, n) == outcome(work, theirs, n)
        assert ours.tolist() == theirs.tolist()


def test_a_new_array_is_one_array_wherever_it_goes():
    def make(kept, keys):
        first, second = np.zeros(3), np.ones(2)
        kept.append(first[1:])
        first[1] = 5
        for key in keys:
            kept.append(second[key])
        second[1] = 7
        return first

    first = packed.jit(make)(kept := [], [0, slice(1, None)])
    assert (first.tolist(), kept[0].base is first, kept[2].tolist()) == ([0, 5, 0], True, [7])


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f4", "f8"])
def test_an_item_has_the_attributes_of_numpys_scalar(dtype):
    def look(a):
        x = a[0]
        return (
            x.item(),
            x.dtype,
            x.astype("i2"),
            isinstance(x, np.integer),
            isinstance(x, np.floating),
        )

    assert repr(packed.jit(look)(a := np.array([1.1]).astype(dtype))) == repr(look(a))


@pytest.mark.parametrize("dtype", ["uint64", "int64", "int8", ">u2"])
def test_sums_and_products_of_integers_wrap_as_in_numpy(dtype):
    def work(vector):
        return int(vector.sum()), int(np.sum(vector[1:])), int(vector.dot(vector))

    vector = np.full(5, np.iinfo(dtype).max - 2, dtype)
    assert packed.jit(work)(vector) == work(vector)


@pytest.mark.parametrize(("dtype", "item"), [(packed.i8, 100), (packed.u64, 2**63)])
def test_a_product_of_columns_raises_where_it_would_wrap(dtype, item):
    class Cell(packed.PackedObject):
        count: dtype

    column = packed.Pile[Cell]([(item,)] * 3)["count"]
    with pytest.raises(OverflowError):
        packed.jit(lambda vector: vector.dot(vector))(column)


def test_a_long_sum_is_rounded_as_numpys_whether_or_not_it_is_buffered():
    add_up = in_a_loop(lambda a: a.sum())
    for length in 8, 8193, 16400, 30003:
        rows = np.zeros(length, "u1, f8")
        rows["f1"] = values = np.random.default_rng(length).normal(size=length)
        for a in values, rows["f1"], values.astype(">f8"):
            assert add_up(a) == a.sum()


def test_draws_are_numpys_and_their_arrays_are_indexed_natively():
    def walk(generator, count):
        steps, signs = np.random.normal(0, 1, count), generator.choice(np.array([-1, 1]), count)
        place = np.random.rand() + generator.uniform(high=2.0)
        for index in range(count):
            place += steps[index] * signs[index]
        return place, np.random.rand(), generator.random()

    found, state = [], np.random.get_state()
    for function in (walk, natively(walk)):
        np.random.seed(1)
        found.append(function(np.random.default_rng(2), 9))
    np.random.set_state(state)
    assert found[0] == found[1]


def test_the_mean_of_a_vector_is_numpys():
    def means(a):
        return a.mean(), np.mean(a[::-2])

    compiled, numbers = in_a_loop(means), np.random.default_rng(1).normal(0, 1000, 9000)
    for length in (1, 7, 129, 9000):
        assert compiled(numbers[:length]) == means(numbers[:length])
    assert math.isnan(compiled(numbers[:0])[0])


def test_a_row_is_assigned_a_tuple():
    def rotate(a):
        for i in range(len(a)):
            a[i] = a[i, 1], a[i, 0], i
            a[i, 1:] = (a[i, 0] + a[i, 2],)
        return a.tolist()

    compiled = natively(rotate)
    for shape in (4, 3), (3, 4), (6, 2):
        ours, theirs = (np.arange(12.0).reshape(shape) for _ in range(2))
        assert outcome(compiled, ours) == outcome(rotate, theirs)
        assert ours.tolist() == theirs.tolist()
    assert outcome(compiled, np.broadcast_to(np.ones(3), (2, 3))) is ValueError


@pytest.mark.parametrize("stride", [0, 4, -4, -8])
def test_an_array_that_overlaps_itself_is_changed_as_numpy_does(stride):
    def left_by(function):
        memory = np.linspace(1, 2, 81)
        function(as_strided(memory[40:], (40,), (stride,)), np.arange(40.0))
        return memory.tobytes()

    for compiled in (add_one, add_other, copy_other, add_by_item):
        assert left_by(compiled) == left_by(compiled.py_func)


@packed.jit
def add_one(target, other):
    target += 1


@packed.jit
def add_other(target, other):
    target += other


@packed.jit
def copy_other(target, other):
    target[:] = other


@packed.jit
def add_by_item(target, other):
    for i in range(len(target)):
        target[i] += other[i]


def test_a_zero_keeps_its_sign_in_clip_and_in_a_sole_product():
    def work(zeros, ones):
        clipped = np.clip(zeros[0], 0.0, 1.0), np.clip(-zeros[0], -1.0, -0.0)
        return *clipped, zeros.dot(ones), zeros @ ones

    compiled = packed.jit(work)
    for length, signs in ((1, [True, False, True, False]), (2, [True, False, False, False])):
        assert list(np.signbit(compiled(np.full(length, -0.0), np.ones(length)))) == signs


def test_a_float32_column_raises_where_finite_items_overflow():
    class Reading(PackedObject):
        level: f32

    for work in (lambda column: column.sum(), lambda column: column.dot(column)):
        for function in (work, packed.jit(work)):
            with pytest.raises(OverflowError, match="too large for float32"):
                function(Pile[Reading]([(3e38,)] * 2)["level"])
            assert function(Pile[Reading]([(math.inf,), (1.0,)])["level"]) == math.inf


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8"])
def test_the_least_or_greatest_of_two_zeros_is_numpys(dtype):
    def extremes(a, b):
        return a.min(), b.max(), np.amin(a[::-2]), np.minimum(a[0], a[-1]), np.maximum(a[0], a[-1])

    compiled, generator = in_a_loop(extremes), np.random.default_rng(1)
    for length in (*range(1, 40), 129, 9000):
        for items in [0.0, -0.0, 1.0], [0.0, -0.0], [-0.0, 1.0]:
            a = generator.choice(items, length).astype(dtype)
            b = (-a).astype(dtype)
            assert (
                np.array(compiled(a, b), dtype).tobytes()
                == np.array(extremes(a, b), dtype).tobytes()
            )


@pytest.mark.parametrize("dtype", ["f8", "f4", ">i4", "u8"])
@pytest.mark.parametrize("statement", ["a[...] = x", "a[0] = x", "a[:, 0] = x, 3, x", "a.fill(x)"])
def test_items_that_share_some_bytes_are_filled_as_numpy_does(dtype, statement):
    exec(f"def fill(a, x):\n for _ in range(1): {statement}", scope := {})
    fill, size = scope["fill"], np.dtype(dtype).itemsize
    compiled = packed.jit(fill)

    def left_by(function, strides):
        memory = np.zeros(80, dtype)
        function(as_strided(memory[40:], (3, 4), strides), 123456789)
        return memory.tobytes()

    steps = 0, 1, -1, 3, -3, size, -size, size + 1, -size - 1, 4 * size + 1, 1 - 4 * size
    for strides in itertools.product(steps, steps):
        assert left_by(compiled, strides) == left_by(fill, strides), strides


@pytest.mark.filterwarnings("error::packed.PackedWarning")
def test_a_loop_that_may_ask_numpy_is_still_split():
    def work(rows, least):
        for i in packed.prange(len(rows)):
            least[i] = rows[i].min()
            rows[i] = 2.0

    rows = np.random.default_rng(1).choice([0.0, -0.0, 1.0], (500, 18))
    ours, theirs = ((rows.copy()[:, ::2], np.ones(500)) for _ in range(2))
    packed.jit(parallel=True)(work)(*ours)
    work(*theirs)
    assert [each.tobytes() for each in ours] == [each.tobytes() for each in theirs]


def test_an_item_keeps_its_width_as_an_argument_and_in_a_loop():
    def times(single, number):
        return single * number

    def work(single, number, numbers):
        best = numbers[0]
        for each in numbers:
            best = each if each > best else best
        return times(single, number), times(single, numbers[0]), single * best

    arguments = np.array([1.1], "f4"), np.int64(2**24 + 1), np.array([2**24 + 1, 2**24 + 3])
    assert repr(packed.jit(work)(*arguments)) == repr(work(*arguments))


def test_what_is_made_of_a_bool_item_is_still_logical():
    def work(a):
        return (a[0] > 0) + (a[1] == 1.0), abs(a[0]) + a[1], ~(a[0] == a[1])

    assert in_a_loop(work)(a := np.ones(2, bool)) == work(a) == (True, True, False)
