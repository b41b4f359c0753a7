"""Results that are worked out once for each type, and collected with it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

from packed._core import TypeInfo

_T = TypeVar("_T")


def per_type(make: Callable[[TypeInfo], _T]) -> Callable[[TypeInfo], _T]:
    """Like `functools.cache`, but the type holds the result, so the result may refer to it."""

    @functools.wraps(make)
    def recall(info: TypeInfo) -> _T:
        memo: dict[object, _T] = info.memo
        return memo[make] if make in memo else memo.setdefault(make, make(info))

    return recall
