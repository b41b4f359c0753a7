"""Copies of frozen dataclasses that compiled code lends to a rare call."""

from __future__ import annotations

from collections.abc import Callable
from types import MemberDescriptorType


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
                        "code had given a copy: declare a class that is not frozen"
                    )


def _state_of(instance: object) -> list[object]:
    members = (each for base in type(instance).__mro__[:-1] for each in vars(base).values())
    slots = (each.__name__ for each in members if type(each) is MemberDescriptorType)
    return [getattr(instance, name, Loans) for name in (*slots, *getattr(instance, "__dict__", ()))]
