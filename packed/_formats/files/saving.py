"""Containers as a file, which takes the place of an old one only once it is whole."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, BinaryIO

from packed import _platform
from packed._columns.reading import unchanged
from packed._core import Container, Pool, Table, TypeInfo
from packed._formats.arrow.arrays import to_table
from packed._formats.arrow.arrow_types import pa
from packed._formats.files.file_formats import TableWriter, check_name
from packed._formats.files.listing import require_regular
from packed._formats.files.reference_notes import as_type, joined_field, part_field
from packed._formats.pool_slots import Slots, with_slots
from packed._progress import Progress


def write_file(path: str | os.PathLike[str], source: Any) -> None:
    name = os.fsdecode(path)
    containers = _containers_in(source)
    is_only = isinstance(source, Container | Pool | Table)
    check_name(name)
    progress = Progress("packed: saving ...")
    with _naming(name):
        draft = _Draft(name)
    with contextlib.closing(draft):
        count = 0
        # The program's own code gives each container, so its errors and output are left alone.
        for container in containers:
            progress.line = f"packed: saving, {count:,} rows so far" if count else progress.line
            with _naming(name):
                progress.run(functools.partial(draft.add, container, is_only))
            count += len(container)
            del container  # or it would last while the next is made
        with _naming(name):
            progress.run(draft.commit)
    _platform.sync_directory(os.path.dirname(draft.path))


def _containers_in(source: Any) -> Iterable[Any]:
    if isinstance(source, Container | Pool | Table):
        return [source._entries() if isinstance(source, Table) else source]
    is_data = isinstance(source, str | bytes | Mapping) or hasattr(source, "__arrow_c_stream__")
    if is_data or not isinstance(source, Iterable):
        raise _wrong_source(type(source).__name__)
    return map(functools.partial(_checked, source), source)


def _checked(source: object, item: object) -> object:
    if not isinstance(item, Container):
        raise _wrong_source(f"{type(source).__name__} of {type(item).__name__}")
    return item


def _wrong_source(given: str) -> TypeError:
    return TypeError(
        f"save takes an Array or a Pile, or a pool or map, or an iterable of Arrays or Piles, "
        f"not {given}"
    )


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """An error names the file that was asked for, and not the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, error.strerror, name) from None
        raise


class _Draft:
    """A hidden file beside the target. Closing it without `commit` leaves nothing behind."""

    def __init__(self, name: str) -> None:
        self.path = os.path.realpath(name)  # a link keeps pointing at the data
        self._old = _existing_file(self.path, name)
        self._folder = os.path.dirname(self.path)
        self._temporary = os.path.join(self._folder, f".packed-{os.urandom(8).hex()}.tmp")
        self._info: TypeInfo | None = None
        self._spool: _Spool | None = None
        self._count = 0
        mode = 0o600 if self._old else 0o666
        self._unnamed = _platform.open_unnamed(self._folder, mode)  # so that a kill leaves nothing
        target = self._temporary if self._unnamed is None else self._unnamed
        opener = functools.partial(os.open, mode=mode)
        self._file: BinaryIO = open(target, "x+b", opener=opener)  # noqa: SIM115
        self._writer = TableWriter(self._file, name)

    def add(self, container: Any, is_only: bool) -> None:
        rows = container._rows if isinstance(container, Pool) else container
        info = self._info = self._info or rows._info
        self._count += 1
        if rows._info is not info:
            raise TypeError(
                f"one file holds one type, but container {self._count} is of {rows._info.name}, "
                f"and the first of {'another ' * (rows._info.name == info.name)}{info.name}"
            )
        if info.holds_refs and not (is_only or self._spool):
            self._spool = _Spool(tempfile.TemporaryFile(dir=self._folder), info.name)  # noqa: SIM115
        with unchanged(rows):
            table = to_table(rows, copy=False, saving=True)
            if isinstance(container, Pool):
                table = with_slots(table, Slots(*container._slots()))
            (self._spool or self._writer).write(table)

    def commit(self) -> None:
        for table in self._spool.tables() if self._spool else ():
            self._writer.write(table)
        self._writer.finish()
        self._file.flush()
        if self._old:
            own = (
                self._temporary if self._unnamed is None else _platform.unnamed_path(self._unnamed)
            )
            _platform.copy_access(self._old, self.path, own)
        _platform.sync_file(self._file.fileno())
        if self._unnamed is not None:
            _platform.give_name(self._unnamed, self._temporary)
        self._file.close()
        os.replace(self._temporary, self.path)

    def close(self) -> None:
        self._writer.abandon()
        for file in (self._file, *([self._spool.file] if self._spool else [])):
            with contextlib.suppress(OSError):  # it may have bytes that there is no room for
                file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)


def _existing_file(path: str, name: str) -> os.stat_result | None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    require_regular(old, name)
    if not os.access(path, os.W_OK):  # renaming over it would succeed
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    return old


class _Spool:
    """Tables that wait on disk, as the values of references decide a file's schema and notes."""

    def __init__(self, file: IO[bytes], label: str) -> None:
        self.file, self._label = file, label
        self._starts: list[int] = []
        self._fields: dict[str, list[Any]] = {}  # of each column, in each table

    def write(self, table: Any) -> None:
        for field, column in zip(table.schema, table.columns, strict=True):
            fields = self._fields.setdefault(field.name, [])
            fields.append(part_field(field, column.chunk(0) if len(column) else pa.nulls(0)))
            joined_field(fields[-2:], f"{self._label}.{field.name}")  # most mismatches show now
        self._starts.append(self.file.tell())
        with pa.ipc.new_stream(self.file, table.schema) as writer:
            writer.write_table(table)

    def tables(self) -> Iterator[Any]:
        """All that were written, with one schema."""
        schema = pa.schema(
            joined_field(fields, f"{self._label}.{name}") for name, fields in self._fields.items()
        )
        for start in self._starts:
            self.file.seek(start)
            yield pa.Table.from_batches(
                [
                    pa.record_batch(list(map(as_type, batch.columns, schema.types)), schema)
                    for batch in pa.ipc.open_stream(self.file)
                ],
                schema,
            )
