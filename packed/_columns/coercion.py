"""Columns from outside, read as their fields declare: nulls, whole floats, names and references.

Pickles, copies and column stores do not pass through here, so they take values as they are.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packed._columns.column_names import listed
from packed._columns.declared_types import (
    as_declared,
    imported_as,
    innermost,
    is_blank,
    is_optional,
    may_be_rounded,
    with_none,
)
from packed._columns.dtypes import Bytes
from packed._columns.encoding import staged
from packed._columns.provenance import FOREIGN, Provenance
from packed._columns.spellings import COLUMN_NAMES
from packed._columns.tree import (
    REFUSALS,
    Column,
    Lists,
    Masked,
    Nullable,
    Numbers,
    Objects,
    Raw,
    Struct,
    Where,
    data_fields,
    kinds_of,
    logical_in,
)
from packed._core import Field, TypeInfo
from packed._schema.logical.base import Logical, RowError
from packed._schema.paths import optional_member

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class Foreign(Column):
    def __init__(self, column: Column, label: str, provenance: Provenance = FOREIGN) -> None:
        self.column, self.label, self.count = column, label, column.count
        self.provenance = provenance

    def _within(self, column: Column) -> Foreign:
        return Foreign(column, self.label, self.provenance)

    def _member(self, name: str, column: Column) -> Foreign:
        return Foreign(column, f"{self.label}.{name}", self.provenance)

    def derived(self, column: Column) -> Column:
        return Cells(column.values, self) if isinstance(column, Objects) else self._within(column)

    def objects(self) -> list[Any]:
        return self.column.objects()

    def wrote(self, target: Bytes, field: Field) -> bool:
        return self.column.wrote(target, field)

    def opened(self, target: Field | None = None) -> Column:
        found = self.column.opened(target)
        if isinstance(found, Objects) and target and _takes_plain_numbers(target):
            with suppress(*REFUSALS):  # most lists need no looking through
                return Raw(target, staged(found.values, target, Where(self.label)))
        if type(found) is Struct:
            members = [(name, self._member(name, column)) for name, column in found.members]
            return ForeignStruct(found.count, members, self.provenance)
        if isinstance(found, Lists):
            return Lists(found.lengths, self._within(found.items), found.fixed)
        if isinstance(found, Nullable):
            return found.through(self._within)
        if isinstance(found, Numbers) and found.values.dtype.kind != "f":
            return found
        holders = _holders(target)
        refuses_floats = bool(holders) and all(not info.stores_float for info in holders)
        is_integer = refuses_floats and any(map(_takes_integers, holders))
        if isinstance(found, Objects):
            values, kinds = found.values, kinds_of(found.values) - {NoneType}
            if kinds <= {int, bool} or (kinds <= {int, float} and not refuses_floats):
                return self.derived(found)
            if kinds != {str}:
                values = with_none(values, refuses_floats)
            elif holders and all(info.is_number or info.is_none for info in holders):
                _refuse_text(values)
            if str in kinds and target and optional_member(target.info):
                values = _without_blanks(values, logical_in(target))
            if bytes in kinds and _takes_only_text(holders):
                values = _decoded(values)
            return Cells(_whole_cells(values, kinds) if is_integer else values, self)
        if not (isinstance(found, Numbers) and refuses_floats):
            return found
        if (missing := np.isnan(found.values)).any():
            floats, valid = found.values, ~missing
            dense = Numbers(np.where(valid, floats, 0))
            return Masked(valid, dense, lambda: Numbers(floats[valid])).through(self._within)
        return _whole_numbers(found.values) if is_integer and found.count else found


def _whole_cells(values: list[Any], kinds: set[type]) -> list[Any]:
    """With an integer in place of each whole float."""
    floats = tuple(kind for kind in kinds if issubclass(kind, float | np.floating))
    if not floats:
        return values
    cells = list(values)
    for row, value in enumerate(values):
        if isinstance(value, floats) and float(value).is_integer():
            if may_be_rounded(value):
                raise _rounded(row, value)
            cells[row] = int(value)
    return cells


def _whole_numbers(values: NDArray[Any]) -> Column:
    if (broken := (values != np.trunc(values)) | np.isinf(values)).any():
        row = int(broken.argmax())
        raise RowError(row, TypeError(f"it takes whole numbers, not {values[row]}"))
    if (large := may_be_rounded(values)).any():
        row = int(large.argmax())
        raise _rounded(row, values[row])
    return Numbers(values.astype(np.int64))


def _rounded(row: int, value: object) -> RowError:
    cause = (
        f"the float {value} is so large that it may be an integer that was rounded: read the "
        "column as integers, as with pandas' dtype='Int64'"
    )
    return RowError(row, ValueError(cause))


class Cells(Objects):
    """Python values from outside. Any records among them have references to convert."""

    def __init__(self, values: list[Any], source: Foreign) -> None:
        super().__init__(values)
        self.source = source

    def derived(self, column: Column) -> Column:
        return self.source.derived(column)


def _holders(target: Field | None) -> list[TypeInfo]:
    """The types that a single value could be stored as."""
    if target is None:
        return []
    info = target.info
    return [member.info for member in info.fields] if info.is_variant else [info]


def _takes_plain_numbers(target: Field) -> bool:
    info = (optional_member(target.info) or target).info
    return info.is_number and not info.logical


def _takes_integers(info: TypeInfo) -> bool:
    if info.logical and not info.is_number:
        return info.logical.tag == "choice"
    return info.stores_integer


def _refuse_text(values: list[Any]) -> None:
    """Raises for text that was given to a field of numbers.

    One cell makes a CSV reader give a whole column as text, so the error names that cell.
    """
    cells = [(row, text) for row, text in enumerate(values) if text is not None]
    row, text = next((cell for cell in cells if not _NUMBER.fullmatch(cell[1])), cells[0])
    cause = f"it takes numbers, but the column is text, as in {text!r:.60}"
    if is_blank(text) or _NUMBER.fullmatch(text.strip()):
        cause += ": tell its reader that the column holds numbers, or convert it first"
    raise RowError(row, TypeError(cause))


def _without_blanks(values: list[Any], logical: Logical | None) -> list[Any]:
    """With None for each blank cell, unless it is one of the type's values."""
    if logical is None:
        return values
    gaps = set(filter(is_blank, values))
    for gap in list(gaps):
        with suppress(ValueError):
            logical.imported(gap)
            gaps.remove(gap)
    return [None if is_blank(v) and v in gaps else v for v in values] if gaps else values


def _takes_only_text(holders: list[TypeInfo]) -> bool:
    classes = [info.logical and info.logical.classes for info in holders if not info.is_none]
    return classes == [(str,)]


def _decoded(values: list[Any]) -> list[Any]:
    """The values, with bytes decoded as UTF-8.

    Binary strings count as text, since many tables do not mark the difference.
    """
    texts: list[Any] = []
    try:
        for value in values:
            texts.append(value.decode() if type(value) is bytes else value)
    except UnicodeError:
        row = len(texts)
        raise RowError(row, ValueError(f"{values[row]!r:.60} is not UTF-8 text")) from None
    return texts


class ForeignStruct(Struct):
    def __init__(
        self, count: int, members: Sequence[tuple[str, Column]], provenance: Provenance
    ) -> None:
        super().__init__(count, members)
        self.provenance = provenance

    def like(self, count: int, members: Sequence[tuple[str, Column]]) -> Struct:
        return ForeignStruct(count, members, self.provenance)

    def named(self, names: Sequence[str], where: Where) -> Struct:
        self._check_line_ends(where)
        return super().named(names, where)

    def _check_line_ends(self, where: Where) -> None:
        for name, _ in () if self.provenance.is_saved else self.members:
            # A line's end may cling to the last name above a row, and a name may have two lines.
            if "\r" in (name.rstrip() if self.count else name).replace("\r\n", ""):
                raise ValueError(
                    f"{where.label} is given a column whose name, {name!r:.80}, holds a line end "
                    "(CR): if the lines of a CSV file end so, tell its reader, as with Polars' "
                    "eol_char='\\r'"
                )

    def for_record(self, info: TypeInfo, where: Where) -> Struct:
        fields = {field.name: field for field in data_fields(info)}
        aliases = getattr(info.cls, COLUMN_NAMES, {})
        if aliases and not self.count:  # a class may have been made from a header that ate its rows
            self._check_line_ends(where)
        given = [(aliases.get(name, name), column) for name, column in self.members]
        members = list(self.like(self.count, given).named(list(fields), where).members)
        # A saved file outlives a change of every field in a nested record.
        is_nested = where.label != info.name
        may_miss = not (self.count or members) or (self.provenance.may_be_saved and is_nested)
        is_found = any(name.partition(".")[0] in fields for name, _ in members)
        needed = [name for name, field in fields.items() if field.size]
        if needed and not (is_found or may_miss or info.is_union):
            raise ValueError(
                f"{where.label}.{needed[0]} is missing from the data, as is every other field: "
                f"the columns are {listed(self.members)}"
            )
        for position, (name, column) in enumerate(members):
            if name in fields and fields[name].info.is_reference:
                members[position] = name, self._references(column, info, name, where.field(name))
        return self.like(self.count, members)

    def _references(self, column: Column, info: TypeInfo, name: str, where: Where) -> Column:
        while isinstance(column, Foreign):
            column = column.column
        declared, takes_none = imported_as(info, name), is_optional(info, name)
        is_saved = self.provenance.is_saved
        if takes_none and declared is float:
            column = column.with_gaps()
        if any(declared is cls for cls in (datetime, timedelta)) and not is_saved:
            with suppress(*REFUSALS):
                times = column.python_times()
                if times is not None and kinds_of(times) <= {declared, NoneType}:
                    return Objects(times)
        try:
            values, is_final = (
                column.as_saved() if self.provenance.is_saved else (column.objects(), False)
            )
            if _has_floats(values, declared) and (floats := _narrow_floats(column)):
                values = floats.objects()
        except REFUSALS as error:
            raise where.refusal(error) from None
        if is_final:
            return Objects(values)
        convert = partial(as_declared, declared=declared, where=where, takes_none=takes_none)
        return Objects(self.provenance.references(where.label, values, convert))


def _has_floats(values: list[Any], declared: Any) -> bool:
    """Whether floats may be given for exact numbers, so that their width matters."""
    is_exact = any(innermost(declared) is cls for cls in (Decimal, int))
    return is_exact and not kinds_of(values).isdisjoint((float, list))


def _narrow_floats(column: Column) -> Column | None:
    """Floats of under 64 bits as NumPy's scalars, which know how many of their digits count."""
    found = column.opened()
    if isinstance(found, Nullable):
        present = _narrow_floats(found.present)
        return present and Nullable(found.valid, present)
    if isinstance(found, Lists):
        items = _narrow_floats(found.items)
        return items and Lists(found.lengths, items)
    if isinstance(found, Numbers) and found.values.dtype.char in "ef":
        return Objects(list(found.values))
    return None
