"""The file behind a mapped array: opening it, following it as it grows, sending it to workers."""

from __future__ import annotations

import errno
import os
import stat
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from packed import _core, _platform
from packed._storage.log_layouts import check_layout, record_layout
from packed._storage.workers import send_by_name

_FLAGS = {"r": os.O_RDONLY, "r+": os.O_RDWR, "a": os.O_RDWR | os.O_APPEND}
_writers: weakref.WeakSet[MappedFile] = weakref.WeakSet()


class Request(NamedTuple):
    """The arguments of `map_file`."""

    name: str
    mode: str
    offset: int
    length: int | None  # its `count`
    sparse: bool


def map_array(cls: Any, request: Request, measure: Callable[[int], int]) -> Any:
    """Opens the file that `request` names, and gives an array over it.

    `measure` gives the number of records in a file of some size, or raises.
    """
    name, mode, offset, count, sparse = request
    is_new = mode == "a" and not os.path.exists(name)
    if is_new:
        measure(0)  # a refusal leaves no file behind
    file = MappedFile(name, _open(name, mode, is_new), offset, mode != "r", mode == "a")
    try:
        file.path, file.follows = os.path.realpath(name), count is None
        if file.appends:
            file.become_the_writer()
        size, element = file.size(), cls._element
        if file.appends and size == offset:
            file.start_log(element, is_new)
        limit = None if count is None else offset + count * element.size
        check_layout(file.path, element, offset, limit)
        length = measure(size)
        if file.writable and not sparse:
            file.reserve(length * element.size)
        if file.appends and size > (end := offset + length * element.size):
            _platform.cut_file(file.descriptor, name, end)
            file.torn = file.size() - end
        return file.array(cls, length)
    except BaseException:
        file.close()
        raise


def _open(name: str, mode: str, is_new: bool) -> int:
    flags = _FLAGS[mode] | _platform.BINARY
    if is_new:
        flags |= os.O_CREAT
    # Ask before opening: opening a pipe would wait for a writer.
    elif stat.S_ISDIR(kind := os.stat(name).st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    elif not stat.S_ISREG(kind):
        raise ValueError(f"{name} is not a regular file: read it and use from_buffer")
    return os.open(name, flags, 0o666)


class MappedFile(_core.MappedFile):
    """The `_backing` of an array over a file."""

    path: str  # absolute
    follows: bool  # whether the array runs to the end of the file

    def become_the_writer(self) -> None:
        # On a descriptor of its own, which a fork can close. A mapping would keep the lock alive.
        self.lock = os.open(self.name, os.O_RDWR)
        self.close_lock = weakref.finalize(self, os.close, self.lock)
        self.close_lock.atexit = False  # rows may be appended until the very end
        if not _platform.try_lock_file(self.lock):
            self.close_lock()
            cause = 'another writer has the file open in mode "a"'
            raise BlockingIOError(errno.EAGAIN, cause, self.name)
        _writers.add(self)

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def start_log(self, element: _core.TypeInfo, is_new: bool) -> None:
        try:
            record_layout(self.path, element, self.offset, is_new)
        except (OSError, ValueError) as error:
            if is_new:
                self.close()
                os.unlink(self.path)
            # Whoever made the file may have granted it alone, and not its directory.
            if is_new or not isinstance(error, PermissionError):
                raise

    def reserve(self, size: int) -> None:
        """Gives blocks to a sparse file. A write to a page that cannot get one ends in SIGBUS."""
        try:
            _platform.require_room(self.descriptor, size, "disk")
            self.fill_holes(size)
        except OSError as error:
            cause = f"{error.strerror}: make room for the file's holes, or give sparse=True"
            raise OSError(error.errno, cause, self.name) from None

    def array(self, cls: Any, length: int) -> Any:
        array = cls._copy_class()._over((bytearray(),), 0, not self.writable)
        array._backing = self
        self.show(array, length, 0)
        if self.writable:
            send_by_name(array)
        return array

    @property
    def travels_by_name(self) -> bool:
        return self.writable

    def reduce_by_name(self, array: Any) -> tuple[Any, ...]:
        identity = _identity(self.descriptor)
        if not _names(self.path, identity):
            cause = (
                "the mapped file was moved or removed, so another process cannot write to it: "
                "map it under its new name, or send a copy()"
            )
            raise FileNotFoundError(errno.ENOENT, cause, self.path)
        return _map_again, (type(array), self.path, self.offset, len(array), identity)

    def refresh(self, array: Any) -> int:
        known = len(array)
        if not self.follows:
            raise ValueError(f"{self.name} was mapped with count=, so it cannot take in more")
        rows = max(self.size() - self.offset, 0) // array._info.size
        if rows and not known:  # the writer may have recorded its layout since this was opened
            check_layout(self.path, array._info, self.offset, None)
        added = self.show(array, rows, known)
        if added < 0:
            raise ValueError(f"{self.name} was cut short: {-added} of its {known} records are gone")
        return added

    def flush(self, array: Any) -> None:
        if self.writable:
            self.flush_pages(array)
            _platform.sync_file(self.descriptor)
        if self.appends:
            _platform.sync_directory(os.path.dirname(self.path))

    def close(self) -> None:
        super().close()
        if self in _writers:
            _writers.discard(self)
            _platform.unlock_file(self.lock)  # a child that is just starting may still share it
            self.close_lock()


def _resign_in_child() -> None:
    """Gives up the right to append in a forked child.

    A fork shares its parent's lock, so it would be a second writer, and outlive the first.
    """
    for file in _writers:
        file.appends = False
        file.close_lock()
    _writers.clear()


_platform.after_fork(_resign_in_child)


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _names(path: str, identity: tuple[int, int]) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:  # on Windows, stat and fstat can number a device differently
        return _identity(file.fileno()) == identity


class Lease:
    """The `_backing` of an array that another process sent. All that are alike share a mapping."""

    travels_by_name = True

    def __init__(self, mapped: Any) -> None:
        self._mapped = mapped

    def reduce_by_name(self, array: Any) -> tuple[Any, ...]:
        return self._mapped._backing.reduce_by_name(array)  # type: ignore[no-any-return]

    def refresh(self, array: Any) -> int:
        raise ValueError("an array from another process keeps the length that it was sent with")

    def flush(self, array: Any) -> None:
        self._mapped.flush()

    def close(self) -> None:
        self._mapped = None


# Without this, each record that a pool returns would keep a descriptor open.
_received: weakref.WeakValueDictionary[tuple[object, ...], Any] = weakref.WeakValueDictionary()


def _map_again(cls: Any, path: str, offset: int, length: int, identity: tuple[int, int]) -> Any:
    key = cls._root_class, identity, offset, length
    if (mapped := _received.get(key)) is None:
        mapped = cls._root_class.map_file(path, "r+", offset, length, sparse=True)
        if _identity(mapped._backing.descriptor) != identity:
            raise FileNotFoundError(errno.ENOENT, "the mapped file was replaced by another", path)
        _received[key] = mapped
    array = cls._over((mapped._region(0, cls._element.size, True),), length, False)
    array._backing = Lease(mapped)
    send_by_name(array)
    return array
