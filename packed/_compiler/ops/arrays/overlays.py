"""`packed.view`: a record over bytes, as the buffer and an offset. Nothing is allocated."""

from __future__ import annotations

from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, integer, rule, ty
from packed._compiler.ops.arrays.buffers import as_buffer
from packed._compiler.ops.arrays.strided import Strided, layout_of
from packed._compiler.ops.numbers.integers import as_index
from packed._compiler.ops.storage.codecs import codec_for
from packed._compiler.ops.storage.places import Location, Place, Slot
from packed._compiler.ops.storage.runs import Root, Window, element_of, open_run
from packed._containers.buffer_view import view
from packed._core import AssignmentError, TypeInfo
from packed._records.annotations import info_of
from packed._schema.paths import require_bytes
from packed._storage.mapped import require_room

_START = integer(0)


class Overlay(Place):
    """Its parts are the bytes and the offset."""

    def locate(self, c: Context, value: Value, writing: bool) -> Location:
        source, offset = value.parts
        if isinstance(source.type, Strided):
            data, (length,), _, is_writable = layout_of(c, source)
        else:
            run = open_run(c, source, writing=writing)
            data, length, is_writable = run.locate(ir.word(0)).address(), run.length, ir.TRUE
        last = c.binary("sub", length, self.info.size, "nsw")
        fits = c.all_of(c.compare("sge", offset.atom, 0), c.compare("sle", offset.atom, last))
        c.check(fits, require_room, self.info, length, offset.atom)
        c.check(is_writable if writing else ir.TRUE, _read_only, self.info)
        return Location.at(c, c.offset(data, offset.atom))

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(view, self.info.ordinary or self.info.cls, *value.parts)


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


@rule(view, ty.Known, ..., keywords=True)
def make_view(c: Context, cls: Value, buffer: Value, offset: Value = _START) -> Value | None:
    try:
        info = info_of(cls.known)
        require_bytes(info)
    except TypeError:
        return None
    source, codec = as_buffer(c, buffer), codec_for(Slot(info, None))
    is_plain = (
        isinstance(offset.type, ty.Whole) and info.kind == "record" and _is_bytes(source.type)
    )
    if codec is None or not is_plain:
        return None
    place = Overlay.of([source, Value(ty.I64, as_index(c, offset).atom)], info)
    assert isinstance(place.type, Overlay)
    return codec.load(c, place.type.locate(c, place, False), place)
