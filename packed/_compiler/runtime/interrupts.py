"""Puts Ctrl-C off until a step is over."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def holding_back_ctrl_c() -> Iterator[None]:
    handler, frames = signal.getsignal(signal.SIGINT), list[FrameType | None]()
    if not callable(handler):
        yield
        return
    try:
        try:
            signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
        except ValueError:  # this is not the main thread, so no handler runs in it
            handler = None
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
            for frame in frames:
                handler(signal.SIGINT, frame)
