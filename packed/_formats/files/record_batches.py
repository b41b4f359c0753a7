"""One file or stream, read a few rows at a time."""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any, BinaryIO

from packed._columns.labels import is_pandas
from packed._columns.provenance import FOREIGN
from packed._columns.tree import Column, Struct, Unreadable
from packed._formats.arrow.arrays import arrow_column
from packed._formats.arrow.arrow_types import pa
from packed._formats.arrow.range_index import with_index
from packed._formats.files.checksums import verify_checksum
from packed._formats.files.file_formats import (
    IPC_FILE,
    PARQUET,
    format_of,
    open_parquet,
    open_stream,
    provenance_of,
    reporting_damage,
)
from packed._formats.files.first_format import is_first_format
from packed._formats.files.int96 import in_fitting_units, needs_coarse_reading
from packed._formats.files.partitions import Partitions, partitions_of
from packed._formats.files.read_ahead import Ahead
from packed._formats.files.reference_notes import NoteCutter

# A batch is copied while it is still in the cache, but each has a fixed cost.
_LEAST_ROWS, _MOST_ROWS = 1 << 15, 1 << 18
_MOST_BYTES = 1 << 24
_READ_BYTES = 1 << 20
_BYTES_FOR_TEXT = {pa.string().id: pa.binary(), pa.large_string().id: pa.large_binary()}


class Batches:
    """The rows of some record batches, in order."""

    name: str | None = None  # of the file
    provenance = FOREIGN
    partitions: Partitions = MappingProxyType({})

    def __init__(self, schema: Any, batches: Iterator[Any]) -> None:
        self._schema, self._batches = schema, batches
        self._batch: Any = None
        self._done = 0  # rows of that batch
        self._is_unchecked = len(schema) > 0

    def take(self, most: int) -> Column | None:
        """The next rows, or None at the end. An empty source gives its columns once, to check."""
        batch = self._next(most)
        if batch is None and self._is_unchecked:
            batch = pa.record_batch([pa.nulls(0, f.type) for f in self._schema], self._schema)
        self._is_unchecked = False
        return None if batch is None else self._column(batch)

    def worth_advancing(self) -> Ahead[Any] | None:
        """Its batches, if the next may be read now. A stream is read only on demand."""
        return None

    def _next(self, most: int) -> Any:
        while self._batch is None or self._done == len(self._batch):
            self._batch, self._done = None, 0  # freed before the next is read
            self._batch = next(self._batches, None)
            if self._batch is None:
                return None
        batch = self._batch.slice(self._done, most)
        self._done += len(batch)
        return batch

    def _column(self, batch: Any) -> Column:
        return arrow_column(batch)


def reader_of(source: Any) -> Any:
    """A `RecordBatchReader` for a table, a dataset or any Arrow stream."""
    if is_pandas(source, "DataFrame"):
        source = with_index(pa.table(source), is_fresh=True)
    elif not hasattr(type(source), "__arrow_c_stream__") and hasattr(source, "scanner"):
        source = source.scanner()
    if hasattr(type(source), "to_reader"):
        source = source.to_reader()
    if not isinstance(source, pa.RecordBatchReader):  # a reader's own errors stay as they are
        source = pa.RecordBatchReader.from_stream(source)
    return source


@contextlib.contextmanager
def file_batches(name: str, is_wanted: Callable[[str], bool]) -> Iterator[Batches]:
    """Verifies a file's checksum before giving any row. Columns that are not wanted go unread."""
    with open(name, "rb", buffering=0) as file, contextlib.ExitStack() as stack:
        status = os.fstat(file.fileno())
        magic = format_of(file, name)
        with reporting_damage(name):
            is_verified = magic in (PARQUET, IPC_FILE) and verify_checksum(
                lambda start, stop: _read(file, start, stop), status.st_size, magic
            )
            if magic == PARQUET:
                source = stack.enter_context(pa.OSFile(os.fsencode(name)))
                batches: _File = _Parquet(source, is_wanted, is_verified)
            else:
                batches = _Ipc(file, magic, is_wanted)
        batches.describe(name, file, status)
        yield batches


def _read(file: BinaryIO, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)


def _step(rows: int, size: int) -> int:
    """How many to take at once, of so many rows that have so many bytes."""
    return max(min(_MOST_BYTES * rows // max(size, 1), _MOST_ROWS), 1)


class _File(Batches):
    name: str
    _is_first_format = False

    def __init__(self, schema: Any, wanted: list[str], batches: Iterator[Any]) -> None:
        self._ahead = Ahead(batches)
        super().__init__(schema, self._ahead)
        self._unread = [name for name in schema.names if name not in wanted]
        self._notes = NoteCutter()

    def describe(self, name: str, file: BinaryIO, status: os.stat_result) -> None:
        """`status` is that of the open file, before any of it was read."""
        self.name, self._file, self._status = name, file, status
        self.provenance = provenance_of(self._schema, name, self._is_first_format)
        self.partitions = partitions_of(name, self._schema.names)

    def worth_advancing(self) -> Ahead[Any] | None:
        is_due = self._batch is not None and self._done == len(self._batch) >= _LEAST_ROWS
        return self._ahead if is_due else None

    def _next(self, most: int) -> Any:
        # The program runs between batches, and reading a mapping that it has cut would crash.
        old, new = self._status, os.fstat(self._file.fileno())
        if (old.st_size, old.st_mtime_ns) != (new.st_size, new.st_mtime_ns):
            raise ValueError(f"{self.name} changed while it was being read")
        with reporting_damage(self.name):
            batch = super()._next(most)
            has_notes = self.provenance.is_saved and batch is not None
            return self._notes.cut(batch) if has_notes else batch

    def _column(self, batch: Any) -> Column:
        table = arrow_column(batch)
        assert isinstance(table, Struct)
        if not self._unread or batch.num_columns == len(self._schema):
            return table
        unread = Unreadable(table.count, "its column was not read")  # errors still list these
        return Struct(table.count, [*table.members, *((name, unread) for name in self._unread)])


def _wanted(schema: Any, is_wanted: Callable[[str], bool]) -> list[str]:
    """At least one column, if there is any, as that is what counts the rows."""
    return list(filter(is_wanted, schema.names)) or list(schema.names[:1])


class _Parquet(_File):
    def __init__(self, source: Any, is_wanted: Callable[[str], bool], is_verified: bool) -> None:
        options = {
            "pre_buffer": False,  # which would keep all of a file's bytes
            "buffer_size": _READ_BYTES,
            "page_checksum_verification": not is_verified,
        }
        file = open_parquet(source, **options)
        schema = file.schema_arrow
        wanted = _wanted(schema, is_wanted)
        batches = _parquet_batches(file, wanted)
        if needs_coarse_reading(file):
            coarse = open_parquet(source, coerce_int96_timestamp_unit="us", **options)
            batches = map(in_fitting_units, batches, _parquet_batches(coarse, wanted))
        super().__init__(schema, wanted, batches)


def _parquet_batches(file: Any, columns: list[str]) -> Iterator[Any]:
    metadata, schema = file.metadata, file.schema_arrow
    groups = list(range(metadata.num_row_groups))
    size = sum(metadata.row_group(group).total_byte_size for group in groups)
    step = _step(metadata.num_rows, size)
    # pyarrow cannot make one batch from two groups where a dictionary lies within another type.
    is_delicate = any(kind.num_fields and "dictionary" in str(kind) for kind in schema.types)
    count = 0
    for run in [[group] for group in groups] if is_delicate else [groups] * bool(groups):
        for batch in file.iter_batches(step, run, None if columns == schema.names else columns):
            for column in batch.columns:  # the decoder made the offsets, and imports check text
                column.validate(full=column.type.id not in _BYTES_FOR_TEXT)
            count += len(batch)
            yield batch
    if count != metadata.num_rows:
        raise ValueError(f"it has {count} of its {metadata.num_rows} rows")


class _Ipc(_File):
    """Mapped, since one record batch may be the whole file. Pages are given back once read."""

    def __init__(self, file: BinaryIO, magic: bytes, is_wanted: Callable[[str], bool]) -> None:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if magic == IPC_FILE:
            reader = pa.ipc.open_file(buffer := pa.py_buffer(pages))
            batches: Iterator[Any] = map(reader.get_batch, range(reader.num_record_batches))
            if reader.num_record_batches == 1:
                batches = iter(only := list(batches))
                self._is_first_format = is_first_format(reader.schema, only, buffer)
        else:
            batches = reader = open_stream(pa.py_buffer(pages))
        wanted = _wanted(reader.schema, is_wanted)
        places = [place for place, name in enumerate(reader.schema.names) if name in wanted]
        parts = _ipc_batches(batches, places, pages)
        # Arrow cannot always make dictionaries into one.
        may_join = "dictionary" not in str([reader.schema.field(place).type for place in places])
        super().__init__(reader.schema, wanted, _joined(parts) if may_join else parts)


def _joined(batches: Iterator[Any]) -> Iterator[Any]:
    """With each run of small batches made into larger ones."""
    small: list[Any] = []
    rows = size = 0
    for batch in batches:
        is_small = batch.num_columns and len(batch) < _LEAST_ROWS
        if is_small:
            small.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
        if not is_small or rows >= _MOST_ROWS // 2 or size >= _MOST_BYTES // 2:
            yield from _combined(small)
            small, rows, size = [], 0, 0
        if not is_small:
            yield batch
    yield from _combined(small)


def _combined(batches: list[Any]) -> Any:
    return pa.Table.from_batches(batches).combine_chunks().to_batches() if batches else []


def _ipc_batches(batches: Iterator[Any], places: list[int], pages: mmap.mmap) -> Iterator[Any]:
    """Validated, as nothing else checks that offsets stay inside the file."""
    touched = 0
    for whole in batches:
        batch = whole.select(places)
        # Validating a slice takes in the whole of any children, so those are done once.
        flat = [not (k.num_fields or pa.types.is_dictionary(k)) for k in batch.schema.types]
        batch.validate()
        for column, is_flat in zip(batch.columns, flat, strict=True):
            column.validate(full=not is_flat)
        size = batch.get_total_buffer_size()
        step = _step(len(batch), size)
        for first in range(0, len(batch), step):
            if touched >= _MOST_BYTES and hasattr(mmap, "MADV_DONTNEED"):
                pages.madvise(mmap.MADV_DONTNEED)
                touched = 0
            touched += size * min(step, len(batch) - first) // len(batch)
            part = batch.slice(first, step)
            for column, is_flat in zip(part.columns, flat, strict=True):
                if is_flat:
                    _without_encoding(column).validate(full=True)
            yield part


def _without_encoding(column: Any) -> Any:
    """Text as bytes, for validating. An import checks the encoding, in a fraction of the time."""
    kind = _BYTES_FOR_TEXT.get(column.type.id)
    return column if kind is None else column.view(kind)
