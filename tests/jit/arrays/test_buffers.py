"""The items of Python's own buffers, in compiled code."""

import array
import mmap
import sysconfig

import pytest

import packed
from compiling import outcome

pytestmark = pytest.mark.compiled

# Without a GIL, a buffer that can change is left to CPython.
natively = packed.jit(strict=not sysconfig.get_config_var("Py_GIL_DISABLED"))


def mapped(access=mmap.ACCESS_WRITE):
    memory = mmap.mmap(-1, 3, access=access)
    if access == mmap.ACCESS_WRITE:
        memory[:] = b"abc"
    return memory


def without_its_start():
    data = bytearray(b"__abc")
    del data[:2]
    return data


MAKERS = {
    "bytes": lambda: b"abc",
    "bytearray": without_its_start,
    "mmap": mapped,
    "read-only mmap": lambda: mapped(mmap.ACCESS_READ),
    "memoryview": lambda: memoryview(bytearray(b"_abc"))[1:],
    "read-only memoryview": lambda: memoryview(b"abc"),
    "cast": lambda: memoryview(bytearray(range(12))).cast("i"),
    **{code: lambda code=code: array.array(code, [1, 2, 3]) for code in "bHqQfd"},
}


@natively
def exchange(data, index, value):
    for _ in range(1):
        old = data[index], len(data)
        if value is not None:
            data[index] = value
    return old


def result(function, *arguments):
    try:
        return repr(function(*arguments))
    except Exception as error:
        return repr(error)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_items_are_read_and_written_as_in_python(make):
    for index in (-4, -3, 2, 3):
        for value in (None, 5, -1, 256, 2**63):
            ours, theirs = make(), make()
            assert result(exchange, ours, index, value) == result(
                exchange.py_func, theirs, index, value
            )
            assert bytes(ours) == bytes(theirs)


@pytest.mark.parametrize(
    "make",
    [
        *map(MAKERS.get, ("bytes", "bytearray", "mmap", "cast", "f")),
        lambda: memoryview(b"abcdef")[::2],
        lambda: memoryview(b"abc").cast("c"),
    ],
)
def test_loops_and_slices(make):
    def look(data):
        return [item for item in data], data[1:][0], len(data[::2]), bool(data)  # noqa: C416

    assert packed.jit(look)(make()) == look(make())


def test_a_buffer_that_changes_its_size_is_followed():
    def drain(data):
        total = 0
        for item in data:
            total += item
            if len(data) < 1000:
                data.extend(data)
            else:
                del data[500:]
        return total, data[-1]

    for make in (MAKERS["bytearray"], MAKERS["d"]):
        assert packed.jit(drain)(make()) == drain(make())


def test_a_buffer_that_has_been_closed_raises():
    @packed.jit
    def read_after(data, close):
        first = data[0]
        close()
        return first + data[0]

    memory, view = mapped(), memoryview(b"abc")
    assert outcome(read_after, memory, memory.close) is ValueError
    assert outcome(read_after, view, view.release) is ValueError
    assert outcome(read_after, memory, int) is outcome(read_after, view, int) is ValueError


def test_new_buffers_are_indexed_natively():
    def sieve(n):
        flags, gaps, last = bytearray(n), array.array("i", [0]) * n, 0
        seen = memoryview(flags)
        for i in range(2, n):
            if not seen[i]:
                gaps[i - last] += 1
                last = i
                for j in range(i, n, i):
                    flags[j] = 1
        return gaps[2]

    assert natively(sieve)(100) == sieve(100) == 9
