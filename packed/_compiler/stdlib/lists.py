"""Methods of `list` that loop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

_T = TypeVar("_T")


def extend(target: list[_T], items: Iterable[_T]) -> None:
    for item in items:
        target.append(item)
