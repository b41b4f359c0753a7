"""Containers as Arrow IPC files."""

from __future__ import annotations

import bisect
import contextlib
import errno
import mmap
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from packed import _platform
from packed._core import Container, TypeInfo
from packed._interop.arrow import arrow_column, pa, to_table
from packed._interop.dtypes import Bytes, put
from packed._interop.encoding import encode
from packed._interop.importing import element_of, elements_in, from_table, leaves
from packed._interop.reading import unchanged
from packed._interop.stepwise import can_step, import_in_steps
from packed._interop.stored import make_field
from packed._interop.tree import REFUSALS, Column, Where
from packed._types.paths import require_bytes

_MAGIC = b"ARROW1"


def write_file(path: str | os.PathLike[str], container: object) -> None:
    if not isinstance(container, Container):
        raise TypeError(f"save takes an Array or a Pile, not {type(container).__name__}")
    with _replacing(os.fsdecode(path)) as file, unchanged(container):
        table = to_table(container, copy=False)
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)


@contextlib.contextmanager
def _replacing(name: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `name` once it is whole and on disk."""
    path = os.path.realpath(name)  # a link keeps pointing at the data
    old = _existing_file(path, name)
    directory = os.path.dirname(path)
    temporary = os.path.join(directory, f".packed-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
            file.flush()
            if old:
                _platform.copy_access(old, path, temporary)
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    _platform.sync_directory(directory)  # the save has succeeded either way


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


def read_file(path: str | os.PathLike[str], cls: Any, mapped: bool) -> Any:
    info = element_of(cls)
    if not mapped:
        return _copy_in(os.fsdecode(path), cls)
    if not cls._family.splits:
        raise TypeError(f"mmap=True maps the file's columns, so it needs Pile[{info.name}]")
    require_bytes(info)
    table = arrow_column(_read_table(os.fsdecode(path), True)[0])
    # The mapping goes with the last column that uses it.
    return cls._over_columns(_columns(elements_in(table, info), info), table.count)


def _copy_in(name: str, cls: Any) -> Any:
    table, data = _read_table(name, False)
    if can_step(cls, table):
        try:
            return import_in_steps(cls, table, data)
        except REFUSALS:  # taken whole, the import names the row by its place in the file
            table, data = _read_table(name, False)
    return from_table(cls, arrow_column(table))


def _read_table(name: str, mapped: bool) -> tuple[Any, Any]:
    """The Arrow table, and the bytes that it lies over."""
    _require_regular(os.stat(name), name)
    with open(name, "rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            cause = "it is empty" if file.tell() == 0 else "it does not begin with ARROW1"
            raise ValueError(f"{name} is not an Arrow IPC file: {cause}")
        file.seek(0)
        data: Any
        if mapped:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            data = np.empty(os.fstat(file.fileno()).st_size, np.uint8).data
            data = data[: file.readinto(data)]
    if data[-len(_MAGIC) :] != _MAGIC:
        raise ValueError(f"{name} is damaged: it is cut short after {len(data)} bytes")
    try:
        table = pa.ipc.open_file(pa.py_buffer(data)).read_all()
        table.validate(full=True)  # nothing else checks that offsets stay inside the file
        table.column_names  # noqa: B018 - raises if one is not UTF-8
        return table, data
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _columns(elements: Column, info: TypeInfo) -> tuple[Bytes, ...]:
    """A pile's columns, which are the file's own memory wherever it has the same form."""
    starts = [start for start, _ in info.columns]
    # Untouched zeros take no memory.
    columns = [np.zeros((elements.count, size), np.uint8) for _, size in info.columns]
    for offset, field, values, where in leaves(0, make_field(info), elements, Where(info.name)):
        data = encode(values, field, where)
        if not field.size:
            continue
        index = bisect.bisect_right(starts, offset) - 1
        if field.bit_width:
            start = offset - starts[index]
            put(columns[index][:, start : start + field.size], field, data)
        else:
            columns[index] = np.ascontiguousarray(data)
    return tuple(columns)
