"""A line on the terminal for work that takes long: a compilation, a scan, a load or a save."""

from __future__ import annotations

import _thread
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO, TypeVar

_T = TypeVar("_T")

QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.1
# Bare locks throughout, since Ctrl-C can leave the objects of `threading` in a broken state.
_terminal = _thread.allocate_lock()


class Progress:
    """The line of a job that is done in steps, between which the program may print."""

    def __init__(self, line: str) -> None:
        self.line = line  # which a step may change as it goes
        self._start = time.monotonic()

    def run(self, step: Callable[[], _T]) -> _T:
        """Calls `step`. Once the job has taken long, a terminal shows the line until it ends."""
        stream = sys.stderr
        if not _is_terminal(stream):
            return step()
        working, showing = _thread.allocate_lock(), _thread.allocate_lock()

        def show() -> None:
            quiet = max(self._start + QUIET_SECONDS - time.monotonic(), 0)
            with showing, suppress(OSError, ValueError):
                if not working.acquire(timeout=quiet) and _terminal.acquire(blocking=False):
                    try:
                        self._draw(stream, working)
                    finally:
                        _terminal.release()

        working.acquire()
        try:
            with suppress(RuntimeError):  # there is no thread to be had
                _thread.start_new_thread(show, ())
            return step()
        finally:
            working.release()
            showing.acquire()  # the line is erased before the program prints anything
            showing.release()

    def _draw(self, stream: TextIO, working: _thread.LockType) -> None:
        shown, width = "", _width(stream)
        while True:
            if (line := self.line[:width].ljust(len(shown))) != shown:
                print("\r" * bool(shown) + line, end="", file=stream, flush=True)
                shown = line
            if working.acquire(timeout=_REDRAW_SECONDS):
                break
        print(f"\r{' ' * len(shown)}\r", end="", file=stream, flush=True)


def run_with_progress(work: Callable[[], _T], line: str) -> _T:
    """Calls `work`. If that takes long and stderr is a terminal, shows `line` until it ends."""
    return Progress(line).run(work)


def _is_terminal(stream: TextIO) -> bool:
    try:
        return stream.isatty()
    except (AttributeError, ValueError):  # it is None, or closed
        return False


def _width(stream: TextIO) -> int:
    """The longest line that does not wrap, and so can be erased."""
    try:
        return (os.get_terminal_size(stream.fileno()).columns or 80) - 1
    except (AttributeError, OSError, ValueError):
        return 79
