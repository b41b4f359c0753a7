"""Takes note of a value's type and range, and of a sample of what it holds."""

from __future__ import annotations

import itertools
import struct
from collections import deque

from packed._tools.recording import inline_types
from packed._tools.recording.observations import Values

UNSET = object()
_DEPTH = 3  # of collections within each other that are looked into
_ITEMS = 8


def peek(instance: object, name: str) -> object:
    """A field's value or `UNSET`, read behind the taps' back."""
    try:
        return object.__getattribute__(instance, name)
    except AttributeError:
        return UNSET


def note_value(values: Values, value: object, depth: int = _DEPTH) -> None:
    kind = type(value)
    values.types.add(kind)
    if type(value) is int or type(value) is float:
        _note_number(values, value)
    elif type(value) is tuple:
        values.lengths.add(len(value))
        for position, item in enumerate(value[:_ITEMS] if depth else ()):
            note_value(values.part(position), item, depth - 1)
    else:
        inline_types.note(values, value)
        if depth:
            _note_items(values, value, depth - 1)


def _note_number(values: Values, number: int | float) -> None:
    if number == number:
        values.include(number, number)
        if type(number) is int:
            values.needs_bigint |= not -(2**63) <= number < 2**63
        elif not values.needs_f64:
            fits = abs(number) < 3e38 and struct.unpack("f", struct.pack("f", number))[0] == number
            values.needs_f64 = not fits


def _note_items(values: Values, value: object, depth: int) -> None:
    """Goes through the built-in class, so that no method of the program's own runs."""
    kind = type(value)
    items: list[object] = []
    if issubclass(kind, list) and isinstance(value, list):
        items = list.__getitem__(value, slice(None, None, list.__len__(value) // _ITEMS | 1))
    elif issubclass(kind, dict) and isinstance(value, dict):
        for key, item in list(itertools.islice(dict.items(value), _ITEMS)):
            note_value(values.key_values(), key, depth)
            items.append(item)
    elif type(value) is set or type(value) is frozenset or type(value) is deque:
        items = list(itertools.islice(value, _ITEMS))
    for item in items:
        note_value(values.item_values(), item, depth)
