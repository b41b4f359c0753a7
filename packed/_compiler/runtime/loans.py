"""Copies of frozen dataclasses that compiled code lends to a rare call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import MemberDescriptorType
from typing import NoReturn


class Loans(list[tuple[object, list[object]]]):
    """Makes the call, and raises if that has changed a copy, or kept one that could be changed."""

    def __init__(self, may_thaw: Callable[[], bool]) -> None:
        self.may_thaw = may_thaw

    def add(self, instance: object) -> None:
        self.append((instance, _state_of(instance)))

    def __call__(
        self, function: Callable[..., object], /, *given: object, **named: object
    ) -> object:
        counts = self._counts()
        try:
            result = function(*given, **named)
        finally:
            for loan in self:
                if [*map(id, _state_of(loan[0]))] != [*map(id, loan[1])]:
                    _refuse(loan[0], "changed")
        for (instance, _), before, after in zip(self, counts, self._counts(), strict=True):
            if after > before and self.may_thaw():
                _refuse(instance, "kept, in a program that can change one,")
        return result

    def _counts(self) -> list[int]:
        return [sys.getrefcount(instance) for instance, _ in self]


def _refuse(instance: object, deed: str) -> NoReturn:
    raise TypeError(
        f"a frozen {type(instance).__name__} was {deed} by a call that compiled code had given a "
        "copy: declare a class that is not frozen, or a frozen PackedObject"
    )


def _state_of(instance: object) -> list[object]:
    members = (each for base in type(instance).__mro__[:-1] for each in vars(base).values())
    slots = (each.__name__ for each in members if type(each) is MemberDescriptorType)
    return [getattr(instance, name, Loans) for name in (*slots, *getattr(instance, "__dict__", ()))]
