"""Decodes a file's next batch on another thread while the last is converted."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")


class Ahead(Iterator[_T]):
    """An iterator whose next item can be made early. An error waits for its turn."""

    def __init__(self, items: Iterator[_T]) -> None:
        self._items = items
        self._made: list[_T | Exception] = []

    def make_next(self) -> None:
        try:
            self._made.append(next(self._items))
        except Exception as error:
            self._made.append(error)

    def __next__(self) -> _T:
        item = self._made.pop() if self._made else next(self._items)
        if isinstance(item, Exception):
            try:
                raise item
            finally:
                del item  # or a cycle through the traceback would keep the file mapped
        return item


class ReadingThread:
    """One thread for a whole scan, since Arrow's allocator gives each new thread fresh memory."""

    def __init__(self) -> None:
        self._pool, self._process = ThreadPoolExecutor(1, "packed-scan"), os.getpid()

    @contextlib.contextmanager
    def advancing(self, items: Ahead[_T] | None) -> Iterator[None]:
        """The work ends with the block, so it never runs beside the program's own code."""
        work = None
        if items is not None and os.getpid() == self._process:  # a fork leaves the thread behind
            try:
                work = self._pool.submit(items.make_next)
            except RuntimeError:  # there is no thread to be had
                self._pool.shutdown(cancel_futures=True)
        try:
            yield
        finally:
            if work:
                work.result()

    def close(self) -> None:
        self._pool.shutdown(wait=False)
