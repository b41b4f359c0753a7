"""`bytes`, `bytearray`, `memoryview`, `array.array` and `mmap`: their items, and records over them.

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
from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, integer, need, rule, ty
from packed._compiler.ops.arrays.strided import Item, Layout, Strided, item_in, layout_of
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.storage.codecs import codec_for
from packed._compiler.ops.storage.places import Location, Place, Slot
from packed._compiler.ops.storage.runs import Root, Window, element_of, open_run
from packed._compiler.ops.tuples import Slice, checked_position, from_start
from packed._containers.buffer_view import view
from packed._core import AssignmentError, TypeInfo
from packed._platform import HAS_GIL
from packed._records.annotations import info_of
from packed._schema.paths import require_bytes
from packed._storage.mapped import require_room

_KINDS = {**dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQN", "u"), "f": "f", "d": "f"}
_LENGTH = ir.Access(ir.Region.SHAPE, bounds=(ty.LENGTH.low, ty.LENGTH.high))
_START = integer(0)
_empty_array = cache(array.array)
_READ_ONLY = 256  # beside the letter of the format, in what `buffer_form` gives
_CHANGES = getattr, operator.setitem, operator.delitem, operator.iadd, operator.imul
_RESIZING = (
    *("append", "extend", "insert", "pop", "remove", "swap_remove", "keep", "clear", "resize"),
    *("reserve", "shrink_to_fit", "frombytes", "fromlist", "fromfile", "close", "release"),
)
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
            data, access = c.offset(buffer, at_data), replace(ir.FIXED, bounds=_LENGTH.bounds)
        else:
            data, access = c.load("ptr", buffer, at_data, ir.SHAPE), _LENGTH
        length = c.load("i64", buffer, at_length, access)
        if self.exact is memoryview:
            flags = c.load("i32", buffer, "PyMemoryViewObject.flags", ir.SHAPE)
            is_open = c.compare("eq", c.binary("and", flags, ir.from_runtime("RELEASED")), 0)
        elif self.exact is mmap.mmap:
            is_open = c.nonzero(data)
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


def _as_buffer(c: Context, value: Value) -> Value:
    """The value with the type of a `Buffer`, if it can have one."""
    form = _BYTES.get(value.type.cls)
    return value if form is None else Value(form, c.box(value))


def _items(c: Context, value: Value) -> Indexed:
    buffer = _as_buffer(c, value)
    layout = layout_of(c, buffer)

    def item_at(position: ir.Atom) -> Value:
        found = item_in(buffer).load(c, layout.address(c, position))
        c.do("keep", buffer.atom)
        return c.as_float(found, ty.FLOAT) if isinstance(found.type, ty.Float) else found

    return layout.shape[0], item_at


rule(len, _form_of)(lambda c, buffer: Value(ty.LENGTH, _items(c, buffer)[0]))


@rule(operator.truth, Buffer | ty.Object)
def is_not_empty(c: Context, value: Value) -> Value | None:
    return c.apply(operator.truth, c.apply(len, value)) if _form_of(value.type) else None


@rule(intrinsics.iterate, _form_of)
def iterate(c: Context, buffer: Value) -> Value | None:
    """An `mmap` is left out, since a loop over it gives `bytes`."""
    return None if buffer.type.cls is mmap.mmap else ByIndex.over(_items, _as_buffer(c, buffer))


@rule(operator.getitem, _form_of, ty.Whole)
def item(c: Context, buffer: Value, given: Value) -> Value:
    index, (length, item_at) = c.as_index(given), _items(c, buffer)
    return item_at(checked_position(c, index, length, operator.getitem, c.box(buffer), index.atom))


@rule(operator.setitem, _form_of, ty.Whole, ty.Real)
def assign(c: Context, value: Value, given: Value, number: Value) -> Value:
    buffer, index = _as_buffer(c, value), c.as_index(given)
    item = item_in(buffer)
    need(item.kind == "f" or isinstance(number.type, ty.Whole))
    number = c.as_float(number) if item.kind == "f" else number
    fits = c.fits(number, item.interval) if c.options.checked and item.kind != "f" else ir.TRUE
    passed, layout = c.passed(number), layout_of(c, buffer)
    position = from_start(c, index, layout.shape[0])
    is_valid = c.all_of(c.compare("ult", position, layout.shape[0]), fits, layout.is_writable)
    c.check(is_valid, operator.setitem, buffer.atom, index.atom, passed)
    item.store(c, layout.address(c, position), number)
    return Value(ty.NONE)


@rule(operator.getitem, Buffer | ty.Object | ty.Known, Slice)
def part(c: Context, value: Value, cut: Value) -> Value:
    """CPython makes it, and its type is known."""
    made, cls = value.type, value.type.cls
    is_dense = cls is array.array or cut.parts[2].known in (None, 1)
    if cls in (bytearray, mmap.mmap):
        made = ty.Object(bytearray if cls is bytearray else bytes)
    else:
        need(isinstance(made, Buffer) and is_dense)
    return Value(made, c.invoke(operator.getitem, value, cut))


rule(bytearray, ...)(lambda c, *given: Value(ty.Object(bytearray), c.invoke(bytearray, *given)))


@rule(array.array, str, ...)
def make_array(c: Context, code: str, *items: Value) -> Value:
    need(code in _KINDS and code in array.typecodes)
    made = need(buffer_type(array.array(code, [0]), 0))
    return Value(made, c.invoke(array.array, code, *items))


@rule(memoryview, _form_of)
def make_memoryview(c: Context, buffer: Value) -> Value:
    made = need(Buffer.of(memoryview, need(_form_of(buffer.type)).form))
    return Value(made, c.invoke(memoryview, buffer))


@rule(operator.mul, Buffer, ty.Whole)
def repeat(c: Context, value: Value, count: Value) -> Value:
    need(value.type.cls is array.array)
    return Value(value.type, c.invoke(operator.mul, value, count))


class Overlay(Place):
    """`packed.view`. Its parts are the bytes, an offset, the length that they had, and an export.

    The export stops a resize, as in the interpreter. It is None if no resize is foreseen.
    """

    @property
    def may_have_finalizer(self) -> bool:
        return self.parts[-1] != ty.NONE

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        source, offset, before, _ = value.parts
        data, length, is_writable = _bytes_in(c, source, writing)
        c.check(c.compare("eq", length, before.atom), _resized, self.info)
        c.check(is_writable if writing else ir.TRUE, _read_only, self.info)
        return Location.at(c, c.offset(data, offset.atom))

    def box(self, c: Context, value: Value) -> ir.Atom:
        self.locate(c, value, False)
        return c.invoke(view, self.info.ordinary or self.info.cls, *value.parts[:2])


def _bytes_in(c: Context, source: Value, writing: bool) -> tuple[ir.Atom, ir.Atom, ir.Atom]:
    """Their address, their number, and whether they can be written."""
    if isinstance(source.type, Strided):
        data, (length,), _, is_writable = layout_of(c, source)
        return data, length, is_writable
    run = open_run(c, source, writing=writing)
    return run.locate(ir.word(0)).address(), run.length, ir.TRUE


def _resized(info: TypeInfo) -> NoReturn:
    raise BufferError(f"the bytes under this view of {info.name} were resized: take a new view")


def _read_only(info: TypeInfo) -> NoReturn:
    raise AssignmentError(f"{info.name} cannot be changed: its storage is read-only")


def _is_bytes(source: ty.Type) -> bool:
    """Whether it is contiguous bytes, which are taken on trust."""
    if isinstance(source, Strided):
        is_byte = source.item.size == 1 and source.item.kind != "b"
        return is_byte and source.ndim == 1 and source.is_dense
    if isinstance(source, Window):
        return source.parts[2] == ty.Int(1, 1) and _is_bytes(source.parts[0])
    element = element_of(source)
    is_rows = isinstance(source, Root) and not source.exact._family.splits
    is_rows |= isinstance(source, Place) and source.info.kind == "array"
    is_number = element is not None and element.stores_integer and not element.logical
    return is_rows and is_number and element is not None and element.size == 1


@rule.for_each(_CHANGES, Buffer | Root | ty.Object | ty.Known, ty.Type, ..., first=True)
def note_resize(function: object, c: Context, target: Value, how: Value, *rest: Value) -> None:
    """A container's `append` moves no byte within it, and is too quick to be worth an export."""
    need(function is not getattr or how.known in _RESIZING)
    need(function is not operator.setitem or isinstance(how.type, Slice))
    need(not (isinstance(target.type, Root) and how.known == "append"))
    c.assumptions.refute("not resized", target.type.cls)


def _may_be_resized(c: Context, source: ty.Type) -> bool:
    if isinstance(source, Window):
        return _may_be_resized(c, source.parts[0])
    can_shift = isinstance(source, Root) or source.cls in (bytearray, array.array)
    if can_shift and not c.assumptions.holds("no foreign calls"):
        return True
    can_move = isinstance(source, Root | Buffer) and source.cls is not bytes
    return can_move and not c.assumptions.holds("not resized", source.cls)


@rule(view, ty.Known, ..., keywords=True)
def make_view(c: Context, cls: Value, buffer: Value, offset: Value = _START) -> Value | None:
    try:
        info = info_of(cls.known)
        require_bytes(info)
    except TypeError:
        return None
    source, codec = _as_buffer(c, buffer), need(codec_for(Slot(info, None)))
    need(isinstance(offset.type, ty.Whole) and info.kind == "record" and _is_bytes(source.type))
    is_held, start = _may_be_resized(c, source.type), c.as_index(offset).retyped(ty.I64)
    length = _bytes_in(c, source, False)[1]
    last = c.binary("sub", length, info.size, "nsw")
    fits = c.all_of(c.compare("sge", start.atom, 0), c.compare("sle", start.atom, last))
    c.check(fits, require_room, info, length, start.atom)
    export = Value(ty.ANY, c.invoke(memoryview, source)) if is_held else Value(ty.NONE)
    place = Overlay.of([source, start, Value(ty.LENGTH, length), export], info)
    return codec.load(c, place.type_as(Overlay).locate(c, place, False), place)
