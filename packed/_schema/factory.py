"""Type information for everything but records. Equal declarations share one TypeInfo."""

from __future__ import annotations

import functools
import operator
import struct
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple
from weakref import WeakValueDictionary

from packed import _core, _markers
from packed._core import LayoutError, TypeInfo
from packed._markers import ByteOrder, Inline, Length, Unconverted
from packed._schema.registry import annotation_of, container_class, making, part_class

NATIVE_IS_BIG = sys.byteorder == "big"
MAX_MEMBERS = 255
_MAX_SIZE = 1 << 30

# Keys hold the ids of classes and infos, which the value keeps alive; so nothing here leaks.
_interned: WeakValueDictionary[tuple[Any, ...], TypeInfo] = WeakValueDictionary()


def interned(key: tuple[Any, ...], make: Callable[[], TypeInfo]) -> TypeInfo:
    with making:
        info = _interned.get(key)
        if info is None:
            info = _interned[key] = make()
        return info


class Order(NamedTuple):
    """The byte order that a number is declared in."""

    big_endian: bool = NATIVE_IS_BIG
    is_stated: bool = False  # it stays in the annotation, even if it is the machine's
    is_bitfield: bool = False


def leaf(
    kind: str,
    name: str,
    size: int,
    annotation: Any,
    logical: Any = None,
    *,
    big_endian: bool = False,
    pad: bytes | None = b"\0",
) -> TypeInfo:
    """A type with no parts. Text with no `pad` is terminated."""

    def make() -> TypeInfo:
        info = _core.leaf_info(kind, name, size, big_endian, pad or b"\0", pad is None, logical)
        info.spell = lambda: annotation
        return info

    is_stated = any(type(each) is ByteOrder for each in getattr(annotation, "__metadata__", ()))
    meaning = logical and (logical.tag, logical.identity())
    return interned((kind, name, size, big_endian, is_stated, pad, meaning), make)


def number(name: str, order: Order = Order()) -> TypeInfo:  # noqa: B008
    """The type of a plain number. `name` is "bool", or one such as "i32"."""
    return over_number(None, name, bool if name == "bool" else getattr(_markers, name), name, order)


def over_number(logical: Any, name: str, annotation: Any, storage: str, order: Order) -> TypeInfo:
    """A logical type that is stored as a number such as "i32"."""
    kind = {"i": "int", "u": "uint", "f": "float", "b": "bool"}[storage[0]]
    size = 1 if kind == "bool" else int(storage[1:]) // 8
    if size == 1 and not order.is_bitfield:  # a whole byte has no order, but a bitfield's bits do
        order = Order()
    if order.is_stated or order.big_endian != NATIVE_IS_BIG:
        annotation = Annotated[annotation, ByteOrder("big" if order.big_endian else "little")]
    return leaf(kind, name, size, annotation, logical, big_endian=order.big_endian)


def strict(info: TypeInfo) -> TypeInfo | None:
    """The type that converts nothing, for a plain number or a variant of those and None."""
    if info.is_variant:
        members = [strict(member) if member is not NONE else NONE for member in parts(info)]
        return None if None in members else variant(list(filter(None, members)), info.align)
    if not info.stores_number or info.logical:
        return None

    def make() -> TypeInfo:
        twin = _core.leaf_info(
            info.kind, info.name, info.size, info.big_endian, b"\0", False, None, True
        )
        twin.spell = lambda: Annotated[annotation_of(info), Unconverted()]
        return twin

    return info if info.is_strict else interned(("strict", id(info)), make)


def raw_bytes(size: int) -> TypeInfo:
    return leaf("bytes", f"bytes[{size}]", size, Annotated[bytes, Length(size)])


def count(markers: dict[type, Any], marker: type, least: int) -> int:
    """Removes a Length or Inline from `markers`, and gives its checked argument."""
    found: int = markers.pop(marker)._arguments[0]
    if found < least:
        raise LayoutError(f"{marker.__name__} must be at least {least}, not {found}")
    if found > _MAX_SIZE:
        raise LayoutError(f"{marker.__name__}({found}) is too large: a record holds at most 1 GiB")
    return found


REFERENCE = leaf("ref", "object", struct.calcsize("P"), object)
LOCK = leaf("lock", "Lock", 4, _core.Lock)
NONE = leaf("none", "None", 0, None)


def sequence(family: type, kind: str, element: TypeInfo, length: int) -> TypeInfo:
    """A fixed "array" of `length` elements, or a "list" with that many inline, of `family`."""

    def make() -> TypeInfo:
        root = container_class(family, element)
        name = f"{element.name}[{length}]" if kind == "array" else f"Array[{element.name}]"
        if element.is_variant and kind == "array":
            name = f"({element.name})[{length}]"
        info = _core.sequence_info(kind, name, element, length, part_class(root))
        marker = Length(length) if kind == "array" else Inline(length)
        info.spell = lambda: Annotated[root, marker]
        return info

    return interned((kind, id(element), length), make)


def variant(members: list[TypeInfo], max_align: int | None) -> TypeInfo:
    """The type that holds any one of `members`, with a tag if it needs one.

    Standing alone (`max_align` None), a variant is aligned only as far as its records ask.
    """
    members = sorted(set(members), key=lambda member: (member is not NONE, member_name(member)))
    if len(members) == 1:
        return members[0]
    is_optional = len(members) == 2 and members[0] is NONE
    if is_optional and members[1].logical and (untagged := members[1].logical.or_none(members[1])):
        return untagged
    name = " | ".join(member.name for member in sorted(members, key=lambda each: each is NONE))
    if len(members) > MAX_MEMBERS:
        raise LayoutError(f"a variant has at most {MAX_MEMBERS} members, not {len(members)}")
    _check_members(name, members, is_optional)
    if max_align is None:
        max_align = max((each.align for each in members if each.is_record), default=1)
    align = max(min(member.align, max_align or member.align) for member in members)

    def make() -> TypeInfo:
        fields = tuple((member_name(member), member, 0, False) for member in members)
        info = _core.variant_info(name, fields, align)
        info.spell = lambda: functools.reduce(operator.or_, map(annotation_of, members))
        return info

    return interned(("variant", align, *map(id, members)), make)


def member_name(member: TypeInfo) -> str:
    """The name of a variant's member, without an enum's storage: "Side", for "Side (u8)"."""
    return (
        member.name.rpartition(" (")[0]
        if member.name.endswith(")") and member.logical
        else member.name
    )


def _check_members(name: str, members: list[TypeInfo], is_optional: bool) -> None:
    for member in members:
        if member.holds_refs or member.holds_lists or member.holds_locks or member.is_fixed_array:
            raise LayoutError(
                f"{member.name} cannot be a member of the variant {name}: members are not arrays "
                "and hold no references, growable lists or locks. Use Ref[...] for a reference"
            )
        if member.holds_blobs and not is_optional:
            raise LayoutError(
                f"{member.name} cannot be a member of the variant {name}: growable text can be "
                "optional, but shares its place with nothing else. Use a Length, or Ref[...]"
            )
    if len({member_name(member) for member in members}) < len(members):
        raise LayoutError(f"the members of {name} need distinct names")
    taken = [cls for member in members for cls in _classes_taken(member)]
    for cls in taken:
        if taken.count(cls) > 1:
            noun = {int: "integer", str: "text"}.get(cls, cls.__name__)
            raise LayoutError(f"{name} has more than one {noun} member, so a value could be either")


def _classes_taken(member: TypeInfo) -> tuple[type, ...]:
    if member.logical and not member.is_number:
        return member.logical.classes
    cls = {"int": int, "uint": int, "float": float, "bool": bool, "bytes": bytes}.get(member.kind)
    return (cls,) if cls else ()


def parts(info: TypeInfo) -> list[TypeInfo]:
    """The types directly within `info`."""
    return [info.element] if info.element else [field.info for field in info.fields]
