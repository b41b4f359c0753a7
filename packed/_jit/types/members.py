"""The type of a member of an `IntEnum` or `IntFlag`."""

import enum
import functools
import sys
from typing import Any

from numba.core import types
from numba.extending import box

from packed._jit.numba_compat import Conversion, datamodel, lower_cast, models


class Member(types.IntEnumMember, types.Hashable):
    """Lowered to its integer. That of an `IntEnum` may name no member, and is then a plain int."""

    def __init__(self, cls: type, dtype: Any) -> None:
        super().__init__(cls, dtype)
        self.name = cls.__name__

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        # Numba's own would be the same for two classes of one name.
        cls = self.instance_class
        members = "".join(f"{name}{each.value}" for name, each in cls.__members__.items())
        return f"{type(self).__name__}_{cls.__module__}.{cls.__qualname__}_{members}", (self.dtype,)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, types.EnumMember):
            return Conversion.safe if other.instance_class is self.instance_class else None
        conversion = context.can_convert(self.dtype, other)
        return conversion and max(conversion, Conversion.safe)

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.promote if is_member(other) and as_member(other) == self else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if self.can_convert_from(context, other) else None


class LooseFlag(Member):
    """From a field that can hold a number which is no flag, such as a negative one."""


for _cls in (Member, LooseFlag):
    datamodel.register_default(_cls)(models.EnumModel)


def is_member(kind: Any) -> bool:
    """Numba has types of its own for the members that are arguments and constants."""
    return isinstance(kind, types.EnumMember) and issubclass(kind.instance_class, int)


def as_member(kind: Any) -> Member:
    return kind if isinstance(kind, Member) else Member(kind.instance_class, kind.dtype)


def member_type(cls: Any, dtype: Any = types.int64) -> Member:
    is_large = any(each.value >= 2**63 for each in cls.__members__.values())
    return Member(cls, types.uint64 if is_large else dtype)


def is_flag(kind: Any) -> bool:
    return is_member(kind) and issubclass(kind.instance_class, enum.Flag)


def with_flags(kind: Any, value: object) -> Any:
    """Corrects the type that Numba gives a value, in which a flag is an int."""
    if isinstance(value, enum.IntFlag):
        return member_type(type(value))
    if type(value) is not tuple or not isinstance(kind, types.BaseTuple):
        return kind
    items = list(map(with_flags, kind, value))
    return kind if items == list(kind) else types.BaseTuple.from_types(items)


def flag_mask(cls: Any) -> int:
    return functools.reduce(int.__or__, (each.value for each in cls.__members__.values()), 0)


def boundary(cls: Any) -> enum.FlagBoundary:
    found: enum.FlagBoundary = cls._boundary_
    return found


def stored_type(cls: Any, dtype: Any, is_signed: bool) -> Member:
    """What a field of this enum loads as."""
    is_loose = issubclass(cls, enum.Flag) and (is_signed or boundary(cls) is not enum.KEEP)
    return (LooseFlag if is_loose else Member)(cls, dtype)


@lower_cast(Member, Member)
@lower_cast(Member, types.EnumMember)
@lower_cast(types.EnumMember, Member)
@lower_cast(types.Integer, Member)  # Numba takes a flag for an int, where it types one itself
@lower_cast(Member, types.Float)
@lower_cast(Member, types.Complex)
@lower_cast(Member, types.Boolean)
def _cast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.cast(builder, value, *(getattr(k, "dtype", k) for k in (source, target)))


def _named(module: str, name: str) -> Any:
    start = sys.modules.get(module)
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), start)


class _Decoder:
    """Gives the member for a number, or the number, as reading a field does."""

    def __init__(self, cls: Any) -> None:
        self.cls = _named(*cls) if isinstance(cls, tuple) else cls

    def __reduce__(self) -> tuple[Any, ...]:
        # Numba would pickle a class of __main__ by value, and cached code would load a twin.
        name = self.cls.__module__, self.cls.__qualname__
        is_main = name[0] == "__main__" and _named(*name) is self.cls
        return _Decoder, (name if is_main else self.cls,)

    def __call__(self, number: int) -> Any:
        try:
            member = self.cls(number)
        except ValueError:
            return number
        return member if member == number else number


@box(Member)
def _box(kind: Member, native: Any, c: Any) -> Any:
    number = c.box(kind.dtype, native)
    decoder = c.pyapi.unserialize(c.pyapi.serialize_object(_Decoder(kind.instance_class)))
    member = c.pyapi.call_function_objargs(decoder, (number,))
    c.pyapi.decref(decoder)
    c.pyapi.decref(number)
    return member
