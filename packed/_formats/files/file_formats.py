"""Arrow tables as IPC files, IPC streams and Parquet.

From format 2, the schema of a saved table has the metadata "packed": a JSON object with "format"
and the names of the "columns". Its references may have notes too: see arrow_references.py. This
form must be read for ever.
"""

from __future__ import annotations

import functools
import json
import mmap
import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from packed._formats.arrow.arrow_references import NOTE
from packed._formats.arrow.arrow_types import pa, recast
from packed._formats.arrow.range_index import with_index
from packed._formats.files.checksums import add_checksum, verify_checksum
from packed._formats.files.int96 import read_parquet

_FORMAT = 2
_IPC_FILE, _IPC_STREAM, _PARQUET = b"ARROW1", b"\xff\xff\xff\xff", b"PAR1"
# A stream that was cut between two batches is whole but for its last eight bytes.
_ENDINGS = {_IPC_FILE: _IPC_FILE, _IPC_STREAM: _IPC_STREAM + bytes(4), _PARQUET: _PARQUET}
# Before Arrow 0.15 a stream had no magic, and its messages began with only their length.
_OLD_STREAM = b""
_ENDINGS[_OLD_STREAM] = bytes(4)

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
    is_saved: bool  # by this library


def check_name(name: str) -> None:
    """Refuses a name whose suffix promises a format that `write_table` does not write."""
    suffix = os.path.splitext(name)[1].lower()
    for remedy, suffixes in _OTHER_FORMATS.items():
        if suffix in suffixes.split():
            raise ValueError(
                f"save writes Arrow IPC files and Parquet, but {name} promises another format: "
                f"end the name in .arrow or .parquet, or write {suffix} with {remedy}"
            )


def write_table(file: BinaryIO, table: Any, name: str) -> None:
    """Writes the format that `name` asks for, to a new file that is open to read as well."""
    mark = json.dumps({"format": _FORMAT, "columns": table.column_names})
    if name.lower().endswith(_PARQUET_SUFFIXES):
        _write_parquet(file, table, mark)
        add_checksum(file, _PARQUET)
        return
    table = table.replace_schema_metadata({NOTE: mark})
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    add_checksum(file, _IPC_FILE)


def _write_parquet(file: BinaryIO, table: Any, mark: str) -> None:
    from pyarrow import parquet

    try:
        if len(table) and not table.num_columns:
            raise ValueError("rows with no fields would not be counted")
        columns = [recast(column, _for_parquet) for column in table.columns]
        fields = [f.with_type(c.type) for f, c in zip(table.schema, columns, strict=True)]
        table = pa.Table.from_arrays(columns, schema=pa.schema(fields, {NOTE: mark}))
        parquet.write_table(table, file, write_page_checksum=True)
    except (ValueError, pa.ArrowNotImplementedError) as error:
        raise TypeError(f"Parquet cannot hold this, though an IPC file can: {error}") from None


def _for_parquet(kind: Any) -> Any:
    """Left to itself, the writer lets seconds overflow, and cannot read a null fixed list back."""
    if pa.types.is_timestamp(kind) and kind.unit == "s":
        return pa.timestamp("ms", kind.tz)
    return pa.list_(kind.value_field) if pa.types.is_fixed_size_list(kind) else kind


def read_table(name: str, mapped: bool) -> Contents:
    with open(name, "rb") as file:
        start = file.read(len(_IPC_FILE))
        magic = next(filter(start.startswith, _ENDINGS))
        size = os.fstat(file.fileno()).st_size
        if magic == _OLD_STREAM and not _begins_with_schema(file, size):
            cause = "it begins as none of them does" if start else "it is empty"
            raise ValueError(f"{name} is not an Arrow IPC file or stream, or Parquet: {cause}")
        file.seek(max(size - 8, len(magic)))
        if not file.read().endswith(_ENDINGS[magic]):
            raise ValueError(f"{name} is damaged: it is cut short after {size} bytes")
        file.seek(0)
        data: Any
        # Parquet is decoded anyway, by threads that may hold its bytes a moment longer than we do.
        # To free Python's memory they would ask for the GIL, which aborts a program that is ending,
        # and on Windows a mapping would keep others from writing the file until then.
        if magic == _PARQUET:
            data = pa.allocate_buffer(size)
            data = data[: file.readinto(data)]
        elif mapped:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            data = np.empty(size, np.uint8).data
            data = data[: file.readinto(data)]
    try:
        if magic == _PARQUET or (magic == _IPC_FILE and not mapped):
            verify_checksum(memoryview(data), magic)
        table = _parsed(magic, data if magic == _PARQUET else pa.py_buffer(data))
        table.validate(full=True)  # nothing else checks that offsets stay inside the file
        mark = dict(json.loads((table.schema.metadata or {}).get(NOTE, "{}")))
        # Another program may have kept the mark and changed the columns.
        is_saved = mark.get("columns") == table.column_names
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    if mark.get("format", _FORMAT) != _FORMAT:
        raise ValueError(
            f"{name} has format {mark['format']!r}, and this release of packed reads 1 and 2"
        )
    return Contents(with_index(table), None if magic == _PARQUET else data, is_saved)


def _begins_with_schema(file: BinaryIO, size: int) -> bool:
    file.seek(0)
    length = int.from_bytes(file.read(4), "little")
    file.seek(0)
    try:
        return length < size and pa.ipc.read_message(file.read(4 + length)).type == "schema"
    except (pa.ArrowException, OSError, EOFError):
        return False


def _parsed(magic: bytes, buffer: Any) -> Any:
    if magic == _PARQUET:
        from pyarrow import parquet

        source = pa.BufferReader(buffer)
        return read_parquet(
            functools.partial(
                parquet.ParquetFile,
                source,
                page_checksum_verification=True,
                thrift_string_size_limit=2**31 - 1,  # a pool's note grows with its vacancies
            )
        )
    if magic == _IPC_FILE:
        return pa.ipc.open_file(buffer).read_all()
    source = pa.BufferReader(buffer)
    end = max((source.tell() for _ in pa.ipc.MessageReader.open_stream(source)), default=0)
    if source.tell() != buffer.size:
        raise ValueError("more follows the end of its stream")
    if end == buffer.size:  # its last values only look like the marker
        raise ValueError("its stream has no end marker")
    return pa.ipc.open_stream(buffer).read_all()
