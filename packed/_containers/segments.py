"""Making, finding and removing shared memory for containers."""

from __future__ import annotations

import errno
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, SupportsIndex, TypeVar

from packed import _platform
from packed._containers.segment_format import Format
from packed._containers.slices import reduce_slice
from packed._containers.worker_copies import watch_parts
from packed._types.paths import require_bytes

_C = TypeVar("_C")


class Segment:
    """The `_backing` of a shared container. The mapping goes with the last buffer over it."""

    is_shared = True

    def __init__(self, name: str, remove_name: Callable[[], object] | None = None) -> None:
        self.name = name
        self._remove_name = remove_name

    def close(self) -> None:
        if self._remove_name is not None:
            self._remove_name()

    def reduce_by_name(self, container: Any) -> tuple[Any, ...]:
        if container._role == "slice":
            return reduce_slice(container)
        return partial(type(container).attach, readonly=container._readonly), (self.name,)


def _check_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the name of shared memory is a str, not {type(name).__name__}")
    if not re.fullmatch(r"\w[\w.-]{0,199}", name, re.ASCII):
        raise ValueError(
            f"{name!r} cannot name shared memory: use up to 200 ASCII letters, digits, '_', "
            "and after the first also '.' and '-'"
        )


def _format_of(cls: Any) -> Format:
    if getattr(cls, "_element", None) is None:
        raise TypeError(f"{cls.__name__} needs an element type, as in {cls.__name__}[Point]")
    require_bytes(cls._element)
    return Format(cls)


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
    _check_name(name)
    form = _format_of(cls)
    count, source = _count_and_source(cls, records)
    blocks, size = form.blocks(count)
    memory, remove_name = _platform.create_shared_memory(name, size)
    try:
        for (offset, width), block in zip(form.parts, blocks, strict=True):
            if source is not None and count * width:
                memory[block] = memoryview(source._region(offset, width, False)).cast("B")
        form.write_header(memory, count)
        return _container(cls, memory, blocks, count, Segment(name, remove_name))
    except BaseException:
        remove_name()
        raise


def attach(cls: type[_C], name: str, readonly: bool) -> _C:
    _check_name(name)
    form = _format_of(cls)
    try:
        memory = _platform.open_shared_memory(name, readonly)
    except FileNotFoundError:
        cause = "no such shared memory on this machine; its creator may have closed it or exited"
        raise FileNotFoundError(errno.ENOENT, cause, name) from None
    count = form.read_count(memory, name)
    return _container(cls, memory, form.blocks(count)[0], count, Segment(name))


def _container(
    cls: type[_C], memory: memoryview, blocks: list[slice], count: int, segment: Segment
) -> _C:
    buffers = tuple(memory[block] for block in blocks)
    container = cls._copy_class()._over(buffers, count, memory.readonly)  # type: ignore[attr-defined]
    container._backing = segment
    if not memory.readonly:
        watch_parts(container._info)
    return container  # type: ignore[no-any-return]


def name_of(container: Any) -> str:
    segment = container._backing if container._role == "root" else None
    if not isinstance(segment, Segment):
        raise AttributeError("only a whole container made by shared() or attach() has a name")
    return segment.name
