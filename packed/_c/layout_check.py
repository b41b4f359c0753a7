"""Checks that a type and a cffi type mean the same thing by every byte."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn
from weakref import WeakSet

from packed._c.c_source import base_of, has_foreign_order, members_of
from packed._c.cffi_types import (
    UNNAMED_FIELD,
    first_bit,
    is_aggregate,
    number_kind,
    python_name,
    size_of,
)
from packed._core import Field, LayoutError, TypeInfo
from packed._schema.memo import per_type

_PACKING = 'check the order of the fields, and layout="c" or pack= on the class'


@per_type
def _matched_types(info: TypeInfo) -> WeakSet[Any]:
    return WeakSet()


def require_match(info: TypeInfo, ctype: Any, label: str | None = None) -> None:
    """Raises LayoutError at the first difference. `label` names the field that `info` types."""
    matched = _matched_types(info)
    if ctype in matched:
        return
    label = label or info.name
    if info.has_fields and is_aggregate(ctype):
        _match_struct(info, ctype)
    elif info.is_fixed_array and ctype.kind == "array" and info.length == (ctype.length or 0):
        assert info.element is not None
        require_match(info.element, ctype.item, label + "[]")
    elif not _is_same_leaf(info, ctype):
        raise LayoutError(f"{label} is {info.name}, but C has {ctype.cname} there")
    matched.add(ctype)


def refuse_foreign_order(label: str) -> NoReturn:
    raise LayoutError(
        f"{label} is not in this machine's byte order, which cffi cannot express: "
        "pass the bytes with ffi.from_buffer, and declare them with packed.c_source"
    )


def _is_same_leaf(info: TypeInfo, ctype: Any) -> bool:
    if info.kind in ("bytes", "text"):
        unit = ctype.item if ctype.kind == "array" else ctype
        is_byte = number_kind(unit) in ("char", "int", "uint") and size_of(unit) == 1
        return is_byte and size_of(ctype) == info.size
    kind = number_kind(ctype)
    if kind is None or size_of(ctype) != info.size:
        return False
    # C leaves the sign of a char or an enum to the compiler, and an address has none.
    if kind == "char" or ctype.kind in ("enum", "pointer", "function"):
        return info.stores_integer
    return kind in ("int", "uint") if info.is_lock else kind == info.kind


def _match_struct(info: TypeInfo, ctype: Any) -> None:
    if ctype.fields is None:
        raise LayoutError(f"{ctype.cname} is opaque, so {info.name} cannot be compared with it")
    members = _c_members(info, ctype)
    if info.is_variant:
        tag = members.pop("tag", None)
        if tag is None or tag.offset or tag.bitsize >= 0 or size_of(tag.type) != 1:
            raise LayoutError(f"{info.name} starts with a byte named tag; {ctype.cname} does not")
    for label, field, offset, member in _pairs(info, info.name, 0, members):
        if member is None:
            raise LayoutError(
                f"{label} is not a member of {ctype.cname}, whose members are "
                f"{', '.join(name for name, _ in ctype.fields)}: fields are matched by name"
            )
        _match_member(label, field, offset, member, ctype)
    if members:
        raise LayoutError(
            f"{ctype.cname} has a member {next(iter(members))} that {info.name} lacks"
        )
    if info.size != size_of(ctype):
        raise LayoutError(
            f"{info.name} has {info.size} bytes, but {ctype.cname} has {size_of(ctype)}: {_PACKING}"
        )


def _match_member(label: str, field: Field, offset: int, member: Any, ctype: Any) -> None:
    if has_foreign_order(field.info, field.bit_width):
        refuse_foreign_order(label)
    require_match(field.info, member.type, label)
    ours = _place(8 * offset + field.bit_offset, field.bit_width, field.info.size)
    theirs = _place(first_bit(member), max(member.bitsize, 0), field.info.size)
    if ours != theirs:
        raise LayoutError(f"{label} is {ours}, but in {ctype.cname} it is {theirs}: {_PACKING}")
    if field.bit_width and field.info.kind != number_kind(member.type):
        raise LayoutError(f"{label} and its bitfield in {ctype.cname} may differ in sign")
    # cffi rewrites the whole of a bitfield's integer, which packing may have cut short.
    if field.bit_width and member.offset + size_of(member.type) > size_of(ctype):
        raise LayoutError(f"{label} is a packed bitfield, which cffi would access past the end")


def _place(start: int, width: int, size: int) -> str:
    if start % 8 or 0 < width < 8 * size:
        return f"bits {start} to {start + width - 1}"
    return f"at offset {start // 8}"


def _c_members(info: TypeInfo, ctype: Any) -> dict[str, Any]:
    """The members of a C struct.

    By name. Where C spells inheritance as a first member, that member's are listed instead.
    """
    members = dict(ctype.fields)
    base = base_of(info)
    if base is not None and members:
        name, first = next(iter(members.items()))
        is_field = any(name in spellings for _, spellings in _spellings(info, members))
        if not is_field and first.offset == 0 and is_aggregate(first.type):
            del members[name]
            inherited = _c_members(base, first.type)
            if not inherited.keys() & members.keys():
                return inherited | members
    return dict(ctype.fields)


def _spellings(info: TypeInfo, members: dict[str, Any]) -> Iterator[tuple[Field, list[str]]]:
    """Each field, and the names that it may have in C."""
    declared = members_of(info)
    defined = {python_name(name): name for name in members}
    for field in info.fields:
        if not field.info.is_none:
            yield field, [declared[field.name], field.name, defined.get(field.name, field.name)]


def _pairs(
    info: TypeInfo, prefix: str, origin: int, members: dict[str, Any]
) -> Iterator[tuple[str, Field, int, Any]]:
    """Each field's label and offset, and the member that it takes out of `members`, or None."""
    for field, spellings in _spellings(info, members):
        label, offset = f"{prefix}.{field.name}", origin + field.offset
        name = next((name for name in spellings if name in members), None)
        if name is not None:
            yield label, field, offset, members.pop(name)
        elif field.info.is_record and _is_anonymous(field, members):
            yield from _pairs(field.info, label, offset, members)
        elif not UNNAMED_FIELD.fullmatch(field.name):
            yield label, field, offset, None


def _is_anonymous(field: Field, members: dict[str, Any]) -> bool:
    """Whether a nested record stands for an anonymous member in C.

    cffi lists the members of an anonymous struct or union as its parent's.
    """
    return bool(UNNAMED_FIELD.fullmatch(field.name)) or any(
        name in members for _, spellings in _spellings(field.info, members) for name in spellings
    )
