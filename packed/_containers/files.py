"""The file behind a mapped array: opening it, following it as it grows, sending it to workers."""

from __future__ import annotations

import errno
import os
import stat
import weakref
from collections.abc import Callable
from typing import Any

from packed import _core, _platform
from packed._containers.slices import reduce_slice, root_of
from packed._containers.worker_copies import watch_parts
from packed._pickling import restore_container
from packed._types.registry import slice_class
from packed._types.warning import warn

_FLAGS = {"r": os.O_RDONLY, "r+": os.O_RDWR, "a": os.O_RDWR | os.O_APPEND}
_writers: weakref.WeakSet[MappedFile] = weakref.WeakSet()


def map_array(
    cls: Any, name: str, mode: str, offset: int, measure: Callable[[int], int], follows: bool
) -> Any:
    """`measure` gives the number of records in a file of some size, or raises."""
    file = MappedFile(name, _open(name, mode, measure), offset, mode != "r", mode == "a")
    try:
        if mode == "a":
            file.become_the_writer()
        size = os.fstat(file.descriptor).st_size
        length = measure(size)
        end = offset + length * cls._element.size
        if mode == "a" and size > end:
            _platform.cut_file(file.descriptor, name, end)
        return file.array(cls, length, follows)
    except BaseException:
        file.close()
        raise


def _open(name: str, mode: str, measure: Callable[[int], int]) -> int:
    flags = _FLAGS[mode] | _platform.BINARY
    if mode == "a" and not os.path.exists(name):
        measure(0)  # a refusal leaves no file behind
        flags |= os.O_CREAT
    # Ask before opening: opening a pipe would wait for a writer.
    elif stat.S_ISDIR(kind := os.stat(name).st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    elif not stat.S_ISREG(kind):
        raise ValueError(f"{name} is not a regular file: read it and use from_buffer")
    return os.open(name, flags, 0o666)


class MappedFile(_core.MappedFile):
    """The `_backing` of an array over a file."""

    is_shared = True
    path: str  # absolute, if the file is writable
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

    def array(self, cls: Any, length: int, follows: bool) -> Any:
        self.follows = follows
        array = cls._copy_class()._over((bytearray(),), 0, not self.writable)
        array._backing = self
        self.show(array, length, 0)
        if self.writable:
            from multiprocessing.reduction import ForkingPickler

            self.path = os.path.realpath(self.name)
            for each in (type(array), slice_class(type(array))):
                ForkingPickler.register(each, _reduce_for_worker)
            watch_parts(array._info)
        return array

    def refresh(self, array: Any) -> int:
        known = len(array)
        if not self.follows:
            raise ValueError(f"{self.name} was mapped with count=, so it cannot take in more")
        size = os.fstat(self.descriptor).st_size
        added = self.show(array, max(size - self.offset, 0) // array._info.size, known)
        if added < 0:
            raise ValueError(f"{self.name} was cut short: {-added} of its {known} records are gone")
        return added

    def flush(self, array: Any) -> None:
        if self.writable:
            self.flush_pages(array)
            os.fsync(self.descriptor)
        if self.appends:
            _platform.sync_directory(os.path.dirname(self.path))

    def close(self) -> None:
        super().close()
        if self in _writers:
            _writers.discard(self)
            _platform.unlock_file(self.lock)  # a child that is just starting may still share it
            self.close_lock()


def _resign_in_child() -> None:
    """A fork shares its parent's lock, so it would be a second writer, and outlive the first."""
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


def _reduce_for_worker(array: Any) -> Any:
    """For multiprocessing's pickler alone, as any other pickle may outlive the file."""
    root = root_of(array)
    cls: Any = type(array)
    file = root._backing if root._role == "root" else None
    if isinstance(file, MappedFile) and file.writable and cls.__reduce__ is object.__reduce__:
        length = len(root)  # raises if closed
        identity = _identity(file.descriptor)
        if _names(file.path, identity):
            if array is not root:
                return reduce_slice(array)
            return _map_again, (
                type(root),
                file.path,
                file.offset,
                length,
                identity,
                root.__getstate__(),
            )
        warn(f"{file.path} was moved or removed, so a worker gets a copy, and its writes are lost")
    return array.__reduce_ex__(4)  # the oldest protocol that multiprocessing uses


def _map_again(
    cls: Any, path: str, offset: int, length: int, identity: tuple[int, int], attributes: Any
) -> Any:
    array = cls.map_file(path, "r+", offset, length)
    if _identity(array._backing.descriptor) != identity:
        raise FileNotFoundError(errno.ENOENT, "the mapped file was replaced by another", path)
    restore_container(array, (None, attributes))
    return array
