"""Dotted paths to the fields of a record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from packed._core import Field, TypeInfo
from packed._schema.memo import per_type


class Leaf(NamedTuple):
    path: str
    offset: int  # in the outermost record's row
    field: Field
    final: bool  # it is Final, or lies within a Final field


def _descend(parent: Leaf | None, field: Field) -> Leaf:
    if parent is None:
        return Leaf(field.name, field.offset, field, field.final)
    path = f"{parent.path}.{field.name}"
    return Leaf(path, parent.offset + field.offset, field, parent.final or field.final)


@per_type
def fields_by_name(info: TypeInfo) -> dict[str, Field]:
    """A record's fields by their names. Any other type has none."""
    return {field.name: field for field in info.fields if info.is_record}


def locate(info: TypeInfo, path: str) -> Leaf:
    if not isinstance(path, str):
        raise TypeError(f"a field of {info.name} is named by a string, not by {path!r}")
    leaf, record = None, info
    for name in path.split("."):
        fields = fields_by_name(record)
        field = fields.get(name)
        if field is None:
            known = ", ".join(list(fields)[:20]) or "none"
            raise KeyError(f"{info.name} has no field {path!r} (fields of {record.name}: {known})")
        leaf, record = _descend(leaf, field), field.info
    assert leaf is not None
    return leaf


def leaves(info: TypeInfo, parent: Leaf | None = None) -> Iterator[Leaf]:
    """Every field that is not itself a plain record, in order. A nested union is one leaf."""
    for field in info.fields if info.is_record else ():
        leaf = _descend(parent, field)
        if field.info.is_splittable:
            yield from leaves(field.info, leaf)
        else:
            yield leaf


def column_paths(info: TypeInfo) -> Iterator[str]:
    """The paths in a record that name columns. They lead through fixed arrays and unions."""
    for name, field in fields_by_name(within_arrays(info)).items():
        part = within_arrays(field.info)
        is_column = not part.holds_pointers if part.is_record else not part.is_list
        if is_column and not part.is_lock:
            yield name
        yield from (f"{name}.{path}" for path in column_paths(part))


def within_arrays(info: TypeInfo) -> TypeInfo:
    """The type itself or, of fixed arrays at any depth, that of their elements."""
    return within_arrays(info.element) if info.is_fixed_array and info.element else info


def require_bytes(info: TypeInfo) -> None:
    """Raises unless values of the type are plain bytes."""
    if not info.holds_pointers:
        return
    path, part = info.name, info
    while part.kind not in ("ref", "list", "blob"):
        if part.element is not None:
            part = part.element
        else:
            field = next(f for f in part.fields if f.info.holds_pointers)
            path += f".{field.name}" * (part.is_record)
            part = field.info
    what = {"ref": "a reference", "list": "a growable list", "blob": "growable text"}[part.kind]
    raise TypeError(f"{info.name} has no fixed byte form, because {path} is {what}")


def unknown_kind(info: TypeInfo) -> TypeError:
    """The error to raise at the end of a chain of tests on `info.kind`."""
    return TypeError(f"{info.name} is stored as {info.kind}, which this operation does not know")


def optional_member(info: TypeInfo) -> Field | None:
    """X, of `X | None`."""
    if info.has_none_member and len(info.fields) == 2:
        return info.fields[1]
    return None
