"""A line on the terminal for a compilation that takes long."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO, TypeVar

_T = TypeVar("_T")

QUIET_SECONDS = 2.0


def run_with_progress(work: Callable[[], _T], line: str) -> _T:
    """Calls `work`. If that takes long and stderr is a terminal, shows `line` until it ends."""
    stream = sys.stderr
    if not _is_terminal(stream):
        return work()
    # Bare locks, since Ctrl-C can leave the objects of `threading` in a broken state.
    working, showing = _thread.allocate_lock(), _thread.allocate_lock()

    def show() -> None:
        with showing, suppress(OSError, ValueError):
            if not working.acquire(timeout=QUIET_SECONDS):
                print(line, end="", file=stream, flush=True)
                working.acquire()
                print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)

    working.acquire()
    try:
        with suppress(RuntimeError):  # there is no thread to be had
            _thread.start_new_thread(show, ())
        return work()
    finally:
        working.release()
        showing.acquire()  # the line is erased before the program prints anything
        showing.release()


def _is_terminal(stream: TextIO) -> bool:
    try:
        return stream.isatty()
    except (AttributeError, ValueError):  # it is None, or closed
        return False
