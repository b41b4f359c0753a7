"""Keeps `typing` from taking one order of a `Literal`'s values for another.

Two `Literal`s are equal whatever their order, and `typing` caches subscripts by equality. So it
would answer for `Annotated[Literal["b", "a"], u8]` with an earlier `Annotated[Literal["a", "b"],
u8]`. The only code of ours that runs meanwhile is the hash of the marker within `u8`. That refuses
the cache, which then passes over the subscript, and tells the two orders apart for any other table.
"""

from __future__ import annotations

import sys
from types import CodeType, FrameType
from typing import Annotated, Any, Literal, get_args, get_origin

_ANNOTATED: Any = type(Annotated[int, 0])


class _Metadata(tuple[object, ...]):
    """From Python 3.14 on a plain tuple remembers its hash, and would not ask a marker again."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(tuple(self))


def _being_hashed(frame: FrameType | None) -> tuple[list[Any], CodeType | None]:
    """The annotations whose hashes are under way from `frame` outwards, and the code that asked."""
    annotations = []
    while frame is not None and frame.f_code.co_name == "__hash__":
        if type(owner := frame.f_locals.get("self")) is _ANNOTATED:
            annotations.append(owner)
        frame = frame.f_back
    return annotations, None if frame is None else frame.f_code


def _find_cache() -> set[CodeType | None]:
    """The code with which `typing` looks a subscript up in its cache, if it has one."""
    found = set()

    class Probe:
        def __hash__(self) -> int:
            found.add(_being_hashed(sys._getframe(1))[1])
            raise TypeError

    Annotated[int, Probe()]
    return found


_CACHE = _find_cache()


def marker_hash(arguments: tuple[Any, ...]) -> int:
    """The hash of a marker with these arguments, which also depends on the order of its Literal."""
    annotations, asker = _being_hashed(sys._getframe(1).f_back)
    orders = []
    for annotation in annotations:
        if type(annotation.__metadata__) is tuple:
            annotation.__metadata__ = _Metadata(annotation.__metadata__)
        if get_origin(annotation.__origin__) is Literal:
            orders += [(type(value), value) for value in get_args(annotation.__origin__)]
    if asker in _CACHE:
        raise TypeError("an annotation with a marker is not to be cached")
    return hash((*arguments, *orders))
