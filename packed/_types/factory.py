"""Type information for everything but records. Equal declarations share one TypeInfo."""

from __future__ import annotations

import functools
import operator
import struct
import sys
from collections.abc import Callable
from typing import Annotated, Any
from weakref import WeakValueDictionary

from packed import _core, _markers
from packed._core import LayoutError, TypeInfo
from packed._markers import ByteOrder, Encoding, Inline, Length
from packed._types.memo import per_type
from packed._types.registry import annotation_of, array_class, making, part_class

NATIVE_IS_BIG = sys.byteorder == "big"
MAX_MEMBERS = 255

# Keys hold the ids of classes and infos, which the value keeps alive; so nothing here leaks.
_interned: WeakValueDictionary[tuple[Any, ...], TypeInfo] = WeakValueDictionary()


def interned(key: tuple[Any, ...], make: Callable[[], TypeInfo]) -> TypeInfo:
    with making:
        info = _interned.get(key)
        if info is None:
            info = _interned[key] = make()
        return info


def _leaf(
    kind: str,
    name: str,
    size: int,
    annotation: Callable[[], Any],
    big_endian: bool = False,
    enum: Any = None,
    encoding: str | None = None,
    pad: bytes = b"\0",
    stated: bool = False,
) -> TypeInfo:
    def make() -> TypeInfo:
        info = _core.leaf_info(kind, name, size, big_endian, enum, encoding, pad)
        info.spell = annotation
        return info

    return interned((kind, size, big_endian, id(enum), encoding, pad, stated), make)


def number(
    name: str, big_endian: bool = NATIVE_IS_BIG, enum: Any = None, stated: bool = False
) -> TypeInfo:
    """`name` is "bool", or one such as "i32". A `stated` order stays in the annotation."""
    stated = stated or big_endian != NATIVE_IS_BIG
    if name == "bool":
        return _leaf("bool", name, 1, lambda: _ordered(bool, big_endian, stated), big_endian)
    alias = getattr(_markers, name)
    return _leaf(
        {"i": "int", "u": "uint", "f": "float"}[name[0]],
        f"{enum.__name__} ({name})" if enum else name,
        int(name[1:]) // 8,
        lambda: _ordered(Annotated[enum, alias] if enum else alias, big_endian, stated),
        big_endian,
        enum,
        stated=stated,
    )


def _ordered(annotation: Any, big_endian: bool, stated: bool) -> Any:
    if not stated:
        return annotation
    return Annotated[annotation, ByteOrder("big" if big_endian else "little")]


def raw_bytes(size: int) -> TypeInfo:
    return _leaf("bytes", f"bytes[{size}]", size, lambda: Annotated[bytes, Length(size)])


def text(size: int, encoding: Encoding) -> TypeInfo:
    codec, pad = encoding._arguments
    return _leaf(
        "text",
        f"str[{size}]",
        size,
        lambda: Annotated[str, Length(size), encoding],
        encoding=codec,
        pad=pad.encode(codec),
    )


REFERENCE = _leaf("ref", "object", struct.calcsize("P"), lambda: object)
LOCK = _leaf("lock", "Lock", 4, lambda: _core.Lock)
NONE = _leaf("none", "None", 0, lambda: None)


def sequence(kind: str, element: TypeInfo, length: int) -> TypeInfo:
    """A fixed "array" of `length` elements, or a "list" with that many inline."""

    def make() -> TypeInfo:
        root = array_class(element)
        name = f"{element.name}[{length}]" if kind == "array" else f"Array[{element.name}]"
        if element.kind == "variant" and kind == "array":
            name = f"({element.name})[{length}]"
        info = _core.sequence_info(kind, name, element, length, part_class(root))
        marker = Length(length) if kind == "array" else Inline(length)
        info.spell = lambda: Annotated[root, marker]
        return info

    return interned((kind, id(element), length), make)


def variant(members: list[TypeInfo], max_align: int | None) -> TypeInfo:
    """Standing alone (`max_align` None), a variant is aligned only as far as its records ask."""
    members = sorted(set(members), key=lambda member: (member is not NONE, member_name(member)))
    if len(members) == 1:
        return members[0]
    name = " | ".join(member.name for member in sorted(members, key=lambda each: each is NONE))
    if len(members) > MAX_MEMBERS:
        raise LayoutError(f"a variant has at most {MAX_MEMBERS} members, not {len(members)}")
    _check_members(name, members)
    if max_align is None:
        max_align = max((each.align for each in members if each.kind == "record"), default=1)
    align = max(min(member.align, max_align or member.align) for member in members)

    def make() -> TypeInfo:
        fields = tuple((member_name(member), member, 0, False) for member in members)
        info = _core.variant_info(name, fields, align)
        info.spell = lambda: functools.reduce(operator.or_, map(annotation_of, members))
        return info

    return interned(("variant", align, *map(id, members)), make)


def member_name(member: TypeInfo) -> str:
    return str(member.enum.__name__) if member.enum else member.name


def _check_members(name: str, members: list[TypeInfo]) -> None:
    for member in members:
        if member.holds_refs or member.holds_lists or member.holds_locks or member.kind == "array":
            raise LayoutError(
                f"{member.name} cannot be a member of the variant {name}: members are not arrays "
                "and hold no references, growable lists or locks. Use Ref[...] for a reference"
            )
    if len({member_name(member) for member in members}) < len(members):
        raise LayoutError(f"the members of {name} need distinct names")
    for noun, kinds in (
        ("integer", ("int", "uint")),
        ("float", ("float",)),
        ("bool", ("bool",)),
        ("text", ("text",)),
        ("bytes", ("bytes",)),
    ):
        if sum(member.kind in kinds for member in members) > 1:
            raise LayoutError(f"{name} has more than one {noun} member, so a value could be either")


@per_type
def signature(info: TypeInfo) -> tuple[Any, ...]:
    """The whole layout as plain values, with the names of fields but not of their classes."""
    fields = tuple(
        (f.name, f.offset, f.bit_offset, f.bit_width, f.final, signature(f.info))
        for f in info.fields
    )
    element = info.element and signature(info.element)
    return (
        *(info.kind, info.size, info.align, info.big_endian, info.is_union, info.frozen),
        *(info.encoding, info.pad, info.length, element, fields),
    )


def parts(info: TypeInfo) -> list[TypeInfo]:
    """The types directly within `info`."""
    return [info.element] if info.element else [field.info for field in info.fields]
