"""Copies of frozen dataclasses that compiled code lends to a rare call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields


class Loans(list[tuple[object, list[object]]]):
    """Makes the call, and raises if that has changed a copy."""

    def add(self, instance: object) -> None:
        self.append((instance, _state_of(instance)))

    def __call__(
        self, function: Callable[..., object], /, *given: object, **named: object
    ) -> object:
        try:
            return function(*given, **named)
        finally:
            for instance, before in self:
                if [*map(id, _state_of(instance))] != [*map(id, before)]:
                    raise TypeError(
                        f"a frozen {type(instance).__name__} was changed by a call that compiled "
                        "code had given a copy: declare the class without frozen=True"
                    )


def _state_of(instance: object) -> list[object]:
    names = (each.name for each in fields(instance))  # type: ignore[arg-type]
    return [getattr(instance, name, Loans) for name in (*names, *getattr(instance, "__dict__", ()))]
