"""The items of `bytes`, `bytearray`, `memoryview`, `array.array` and `mmap`.

Their headers are read at each use, so a buffer that has been resized or closed is never misread.
"""

from __future__ import annotations

import array
import mmap
import operator
import struct
import sys
from dataclasses import replace
from functools import cache

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.arrays.strided import EXTENT, Item, Layout, Strided, item_in, layout_of
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.numbers.floats import as_float
from packed._compiler.ops.numbers.integers import as_index
from packed._compiler.ops.tuples import Slice, checked_position, from_start
from packed._platform import HAS_GIL

_KINDS = {**dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQN", "u"), "f": "f", "d": "f"}
_empty_array = cache(array.array)
_READ_ONLY = 256  # beside the letter of the format, in what `buffer_form` gives
# The names of the offsets of the data and of the length.
_HEADERS: dict[type, tuple[str, str]] = {
    bytes: ("PyBytesObject.ob_sval", "PyVarObject.ob_size"),
    memoryview: ("PyMemoryViewObject.view.buf", "PyMemoryViewObject.ob_array"),
    bytearray: ("PyByteArrayObject.ob_start", "PyVarObject.ob_size"),
    array.array: ("ArrayHead.items", "PyVarObject.ob_size"),
    mmap.mmap: ("MmapHead.data", "MmapHead.size"),
}


class Buffer(ty.Boxed, Strided):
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

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        c.leave_unless(c.has_class(reference, self.exact), otherwise)
        c.leave_unless(self._has_form(c, reference), otherwise)
        return Value(self, reference)

    def _has_form(self, c: Context, reference: ir.Atom) -> ir.Atom:
        if self.exact is not array.array:
            return c.compare("eq", c.routine("buffer_form", reference), self.form)
        both = reference, ir.address_of(_empty_array(chr(self.form)))
        found, wanted = (c.load("ptr", each, "ArrayHead.item_type", ir.FIXED) for each in both)
        return c.compare("eq", found, wanted)

    def layout(self, c: Context, value: Value) -> Layout:
        buffer = value.atom
        is_open: ir.Atom = ir.TRUE
        at_data, at_length = _HEADERS[self.exact]
        if self.exact is bytes:
            data, access = c.offset(buffer, at_data), replace(ir.FIXED, bounds=EXTENT.bounds)
        else:
            data, access = c.load("ptr", buffer, at_data, ir.SHAPE), EXTENT
        length = c.load("i64", buffer, at_length, access)
        if self.exact is memoryview:
            flags = c.load("i32", buffer, "PyMemoryViewObject.flags", ir.SHAPE)
            is_open = c.compare("eq", c.binary("and", flags, ir.from_runtime("RELEASED")), 0)
        elif self.exact is mmap.mmap:
            is_open = c.compare("ne", data, 0)
        c.check(is_open, len, buffer)
        is_writable = ir.FALSE if self.form & _READ_ONLY else ir.TRUE
        return Layout(data, [length], [ir.word(self.item.size)], is_writable)


@ty.classifier
def buffer_type(value: object, depth: int) -> ty.Type | None:
    if type(value) not in (array.array, mmap.mmap, memoryview):
        return None
    return Buffer.of(type(value), _core.runtime["form_of_buffer"](value))


_BYTES: dict[object, Buffer | None] = {
    bytes: Buffer.of(bytes, ord("B") + _READ_ONLY),
    bytearray: Buffer.of(bytearray, ord("B")),
}


def _form_of(given: ty.Type) -> Buffer | None:
    """For an object of `bytes` or `bytearray`, the class says it all."""
    if isinstance(given, ty.Object | ty.Known):
        return _BYTES.get(given.cls)
    return given if isinstance(given, Buffer) else None


def as_buffer(c: Context, value: Value) -> Value:
    """The value with the type of a `Buffer`, if it can have one."""
    form = _BYTES.get(value.type.cls)
    return value if form is None else Value(form, c.box(value))


def _items(c: Context, value: Value) -> Indexed:
    buffer = as_buffer(c, value)
    layout = layout_of(c, buffer)

    def item_at(position: ir.Atom) -> Value:
        found = item_in(buffer).load(c, layout.address(c, position))
        c.do("keep", buffer.atom)
        return as_float(c, found, ty.FLOAT) if isinstance(found.type, ty.Float) else found

    return layout.shape[0], item_at


rule(len, _form_of)(lambda c, buffer: Value(ty.LENGTH, _items(c, buffer)[0]))


@rule(operator.truth, Buffer | ty.Object)
def is_not_empty(c: Context, value: Value) -> Value | None:
    return c.apply(operator.truth, c.apply(len, value)) if _form_of(value.type) else None


@rule(intrinsics.iterate, _form_of)
def iterate(c: Context, buffer: Value) -> Value | None:
    """An `mmap` is left out, since a loop over it gives `bytes`."""
    return None if buffer.type.cls is mmap.mmap else ByIndex.over(_items, as_buffer(c, buffer))


@rule(operator.getitem, _form_of, ty.Whole)
def item(c: Context, buffer: Value, given: Value) -> Value:
    index, (length, item_at) = as_index(c, given), _items(c, buffer)
    return item_at(checked_position(c, index, length, operator.getitem, c.box(buffer), index.atom))


@rule(operator.setitem, _form_of, ty.Whole, ty.Real)
def assign(c: Context, value: Value, given: Value, number: Value) -> Value | None:
    buffer, index = as_buffer(c, value), as_index(c, given)
    item = item_in(buffer)
    if item.kind == "f":
        number = as_float(c, number)
    elif not isinstance(number.type, ty.Whole):
        return None
    fits = item.holds(c, number) if c.options.checked and item.kind != "f" else ir.TRUE
    passed, layout = c.passed(number), layout_of(c, buffer)
    position = from_start(c, index, layout.shape[0])
    is_valid = c.all_of(c.compare("ult", position, layout.shape[0]), fits, layout.is_writable)
    c.check(is_valid, operator.setitem, buffer.atom, index.atom, passed)
    item.store(c, layout.address(c, position), number)
    return Value(ty.NONE)


@rule(operator.getitem, Buffer | ty.Object | ty.Known, Slice)
def part(c: Context, value: Value, cut: Value) -> Value | None:
    """CPython makes it, and its type is known."""
    made, cls = value.type, value.type.cls
    is_dense = cls is array.array or cut.parts[2].known in (None, 1)
    if cls in (bytearray, mmap.mmap):
        made = ty.Object(bytearray if cls is bytearray else bytes)
    elif not (isinstance(made, Buffer) and is_dense):
        return None
    return Value(made, c.invoke(operator.getitem, value, cut))


rule(bytearray, ...)(lambda c, *given: Value(ty.Object(bytearray), c.invoke(bytearray, *given)))


@rule(array.array, ty.Known, ...)
def make_array(c: Context, code: Value, *items: Value) -> Value | None:
    letter = code.known
    is_valid = isinstance(letter, str) and letter in _KINDS and letter in array.typecodes
    made = buffer_type(array.array(str(letter), [0]), 0) if is_valid else None
    return None if made is None else Value(made, c.invoke(array.array, code, *items))


@rule(memoryview, _form_of)
def make_memoryview(c: Context, buffer: Value) -> Value | None:
    source = _form_of(buffer.type)
    made = source and Buffer.of(memoryview, source.form)
    return None if made is None else Value(made, c.invoke(memoryview, buffer))


@rule(operator.mul, Buffer, ty.Whole)
def repeat(c: Context, value: Value, count: Value) -> Value | None:
    is_array = value.type.cls is array.array
    return Value(value.type, c.invoke(operator.mul, value, count)) if is_array else None
