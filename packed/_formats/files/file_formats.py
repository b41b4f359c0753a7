"""Arrow tables as IPC files, IPC streams and Parquet.

From format 2, the schema of a saved table has the metadata "packed": a JSON object with "format"
and the names of the "columns". Its references may have notes too: see arrow_references.py. This
form must be read for ever.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from packed._columns.provenance import FOREIGN, SAVED, Provenance, Unmarked
from packed._formats.arrow.arrow_references import NOTE
from packed._formats.arrow.arrow_types import pa, recast
from packed._formats.arrow.range_index import with_index
from packed._formats.files.checksums import add_checksum, verify_checksum
from packed._formats.files.first_format import is_first_format
from packed._formats.files.int96 import in_fitting_units, needs_coarse_reading

_FORMAT = 2
IPC_FILE, _IPC_STREAM, PARQUET = b"ARROW1", b"\xff\xff\xff\xff", b"PAR1"
# A stream that was cut between two batches is whole but for its last eight bytes.
_ENDINGS = {IPC_FILE: IPC_FILE, _IPC_STREAM: _IPC_STREAM + bytes(4), PARQUET: PARQUET}
# Before Arrow 0.15 a stream had no magic, and its messages began with only their length.
_OLD_STREAM = b""
_ENDINGS[_OLD_STREAM] = bytes(4)

_TEXT_READERS = {
    "pyarrow.csv.open_csv(path)": (".csv", ".tsv", ".txt", ".csv.gz"),
    "pyarrow.json.read_json(path)": (".jsonl", ".ndjson", ".json", ".jsonl.gz"),
}
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# For each way to write another format, the suffixes that promise that format.
_OTHER_FORMATS = {
    "pyarrow.csv.write_csv(a.to_arrow(), path) or a.to_pandas().to_csv(path)": ".csv .txt",
    'a.to_pandas().to_csv(path, sep="\\t")': ".tsv .tab",
    "a.to_pandas().to_json(path)": ".json",
    'a.to_pandas().to_json(path, orient="records", lines=True)': ".jsonl .ndjson",
    "a.to_pandas().to_excel(path)": ".xlsx .xls .xlsm .ods",
    "a.to_pandas().to_hdf(path, key=name)": ".h5 .hdf .hdf5",
    "a.to_pandas().to_html(path)": ".html .htm",
    "a.to_pandas().to_xml(path)": ".xml",
    "a.to_pandas().to_stata(path)": ".dta",
    "a.to_pandas().to_sql(name, connection)": ".db .sqlite .sqlite3 .duckdb .sql",
    "numpy.save(path, numpy.asarray(a))": ".npy",
    "numpy.savez(path, numpy.asarray(a))": ".npz",
    "pickle.dump(a, file)": ".pickle .pkl",
    "pyarrow.orc.write_table(a.to_arrow(), path)": ".orc",
    "pyarrow.ipc.new_stream and a.to_arrow()": ".arrows",
    "polars.DataFrame(a).write_avro(path)": ".avro",
    "that format's library and a.to_arrow()": ".yaml .yml .toml .msgpack .geojson .nc .mat .zarr",
    "a compressor after saving (Parquet needs none)": (
        ".gz .gzip .tgz .bz2 .xz .zst .zstd .lz4 .zip .7z .tar"
    ),
}


class Contents(NamedTuple):
    table: Any
    pages: Any  # the bytes that the table lies over, or None
    provenance: Provenance


def check_name(name: str) -> None:
    """Refuses a name whose suffix promises a format that `TableWriter` does not write."""
    suffix = os.path.splitext(name)[1].lower()
    for remedy, suffixes in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise ValueError(
                f"save writes Arrow IPC files and Parquet, but {name} promises another format: "
                f"end the name in .arrow or .parquet, or write {suffix} with {remedy}"
            )


class TableWriter:
    """Writes tables of one schema, in the format that `name` asks for.

    The file is new, and open to read as well.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._magic = PARQUET if name.lower().endswith(_PARQUET_SUFFIXES) else IPC_FILE
        self._writer: Any = None
        self._schema: Any = None

    def write(self, table: Any) -> None:
        if self._schema is None:
            mark = json.dumps({"format": _FORMAT, "columns": table.column_names})
            self._schema = table.schema.with_metadata({NOTE: mark})
        elif table.schema != self._schema:
            raise ValueError(
                "one container has over 2 GB of text or list items in a column and another has "
                "not, so their Arrow types differ: save smaller containers"
            )
        if self._magic == PARQUET:
            self._write_parquet(table)
            return
        self._writer = self._writer or pa.ipc.new_file(self._file, self._schema)
        self._writer.write_table(table)

    def _write_parquet(self, table: Any) -> None:
        from pyarrow import parquet

        try:
            if len(table) and not table.num_columns:
                raise ValueError("rows with no fields would not be counted")
            columns = [recast(column, _for_parquet) for column in table.columns]
            fields = [f.with_type(c.type) for f, c in zip(self._schema, columns, strict=True)]
            schema = pa.schema(fields, self._schema.metadata)
            self._writer = self._writer or parquet.ParquetWriter(
                self._file, schema, write_page_checksum=True
            )
            self._writer.write_table(pa.Table.from_arrays(columns, schema=schema))
        except (ValueError, pa.ArrowNotImplementedError) as error:
            raise TypeError(f"Parquet cannot hold this, though an IPC file can: {error}") from None

    def finish(self) -> None:
        """A file that was given no table has no columns."""
        if self._writer is None:
            self.write(pa.table({}))
        writer, self._writer = self._writer, None
        writer.close()
        add_checksum(self._file, self._magic)

    def abandon(self) -> None:
        """Left open, a writer would end its file whenever it came to be collected."""
        writer, self._writer = self._writer, None
        if writer is not None:
            with contextlib.suppress(OSError, pa.ArrowException):
                writer.close()


def _for_parquet(kind: Any) -> Any:
    """The type in which to write one of Arrow's to Parquet.

    Left to itself, the writer lets seconds overflow, and cannot read a null fixed list back.
    """
    if pa.types.is_timestamp(kind) and kind.unit == "s":
        return pa.timestamp("ms", kind.tz)
    return pa.list_(kind.value_field) if pa.types.is_fixed_size_list(kind) else kind


def format_of(file: BinaryIO, name: str) -> bytes:
    """The magic word of a file that begins and ends as it should. Leaves the file at its start."""
    start = file.read(len(IPC_FILE))
    magic = next(filter(start.startswith, _ENDINGS))
    size = os.fstat(file.fileno()).st_size
    if magic == _OLD_STREAM and not _begins_with_schema(file, size):
        cause = "it begins as none of them does" if start else "it is empty"
        for reader, suffixes in _TEXT_READERS.items():
            if start and name.lower().endswith(suffixes):
                cause = f"give {reader} to read it, or a pattern such as *.parquet to leave it out"
        raise ValueError(f"{name} is not an Arrow IPC file or stream, or Parquet: {cause}")
    file.seek(max(size - 8, len(magic)))
    if not file.read().endswith(_ENDINGS[magic]):
        raise ValueError(f"{name} is damaged: it is cut short after {size} bytes")
    file.seek(0)
    return magic


class ReplacingErrors:
    """Raises what `replace` gives for an error of the block, unless that is None.

    It is no generator, whose frames would form a cycle with the error and keep the file mapped.
    """

    def __init__(self, replace: Callable[[BaseException], BaseException | None]) -> None:
        self._replace = replace

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and (other := self._replace(error)) is not None:
            try:
                raise other from None
            finally:
                del other


def reporting_damage(name: str) -> ReplacingErrors:
    """Turns what a decoder raises into a ValueError that names the file."""

    def replace(error: BaseException) -> BaseException | None:
        if isinstance(error, MemoryError):
            return None
        if isinstance(error, OverflowError):
            return OverflowError(f"{name}: {error}")
        if isinstance(error, OSError) and error.errno:  # the system's, and not the decoder's
            return OSError(error.errno, os.strerror(error.errno), name)
        if isinstance(error, pa.ArrowException | OSError | ValueError | TypeError | zlib.error):
            return ValueError(f"{name} is damaged: {error}")
        return None

    return ReplacingErrors(replace)


def provenance_of(schema: Any, name: str, is_first: bool) -> Provenance:
    """Who wrote a file, which `is_first` if format 1 could have. Raises for a later format."""
    if is_first:
        return Unmarked()
    with reporting_damage(name):
        mark = dict(json.loads((schema.metadata or {}).get(NOTE, "{}")))
    if mark.get("format", _FORMAT) != _FORMAT:
        raise ValueError(
            f"{name} has format {mark['format']!r}, and this release of packed reads 1 and 2"
        )
    # Another program may have kept the mark and changed the columns.
    return SAVED if mark.get("columns") == schema.names else FOREIGN


def read_table(name: str, mapped: bool) -> Contents:
    with open(name, "rb") as file:
        magic, size = format_of(file, name), os.fstat(file.fileno()).st_size
        data: Any
        # Parquet is decoded anyway, by threads that may hold its bytes a moment longer than we do.
        # To free Python's memory they would ask for the GIL, which aborts a program that is ending,
        # and on Windows a mapping would keep others from writing the file until then.
        if magic == PARQUET:
            data = pa.allocate_buffer(size)
            data = data[: file.readinto(data)]
        elif mapped:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            data = np.empty(size, np.uint8).data
            data = data[: file.readinto(data)]
    with reporting_damage(name):
        if magic == PARQUET or (magic == IPC_FILE and not mapped):
            view = memoryview(data).cast("B")
            verify_checksum(lambda start, stop: view[start:stop], len(view), magic)
        buffer = data if magic == PARQUET else pa.py_buffer(data)
        table = _parsed(magic, buffer)
        table.validate(full=True)  # nothing else checks that offsets stay inside the file
    pages = None if magic == PARQUET else data
    is_first = magic == IPC_FILE and is_first_format(table.schema, table.to_batches(), buffer)
    return Contents(with_index(table), pages, provenance_of(table.schema, name, is_first))


def _begins_with_schema(file: BinaryIO, size: int) -> bool:
    file.seek(0)
    length = int.from_bytes(file.read(4), "little")
    file.seek(0)
    try:
        return length < size and pa.ipc.read_message(file.read(4 + length)).type == "schema"
    except (pa.ArrowException, OSError, EOFError):
        return False


def _parsed(magic: bytes, buffer: Any) -> Any:
    if magic != PARQUET:
        return (pa.ipc.open_file if magic == IPC_FILE else open_stream)(buffer).read_all()
    source = pa.BufferReader(buffer)
    file = open_parquet(source, page_checksum_verification=True)
    if not needs_coarse_reading(file):
        return file.read()
    coarse = open_parquet(source, coerce_int96_timestamp_unit="us")
    return in_fitting_units(file.read(), coarse.read())


def open_parquet(source: Any, **options: object) -> Any:
    from pyarrow import parquet

    limit = 2**31 - 1  # a pool's note grows with its vacancies
    return parquet.ParquetFile(source, thrift_string_size_limit=limit, **options)


def open_stream(buffer: Any) -> Any:
    """A reader of an IPC stream that is known to be whole."""
    source = pa.BufferReader(buffer)
    end = max((source.tell() for _ in pa.ipc.MessageReader.open_stream(source)), default=0)
    if source.tell() != buffer.size:
        raise ValueError("more follows the end of its stream")
    if end == buffer.size:  # its last values only look like the marker
        raise ValueError("its stream has no end marker")
    return pa.ipc.open_stream(buffer)
