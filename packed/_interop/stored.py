"""A layout as pickles record it: JSON text that names fields and no classes.

    number    [kind, size, big_endian]
    text      ["text", size, encoding, pad byte]
    array     ["array", size, length, element]
    record    [kind, size, [[name, offset, size, bit_offset, bit_width, type], ...]]
    others    [kind, size]

A union and a variant are written like a record. This form must be read for ever.
"""

from __future__ import annotations

from typing import Any, cast

from packed._core import Field, TypeInfo
from packed._interop.pep3118 import NUMBERS
from packed._types.memo import per_type

_SIZES = {"int": (1, 2, 4, 8), "uint": (1, 2, 4, 8), "float": (4, 8), "bool": (1,)}


def damaged(cause: str) -> Exception:
    import pickle

    return pickle.UnpicklingError(f"cannot read this pickle: {cause}")


def as_payload(buffer: Any, out_of_band: bool) -> Any:
    import pickle

    view = memoryview(buffer)
    if out_of_band and view.nbytes:
        return pickle.PickleBuffer(view.cast("B") if view.c_contiguous else view.tobytes())
    return view.tobytes()


@per_type
def describe(info: TypeInfo) -> str:
    """One string object per type, so that a pickle of many records holds it once."""
    import json

    return json.dumps(_tree(info), separators=(",", ":"))


def _tree(info: TypeInfo) -> list[Any]:
    if info.kind in NUMBERS:
        return [info.kind, info.size, info.big_endian]
    if info.kind == "text":
        return [info.kind, info.size, info.encoding, info.pad[0]]
    if info.element is not None:
        return [info.kind, info.size, info.length, _tree(info.element)]
    if info.kind in ("record", "variant"):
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
    return [info.kind, info.size]


class _StoredType:
    """As much of a TypeInfo as reading old bytes takes, checked to stay within those bytes."""

    big_endian = is_union = False
    element = None
    fields: tuple[Field, ...] = ()

    def __init__(self, tree: list[Any]) -> None:
        self.kind, self.size, *details = tree
        self.name = self.kind
        self.memo: dict[object, Any] = {}
        _require(_is_count(self.size))
        if self.kind in NUMBERS:
            (self.big_endian,) = details
            _require(self.size in _SIZES[self.kind])
        elif self.kind == "text":
            self.encoding, self.pad = details[0], bytes([details[1]])
            self.pad.decode(self.encoding)  # raises for an unknown encoding
        elif self.kind == "array":
            self.length, self.element = details[0], _StoredType(details[1])
            _require(_is_count(self.length) and self.length * self.element.size == self.size)
        elif self.kind in ("record", "union", "variant"):
            self.fields = tuple(stored_field(*field) for field in details[0])
            _require(all(field.offset + field.size <= self.size for field in self.fields))
            _require(self.kind != "variant" or self.size > 0)
            if self.kind == "union":
                self.kind, self.is_union = "record", True
        else:
            _require(self.kind in ("bytes", "lock", "none"))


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
    return cast(Field, cast(Any, Field)(values))  # a struct sequence takes one tuple


def stored_field(
    name: str, offset: int, size: int | None, bit_offset: int, bit_width: int, tree: list[Any]
) -> Field:
    info = cast(TypeInfo, _StoredType(tree))
    _require(isinstance(name, str) and all(map(_is_count, (offset, bit_offset, bit_width))))
    _require(bit_offset < 8 and bit_width <= 8 * info.size)
    _require(not bit_width or info.kind in ("int", "uint", "bool"))
    field = make_field(info, name, offset, bit_offset, bit_width)
    _require(size in (None, field.size))
    return field


def parse(layout: str, bit_offset: int = 0, bit_width: int = 0) -> Field:
    """The reverse of `describe`, for a type without pointers."""
    import json

    try:
        return stored_field("", 0, None, bit_offset, bit_width, json.loads(layout))
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise damaged("its description of the layout is damaged") from error
