"""Containers as files."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from packed import _platform
from packed._columns.column_names import renamed
from packed._columns.importing import Rename, element_of, elements_in, from_table
from packed._columns.reading import unchanged
from packed._columns.tree import REFUSALS, Column, Struct
from packed._core import Container, Pool
from packed._formats.arrow.arrays import arrow_column, to_table
from packed._formats.arrow.range_index import is_lost
from packed._formats.files.file_formats import Contents, check_name, read_table, write_table
from packed._formats.files.mapped_columns import mapped_columns
from packed._formats.files.stepwise import can_step, import_in_steps
from packed._formats.pool_slots import Slots, adopt, with_slots, without_slots
from packed._schema.paths import require_bytes


def write_file(path: str | os.PathLike[str], container: object) -> None:
    rows = container._rows if isinstance(container, Pool) else container
    if not isinstance(rows, Container):
        raise TypeError(
            f"save takes an Array or a Pile, or a pool or map, not {type(container).__name__}"
        )
    name = os.fsdecode(path)
    check_name(name)
    with _replacing(name) as file, unchanged(rows):
        table = to_table(rows, copy=False, saving=True)
        if isinstance(container, Pool):
            table = with_slots(table, Slots(*container._slots()))
        write_table(file, table, name)


@contextlib.contextmanager
def _replacing(name: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `name` once it is whole and on disk."""
    path = os.path.realpath(name)  # a link keeps pointing at the data
    old = _existing_file(path, name)
    directory = os.path.dirname(path)
    temporary = os.path.join(directory, f".packed-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(temporary, "x+b", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
            file.flush()
            if old:
                _platform.copy_access(old, path, temporary)
            _platform.sync_file(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    _platform.sync_directory(directory)


def _existing_file(path: str, name: str) -> os.stat_result | None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    _require_regular(old, name)
    if not os.access(path, os.W_OK):  # renaming over it would succeed
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), name)
    return old


def _require_regular(status: os.stat_result, name: str) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{name} is not a regular file")


def read_file(path: str | os.PathLike[str], cls: Any, mapped: bool, rename: Rename) -> Any:
    _check_class(cls, mapped)
    name = os.fsdecode(path)
    return _container(name, _contents(name, mapped), cls, mapped, rename)


def read_pool(path: str | os.PathLike[str], cls: Any, rename: Rename) -> Any:
    name, rows_class = os.fsdecode(path), cls._rows_class()
    contents = _contents(name, False)
    table, slots = without_slots(contents.table, name)
    rows = from_table(rows_class, arrow_column(table), rename, contents.is_saved)
    pool = Pool.__new__(cls)
    try:
        adopt(pool, rows, slots)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    return pool


def read_with_schema(
    path: str | os.PathLike[str], class_for: Callable[[Any], Any], mapped: bool, rename: Rename
) -> Any:
    """`class_for` gives the container class for Arrow fields."""
    name = os.fsdecode(path)
    contents = _contents(name, mapped)
    fields = [field for field in contents.table.schema if not is_lost(field)]
    if rename:
        stand_ins = {Column(): field for field in fields}
        named = Struct(0, [(field.name, column) for column, field in stand_ins.items()])
        moved = renamed(named, rename, list(map(str, rename.values())), name)
        fields = [stand_ins[column].with_name(new) for new, column in moved]
    cls = class_for(fields)
    _check_class(cls, mapped)
    return _container(name, contents, cls, mapped, rename)


def _check_class(cls: Any, mapped: bool) -> None:
    info = element_of(cls)
    if mapped and not cls._family.splits:
        raise TypeError(f"mmap=True maps the file's columns, so it needs Pile[{info.name}]")
    if mapped:
        require_bytes(info)


def _contents(name: str, mapped: bool) -> Contents:
    _require_regular(os.stat(name), name)
    return read_table(name, mapped)


def _container(name: str, contents: Contents, cls: Any, mapped: bool, rename: Rename) -> Any:
    table, pages, is_saved = contents
    if mapped:

        def elements_of(part: Any) -> Column:
            return elements_in(arrow_column(part), cls._element, rename, is_saved)

        columns = mapped_columns(table, pages, cls._element, elements_of)
        return cls._over_columns(columns, len(table))

    def convert(part: Any) -> Any:
        return from_table(cls, arrow_column(part), rename, is_saved)

    if pages is not None and can_step(cls, table):
        try:
            return import_in_steps(convert, table, pages)
        except REFUSALS:  # taken whole, the import names the row by its place in the file
            table = _contents(name, False).table
    return convert(table)
