"""The taps that a class keeps once enough of it has been counted.

They see the type of every store, since one that was missed would make a declaration wrong, and
every read of a field that is not set. Other reads run at full speed.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable

from packed._tools.recording import classes
from packed._tools.recording.observations import ClassUsage
from packed._tools.recording.value_notes import UNSET, note_value, peek

_STRIDE = 251  # stores for each look at a whole object; prime, so as not to keep step with a loop
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


def look_at(usage: ClassUsage, instance: object) -> None:
    """Notes what each field holds now, as a list may have been filled since it was stored."""
    for name, field in list(usage.fields.items()):
        if (value := peek(instance, name)) is not UNSET:
            note_value(field.values, value)
    if weakref.getweakrefcount(instance):
        usage.needs.add(classes.WEAKLY_HELD)


def light_taps(usages: dict[type, ClassUsage], cls: type) -> dict[str, Callable[..., object]]:
    """For a class that has no taps on. A subclass that inherits one is reported as itself."""
    seen: set[tuple[type, str, type]] = set()
    countdown = _STRIDE
    store = object.__setattr__

    def note_store(instance: object, name: str, value: object) -> None:
        if usage := usages.get(type(instance)):
            usage.peak = usage.peak or 1
            if field := classes.field_of(usage, name):
                field.writes += 1
                note_value(field.values, value)
            look_at(usage, instance)

    def __setattr__(instance: object, name: str, value: object) -> None:
        nonlocal countdown
        key = type(instance), name, type(value)
        store(instance, name, value)
        countdown -= 1
        is_wide = type(value) is int and not _LOWEST <= value <= _HIGHEST
        if is_wide or countdown <= 0 or key not in seen:
            countdown = _STRIDE
            seen.add(key)
            note_store(instance, name, value)

    def __getattr__(instance: object, name: str) -> object:
        if usage := usages.get(type(instance)):
            usage.missed.add(name)
        message = f"{type(instance).__name__!r} object has no attribute {name!r}"
        raise AttributeError(message, name=name, obj=instance)

    def __delattr__(instance: object, name: str) -> None:
        object.__delattr__(instance, name)
        if usage := usages.get(type(instance)):
            usage.needs.add(f"its field {name} is deleted")

    construct = getattr(cls, "__init__")  # noqa: B009

    def __init__(instance: object, /, *args: object, **keywords: object) -> None:
        construct(instance, *args, **keywords)
        if usage := usages.get(type(instance)):
            usage.peak = usage.peak or 1
            look_at(usage, instance)

    if classes.is_frozen(cls):  # whose stores go round __setattr__
        return {"__init__": __init__}
    taps: dict[str, Callable[..., object]] = {
        "__setattr__": __setattr__,
        "__delattr__": __delattr__,
        "__getattr__": __getattr__,
    }
    # A class that has one of these itself stays ordinary, whatever it stores.
    return {n: tap for n, tap in taps.items() if getattr(cls, n, None) is getattr(object, n, None)}
