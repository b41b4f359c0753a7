"""Hive partitions: a folder such as `year=2024` is a column of each file beneath it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from packed._columns.spellings import loose
from packed._columns.tree import Column, Struct
from packed._core import Field, TypeInfo
from packed._formats.arrow.arrays import ArrowColumn
from packed._formats.arrow.arrow_types import pa
from packed._schema.logical.base import RowError
from packed._schema.paths import optional_member

Partitions = Mapping[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_TYPES = {"int": pa.int64(), "uint": pa.uint64(), "float": pa.float64(), "bool": pa.bool_()}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # so "007" stays text


def partitions_of(name: str, columns: Iterable[str]) -> Partitions:
    """Those in a file's path, but for any that it has among its own `columns`."""
    own = set(map(loose, columns))
    folders = (folder.partition("=") for folder in PurePath(name).parent.parts)
    return {
        unquote(key): None if text == _NULL else unquote(text)
        for key, sign, text in folders
        if key and sign and loose(unquote(key)) not in own
    }


def with_partitions(table: Column, partitions: Partitions, info: TypeInfo) -> Column:
    """A file's columns, and those from its path, for elements of that type."""
    if not (partitions and info.is_splittable and isinstance(table, Struct)):
        return table
    added = [(key, _Partition(text, table.count)) for key, text in partitions.items()]
    return Struct(table.count, [*table.members, *added])


def partition_fields(files: Sequence[Partitions]) -> list[Any]:
    """Arrow fields for the partitions of these files, which are integers or else text."""
    fields = []
    for key in dict.fromkeys(key for each in files for key in each):
        texts = (text for each in files if (text := each.get(key)) is not None)
        fields.append(pa.field(key, pa.int64() if all(map(_INTEGER.fullmatch, texts)) else "str"))
    return fields


class _Partition(Column):
    """One text in every row, which is a number to a field that takes numbers."""

    def __init__(self, text: str | None, count: int) -> None:
        self.text, self.count = text, count

    def opened(self, target: Field | None = None) -> Column:
        value = pa.scalar(self.text, pa.string())
        info = target and (optional_member(target.info) or target).info
        if info and info.is_number and not (info.logical and str(self.text).isidentifier()):
            try:
                value = value.cast(_TYPES[info.kind])
            except pa.ArrowInvalid:
                cause = f"it is {info.name}, but the name of its folder gives {self.text!r}"
                raise RowError(0, ValueError(cause)) from None
        return ArrowColumn(pa.repeat(value, self.count)).opened(target)
