"""A layout as pickles record it: JSON text that names fields and no classes.

    number    [kind, size, big_endian]
    text      ["text", size, encoding, pad byte]
    array     ["array", size, length, element]
    record    [kind, size, [[name, offset, size, bit_offset, bit_width, type], ...]]
    others    [kind, size]

Format 2 adds the following, and a pickle that needs none of it is still written in format 1.

    C string  ["text", size, encoding, null]
    logical   ["logical", size, tag, details, storage]

A union and a variant are written like a record. This form must be read for ever.
"""

from __future__ import annotations

import functools
from typing import Any, cast

from packed import _core
from packed._core import Field, TypeInfo
from packed._schema.factory import parts
from packed._schema.logical import LOGICAL_TYPES
from packed._schema.logical.base import Logical
from packed._schema.logical.text import Text
from packed._schema.memo import per_type
from packed._schema.paths import unknown_kind

_SIZES = {"int": (1, 2, 4, 8), "uint": (1, 2, 4, 8), "float": (4, 8), "bool": (1,)}


def damaged(cause: str) -> Exception:
    import pickle

    return pickle.UnpicklingError(f"cannot read this pickle: {cause}")


def as_payload(buffer: Any, out_of_band: bool) -> Any:
    view = memoryview(buffer)
    if out_of_band and view.nbytes:
        import pickle

        return pickle.PickleBuffer(view.cast("B") if view.c_contiguous else view.tobytes())
    return view.tobytes()


@per_type
def describe(info: TypeInfo) -> str:
    """The layout as the JSON text that pickles store.

    One string object per type, so that a pickle of many records holds it once.
    """
    import json

    return json.dumps(_tree(info), separators=(",", ":"))


def _tree(info: TypeInfo) -> list[Any]:
    if isinstance(info.logical, Text) and info.kind == "text":
        return [
            "text",
            info.size,
            info.logical.encoding,
            None if info.is_terminated else info.pad[0],
        ]
    if info.logical and not info.is_number:
        return ["logical", info.size, info.logical.tag, info.logical.details(), _storage_tree(info)]
    return _storage_tree(info)


def _storage_tree(info: TypeInfo) -> list[Any]:
    if info.stores_number:
        return [info.kind, info.size, info.big_endian]
    if info.element is not None:
        return [info.kind, info.size, info.length, _tree(info.element)]
    if info.has_fields:
        fields = [
            [
                field.name,
                field.offset,
                field.size,
                field.bit_offset,
                field.bit_width,
                _tree(field.info),
            ]
            for field in info.fields
        ]
        return ["union" if info.is_union else info.kind, info.size, fields]
    if info.kind in ("bytes", "blob", "lock", "ref", "none"):
        return [info.kind, info.size]
    raise unknown_kind(info)


@per_type
def format_of(info: TypeInfo) -> int:
    """The earliest format that can describe the type."""
    is_new = info.logical and not info.is_number and (info.kind != "text" or info.is_terminated)
    return max([2 if is_new else 1, *map(format_of, parts(info))])


class _StoredType:
    """As much of a TypeInfo as reading old bytes takes, checked to stay within those bytes."""

    is_union = is_value = is_number = False
    stores_number = stores_whole = stores_integer = stores_string = False
    stores_signed = stores_float = is_none = is_list = is_reference = is_lock = False
    has_parts = True
    logical = None
    element: TypeInfo | None = None
    fields: tuple[Field, ...] = ()

    def __init__(self, kind: str, size: int, details: list[Any]) -> None:
        self.kind, self.name, self.size = "record" if kind == "union" else kind, kind, size
        self.has_fields, self.is_splittable = kind != "array", kind == "record"
        self.is_record, self.is_variant = self.kind == "record", kind == "variant"
        self.has_elements = self.is_fixed_array = kind == "array"
        self.is_opaque = kind == "union"
        self.memo: dict[object, Any] = {}
        if kind == "array":
            self.length, self.element = details[0], _stored_type(details[1])
            _require(_is_count(self.length) and self.length * self.element.size == size)
        else:
            self.fields = tuple(stored_field(*field) for field in details[0])
            self.is_union = kind == "union"
            _require(all(field.offset + field.size <= size for field in self.fields))
            _require(kind != "variant" or size > 0)

    @property
    def has_none_member(self) -> bool:
        return self.is_variant and self.fields[0].info.is_none


def _stored_type(tree: list[Any], logical: Any = None) -> TypeInfo:
    kind, size, *details = tree
    _require(_is_count(size))
    if kind in ("array", "record", "union", "variant") and logical is None:
        return cast(TypeInfo, _StoredType(kind, size, details))
    if kind == "logical" and logical is None:
        return _stored_type(details[2], LOGICAL_TYPES[details[0]].from_details(*details[1]))
    big_endian, pad = False, 0
    if kind in _SIZES:
        (big_endian,) = details
        _require(size in _SIZES[kind])
    elif kind == "text":
        logical, pad = Text(details[0] or "?"), details[1]
    else:
        _require(kind == "bytes" or (kind in ("lock", "none") and logical is None))
    _require(logical is None or kind in logical.storage)
    info = _core.leaf_info(kind, kind, size, big_endian, bytes([pad or 0]), pad is None, logical)
    info.spell = lambda: None
    return info


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= 1 << 30


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("impossible layout")


def make_field(
    info: TypeInfo, name: str = "", offset: int = 0, bit_offset: int = 0, bit_width: int = 0
) -> Field:
    size = (bit_offset + bit_width + 7) // 8 if bit_width else info.size
    values = name, info, offset, size, bit_offset, bit_width, False, 0, 0
    return Field(values)  # a struct sequence takes one tuple


def stored_field(
    name: str, offset: int, size: int | None, bit_offset: int, bit_width: int, tree: list[Any]
) -> Field:
    info = _stored_type(tree)
    _require(isinstance(name, str) and all(map(_is_count, (offset, bit_offset, bit_width))))
    _require(bit_offset < 8 and bit_width <= 8 * info.size)
    _require(not bit_width or info.stores_whole)
    field = make_field(info, name, offset, bit_offset, bit_width)
    _require(size in (None, field.size))
    return field


@functools.lru_cache(256)
def parse(layout: str, bit_offset: int = 0, bit_width: int = 0) -> Field:
    """The reverse of `describe`, for a type without pointers."""
    import json

    try:
        return stored_field("", 0, None, bit_offset, bit_width, json.loads(layout))
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise damaged("its description of the layout is damaged") from error


def blob_logical(tag: str, details: list[Any]) -> Logical:
    try:
        _require("blob" in LOGICAL_TYPES[tag].storage)
        return LOGICAL_TYPES[tag].from_details(*details)
    except (TypeError, ValueError, LookupError) as error:
        raise damaged("its description of the layout is damaged") from error
