"""Finds the bitfields that a header has placed for the wire itself, as an IP header's are.

Such a header declares them in another order when it is told that the byte order is the other. If it
does not, nothing in it shows which order it was written for.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal

from packed._c.headers.cursors import name_of
from packed._c.headers.libclang import Header, kind_of

BitfieldRule = Literal["keep", "mirror"]


class PlacedBits:
    def __init__(self, header: Header, rule: BitfieldRule | None) -> None:
        """`rule` is the user's, for the bitfields that the header says nothing about."""
        self._header = header
        self._rule = rule

    def among(self, record: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of a record's bitfields that are placed, and of those that may be."""
        placed: list[str] = []
        unsettled: list[str] = []
        for group in _sharing_bytes(record):
            named = [field for field in group if name_of(field)]
            if self._is_placed(named):
                placed += map(name_of, named)
            elif self._rule != "mirror" and not all(map(_is_whole_bytes, named)):
                (placed if self._rule else unsettled).extend(map(name_of, named))
        return tuple(placed), tuple(unsettled)

    def _is_placed(self, group: list[Any]) -> bool:
        """Whether, in the other byte order, the header gives these the same bits of the wire."""
        if not group:
            return False
        others = [self._other_starts.get(_key(field), _start(field)) for field in group]
        ends = [_start(field) + field.get_bitfield_width() for field in group]
        has_moved = others != list(map(_start, group))
        return has_moved and (max(ends) > 8 or others == [8 - end for end in ends])

    @functools.cached_property
    def _other_starts(self) -> dict[str, int]:
        """Where each bitfield starts if the header believes that the byte order is the other."""
        unit = self._header.in_other_order()
        return {_key(field): _start(field) for field in _bitfields(unit.cursor)}


def _bitfields(parent: Any) -> Iterator[Any]:
    for cursor in parent.get_children():
        kind = kind_of(cursor)
        if kind in ("STRUCT_DECL", "UNION_DECL") and cursor.type.get_size() >= 0:
            yield from _bitfields(cursor)
        elif kind == "FIELD_DECL" and cursor.is_bitfield():
            yield cursor


def _key(field: Any) -> str:
    return str(field.get_usr())


def _start(field: Any) -> int:
    """A bitfield's first bit within its byte. Other members may move it by whole bytes."""
    return int(field.get_field_offsetof()) % 8


def _is_whole_bytes(field: Any) -> bool:
    return _start(field) == int(field.get_bitfield_width()) % 8 == 0


def _sharing_bytes(record: Any) -> list[list[Any]]:
    groups: list[list[Any]] = []
    for field in record.type.get_fields():
        if field.is_bitfield():
            if not (groups and _start(field)):
                groups.append([])
            groups[-1].append(field)
    return groups
