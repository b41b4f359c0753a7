"""One container from a file, or from many files and streams."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from packed._columns.column_names import renamed
from packed._columns.importing import Rename, element_of, elements_in, from_table
from packed._columns.provenance import FOREIGN
from packed._columns.tree import REFUSALS, Column, Struct, new_container
from packed._core import Pool
from packed._formats.arrow.arrays import arrow_column
from packed._formats.arrow.arrow_types import pa, retyped, selectable
from packed._formats.arrow.range_index import is_lost, with_index
from packed._formats.files.file_formats import Contents, read_table
from packed._formats.files.mapped_columns import mapped_columns
from packed._formats.files.partitions import (
    Partitions,
    partition_fields,
    partitions_of,
    with_partitions,
)
from packed._formats.files.record_batches import reader_of
from packed._formats.files.scanning import inputs_of, is_path, load_inputs, naming_file
from packed._formats.files.stepwise import can_step, import_in_steps
from packed._formats.pool_slots import adopt, without_slots
from packed._progress import Progress, run_with_progress
from packed._schema.paths import require_bytes

_LINE = "packed: reading ..."
_MAPS_ONE = "mmap=True maps one file"


def read_rows(source: Any, cls: Any, mapped: bool, rename: Rename) -> Any:
    _check_class(cls, mapped)
    inputs = inputs_of(source)
    if not (mapped or _is_one_file(source, inputs)):
        return load_inputs(inputs, cls, rename)
    name = _only_file(inputs, _MAPS_ONE)
    return run_with_progress(
        lambda: _container(name, read_table(name, mapped), cls, mapped, rename), _LINE
    )


def read_pool(source: Any, cls: Any, rename: Rename) -> Any:
    rows_class = cls._rows_class()
    name = _only_file(inputs_of(source), "a pool's handles are those of one file")
    contents = run_with_progress(lambda: read_table(name, False), _LINE)
    table, slots = without_slots(contents.table, name)
    rows = _container(name, Contents(table, None, contents.provenance), rows_class, False, rename)
    pool = Pool.__new__(cls)
    try:
        adopt(pool, rows, slots)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    return pool


def _is_one_file(source: Any, inputs: Iterable[Any]) -> bool:
    """Whether the source is a file's own name, and not that of a folder or a pattern."""
    return is_path(source) and inputs == [os.fsdecode(source)]


def _only_file(inputs: Iterable[Any], need: str) -> str:
    found = list(islice(inputs, 2))
    if len(found) != 1 or not isinstance(found[0], str):
        given = "several" if len(found) > 1 else "a stream" if found else "none"
        raise ValueError(f"{need}, and this source is {given}")
    return found[0]


def read_with_schema(
    source: Any, class_for: Callable[[Any], Any], mapped: bool, rename: Rename
) -> Any:
    """`class_for` gives the container class for Arrow fields."""
    inputs = inputs_of(source)
    is_one_file, progress = _is_one_file(source, inputs), Progress(_LINE)
    names, found = [], []
    for each in [_only_file(inputs, _MAPS_ONE)] if mapped else inputs:
        names.append(each if isinstance(each, str) else None)
        found.append(progress.run(partial(_contents, each, mapped)))
    if not found:
        raise ValueError("load was given no files, so it needs a class for the empty result")
    tables = [contents.table for contents in found]
    partitions = [
        {} if is_one_file else partitions_of(name or "", table.column_names)
        for name, table in zip(names, tables, strict=True)
    ]
    fields = _common_fields(names, tables, partitions)
    cls = class_for(_renamed_fields(fields, rename, names[0] or "the stream"))
    _check_class(cls, mapped)

    def convert(name: str | None, contents: Contents, given: Partitions) -> Any:
        if len(found) > 1:
            with naming_file(name):
                contents = contents._replace(table=_widened(contents.table, fields, given))
        return _container(name, contents, cls, mapped, rename)

    container = progress.run(partial(convert, names[0], found[0], partitions[0]))
    for arguments in zip(names[1:], found[1:], partitions[1:], strict=True):
        container.extend(progress.run(partial(convert, *arguments)))
    return container


def _contents(each: Any, mapped: bool) -> Contents:
    if isinstance(each, str):
        return read_table(each, mapped)
    return Contents(with_index(reader_of(each).read_all()), None, FOREIGN)


def _common_fields(
    names: Sequence[str | None], tables: Sequence[Any], partitions: Sequence[Partitions]
) -> list[Any]:
    """Every column of any of the tables, in a type that holds all of its values."""
    schemas = [pa.schema(f for f in table.schema if not is_lost(f)) for table in tables]
    common = schemas[0]
    if any(schema != common for schema in schemas):
        common = pa.schema([])
        for name, schema in zip(names, schemas, strict=True):
            plain = pa.schema((field.name, retyped(field.type, _decoded)) for field in schema)
            try:
                common = pa.unify_schemas([common, plain], promote_options="permissive")
            except pa.ArrowException as error:
                cause = f"its columns do not fit those before it, so load needs a class: {error}"
                raise TypeError(f"{name or 'a stream'}: {cause}") from None
    return [*common, *(f for f in partition_fields(partitions) if f.name not in common.names)]


def _decoded(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return kind.value_type
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def _widened(table: Any, fields: Sequence[Any], partitions: Partitions) -> Any:
    """With these fields, which are null where neither the table nor its folders give them."""
    for field in fields:
        place = table.schema.get_field_index(field.name)
        if place >= 0 and table.field(place).type != field.type:
            if str(table.field(place).type).count("decimal") > str(field.type).count("decimal"):
                raise TypeError(
                    f"the column {field.name!r} has decimals, which are floats in another file, "
                    "so load needs a class"
                )
            column = selectable(table.column(place)).cast(field.type)
            table = table.set_column(place, table.field(place).with_type(field.type), column)
        elif field.name not in (*table.column_names, *partitions):
            table = table.append_column(field, pa.nulls(len(table), field.type))
    return table


def _renamed_fields(fields: list[Any], rename: Rename, label: str) -> list[Any]:
    if not rename:
        return fields
    stand_ins = {Column(): field for field in fields}
    named = Struct(0, [(field.name, column) for column, field in stand_ins.items()])
    moved = renamed(named, rename, list(map(str, rename.values())), label)
    return [stand_ins[column].with_name(new) for new, column in moved]


def _check_class(cls: Any, mapped: bool) -> None:
    info = element_of(cls)
    if mapped and not cls._family.splits:
        raise TypeError(f"mmap=True maps the file's columns, so it needs Pile[{info.name}]")
    if mapped:
        require_bytes(info)


def _container(name: str | None, contents: Contents, cls: Any, mapped: bool, rename: Rename) -> Any:
    table, pages, provenance = contents
    partitions = partitions_of(name or "", table.column_names)

    def columns_of(part: Any) -> Column:
        return with_partitions(arrow_column(part), partitions, cls._element)

    def elements_of(part: Any) -> Column:
        return elements_in(columns_of(part), cls._element, rename, provenance)

    def convert(part: Any) -> Any:
        return from_table(cls, columns_of(part), rename, provenance)

    if not mapped and name and pages is not None and can_step(cls, table):
        try:
            return import_in_steps(convert, table, pages)
        except REFUSALS:  # taken whole, the import names the row by its place in the file
            table = read_table(name, False).table
    if not (mapped or table.num_columns or len(table)):  # as a save of no containers leaves it
        return new_container(cls._copy_class())
    with naming_file(name):
        if mapped:
            columns = mapped_columns(table, pages, cls._element, elements_of)
            return cls._over_columns(columns, len(table))
        return convert(table)
