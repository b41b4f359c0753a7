"""Puts Ctrl-C off while compiling, where Python would drop one that came within a finalizer."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType


@contextmanager
def holding_back_ctrl_c() -> Iterator[None]:
    """The first is handled at the end. A second is handled at once."""
    handler, frames = signal.getsignal(signal.SIGINT), list[FrameType | None]()
    if not callable(handler):
        yield
        return

    def note(number: int, frame: FrameType | None) -> None:
        if frames:
            frames.clear()
            handler(number, frame)
        else:
            frames.append(frame)

    try:
        with suppress(ValueError):  # off the main thread, where no handler runs
            signal.signal(signal.SIGINT, note)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is note:
            signal.signal(signal.SIGINT, handler)
        for frame in frames:
            handler(signal.SIGINT, frame)
