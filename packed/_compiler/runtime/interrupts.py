"""Puts signals off while compiling."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import FrameType


def holding_back_ctrl_c() -> AbstractContextManager[None]:
    """Python would drop one that came within a finalizer."""
    return _holding_back(signal.SIGINT)


@contextmanager
def holding_back_signals() -> Iterator[None]:
    """All of those that have handlers in Python."""
    with ExitStack() as stack:
        for number in signal.valid_signals():
            stack.enter_context(_holding_back(number))
        yield


@contextmanager
def _holding_back(number: int) -> Iterator[None]:
    """The signal is handled once, at the end. But a second Ctrl-C is handled at once."""
    handler, frames = signal.getsignal(number), list[FrameType | None]()
    if not callable(handler):
        yield
        return

    def note(number: int, frame: FrameType | None) -> None:
        if frames and number == signal.SIGINT:
            frames.clear()
            handler(number, frame)
        else:
            frames[:] = [frame]

    try:
        with suppress(ValueError):  # off the main thread, where no handler runs
            signal.signal(number, note)
        yield
    finally:
        if signal.getsignal(number) is note:
            signal.signal(number, handler)
        for frame in frames:
            handler(number, frame)
