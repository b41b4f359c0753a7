"""Functions that compiled code calls in order to raise.

Where it can, one does the failed operation again in Python, so that the error is Python's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from packed._core import AssignmentError, StaleViewError


def replay(operation: Callable[..., object], *operands: object) -> NoReturn:
    """For arithmetic with no result in a machine word. Python either raises or goes further."""
    if isinstance(operation(*operands), complex):
        raise ValueError("the result is a complex number, which compiled arithmetic does not make")
    overflow()


def overflow(*result: object) -> NoReturn:
    raise OverflowError(
        "an integer in compiled code has grown past 64 bits: packed.jit(bigint=True) lets it"
    )


def unbound_local(name: str) -> NoReturn:
    raise UnboundLocalError(
        f"cannot access local variable {name!r} where it is not associated with a value"
    )


def unbound_free(name: str) -> NoReturn:
    raise NameError(
        f"cannot access free variable {name!r} where it is not associated with a value in "
        "enclosing scope",
        name=name,
    )


def changed_type(value: object) -> NoReturn:
    raise TypeError(f"a global {type(value).__name__} changed its type during a compiled call")


def changed_class(value: object, before: type) -> NoReturn:
    raise RuntimeError(
        f"an instance's class {before.__name__} was changed to {type(value).__name__} during a "
        "compiled call: assign to __class__ in a compiled function, or before or after the call"
    )


def changed_copy(name: str, serial: int) -> NoReturn:
    raise TypeError(
        f"a frozen {name} was changed while compiled code had its fields in registers: "
        "declare a class that is not frozen, or a frozen PackedObject"
    )


def stale_view(label: str, *position: object) -> NoReturn:
    raise StaleViewError(
        f"this view is stale: records of {label} were moved or removed since it was made. "
        "Index the container again, or keep a copy from load()"
    )


def barred(container: list[object], label: str) -> NoReturn:
    len(container)  # raises if it is closed
    raise AssignmentError(f"{label} cannot be changed: its storage is read-only")


def frozen(name: str) -> NoReturn:
    raise AssignmentError(
        f"this array belongs to a frozen {name}: make a new one with packed.replace()"
    )


def stale_member(name: str) -> NoReturn:
    raise StaleViewError(f"this view of {name} is stale: its variant now holds another member")


def stale_loop(label: str) -> NoReturn:
    raise StaleViewError(
        f"records of {label} were removed or reordered during iteration: use keep(), or loop "
        "over a copy()"
    )


def not_none(result: object) -> NoReturn:
    raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
