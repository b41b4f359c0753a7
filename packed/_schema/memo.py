"""Results that are worked out once for each type, and collected with it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from packed._core import TypeInfo

_T = TypeVar("_T")


def per_type(make: Callable[[TypeInfo], _T]) -> Callable[[TypeInfo], _T]:
    """Like `functools.cache`, but the type holds the result, so the result may refer to it."""

    @functools.wraps(make)
    def recall(info: TypeInfo) -> _T:
        try:
            return info.memo[make]  # type: ignore[no-any-return]
        except KeyError:
            pass
        return info.memo.setdefault(make, make(info))  # type: ignore[no-any-return]

    return recall


def per_annotation(compute: Callable[[Any], TypeInfo]) -> Callable[[Any], TypeInfo]:
    """Remembers the result for each annotation object, and keeps neither alive.

    It goes by identity, since annotations that are equal can differ in the order of their parts.
    """
    known: dict[int, tuple[weakref.ref[Any], weakref.ref[TypeInfo]]] = {}

    def lookup(annotation: Any) -> TypeInfo:
        key = id(annotation)
        entry = known.get(key)
        if entry and entry[0]() is annotation and (info := entry[1]()) is not None:
            return info
        info = compute(annotation)
        with suppress(TypeError):  # it cannot be weakly referred to
            known[key] = weakref.ref(annotation, lambda _: known.pop(key, None)), weakref.ref(info)
        return info

    return lookup
