"""Finds the bitfields that a header has placed for the wire itself, as an IP header's are.

Such a header declares them in another order on a machine of the other byte order. No one sign of
that is always there, so any of three counts.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from packed._ffi.compiler import Header, kind_of, lines_of, skipped_lines

_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)(.*)")
_ORDER_TEST = re.compile(r"\b\w*(?:ENDIAN|BYTE_?ORDER|[LM]SB_?FIRST)\w*", re.IGNORECASE)
_INCLUDE_GUARD = re.compile(r"_H_*$|INCLUDED|GUARD", re.IGNORECASE)
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_INCLUDED = re.compile(r'#\s*include\s*["<]([^">\n]+)')
_BITFIELD = re.compile(r"(\w*)\s*:\s*(\w+)")


class PlacedBits:
    def __init__(self, header: Header) -> None:
        self._header = header

    def among(self, record: Any) -> tuple[str, ...]:
        """The names of a struct's or a union's bitfields that are placed."""
        fields = [field for field in record.type.get_fields() if field.is_bitfield()]
        if not fields:
            return ()
        swapped = _swapped_in_skipped_code(record, fields, self._headers_left_out(record))
        other = self._other_starts
        placed: list[str] = []
        for group in _sharing_bytes(fields):
            named = [field for field in group if _label(field).isidentifier()]
            if any(
                field.spelling in swapped
                or _is_under_order_test(field)
                or other.get(_key(field), _start(field)) != _start(field)
                for field in named
            ):
                placed += [field.spelling for field in named]
        return tuple(placed)

    def _headers_left_out(self, record: Any) -> Iterator[str]:
        """The text of each header that an #if left out, and that could stand in for this one."""
        parents = Path(record.location.file.name).absolute().parents
        for beside, name in self._skipped_includes:
            path = next(filter(os.path.isfile, (each / name for each in (beside, *parents))), None)
            if path is not None and os.access(path, os.R_OK):
                yield path.read_text("latin-1")

    @functools.cached_property
    def _skipped_includes(self) -> set[tuple[Path, str]]:
        """The folder of the file that has the #include, and the name that it gives."""
        unit = self._header.unit
        files = {each.include.name: each.include for each in unit.get_includes()}
        return {
            (Path(path).parent, name)
            for path, file in files.items()
            for _, text in _skipped_parts(unit, file)
            for name in _INCLUDED.findall(text)
        }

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
    """Within its byte, since other members may move it by whole bytes."""
    return int(field.get_field_offsetof()) % 8


def _label(field: Any) -> str:
    """The name or, for want of one, the width."""
    return str(field.spelling if field.spelling.isidentifier() else field.get_bitfield_width())


def _sharing_bytes(fields: list[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = []
    for field in fields:
        if not (groups and _start(field)):
            groups.append([])
        groups[-1].append(field)
    return groups


def _skipped_parts(unit: Any, file: Any) -> list[tuple[int, str]]:
    """The first line and the text of each part of a file that an #if left out."""
    lines = lines_of(unit, file)
    return [
        (first, "\n".join(lines[first - 1 : last])) for first, last in skipped_lines(unit, file)
    ]


def _swapped_in_skipped_code(record: Any, fields: list[Any], headers: Iterable[str]) -> set[str]:
    """Neighbours that a branch of an #if, whatever it tests, declares the other way round."""
    file, extent = record.location.file, record.extent
    lines = lines_of(record.translation_unit, file)
    own = re.findall(r"\w+", "\n".join(lines[extent.start.line - 1 : extent.end.line]))
    names = set(map(_label, fields))
    pairs = {pair for group in _sharing_bytes(fields) for pair in pairwise(map(_label, group))}
    swapped: set[str] = set()
    parts = _skipped_parts(record.translation_unit, file) + [(0, text) for text in headers]
    for first, part in parts:
        text = _COMMENT.sub(" ", part)
        words = set(re.findall(r"\w+", text))
        # Outside the struct, it matters if it has another version of it, or of a macro in it.
        is_inside = extent.start.line <= first <= extent.end.line
        macros = set(re.findall(r"#\s*define\s+(\w+)", text))
        if is_inside or _outer_name(record) in words or macros.intersection(own):
            found = (name if name in names else width for name, width in _BITFIELD.findall(text))
            others = set(pairwise(found))
            swapped.update(*(pair for pair in pairs - others if pair[::-1] in others))
    return swapped


def _outer_name(record: Any) -> str:
    while not record.spelling.isidentifier() and record.semantic_parent is not None:
        record = record.semantic_parent
    return str(record.spelling)


def _is_under_order_test(field: Any) -> bool:
    place = field.location
    tests: list[str] = []
    for line in lines_of(field.translation_unit, place.file)[: place.line] if place.file else ():
        if found := _CONDITIONAL.match(line):
            earlier = tests.pop() if found[1] != "if" and tests else ""
            if found[1] != "endif":
                tests.append(f"{earlier} {re.sub(r'/[*/].*', '', found[2])}")
    return any(not _INCLUDE_GUARD.search(name) for name in _ORDER_TEST.findall(" ".join(tests)))
