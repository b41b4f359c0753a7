"""How long the name of a shared segment lasts.

Its creator removes it when the container is closed or dropped. But a container may be dropped as
soon as it has been sent, so a second, tiny segment counts the messages that are still unread, and
a drop leaves the name until there are none.
"""

from __future__ import annotations

import contextlib
import errno
import os
import weakref
from _thread import allocate_lock
from collections.abc import Callable
from typing import ClassVar

from packed import _core, _platform
from packed._markers import i64
from packed._records.annotations import info_of
from packed._records.packed_object import PackedObject
from packed._schema.registry import bare_array

_REMOVED = -(2**62)  # far from any count


class _Counter(PackedObject, layout="c"):
    unread: i64


def _counter_in(memory: memoryview) -> _Counter:
    return bare_array(info_of(_Counter))._over((memory,), 1, False)[0]  # type: ignore[no-any-return]


class Messages:
    """Counts the messages that name a segment, once its creator has sent one."""

    def __init__(self, token: str) -> None:
        self.token = token  # the name of the counter
        self.counter: _Counter | None = None

    def note_sent(self, name: str) -> bool:
        """Counts a message that names the segment, if it can. Raises if no reader could attach."""
        if self.counter is not None and _core.atomic_add(self.counter, "unread", 1) < _REMOVED // 2:
            cause = "its creator has closed or dropped this shared memory: send a copy()"
            raise FileNotFoundError(errno.ENOENT, cause, name)
        return self.counter is not None

    def note_received(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # the creator has just closed it
            if self.counter is None:
                self.counter = _counter_in(_platform.open_shared_memory(self.token, False))
            _core.atomic_add(self.counter, "unread", -1)

    def end(self, is_forced: bool) -> bool:
        """Refuses further messages, unless some are unread. Returns whether it did."""
        while self.counter is not None:
            unread = self.counter.unread
            if unread > 0 and not is_forced:
                return False
            if _core.compare_exchange(self.counter, "unread", unread, _REMOVED) == unread:
                break
        return True


class OwnName:
    """The name of a segment that this process made, which lasts as long as `holder`."""

    _undelivered: ClassVar[set[OwnName]] = set()

    def __init__(self, holder: object, messages: Messages, remove: Callable[[], object]) -> None:
        self._messages, self._removers = messages, [remove]
        self._process, self._lock = os.getpid(), allocate_lock()
        weakref.finalize(holder, self.remove, is_forced=False).atexit = False

    def count_messages(self) -> None:
        if self._messages.counter is None and self._process == os.getpid():
            with self._lock:
                if self._messages.counter is None:
                    size = info_of(_Counter).size
                    memory, remove = _platform.create_shared_memory(self._messages.token, size)
                    self._removers.append(remove)
                    self._messages.counter = _counter_in(memory)

    def remove(self, is_forced: bool = True) -> None:
        if self._process != os.getpid():
            return
        if not self._messages.end(is_forced):
            self._undelivered.add(self)
            return
        self._undelivered.discard(self)
        for remove in self._removers:
            remove()  # each acts only once

    @classmethod
    def remove_delivered(cls) -> None:
        """Removes the names of dropped containers whose messages have all been read since."""
        for name in list(cls._undelivered):
            name.remove(is_forced=False)
