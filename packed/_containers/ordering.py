"""Works out orders and masks for containers; the C core then moves the records."""

from __future__ import annotations

import bisect
import operator
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Real
from typing import Any

from packed import _core
from packed._core import Field
from packed._types.annotations import has_views
from packed._types.paths import locate

_NUMBERS = ("int", "uint", "float", "bool")
_NEVER_MISSING = frozenset((str, bytes, int))
_REALS = (float, Real)  # NumPy's float32 is no float

By = str | Sequence[str] | None
Key = Callable[[Any], Any] | None


def _paths(container: Any, by: By, key: Key) -> list[str]:
    if by is not None and key is not None:
        raise TypeError("give by= or key=, not both")
    if by is not None and not isinstance(by, str | list | tuple):
        raise TypeError(f"by= takes a field's name or a list of them, not {by!r}: use key=")
    paths = [by] if isinstance(by, str) else list(by or ())
    if by is not None and not paths:
        raise ValueError("by= names no field")
    for path in paths:
        locate(container._info, path)
    return paths


def _directions(reverse: Any, count: int) -> list[bool]:
    """Whether each of `count` keys descends."""
    if not isinstance(reverse, Iterable) or getattr(reverse, "ndim", None) == 0:
        return [bool(reverse)] * count
    directions = list(reverse)
    if any(each not in (False, True) for each in directions):
        raise TypeError(f"reverse= takes a bool, or one for each field in by=, not {reverse!r}")
    if len(directions) != count:
        raise ValueError(f"reverse= has {len(directions)} directions, but the keys are {count}")
    return list(map(bool, directions))


def _missing_last(value: Any, reverse: bool = False) -> tuple[Any, ...]:
    if type(value) in _NEVER_MISSING:
        return reverse, value
    if value is None or (isinstance(value, _REALS) and value != value):
        return (not reverse,)
    return reverse, list(value) if isinstance(value, _core.Container) else value


def _refine(order: bytearray, keys: list[Any], reverse: bool) -> None:
    indices = memoryview(order).cast("q")
    indices[:] = array("q", sorted(indices, key=keys.__getitem__, reverse=reverse))


def _can_reorder(fixed: Any) -> bool:
    return not has_views(fixed._info) and fixed._info.element is None


def _is_reordered(fixed: Any, before: Any) -> bool:
    """A fixed array has no room to count its reorderings, so only its values can tell of one."""
    if fixed._equals(before):
        return False
    now, then = list(map(repr, fixed)), list(map(repr, before))
    return now != then and sorted(now) == sorted(then)


def _stable_list(container: Any, values: Iterable[Any], stamp: tuple[int, int]) -> list[Any]:
    """One value for each element, provided that making them did not change the container."""
    before = container.copy() if container._role == "fixed" and _can_reorder(container) else None
    found = [value for _, value in zip(range(stamp[1]), values, strict=False)]
    if container._stamp() != stamp or (before is not None and _is_reordered(container, before)):
        raise _core.StaleViewError(f"{type(container).__name__} changed while it was being read")
    return found


def sorted_order(container: Any, by: By, key: Key, descending: Any) -> bytearray:
    paths = _paths(container, by, key)
    directions = _directions(descending, len(paths) or 1)
    info, reverse, stamp = container._info, directions[0], container._stamp()
    order: bytearray = container._identity()
    keys: Iterable[Any]
    if not paths and key is None and info.kind in _NUMBERS:
        whole = Field((info.name, info, 0, info.size, 0, 0, False, 0, 0))
        container._order_by(order, 0, whole, reverse)
    elif not paths:
        keys = map(partial(_missing_last, reverse=reverse) if key is None else key, container)
        _refine(order, _stable_list(container, keys, stamp), reverse)
    for path, reverse in zip(paths[::-1], directions[::-1], strict=False):
        leaf = locate(info, path)
        if leaf.field.info.kind in _NUMBERS:
            container._order_by(order, leaf.offset, leaf.field, reverse)
            continue
        if leaf.field.info.kind in ("bytes", "text", "ref"):
            values = container._values(leaf.offset, leaf.field)
        else:
            values = map(operator.attrgetter(path), container)
        keys = (_missing_last(value, reverse) for value in values)
        _refine(order, _stable_list(container, keys, stamp), reverse)
    return order


def insertion_point(container: Any, value: Any, by: By, key: Key, side: str) -> int:
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", not {side!r}')
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    getters = [operator.attrgetter(path) for path in _paths(container, by, key)]
    if key is not None:
        return search(container, value, key=key)
    if not getters:
        return search(container, _missing_last(value), key=_missing_last)
    wanted = [_missing_last(part) for part in ([value] if isinstance(by, str) else value)]
    if len(wanted) != len(getters):
        raise ValueError(f"by= names {len(getters)} fields, but the value has {len(wanted)} parts")
    return search(container, wanted, key=lambda item: [_missing_last(g(item)) for g in getters])


def _vector(values: Any, what: str) -> Any:
    import numpy as np

    if np.ma.is_masked(values):
        raise ValueError(f"{what} cannot have masked entries")
    listed = isinstance(values, Iterable) and not hasattr(values, "__array__")
    vector = np.asarray(list(values) if listed else values)
    if vector.ndim != 1:
        raise TypeError(f"{what} must be a flat sequence, not {type(values).__name__}")
    return vector


def mask_of(container: Any, test: Any, stamp: tuple[int, int]) -> Any:
    if callable(test):
        return bytes(_stable_list(container, (bool(test(item)) for item in container), stamp))
    mask = _vector(test, "a mask")
    if mask.dtype.kind == "b":
        return mask
    if mask.size and (mask.dtype.kind not in "iu" or mask.min() < 0 or mask.max() > 1):
        raise TypeError("a mask holds booleans: compare first, or use take() for indices")
    return mask.astype(bool)


def indices_of(given: Any) -> Any:
    indices = _vector(given, "indices")
    kind = indices.dtype.kind
    if indices.size and kind == "b":
        raise TypeError("indices are integers: use filter() for a mask")
    if indices.size and kind not in "iu":
        indices = indices.astype(object)
        kind = "O" if all(type(index) is int for index in indices) else kind
        if kind != "O":
            raise TypeError(f"indices must be integers, not {type(indices[0]).__name__}")
    if indices.size and kind != "i" and not -(2**63) <= indices.min() <= indices.max() < 2**63:
        raise IndexError("an index is out of range")
    return indices.astype("int64", copy=False)
