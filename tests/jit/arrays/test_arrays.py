"""NumPy's arrays in compiled code: indexes, views, stores and loops."""

import array
import enum
import math
import pickle
import sysconfig

import numpy as np
import pytest

import packed
from compiling import outcome
from packed import PackedObject, f32, f64, i32, u8

pytestmark = pytest.mark.compiled

natively = packed.jit(strict=True)  # which refuses a loop that would call NumPy


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    return np.asarray(value).tolist() if isinstance(value, np.ndarray | np.generic) else value


def agree(compiled, make, *arguments):
    """Runs both ways on arrays from `make`, and gives the result once it and they match."""
    ours, theirs = make(), make()
    expected = plain(outcome(compiled.py_func, theirs, *arguments))
    assert repr(plain(outcome(compiled, ours, *arguments))) == repr(expected)
    assert repr(plain(ours)) == repr(plain(theirs))
    return expected


@natively
def reverse_and_add(a):
    total = 0.0
    for i in range(len(a) // 2):
        a[i], a[-1 - i] = a[-1 - i], a[i]
    for item in a:
        total += float(item)
    return total


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", ">u2", "i4", ">i4", "i8", "q", "u8", "f4", ">f4", "f8", ">f8"]
)
def test_each_type_of_number(dtype):
    assert agree(reverse_and_add, lambda: np.array([0, 1, 1, 100, 7]).astype(dtype)) in (4, 109)


class Tagged(np.ndarray):
    pass


class Hit(PackedObject):
    flag: u8
    count: i32
    level: f32
    depth: f64


def hits(family=packed.Pile):
    return family[Hit]([(n, n, n, n) for n in range(5)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.arange(10)[::2] // 2,
        lambda: np.arange(5)[::-1],
        lambda: np.arange(5).repeat(2)[::2],
        lambda: np.frombuffer(bytearray(b"-" + np.arange(5.0).tobytes()), offset=1),
        lambda: pickle.loads(pickle.dumps(np.arange(5))),
        lambda: np.arange(5).view(Tagged),
        lambda: hits()["count"],
        lambda: hits(packed.Array)["count"],
    ],
    ids=["new", "reversed", "strided", "unaligned", "unpickled", "subclass", "column", "in rows"],
)
def test_each_layout(make):
    assert agree(reverse_and_add, make) == 10


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ma.array([1, 2], mask=[True, False]),
        lambda: np.array([1j, 2]),
        lambda: np.array([1, 2], "f2"),
        lambda: np.array(["a", "b"]),
        lambda: np.array([None, 2]),
        lambda: np.array(3),
    ],
)
def test_other_arrays_are_left_to_numpy(make):
    agree(packed.jit(lambda a: repr(a[0])), make)


def test_a_subclass_that_gains_its_own_indexing_is_obeyed():
    class Shifted(np.ndarray):
        pass

    first, a = packed.jit(lambda a: a[0]), np.arange(3).view(Shifted)
    assert first(a) == 0
    Shifted.__getitem__ = lambda self, key: 42
    assert first(a) == 42


def cube():
    return np.arange(60).reshape(3, 4, 5)


@pytest.mark.parametrize(
    "key",
    [
        *("i", "i, j", "i:", "i:j", "::i", "j:i:-1", ":, i", "..., i", "i, ..., j:", "None, i"),
        *("i:j, ::-2, j", ":, None, i:, 1::2", "i][j", "i:][::-1][j", "::2].T[i", ":, :, ::j][i"),
    ],
)
def test_a_view_has_numpys_shape_and_items(key):
    source = f"""def look(a, i, j):
        for _ in range(1):
            part = a[{key}]
            shape, total = part.shape, weighed(part)
            part[...] = -1
        return shape, total"""
    exec(source, scope := {"weighed": weighed})
    look = natively(scope["look"])
    for i in (-(2**63) + 1, -4, -1, 0, 2, 3, 2**63 - 1):
        for j in (-6, -2, 0, 1, 4):
            agree(look, cube, i, j)


def weighed(part):
    total = 0
    for index, each in enumerate(part, 1):
        total += index * (each if part.ndim == 1 else weighed(each))
    return total


def test_an_index_is_checked_on_each_axis():
    read = packed.jit(lambda a, i, j: a[i, j, 0])
    with pytest.raises(IndexError, match="index -5 is out of bounds for axis 1 with size 4"):
        read(cube(), 0, -5)
    assert [agree(read, cube, i, 0) for i in (3, -3)] == [IndexError, 0]
    assert outcome(read, cube(), 2**63, 0) is IndexError
    for index in (True, 1.0, None, [0, 1], np.uint8(2), enum.IntEnum("Side", "A").A):
        agree(read, cube, index, 1)


def test_a_view_that_escapes_is_one_object():
    @packed.jit
    def reshape(a):
        part = a[1:]
        same = part
        part.shape = (2, 2)
        return part is same, same.ndim, part.base is a

    assert outcome(reshape, np.arange(5)) in ((True, 2, True), BufferError)
    rest = packed.jit(lambda a: a[1:])(a := np.arange(3))
    rest[0] = 9
    assert a.tolist() == [0, 9, 2]


def test_recursion_on_halves():
    def total(a):
        return a[0] if len(a) == 1 else total(a[: len(a) // 2]) + total(a[len(a) // 2 :])

    assert agree(natively(total), lambda: np.arange(100)) == 4950


def test_an_index_from_a_list_may_be_anything():
    @packed.jit
    def pick(a, keys):
        row, found = a[1], []
        for key in keys:
            found.append(row[key, 0].tolist() if key is None else np.sum(row[key, 0]))
            row[key, 1] = 0
        return found

    assert pick(cube(), [0, 1]) == [20, 25]
    agree(pick, cube, [0, 1, slice(2), None, [1, 2], 9])


@packed.jit
def put(a, value):
    a[1] = value


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i8", "u8", "f4", "f8"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_store_is_checked_as_numpy_checks_it(dtype):
    whole = (True, -1, 127, 128, 256, 2**63, 2**64, -(2**63))
    for value in (*whole, 2.9, -0.5, -1.5, 300.0, 1e19, 1e300, np.nan, np.inf, "7", None, [1, 2]):
        agree(put, lambda: np.zeros(2, dtype), value)


def test_a_store_in_a_column_is_checked_as_the_column_checks_it():
    for value in (255, 256, -1, 2.0, 2.5, np.int64(300), np.float32(0.5)):
        agree(put, lambda: hits()["flag"], value)
    with pytest.raises(OverflowError, match=r"Hit\.flag"):
        put(hits()["flag"], 256)


def test_an_unchecked_store_wraps():
    packed.jit(checked=False)(put.py_func)(a := np.zeros(2, "u1"), 300)
    assert a[1] == 44


def test_a_read_only_array_is_never_written():
    def make():
        return np.frombuffer(bytes(16))

    def through_a_view(a):
        a[1:][:] = 1

    assert agree(put, make, 1.0) is agree(packed.jit(through_a_view), make) is ValueError


def test_an_array_that_a_callee_resizes_is_followed():
    @packed.jit
    def total(a, size):
        found = 0
        for i in range(len(a)):
            found += a[i]
            a.resize(size, refcheck=False)
        return found, len(a)

    assert agree(total, lambda: np.ones(4, int), 100_000) == [4, 100_000]
    assert agree(total, lambda: np.ones(4, int), 2) is IndexError


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda a: setattr(a, "shape", (2, 2)),
        lambda a: setattr(a, "dtype", "i8"),
        lambda a: a.resize((), refcheck=False),
    ],
)
def test_an_array_that_a_callee_changes_is_not_misread(change):
    @packed.jit
    def read_after(a):
        change(a)
        return a[0]

    with pytest.raises(BufferError, match="another dtype or number of dimensions"):
        read_after(np.ones(4))


def test_an_array_that_loses_a_dimension_is_refused_when_numpy_indexes_it():
    def flatten(a):
        a.shape = (4,)
        return a[1]

    assert outcome(packed.jit(flatten), np.ones((2, 2))) is BufferError


@pytest.mark.parametrize("size", [2, 100_000])
def test_a_view_of_an_array_that_is_resized_raises(size):
    @packed.jit
    def read_after(a):
        rest = a[1:]
        a.resize(size, refcheck=False)
        return rest[2]

    assert outcome(read_after, np.ones(4)) is BufferError


@pytest.mark.parametrize("dtype", ["i8", "f8", "f4", "?"])
def test_an_item_is_subscripted_as_numpys_scalar_is(dtype):
    assert agree(packed.jit(lambda a: a[0][0]), lambda: np.ones(2, dtype)) is IndexError


def test_measures_and_unpacking():
    @natively
    def measure(a):
        for _ in range(1):
            x, y, z = a[:, 1, 2]
            found = a.shape, a.size, a.ndim, a.nbytes, a.itemsize, len(a[0]), x + y + z
        return found, a.dtype == np.int64, a.strides, [int(n) for n in reversed(a[0, 0])]

    assert agree(measure, cube)[0][-1] == 81
    assert agree(measure, lambda: cube()[1:]) is ValueError


def test_an_array_of_float32_fills_fields_natively():
    def copy(a, rows):
        for i, row in enumerate(rows):
            row.level = a[i]
            row.depth = a[i] * 0.1

    ours, theirs, a = hits(), hits(), np.linspace(0, 1, 5, dtype="f4")
    natively(copy)(a, ours)
    copy(a, theirs)
    assert ours == theirs


@pytest.mark.parametrize("value", [300, float("nan"), "text"])
def test_a_bad_index_is_reported_before_a_bad_value(value):
    @packed.jit
    def store(array, index, value):
        array[index] = value

    assert agree(store, lambda: np.zeros(3, "u1"), 3, value) is IndexError


def test_a_column_that_compiled_code_takes_is_read_natively():
    def total(rows):
        counts, depths, found = rows["count"], rows["depth"], 0.0
        for i in range(len(counts)):
            found += counts[i] * depths[i]
        return found

    assert natively(total)(hits()) == natively(total)(hits(packed.Array)) == 30


def test_ndindex():
    @natively
    def total(a, n):
        found = 0
        for index in np.ndindex(a.shape):
            found = (found * 3 + a[index]) % 1009
        for i, j in np.ndindex(2, n):
            found += i * j
        return found

    assert [agree(total, cube, n) for n in (0, 3, -1)][-1] is ValueError
    assert next(packed.jit(lambda: np.ndindex(2, 2))()) == (0, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_parallel_loop_over_rows(dtype):
    @packed.jit(parallel=True)
    def lengths(a, out):
        total = 0.0
        for i in packed.prange(len(a)):
            row = a[i]
            out[i] = row.sum() + row @ row + math.hypot(row[0], row[1])
            total += out[i]
        return total

    assert agree(lengths, lambda: np.array([[3, 4]] * 100, dtype), np.zeros(100, dtype)) == 3700


class Board(PackedObject, eq=False):
    cells: np.ndarray
    weights: array.array

    def trace(self):
        total = 0.0
        for i in range(len(self.weights)):
            total += self.cells[i, i] * self.weights[i]
        return total


def test_arrays_in_the_fields_of_a_record():
    compiler = packed.jit(strict=not sysconfig.get_config_var("Py_GIL_DISABLED"))
    trace = compiler(Board.trace)
    assert trace(Board(np.eye(2), array.array("d", [2, 3]))) == 5
    assert trace(Board(np.eye(2, dtype="i1"), [4, 3])) == 7
    assert compiler(lambda: Board(np.eye(2), array.array("d", [2, 3])).trace())() == 5


def test_a_bool_that_may_be_numpys_or_pythons_keeps_its_own_rules():
    def any_of(flags, count):
        found = False
        for i in range(count):
            found = found + flags[i]
        return int(found), int(found + found)

    for count in (0, 1, 4):
        flags = np.array([True, True, False, True])
        assert packed.jit(any_of)(flags, count) == any_of(flags, count)


def test_the_truth_of_either_kind_of_bool_is_pythons():
    def count(flags):
        total = 0
        for n in range(len(flags)):
            flag = flags[n] if n % 2 else n > 0
            if flag:
                total += bool(flags[n]) + bool(flags[n])
        return total

    flags = np.array([True, True, True, False, False])
    assert packed.jit(count)(flags) == count(flags) == 4
