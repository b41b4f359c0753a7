"""Making, finding and removing POSIX shared memory for containers.

`multiprocessing.shared_memory` will not do: before Python 3.13 every process that attaches removes
the name when it exits, and it reserves no pages, so a full system means SIGBUS on some later write.
"""

from __future__ import annotations

import _posixshmem
import errno
import mmap
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from multiprocessing import resource_tracker, util
from typing import Any, SupportsIndex, TypeVar

from packed._containers.segment_format import Format
from packed._types.paths import require_bytes

_C = TypeVar("_C")

# Below 0, a finaliser runs after multiprocessing has waited for children that may yet attach.
_AFTER_CHILDREN = -1


class Segment:
    """The `_backing` of a shared container. The mapping goes with the last buffer over it."""

    def __init__(self, name: str, remove_name: Callable[[], object] | None = None) -> None:
        self.name = name
        self._remove_name = remove_name

    def flush(self) -> None:
        """Other processes see the same pages, and there is no file behind them."""

    def close(self) -> None:
        if self._remove_name is not None:
            self._remove_name()

    def reduce_by_name(self, container: Any) -> tuple[Any, ...]:
        length = len(container)  # raises if closed
        if container._role == "slice":
            whole, start, step, _ = container._window
            stop = start + step * length
            window = slice(start, stop if stop >= 0 else None, step) if length else slice(0, 0)
            return operator.getitem, (whole, window)
        return partial(type(container).attach, readonly=container._readonly), (self.name,)


def _path_of(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name of shared memory is a str, not {type(name).__name__}")
    if not re.fullmatch(r"\w[\w.-]{0,199}", name, re.ASCII):
        raise ValueError(
            f"{name!r} cannot name shared memory: use up to 200 ASCII letters, digits, '_', "
            "and after the first also '.' and '-'"
        )
    return "/" + name


def _format_of(cls: Any) -> Format:
    if getattr(cls, "_element", None) is None:
        raise TypeError(f"{cls.__name__} needs an element type, as in {cls.__name__}[Point]")
    require_bytes(cls._element)
    return Format(cls)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        _posixshmem.shm_unlink(path)
    resource_tracker.unregister(path, "shared_memory")


def _reserve(descriptor: int, size: int) -> None:
    if sys.platform != "linux":
        os.ftruncate(descriptor, size)
        return
    # Asking first spares filling all that is free before the refusal. No blocks means no limit.
    room = os.fstatvfs(descriptor)
    free = room.f_bavail * room.f_frsize if room.f_blocks else sys.maxsize
    if size > free:
        raise OSError(errno.ENOSPC, f"{size} bytes of shared memory are needed and {free} are free")
    os.posix_fallocate(descriptor, 0, size)


def _count_and_source(cls: Any, records: SupportsIndex | Iterable[Any]) -> tuple[int, Any]:
    """The source, if there is one, holds exactly the bytes that the segment should."""
    if isinstance(records, SupportsIndex) and not isinstance(records, Iterable):
        count = operator.index(records)
        if not 0 <= count <= sys.maxsize:
            if count < 0:
                raise ValueError(f"{cls.__name__}.shared needs a count of 0 or more, not {count}")
            raise OSError(errno.ENOSPC, f"no shared memory can hold {count} records")
        return count, None
    source: Any = records
    if type(source) is not cls._root_class or cls._element.holds_locks:
        source = cls._root_class(source)
    return len(source), source


def create(cls: type[_C], records: SupportsIndex | Iterable[Any], name: str | None) -> _C:
    name = f"packed_{os.urandom(8).hex()}" if name is None else name
    path, form = _path_of(name), _format_of(cls)
    count, source = _count_and_source(cls, records)
    blocks, size = form.blocks(count)
    descriptor = _posixshmem.shm_open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    # Unlike atexit, this runs in multiprocessing's children too, and never in a fork of its maker.
    remove_name = util.Finalize(None, _remove, (path,), exitpriority=_AFTER_CHILDREN)
    try:
        resource_tracker.register(path, "shared_memory")  # removes it if this process is killed
        _reserve(descriptor, size)
        memory = memoryview(mmap.mmap(descriptor, size))
        for (offset, width), block in zip(form.parts, blocks, strict=True):
            if source is not None and count * width:
                memory[block] = memoryview(source._region(offset, width, False)).cast("B")
        form.write_header(memory, count)
        return _container(cls, memory, blocks, count, Segment(name, remove_name))
    except BaseException:
        remove_name()
        raise
    finally:
        os.close(descriptor)


def attach(cls: type[_C], name: str, readonly: bool) -> _C:
    path, form = _path_of(name), _format_of(cls)
    try:
        descriptor = _posixshmem.shm_open(path, os.O_RDONLY if readonly else os.O_RDWR, 0)
    except FileNotFoundError:
        cause = "no such shared memory on this machine; its creator may have closed it or exited"
        raise FileNotFoundError(errno.ENOENT, cause, name) from None
    try:
        size = os.fstat(descriptor).st_size
        access = mmap.ACCESS_READ if readonly else mmap.ACCESS_WRITE
        memory = memoryview(mmap.mmap(descriptor, size, access=access) if size else b"")
    finally:
        os.close(descriptor)
    count = form.read_count(memory, name)
    return _container(cls, memory, form.blocks(count)[0], count, Segment(name))


def _container(
    cls: type[_C], memory: memoryview, blocks: list[slice], count: int, segment: Segment
) -> _C:
    buffers = tuple(memory[block] for block in blocks)
    container = cls._copy_class()._over(buffers, count, memory.readonly)  # type: ignore[attr-defined]
    container._backing = segment
    return container  # type: ignore[no-any-return]


def name_of(container: Any) -> str:
    segment = container._backing if container._role == "root" else None
    if not isinstance(segment, Segment):
        raise AttributeError("only a whole container made by shared() or attach() has a name")
    return segment.name
