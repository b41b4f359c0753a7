"""What one compilation has taken for granted, about the program and about itself."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, WrapperDescriptorType

from packed._compiler.infer.stores import Stores, is_library_file, replaces_itself
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import ABSENT, Source, Watch

_FUNCTIONS = FunctionType, BuiltinFunctionType, WrapperDescriptorType
_METHODS = FunctionType, Dispatcher, staticmethod, classmethod, property


@dataclass(eq=False, repr=False)
class Varying:
    """An attribute of a class that is known to change, and so is read afresh each time."""

    present: object


@dataclass(eq=False, repr=False)
class Assumptions:
    """Inference is optimistic: a closure does not escape, a global is not rebound, and so on.

    It asks `holds` of each such claim, and calls `refute` on meeting the contrary. If it has relied
    on a claim that is then refuted, it starts again. A claim is refuted once, so that ends.
    """

    refuted: set[Hashable] = field(default_factory=set)
    relied_on: set[Hashable] = field(default_factory=set)
    watches: dict[tuple[Source, int, str], Watch] = field(default_factory=dict)
    stores: Stores = field(default_factory=Stores)

    def holds(self, *claim: Hashable) -> bool:
        if claim in self.refuted:
            return False
        self.relied_on.add(claim)
        return True

    def refute(self, *claim: Hashable) -> None:
        self.refuted.add(claim)

    def were_sound(self) -> bool:
        return self.relied_on.isdisjoint(self.refuted)

    def start_again(self) -> None:
        self.relied_on.clear()
        self.watches.clear()

    def watch(
        self, source: Source, owner: object, name: str, expected: object, **how: bool
    ) -> None:
        key = source, id(owner), name
        if key not in self.watches or not self.watches[key].must_last:
            # A library may well replace a method of its own, as when it first needs it.
            is_method = source == "class attribute" and _is_librarys(expected, FunctionType)
            accepts = _is_librarys if is_method else None
            self.watches[key] = Watch(source, owner, name, expected, **how, accepts=accepts)

    def class_attribute(self, cls: type, name: str, is_guess: bool = False) -> object:
        """What the class has under this name, or ABSENT. It is watched, unless it is Varying.

        `is_guess` is for code that tests it at each use, and so stays right if it changes.
        """
        found = find_in_class(cls, name)
        if not is_mutable_class(cls):
            return found
        is_data = not (found is ABSENT or callable(found) or is_descriptor(found))
        if is_data and not name.startswith("__"):
            is_steady = self.holds("kept", id(cls), name)
        else:
            is_steady = all(self.holds("not set", id(base), name) for base in cls.__mro__[:-1])
            is_steady &= self.holds("lasts", id(cls), name) and not replaces_itself(found, name)
            for base in () if is_guess else cls.__mro__[:-1]:
                is_steady &= self.holds("not patched", base.__name__, name)
        if not is_steady:
            return Varying(found)
        # Whether data must last depends on how it is read.
        must_last = not is_guess and (name.startswith("__") or type(found) in _METHODS)
        self.watch("class attribute", cls, name, found, must_last=must_last)
        return found

    def mro(self, cls: type) -> tuple[type, ...]:
        """It is watched, since `__bases__` can be assigned."""
        if is_mutable_class(cls):
            self.watch("mro", cls, "", cls.__mro__, must_last=True)
        return cls.__mro__

    def subclasses(self, cls: type) -> list[type]:
        """The class and all that derive from it, which are watched from now on."""
        found = [cls]
        for each in found:
            direct: list[type] = type.__subclasses__(each)
            self.watch("subclasses", each, "", tuple(direct))
            found += [subclass for subclass in direct if subclass not in found]
        return found


_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def is_mutable_class(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_descriptor(found: object) -> bool:
    return hasattr(type(found), "__get__")


def _is_librarys(found: object, kinds: type | tuple[type, ...] = _FUNCTIONS) -> bool:
    """Whether it is a function of these kinds, and not one of the program's own."""
    is_own = type(found) is FunctionType and not is_library_file(found.__code__.co_filename)
    return issubclass(type(found), kinds) and not is_own


def find_in_class(cls: type, name: str) -> object:
    return next((vars(owner)[name] for owner in cls.__mro__ if name in vars(owner)), ABSENT)
