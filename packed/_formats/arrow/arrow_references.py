"""Arrow arrays of the objects that references hold.

In a saved file, such a field may have a JSON note of what its Arrow type does not say. This form
must be read for ever.

    "kept"       true: the values are not of the declared type, and must not be converted to it
    "utc"        true: the zone "UTC" was `datetime.UTC`
    "exponents"  of each Decimal in turn, as little-endian int16, through zlib and base64
    "zeros"      the text of each Decimal zero that has a sign or a larger exponent, by its turn
"""

from __future__ import annotations

import base64
import datetime as dt
import enum
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from packed._columns.declared_types import (
    FineTime,
    choice_of,
    is_arrow_type,
    is_numbered,
    nanoseconds_in,
    since_midnight,
)
from packed._columns.tree import REFUSALS
from packed._formats.arrow.arrow_types import in_one_piece, pa, with_validity
from packed._schema.logical.text import Text, gathered

NOTE = b"packed"
_FAILURES = (*REFUSALS, RecursionError, pa.ArrowException)
_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.time: pa.time64("us"),
    dt.timedelta: pa.duration("us"),
    dt.datetime: pa.timestamp("us"),
    Decimal: pa.decimal128(38, 18),  # the widest that Polars and DuckDB read
}
_EXACT = Context(prec=200)


def reference_array(
    values: list[Any], declared: Any, label: str, saving: bool
) -> tuple[Any, dict[bytes, str] | None]:
    """The array and, when saving, the metadata for its field."""
    try:
        array = _declared_array(values, declared)
        is_kept = array is None and declared is not None
        if array is None:
            array = _inferred_array(values, declared)
        has_clocks = any(word in str(array.type) for word in ("timestamp", "time64"))
        times = list(filter(_is_delicate, _leaves(values))) if has_clocks else []
        # An Arrow type in the annotation asks for its zone, but what is saved must come back.
        is_asked = is_arrow_type(declared) and not (is_kept or saving)
        if times and not is_asked and _has_moved(values, array):
            raise ValueError(
                "its times would come back in another zone or with another fold: put them all in "
                "one zone, declare one with Unit(..., tz=...), or use pickle"
            )
    except _FAILURES as error:
        raise TypeError(f"Arrow cannot hold {label}: {error}") from None
    if not saving:
        return array, None
    note: dict[str, Any] = {"kept": is_kept, "utc": any(time.tzinfo is dt.UTC for time in times)}
    if "decimal" in str(array.type):
        decimals = [leaf for leaf in _leaves(values) if type(leaf) is Decimal]
        found = [int(each.as_tuple().exponent) for each in decimals]
        note["zeros"] = {
            turn: str(each)
            for turn, each in enumerate(decimals)
            if not each and (each.is_signed() or abs(found[turn]) > 100)
        }
        data = np.clip(found, -100, 100).astype("<i2").tobytes()  # only a zero's can lie beyond
        note["exponents"] = base64.b64encode(zlib.compress(data)).decode()
    note = {key: value for key, value in note.items() if value}
    return array, {NOTE: json.dumps(note)} if note else None


def _declared_array(values: list[Any], declared: Any) -> Any:
    """An Arrow array of the declared type, or None unless every value is of it and fits."""
    try:
        if not is_arrow_type(declared):
            return None if declared is None else _array_of(values, declared)
        array = in_one_piece(values, declared)
        return array if _mapped(array.to_pylist(), _gist) == _mapped(values, _gist) else None
    except _FAILURES:
        return None


def _array_of(values: list[Any], declared: Any) -> Any:
    if declared is str and (found := gathered(values)):
        texts, valid = found
        array = Text("utf-8").to_arrow(texts)
        return array if valid.all() else with_validity(array, valid)
    kinds = set(map(type, values)) - {NoneType}
    if isinstance(declared, tuple):
        _require(kinds <= {list if declared[0] == "list" else tuple})
        items = _array_of(list(chain.from_iterable(filter(None, values))), declared[1])
        offsets = pa.array(np.cumsum([0, *(len(value or ()) for value in values)]), pa.int32())
        nulls = pa.array([value is None for value in values], pa.bool_())
        return pa.ListArray.from_arrays(offsets, items, mask=nulls)
    if declared is FineTime:
        _require(kinds <= {FineTime, dt.time})
        return pa.array(_each(since_midnight, values), pa.int64()).view(pa.time64("ns"))
    if kinds - {declared}:
        _require(_without_pandas(kinds) == {declared} and not any(map(nanoseconds_in, values)))
    if declared is UUID:
        data = pa.array(_each(lambda value: value.bytes, values), pa.binary(16))
        return pa.ExtensionArray.from_storage(pa.uuid(), data)
    if isinstance(declared, enum.EnumType):
        if is_numbered(declared):
            return pa.array(_each(lambda member: member.value, values), pa.int64())
        choice = choice_of(declared)
        every = choice.to_arrow(np.arange(len(choice.values)))
        return every.take(pa.array(_each(choice.store, values), pa.int64()))
    if declared is dt.datetime:
        return in_one_piece(values, pa.timestamp("us", _first_zone(values)))
    return in_one_piece(values, _TYPES[declared])


def _require(condition: bool) -> None:
    if not condition:
        raise TypeError


def _each(function: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    return [None if value is None else function(value) for value in values]


def _without_pandas(kinds: set[type]) -> set[type]:
    """The classes, with each of pandas' times replaced by the class that it extends."""
    bases = (dt.datetime, dt.timedelta)
    return {
        next((base for base in bases if issubclass(kind, base) and hasattr(kind, "asm8")), kind)
        for kind in kinds
    }


def _first_zone(values: list[Any]) -> str | None:
    first = next((value for value in values if value is not None), None)
    return None if first is None else pa.scalar(first).type.tz


def _inferred_array(values: list[Any], declared: Any) -> Any:
    kinds = set(map(type, values)) - {NoneType}
    if declared in (dt.datetime, dt.timedelta) and _without_pandas(kinds) == {declared}:
        if declared is dt.datetime:
            return pa.array(values, pa.timestamp("ns", _first_zone(values)))
        return pa.array(values, pa.duration("ns"))
    kinds = _require_arrow_values(values)
    unsigned = kinds == {int} and max(filter(None, values), default=0) >= 2**63
    array = in_one_piece(values, pa.uint64() if unsigned else None)
    if dict in kinds and (kind := _in_order_of_keys(array.type, values)) != array.type:
        array = in_one_piece(values, kind)
    if Decimal in kinds and array.to_pylist() != values:
        raise ValueError("its values would not read back the same")
    return array


def _in_order_of_keys(kind: Any, values: list[Any]) -> Any:
    """The type with each struct's fields as the first dict has them. Older pyarrow sorts them."""
    present = [value for value in values if value is not None]
    if pa.types.is_list(kind):
        return pa.list_(_in_order_of_keys(kind.value_type, list(chain.from_iterable(present))))
    if not pa.types.is_struct(kind):
        return kind
    columns = {key: list(map(itemgetter(key), present)) for key in present[0]}
    return pa.struct({key: _in_order_of_keys(kind[key].type, columns[key]) for key in columns})


def _require_arrow_values(values: list[Any]) -> set[type]:
    """The types at every depth. Refuses what pyarrow would quietly turn into something else."""
    kinds = set(map(type, values)) - {NoneType}
    if len(kinds) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if kinds == {list}:
        return kinds | _require_arrow_values(list(chain.from_iterable(filter(None, values))))
    if kinds == {dict}:
        dicts = [value for value in values if value is not None]
        keys, *others = set(map(frozenset, dicts))
        if others or set(map(type, keys)) - {str}:
            raise TypeError("its dicts do not all have the same str keys")
        return kinds.union(*(_require_arrow_values(list(map(itemgetter(k), dicts))) for k in keys))
    if kinds - _TYPES.keys():
        raise TypeError(
            f"it refers to objects of type {kinds.pop().__name__}; pickle can save them"
        )
    return kinds


def _leaves(values: Any) -> Iterator[Any]:
    """The values within lists, tuples and dicts, in the order in which `_mapped` meets them."""
    for value in values:
        if isinstance(value, list | tuple):
            yield from _leaves(value)
        elif isinstance(value, dict):
            yield from _leaves(map(value.get, sorted(value)))
        else:
            yield value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        items = [_mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        changed = {key: _mapped(value[key], change) for key in sorted(value)}
        return {key: changed[key] for key in value}
    return change(value)


def _gist(value: Any) -> Any:
    """A key that is equal for two values if the one can stand for the other, in whatever zone."""
    if isinstance(value, dt.datetime) and value.tzinfo is not None:
        return value - dt.datetime(1970, 1, 1, tzinfo=dt.UTC), "aware"
    return value if value == value else NotImplemented


def _is_delicate(value: object) -> bool:
    return isinstance(value, dt.datetime | dt.time) and bool(value.tzinfo or value.fold)


def _has_moved(values: list[Any], array: Any) -> bool:
    """Whether a time would read otherwise on the clock. Raises if it would be another time."""
    zones: dict[int, str | None] = {}

    def reading(time: Any) -> tuple[Any, ...]:
        if time.tzinfo is None:
            return time, time.fold
        if id(time.tzinfo) not in zones:
            zones[id(time.tzinfo)] = _first_zone([time])
        return time.replace(tzinfo=None), time.utcoffset(), zones[id(time.tzinfo)]

    pairs = list(zip(_leaves(values), _leaves(without_pytz(array.to_pylist())), strict=True))
    if any(_gist(old) != _gist(new) for old, new in pairs):
        raise ValueError("its times would not read back the same: only some have a zone")
    clocks = (pair for pair in pairs if isinstance(pair[0], dt.datetime | dt.time))
    return any(reading(old) != reading(new) for old, new in clocks)


def without_pytz(values: list[Any]) -> list[Any]:
    """With the standard library's zones. Older pyarrow gives pytz's, whose rules end in 2037."""
    pytz = sys.modules.get("pytz")

    def standard(value: Any) -> Any:
        zone: Any = getattr(value, "tzinfo", None)
        if not type(zone).__module__.startswith("pytz"):
            return value
        name = zone.zone
        return value.astimezone(ZoneInfo(name) if name else dt.timezone(value.utcoffset()))

    return values if pytz is None else _mapped(values, standard)


def count_decimals(values: list[Any]) -> int:
    return sum(type(leaf) is Decimal for leaf in _leaves(values))


def restored(values: list[Any], note: bytes) -> tuple[list[Any], bool]:
    """The values as they were saved, and whether they must stay so. Each equals what was read."""
    try:
        facts = dict(json.loads(note))
        zeros = {int(turn): Decimal(text) for turn, text in dict(facts.get("zeros", {})).items()}
        most = 2 * count_decimals(values)
        data = zlib.decompressobj().decompress(
            base64.b64decode(facts.get("exponents", "")), most + 1
        )
    except (ValueError, TypeError, ArithmeticError, zlib.error):
        raise ValueError("the file's note on this column is damaged") from None
    # Another program may have kept the note and changed the rows.
    exponents = enumerate(
        np.frombuffer(data, "<i2").clip(-100, 100).tolist() if len(data) == most else ()
    )

    def restore(value: Any) -> Any:
        if type(value) is Decimal and (noted := next(exponents, None)) is not None:
            turn, exponent = noted
            scaled = zeros.get(turn, value.quantize(Decimal((0, (1,), exponent)), context=_EXACT))
            return scaled if scaled == value else value
        is_utc = isinstance(value, dt.datetime) and str(value.tzinfo) == "UTC"
        return value.replace(tzinfo=dt.UTC) if is_utc and facts.get("utc") else value

    return _mapped(values, restore), bool(facts.get("kept"))
