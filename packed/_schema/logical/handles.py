"""A `Handle`, stored as its 64 bits. No pool gives out zero, so that can stand for None."""

from __future__ import annotations

from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from packed._core import Handle, TypeInfo
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Logical, logical_type

if TYPE_CHECKING:
    from numpy.typing import NDArray


@logical_type
class Handles(Logical):
    tag = "handle"
    storage = ("uint",)

    def __init__(self, zero_is_none: bool = False) -> None:
        self.zero_is_none = zero_is_none
        self.classes = (Handle, NoneType) if zero_is_none else (Handle,)

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        """The type for `Handle` or `Handle[T]`.

        The record class is only for type checkers: any other pool lacks the handle anyway.
        """
        if (get_origin(base) or base) is not Handle:
            return None
        return factory.over_number(cls(), "Handle", Handle, "u64", order)

    def or_none(self, info: TypeInfo) -> TypeInfo:
        order = Order(info.big_endian, is_stated=get_origin(info.spell()) is Annotated)
        return factory.over_number(Handles(True), "Handle | None", Handle | None, "u64", order)

    def details(self) -> list[Any]:
        return [self.zero_is_none]

    def load(self, stored: int) -> Handle[object] | None:
        return None if self.zero_is_none and stored == 0 else Handle(stored)

    def store(self, value: object) -> int:
        if value is None and self.zero_is_none:
            return 0
        if not isinstance(value, Handle):
            raise TypeError("it takes the Handle that Pool.add gives")
        if self.zero_is_none and value.bits == 0:
            raise ValueError("that is the handle of a field that was never set: use None")
        return value.bits

    def shortcut(self) -> tuple[str, int, object]:
        return "handle", self.zero_is_none, None

    def sorts_as_stored(self) -> bool:
        return not self.zero_is_none

    def compares_as_stored(self) -> bool:
        return not self.zero_is_none

    def exact_classes(self) -> tuple[type, ...]:
        return (Handle,)

    def to_arrow(self, column: NDArray[Any]) -> Any:
        import pyarrow as pa

        return pa.array(column.copy(), mask=column == 0 if self.zero_is_none else None)

    def from_numpy(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """The array if it is of `uint64`, the only type that holds every handle."""
        return array if (array.dtype.kind, array.itemsize) == ("u", 8) else None

    def from_arrow(self, array: Any) -> NDArray[Any] | None:
        return array.to_numpy() if array.type == "uint64" else None

    def from_other(self, other: Logical, column: NDArray[Any]) -> NDArray[Any] | None:
        return column if isinstance(other, Handles) and column.all() else None
