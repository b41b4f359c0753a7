"""Works out orders and masks for containers; the C core then moves the records."""

from __future__ import annotations

import bisect
import math
import operator
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any

from packed import _core
from packed._columns.labels import check_positions
from packed._columns.stored_layout import make_field
from packed._core import Field, TypeInfo
from packed._schema.factory import number
from packed._schema.logical.text import Text
from packed._schema.memo import per_type
from packed._schema.paths import Leaf, leaves, locate, optional_member
from packed._schema.registry import bare_array

_NEVER_MISSING = frozenset((str, bytes, int))
_LEAST_FOR_COLUMNS = 64  # fewer keys are sorted sooner as they are
_REALS = (float, Real)  # NumPy's float32 is no float

By = str | Sequence[str] | None
Key = Callable[[Any], Any] | None


@per_type
def _leaves(element: TypeInfo) -> dict[str, Leaf]:
    return {leaf.path: leaf for leaf in leaves(element)}


def _leaf(element: TypeInfo, path: str) -> Leaf:
    return (type(path) is str and _leaves(element).get(path)) or locate(element, path)


def _paths(container: Any, by: By, key: Key) -> list[str]:
    if key is None and type(by) is str and by in _leaves(container._info):
        return [by]
    if by is not None and key is not None:
        raise TypeError("give by= or key=, not both")
    if by is not None and not isinstance(by, str | list | tuple):
        raise TypeError(f"by= takes a field's name or a list of them, not {by!r}: use key=")
    paths = [by] if isinstance(by, str) else list(by or ())
    if by is not None and not paths:
        raise ValueError("by= names no field")
    for path in paths:
        _leaf(container._info, path)
    return paths


def _directions(reverse: Any, count: int) -> list[bool]:
    """Whether each of `count` keys descends."""
    if (
        type(reverse) is bool
        or not isinstance(reverse, Iterable)
        or getattr(reverse, "ndim", None) == 0
    ):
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


def _ordered_keys(values: list[Any], reverse: bool) -> list[Any]:
    """Keys that sort as the values do, with None and NaN last."""
    if _NEVER_MISSING.issuperset(map(type, values)):
        return values
    return [_missing_last(value, reverse) for value in values]


def _as_columns(keys: list[Any]) -> list[Any] | None:
    """Keys that are plain numbers, or tuples of as many, as arrays that the core sorts alike."""
    are_tuples = type(keys[0]) is tuple and set(map(type, keys)) == {tuple}
    if are_tuples and len(set(map(len, keys))) > 1:
        return None
    columns = []
    for place in range(len(keys[0])) if are_tuples else [None]:
        values = keys if place is None else list(map(operator.itemgetter(place), keys))
        classes = set(map(type, values))
        is_real = classes == {float}
        if not (is_real or classes <= {int, bool}):
            return None
        try:
            columns.append(bare_array(number("f64" if is_real else "i64"))(values))
        except OverflowError:
            return None
    return columns


def _order_by_columns(order: bytearray, columns: Sequence[Any], reverse: bool) -> bool:
    """Sorts `order` by the columns, and returns whether it did.

    Does nothing if there is a NaN, which the core would not put where Python does.
    """
    is_ordered = all(column._equals(column) for column in columns)
    for column in reversed(columns) if is_ordered else ():
        column._order_by(order, 0, make_field(column._info), reverse)
    return is_ordered


def _order_by_objects(order: bytearray, keys: list[Any], reverse: bool) -> None:
    indices = memoryview(order).cast("q")
    indices[:] = array("q", sorted(indices, key=keys.__getitem__, reverse=reverse))


def refine_by_columns(order: bytearray, columns: Sequence[Any], reverse: bool) -> None:
    """`refine`, for keys that are the rows of some arrays of numbers."""
    if not _order_by_columns(order, columns, reverse):
        _order_by_objects(order, list(zip(*columns, strict=True)), reverse)


def refine(order: bytearray, keys: list[Any], reverse: bool) -> None:
    """Sorts `order` stably by a key for each element."""
    columns = _as_columns(keys) if len(keys) >= _LEAST_FOR_COLUMNS else None
    if not (columns and _order_by_columns(order, columns, reverse)):
        _order_by_objects(order, keys, reverse)


def _can_reorder(fixed: Any) -> bool:
    return not fixed._info.has_views and fixed._info.element is None


def _is_reordered(fixed: Any, before: Any) -> bool:
    """Whether a fixed array has the values of `before` in another order.

    A fixed array has no room to count its reorderings, so only its values can tell of one.
    """
    if fixed._equals(before):
        return False
    now, then = list(map(repr, fixed)), list(map(repr, before))
    return now != then and sorted(now) == sorted(then)


def snapshot(container: Any) -> Any:
    """What `check_unchanged` needs besides a stamp."""
    return container.copy() if container._role == "fixed" and _can_reorder(container) else None


def check_unchanged(container: Any, stamp: tuple[int, int], before: Any) -> None:
    if container._stamp() != stamp or (before is not None and _is_reordered(container, before)):
        raise _core.StaleViewError(f"{type(container).__name__} changed while it was being read")


def _stable_list(container: Any, values: Iterable[Any], stamp: tuple[int, int]) -> list[Any]:
    """One value for each element, provided that making them did not change the container."""
    before = snapshot(container)
    found = list(islice(values, stamp[1]))
    check_unchanged(container, stamp, before)
    return found


def _sorts_as_stored(info: TypeInfo) -> bool:
    return info.logical.sorts_as_stored() if info.logical else info.is_number or info.stores_string


def _order_stored(
    container: Any, order: bytearray, offset: int, field: Field, reverse: bool
) -> bool:
    """Sorts by a field without making a Python object of each value, if that can be done."""
    info = field.info
    if info.is_reference:
        return False
    member = optional_member(info)
    if _sorts_as_stored((member or field).info):
        if member is None:
            container._order_by(order, offset, field, reverse)
        else:
            container._order_by(order, offset + member.offset, member, reverse, offset)
        return True
    if member is not None and member.info.stores_whole:  # no NaN, which would have to tie with None
        done = _order_stored(container, order, offset + member.offset, member, reverse)
        if done:
            container._order_by(order, offset, make_field(number("u8")), True)
        return done
    if info.logical is None or not info.stores_number:
        return False
    from packed._formats.numpy_columns import ranks_of

    ranks = ranks_of(container, offset, field)
    if ranks is not None:
        ranks._order_by(order, 0, make_field(ranks._info), reverse)
    return ranks is not None


@per_type
def _sort_key(info: TypeInfo) -> Callable[[Any], tuple[Any, ...]]:
    """The function that gives a value of this type its place in the order of `sort`."""
    logical = (optional_member(info) or make_field(info)).info.logical
    if logical is None:
        return _missing_last
    return lambda value: _missing_last(None if value is None else logical.sort_key(value))


def _itself(record: Any) -> Any:
    return record


def sorted_order(container: Any, by: By, key: Key, descending: Any) -> bytearray:
    paths = _paths(container, by, key)
    directions = _directions(descending, len(paths) or 1)
    info, reverse, stamp = container._info, directions[0], container._stamp()
    if not paths and key is None and info.is_record:
        found: bytearray | None = container._order_records(reverse)
        if found is not None:
            return found
        key = _itself
    order: bytearray = container._identity()
    if not paths and (
        key is not None or not _order_stored(container, order, 0, make_field(info), reverse)
    ):
        keys = _stable_list(container, container if key is None else map(key, container), stamp)
        refine(order, _ordered_keys(keys, reverse) if key is None else keys, reverse)
    for path, reverse in zip(paths[::-1], directions[::-1], strict=False):
        leaf = _leaf(info, path)
        if _order_stored(container, order, leaf.offset, leaf.field, reverse):
            continue
        if leaf.field.info.is_value:
            before, keys = snapshot(container), container._values(leaf.offset, leaf.field)
            check_unchanged(container, stamp, before)
        else:
            keys = _stable_list(container, map(operator.attrgetter(path), container), stamp)
        refine(order, _ordered_keys(keys, reverse), reverse)
    return order


@per_type
def _plain_keys(element: TypeInfo) -> dict[str | None, tuple[Key, bool]]:
    """For each `by=` whose values are numbers or text, their getter and whether they are floats."""
    named: dict[str | None, TypeInfo] = {leaf.path: leaf.field.info for leaf in leaves(element)}
    return {
        path: (operator.attrgetter(path) if path else None, info.stores_float)
        for path, info in (named or {None: element}).items()
        if info.is_number or isinstance(info.logical, Text)
    }


@per_type
def _stored_keys(element: TypeInfo) -> frozenset[str | None]:
    """Each `by=` among a record's own fields whose values the core may be able to order."""
    named: dict[str | None, TypeInfo] = {field.name: field.info for field in element.fields}
    found = {None: element, **named}.items()
    return frozenset(by for by, info in found if info.is_reference or _sorts_as_stored(info))


def insertion_point(container: Any, value: Any, by: By, key: Key, side: str) -> int:
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", not {side!r}')
    is_simple = key is None and (by is None or type(by) is str)
    if is_simple and by in _stored_keys(container._info):
        found: int | None = container._bisect(value, by, side == "right")
        if found is not None:
            return found
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    if is_simple and (plain := _plain_keys(container._info).get(by)):  # type: ignore[arg-type]
        getter, has_nan = plain
        if not has_nan and (
            type(value) in _NEVER_MISSING or (type(value) is float and value == value)
        ):
            return search(container, value, key=getter)
        # Only a search to the left takes NaN for the greatest. The next float makes any search one.
        if type(value) in (int, float) and -(2**53) <= value <= 2**53:
            least = value if side == "left" else math.nextafter(value, math.inf)
            return bisect.bisect_left(container, least, key=getter)
    paths = _paths(container, by, key)
    if key is not None:
        return search(container, value, key=key)
    if not paths:
        of = _sort_key(container._info)
        return search(container, of(value), key=of)
    if isinstance(by, str):
        of, get = _sort_key(_leaf(container._info, by).field.info), operator.attrgetter(by)
        return search(container, of(value), key=lambda item: of(get(item)))
    parts = list(value)
    if len(parts) != len(paths):
        raise ValueError(f"by= names {len(paths)} fields, but the value has {len(parts)} parts")
    keys = [_sort_key(_leaf(container._info, path).field.info) for path in paths]
    getters = list(zip(keys, map(operator.attrgetter, paths), strict=True))
    wanted = list(map(operator.call, keys, parts))
    return search(container, wanted, key=lambda item: [of(get(item)) for of, get in getters])


def _is_plain_vector(values: Any, code: str) -> bool:
    """The usual case, quickly: an ordinary array of booleans or of `int64`, by NumPy's name."""
    return type(values).__name__ == "ndarray" and values.ndim == 1 and values.dtype == code


def _vector(values: Any, what: str) -> Any:
    import numpy as np

    if np.ma.is_masked(values):
        raise ValueError(f"{what} cannot have masked entries: say what they are with filled()")
    listed = isinstance(values, Iterable) and not hasattr(values, "__array__")
    vector = np.asarray(list(values) if listed else values)
    if vector.ndim != 1:
        raise TypeError(f"{what} must be a flat sequence, not {type(values).__name__}")
    return vector


def mask_of(container: Any, test: Any, stamp: tuple[int, int]) -> Any:
    if callable(test):
        return bytes(_stable_list(container, map(operator.truth, map(test, container)), stamp))
    if _is_plain_vector(test, "?"):
        return test
    check_positions(test, len(container), "the mask")
    if hasattr(test, "filled"):
        from packed._columns.checked.optional import OptionalArray

        # A row whose test is unknown is not accepted.
        test = test.filled(False) if isinstance(test, OptionalArray) else test
    mask = _vector(test, "a mask")
    if mask.dtype.kind == "b":
        return mask
    if mask.size and (mask.dtype.kind not in "iu" or mask.min() < 0 or mask.max() > 1):
        raise TypeError("a mask holds booleans: compare first, or use take() for indices")
    return mask.astype(bool)


def indices_of(given: Any) -> Any:
    if _is_plain_vector(given, "i8"):
        return given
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
