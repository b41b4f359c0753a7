"""An `IntEnum` or `IntFlag`, stored as its value. To all but Python it is that integer."""

from __future__ import annotations

import enum
from typing import Annotated, Any, cast

from packed import _markers
from packed._core import LayoutError, TypeInfo
from packed._markers import Bits, Number
from packed._schema import factory
from packed._schema.factory import Order
from packed._schema.logical.base import Logical, logical_type


@logical_type
class IntegerEnum(Logical):
    tag = "enum"
    storage = ("int", "uint")
    is_number = True
    can_be_bitfield = True

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.classes = (cls,)

    @classmethod
    def declare(cls, base: Any, markers: dict[type, Any], order: Order) -> TypeInfo | None:
        if not (isinstance(base, enum.EnumType) and issubclass(base, int)):
            return None
        values = {name: member.value for name, member in cast(Any, base).__members__.items()}
        name = integer_for(base.__name__, values, markers)
        if name is None:
            return None
        spelling = Annotated[base, getattr(_markers, name)]
        return factory.over_number(cls(base), f"{base.__name__} ({name})", spelling, name, order)

    def identity(self) -> int:
        return id(self.cls)

    def load(self, stored: int) -> int:
        """The member with this value, or the integer itself if there is none."""
        try:
            member: int = self.cls(stored)
        except ValueError:
            return stored
        return member if member == stored else stored

    def shortcut(self) -> tuple[str, int, object]:
        return "enum", 0, {}

    def sorts_as_stored(self) -> bool:
        return True

    def exact_classes(self) -> tuple[type, ...]:
        return (self.cls, int) if self.cls.__eq__ is int.__eq__ else ()

    def compares_as_stored(self) -> bool:
        names = ("__lt__", "__le__", "__gt__", "__ge__")
        return all(getattr(self.cls, name) is getattr(int, name) for name in names)


def integer_for(owner: str, values: dict[str, int], markers: dict[type, Any]) -> str | None:
    """The integer type that the markers ask for, if they do, checked to hold each of `values`."""
    width = markers[Bits]._arguments[0] if Bits in markers else None
    if Number in markers:
        name: str = markers.pop(Number)._arguments[0]
        if name.startswith("f"):
            raise LayoutError(f"{owner} cannot be stored as {name}")
    elif width is None:
        return None
    else:
        name = ("i" if min(values.values(), default=0) < 0 else "u") + ("32", "64")[width > 32]
    bits = width if width and 0 < width < int(name[1:]) else int(name[1:])
    least = -(1 << (bits - 1)) if name.startswith("i") else 0
    for member, value in values.items():
        if not least <= value < least + (1 << bits):
            raise LayoutError(f"{member} = {value} does not fit {bits} bits of {owner} ({name})")
    return name
