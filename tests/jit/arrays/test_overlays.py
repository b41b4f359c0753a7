"""`packed.view` in compiled code, over each kind of bytes."""

import mmap
import struct
from functools import partial

import numpy as np
import pytest

import packed
from compiling import agree, outcome
from packed import Array, AssignmentError, PackedObject, Pile, u8, u16, u32
from packed._platform import HAS_GIL

pytestmark = pytest.mark.compiled

DATA = b"abc" + struct.pack(">HI", 1, 2)


class Header(PackedObject, byteorder="big"):
    kind: u16
    size: u32


@packed.jit
def header_at(data, offset, step):
    header = packed.view(Header, data, offset)
    if step:
        header.size += step
    return header


def mapped(data):
    memory = mmap.mmap(-1, len(data))
    memory[:] = data
    return memory


@pytest.mark.parametrize(
    "make", [bytearray, mapped, Array[u8], lambda data: Array[u8](b"__" + data + b"__")[2:-2]]
)
def test_writable_bytes(make):
    data = make(DATA)
    header = header_at(data, 3, 5)
    header.kind = 9
    assert bytes(data) == b"abc" + struct.pack(">HI", 9, 7)
    for offset in (-1, 4, 2**63 - 1):
        with pytest.raises(ValueError, match=r"needs 6 bytes|negative"):
            header_at(data, offset, 0)


@pytest.mark.parametrize("make", [bytes, Array[u8].from_buffer])
def test_read_only_bytes(make):
    header = header_at(make(DATA), 3, 0)
    assert header == Header(1, 2)
    for write in (lambda: header_at(make(DATA), 3, 1), lambda: setattr(header, "kind", 0)):
        with pytest.raises(AssignmentError):
            write()


@pytest.mark.parametrize(
    ("make", "move"), [(bytearray, "clear"), (mapped, "close"), (Array[u8], "shrink_to_fit")]
)
def test_a_returned_view_holds_its_buffer_in_place(make, move):
    data = make(DATA)
    if isinstance(data, Array):
        data.reserve(100)
    header = header_at(data, 3, 0)
    with pytest.raises(BufferError):
        getattr(data, move)()
    del data
    assert header == Header(1, 2)


def shift(data):
    data.insert(0, 7)
    data.pop()


def cut(data):
    del data[:1]


@pytest.mark.parametrize(
    ("make", "change"),
    [(bytearray, shift), (bytearray, cut), (Array[u8], shift), (bytearray, partial(shift))],
)
def test_a_view_keeps_its_buffer_from_being_resized(make, change):
    def work(data):
        header, refusals = packed.view(Header, data, 3), 0
        try:
            change(data)
        except BufferError:
            refusals += 1
        size = header.size
        try:
            change(data)
        except BufferError:
            refusals += 1
        del header
        if HAS_GIL:  # or else the call holds what it has read until it ends
            change(data)
        return size, refusals

    assert agree(work, make(DATA + b"more")) == (2, 2)


def test_a_view_raises_after_a_resize_that_was_not_foreseen():
    def work(data):
        header = packed.view(Header, data, 3)
        data.append(1)
        return header.size

    for function in (work, packed.jit(work)):
        assert outcome(function, Array[u8](DATA)) is BufferError


@pytest.mark.parametrize("data", [Array[u8](DATA * 2)[::2], Pile[u8](DATA), Array[u16](DATA)])
def test_what_is_not_contiguous_bytes_is_as_in_python(data):
    assert outcome(header_at, data, 0, 0) == outcome(header_at.py_func, data, 0, 0)


def as_numpy(data):
    return np.frombuffer(bytearray(data), np.uint8)


def as_memoryview(data):
    return memoryview(bytearray(data))


@pytest.mark.parametrize("make", [bytes, bytearray, mapped, Array[u8], as_numpy, as_memoryview])
def test_a_loop_over_headers_allocates_nothing(make):
    def total(data):
        found = 0
        for at in range(0, len(data), 6):
            found += packed.view(Header, data, offset=at).size
        return found

    compiled, data = packed.jit(total), make(DATA[3:] * 100)
    assert compiled(data) == 200
    is_native = make in (bytes, Array[u8], as_numpy) or HAS_GIL
    assert ("CPython" not in str(packed.explain(total, data))) is is_native


def test_a_view_raises_once_its_buffer_has_gone():
    @packed.jit
    def read_after(data, spoil):
        header = packed.view(Header, data, 3)
        spoil()
        return header.size

    for make, name in ((bytearray, "clear"), (mapped, "close"), (as_memoryview, "release")):
        data = make(DATA)
        with pytest.raises((ValueError, BufferError)):
            read_after(data, getattr(data, name))


@pytest.mark.parametrize("function", [header_at, header_at.py_func], ids=["compiled", "plain"])
def test_a_refusal_does_not_keep_the_buffer_from_being_closed(function):
    with pytest.raises(ValueError, match="needs 6 bytes"), mapped(DATA) as memory:
        function(memory, 4, 0)
