"""The items of `bytes`, `bytearray`, `memoryview`, `array.array` and `mmap`.

Their headers are read at each use, so a buffer that has been resized or closed is never misread.
"""

from __future__ import annotations

import array
import mmap
import operator
import struct
import sys
from dataclasses import dataclass, replace
from functools import cache

from packed import _core
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import FALSE, FIXED, SHAPE, TRUE, address_of, word
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import classifier, rule
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import NONE, Boxed, Known, Object, Type, Value
from packed._compiler.infer.values.scalars import FLOAT, LENGTH, Float
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.arrays.strided import EXTENT, Item, Layout, Strided, layout_of
from packed._compiler.ops.iterators import FIRST, following
from packed._compiler.ops.numbers.floats import Real, as_float
from packed._compiler.ops.numbers.integers import Whole, as_index
from packed._compiler.ops.tuples import Slice, from_start
from packed._platform import HAS_GIL

_FORM = Routine("buffer_form", "i32", ("ref",), Effect.READS | Effect.NEEDS_GIL)
_KINDS = {**dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQN", "u"), "f": "f", "d": "f"}
_READ_ONLY = 256  # beside the letter of the format, in what `buffer_form` gives
# The names of the offsets of the data and of the length.
_HEADERS: dict[type, tuple[str, str]] = {
    bytearray: ("PyByteArrayObject.ob_start", "PyVarObject.ob_size"),
    array.array: ("ArrayHead.items", "PyVarObject.ob_size"),
    mmap.mmap: ("MmapHead.data", "MmapHead.size"),
}


@dataclass(frozen=True)
class Buffer(Boxed, Strided):
    """One of one dimension. Its `form` is fixed for as long as it lives."""

    exact: type
    form: int

    @classmethod
    def of(cls, exact: type, form: int) -> Buffer | None:
        letter = chr(form % _READ_ONLY)
        if letter not in _KINDS or (not HAS_GIL and exact is not bytes):
            return None  # without a GIL, another thread can resize it at any time
        item = Item(_KINDS[letter], struct.calcsize(letter), sys.byteorder == "big")
        return cls(item, 1, True, exact, form)

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        c.leave_unless(self._has_form(c, reference), otherwise)
        return Value(self, reference)

    def _has_form(self, c: Context, reference: Atom) -> Atom:
        if self.exact is not array.array:
            return c.compare("eq", c.routine(_FORM, reference), self.form)
        both = reference, address_of(_empty_array(chr(self.form)))
        found, wanted = (c.load("ptr", each, "ArrayHead.item_type", FIXED) for each in both)
        return c.compare("eq", found, wanted)

    def layout(self, c: Context, value: Value) -> Layout:
        buffer = value.atom
        is_open: Atom = TRUE
        if self.exact is bytes:
            data = c.offset(buffer, "PyBytesObject.ob_sval")
            length = c.load(
                "i64", buffer, "PyVarObject.ob_size", replace(FIXED, bounds=EXTENT.bounds)
            )
        elif self.exact is memoryview:
            data = c.load("ptr", buffer, "PyMemoryViewObject.view.buf", SHAPE)
            length = c.load("i64", buffer, "PyMemoryViewObject.ob_array", EXTENT)
            flags = c.load("i32", buffer, "PyMemoryViewObject.flags", SHAPE)
            is_open = c.compare("eq", c.binary("and", flags, _core.runtime["RELEASED"]), 0)
        else:
            data = c.load("ptr", buffer, _HEADERS[self.exact][0], SHAPE)
            length = c.load("i64", buffer, _HEADERS[self.exact][1], EXTENT)
            if self.exact is mmap.mmap:
                is_open = c.compare("ne", data, 0)
        c.check(is_open, len, buffer)
        is_writable = FALSE if self.form & _READ_ONLY else TRUE
        return Layout(data, [length], [word(self.item.size)], is_writable)


@cache
def _empty_array(letter: str) -> object:
    return array.array(letter)


@classifier
def buffer_type(value: object, depth: int) -> Type | None:
    if type(value) not in (array.array, mmap.mmap, memoryview):
        return None
    return Buffer.of(type(value), _core.runtime["form_of_buffer"](value))


def as_strided(c: Context, value: Value) -> Value | None:
    """The value with a `Strided` type. For `bytes` and `bytearray`, the class says it all."""
    cls = value.type.cls
    if isinstance(value.type, Strided):
        return value
    if cls is not bytes and cls is not bytearray:
        return None
    found = Buffer.of(cls, ord("B") + _READ_ONLY * (cls is bytes))
    return None if found is None else Value(found, c.box(value))


AnyBuffer = Buffer | Object | Known


def _read(c: Context, buffer: Value, layout: Layout, position: Atom) -> Value:
    assert isinstance(buffer.type, Buffer)
    found = buffer.type.item.load(c, layout.address(c, position))
    c.do("keep", buffer.atom)
    return as_float(c, found, FLOAT) if isinstance(found.type, Float) else found


@rule(len, AnyBuffer)
def length(c: Context, value: Value) -> Value | None:
    buffer = as_strided(c, value)
    return buffer and Value(LENGTH, layout_of(c, buffer).shape[0])


@rule(operator.truth, Buffer | Object)
def is_not_empty(c: Context, value: Value) -> Value | None:
    count = length(c, value)
    return count and c.apply(operator.truth, count)


@rule(operator.getitem, AnyBuffer, Whole)
def item(c: Context, value: Value, given: Value) -> Value | None:
    if (buffer := as_strided(c, value)) is None or (index := as_index(c, given)) is None:
        return None
    layout = layout_of(c, buffer)
    position = from_start(c, index, layout.shape[0])
    c.check(c.compare("ult", position, layout.shape[0]), operator.getitem, buffer.atom, index.atom)
    return _read(c, buffer, layout, position)


@rule(operator.setitem, AnyBuffer, Whole, Real)
def assign(c: Context, value: Value, given: Value, number: Value) -> Value | None:
    if (buffer := as_strided(c, value)) is None or (index := as_index(c, given)) is None:
        return None
    assert isinstance(buffer.type, Buffer)
    item = buffer.type.item
    fits: Atom = TRUE
    if item.kind == "f":
        number = as_float(c, number)
    elif not isinstance(number.type, Whole):
        return None
    elif c.options.checked:
        fits = item.holds(c, number)
    passed, layout = c.passed(number), layout_of(c, buffer)
    position = from_start(c, index, layout.shape[0])
    is_valid = c.all_of(c.compare("ult", position, layout.shape[0]), fits, layout.is_writable)
    c.check(is_valid, operator.setitem, buffer.atom, index.atom, passed)
    item.store(c, layout.address(c, position), number)
    return Value(NONE)


@rule(operator.getitem, AnyBuffer, Slice)
def part(c: Context, value: Value, cut: Value) -> Value | None:
    """CPython makes it, and its type is known."""
    cls = value.type.cls
    if cls in (bytearray, mmap.mmap):
        return Value(Object(bytearray if cls is bytearray else bytes), _sliced(c, value, cut))
    is_alike = cls is array.array or known(cut.parts[2]) in (None, 1)
    is_alike &= isinstance(value.type, Buffer)
    return Value(value.type, _sliced(c, value, cut)) if is_alike else None


def _sliced(c: Context, value: Value, cut: Value) -> Atom:
    return c.invoke(operator.getitem, value, cut)


@rule(bytearray, ...)
def make_bytearray(c: Context, *arguments: Value) -> Value:
    return Value(Object(bytearray), c.invoke(bytearray, *arguments))


@rule(array.array, Known, ...)
def make_array(c: Context, code: Value, *items: Value) -> Value | None:
    letter = known(code)
    is_valid = isinstance(letter, str) and letter in _KINDS and letter in array.typecodes
    made = buffer_type(array.array(str(letter), [0]), 0) if is_valid else None
    return None if made is None else Value(made, c.invoke(array.array, code, *items))


@rule(memoryview, AnyBuffer)
def make_memoryview(c: Context, value: Value) -> Value | None:
    buffer = as_strided(c, value)
    if buffer is None or not isinstance(buffer.type, Buffer) or not HAS_GIL:
        return None
    return Value(replace(buffer.type, exact=memoryview), c.invoke(memoryview, value))


@rule(operator.mul, Buffer, Whole)
def repeat(c: Context, value: Value, count: Value) -> Value | None:
    is_array = value.type.cls is array.array
    return Value(value.type, c.invoke(operator.mul, value, count)) if is_array else None


@dataclass(frozen=True)
class BufferIterator(Iterator):
    """Its parts are the buffer and the next index."""

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(iter, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        whole, index = value.parts

        def step(buffer: Value) -> Value:
            layout = layout_of(c, buffer)
            c.leave_unless(c.compare("slt", index.atom, layout.shape[0]), exhausted)
            return _read(c, buffer, layout, index.atom)

        return c.split(whole, step), BufferIterator.of([whole, following(c, index)])


@rule(intrinsics.iterate, Buffer | Object)
def iterate(c: Context, value: Value) -> Value | None:
    """An `mmap` is left out, since a loop over it gives `bytes`."""
    buffer = None if value.type.cls is mmap.mmap else as_strided(c, value)
    return buffer and BufferIterator.of([buffer, FIRST])
