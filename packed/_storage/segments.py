"""Making, finding and removing shared memory for containers."""

from __future__ import annotations

import errno
import operator
import os
import re
import sys
import weakref
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeVar

from packed import _platform
from packed._schema.paths import require_bytes
from packed._storage.segment_format import Format
from packed._storage.segment_names import Messages, OwnName
from packed._storage.workers import send_by_name

_C = TypeVar("_C")


class Attachment:
    """One mapping of a segment, which a container shares with all that are sent from it."""

    def __init__(self, name: str, memory: memoryview, token: str | None = None) -> None:
        self.name, self.memory = name, memory
        self.messages = Messages(token or _random_name())
        _attachments[self.messages.token] = self


_attachments: weakref.WeakValueDictionary[str, Attachment] = weakref.WeakValueDictionary()


class Segment:
    """The `_backing` of a shared container. The mapping goes with the last buffer over it."""

    is_segment = travels_by_name = True

    def __init__(self, attachment: Attachment, own_name: OwnName | None = None) -> None:
        self.name = attachment.name
        self._attachment, self._own_name = attachment, own_name

    def close(self) -> None:
        if self._own_name is not None:
            self._own_name.remove()
        vars(self).pop("_attachment", None)

    def reduce_by_name(self, container: Any) -> tuple[Any, ...]:
        messages = self._attachment.messages
        if self._own_name is not None:
            self._own_name.count_messages()
        is_counted = messages.note_sent(self.name)
        return _receive, (
            type(container),
            self.name,
            container._readonly,
            messages.token,
            is_counted,
        )


def _random_name() -> str:
    return f"packed_{os.urandom(8).hex()}"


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
    """The number of records for a new segment, and a container to fill it from.

    The source, if there is one, holds exactly the bytes that the segment should.
    """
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
    name = _random_name() if name is None else name
    _check_name(name)
    form = _format_of(cls)
    count, source = _count_and_source(cls, records)
    blocks, size = form.blocks(count)
    OwnName.remove_delivered()
    memory, remove_name = _platform.create_shared_memory(name, size)
    try:
        for (offset, width), block in zip(form.parts, blocks, strict=True):
            if source is not None and count * width:
                memory[block] = memoryview(source._region(offset, width, False)).cast("B")
        form.write_header(memory, count)
        attachment = Attachment(name, memory)
        own_name = OwnName(attachment, attachment.messages, remove_name)
        return _container(cls, form, attachment, own_name)
    except BaseException:
        remove_name()
        raise


def attach(cls: type[_C], name: str, readonly: bool) -> _C:
    _check_name(name)
    return _container(cls, _format_of(cls), Attachment(name, _open(name, readonly)))


def _open(name: str, readonly: bool) -> memoryview:
    try:
        return _platform.open_shared_memory(name, readonly)
    except FileNotFoundError:
        cause = (
            "no such shared memory on this machine; its creator may have closed it, dropped it "
            "or exited"
        )
        raise FileNotFoundError(errno.ENOENT, cause, name) from None


def _receive(cls: type[_C], name: str, readonly: bool, token: str, is_counted: bool) -> _C:
    attachment = _attachments.get(token) or Attachment(name, _open(name, readonly), token)
    if is_counted:
        attachment.messages.note_received()
    return _container(cls, _format_of(cls), attachment)


def _container(
    cls: type[_C], form: Format, attachment: Attachment, own_name: OwnName | None = None
) -> _C:
    memory = attachment.memory
    count = form.read_count(memory, attachment.name)
    buffers = tuple(memory[block] for block in form.blocks(count)[0])
    container = cls._copy_class()._over(buffers, count, memory.readonly)  # type: ignore[attr-defined]
    container._backing = Segment(attachment, own_name)
    send_by_name(container)
    return container  # type: ignore[no-any-return]


def name_of(container: Any) -> str:
    segment = container._backing if container._role == "root" else None
    if not isinstance(segment, Segment):
        raise AttributeError("only a whole container made by shared() or attach() has a name")
    return segment.name
