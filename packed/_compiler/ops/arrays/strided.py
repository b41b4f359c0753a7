"""What arrays and buffers have in common: numbers of one type, a stride apart along each axis."""

from __future__ import annotations

from functools import cache
from typing import Annotated, NamedTuple, cast

from packed import _markers
from packed._compiler import ir
from packed._compiler.infer import Context, Value, ty
from packed._compiler.ops.storage.codecs import Integer, Real
from packed._compiler.ops.storage.places import Location, Slot
from packed._records.annotations import info_of


class Item(NamedTuple):
    """The type of the numbers. `kind` is "b", "i", "u" or "f", as in NumPy."""

    kind: str
    size: int
    is_big_endian: bool

    @property
    def codec(self) -> Integer | Real:
        return _codec(self)

    @property
    def interval(self) -> ty.Int:
        """For an item that is no float."""
        return cast(Integer, self.codec).interval

    def load(self, c: Context, address: ir.Atom, is_unchecked: bool = False) -> Value:
        access = ir.Access(ir.Region.DATA, is_unchecked=is_unchecked)
        return self.codec.load(c, Location.at(c, address, access), None)

    def store(self, c: Context, address: ir.Atom, value: Value) -> None:
        self.codec.store(c, Location.at(c, address), value)


@cache
def _codec(item: Item) -> Integer | Real:
    number = bool if item.kind == "b" else vars(_markers)[f"{item.kind}{8 * item.size}"]
    if item.size > 1:
        number = Annotated[number, _markers.ByteOrder("big" if item.is_big_endian else "little")]
    return (Real if item.kind == "f" else Integer)(Slot(info_of(number), None))


class Layout(NamedTuple):
    """Where the items are now. It dies as soon as Python code may run."""

    data: ir.Atom
    shape: list[ir.Atom]
    strides: list[ir.Atom]  # in bytes
    is_writable: ir.Atom

    def address(self, c: Context, *positions: ir.Atom) -> ir.Atom:
        found = self.data
        for position, stride in zip(positions, self.strides, strict=False):
            found = c.offset(found, c.binary("mul", position, stride, "nsw"))
        return found


class Strided(ty.Type):
    """If it `is_dense`, the items along its last axis lie side by side."""

    item: Item
    ndim: int
    is_dense: bool

    def layout(self, c: Context, value: Value) -> Layout:
        raise NotImplementedError


def layout_of(c: Context, value: Value) -> Layout:
    return value.type_as(Strided).layout(c, value)


def item_in(value: Value) -> Item:
    return value.type_as(Strided).item
