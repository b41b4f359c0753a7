"""HashSet. A result has the keys of the left operand first, each operand's in its own order."""

from __future__ import annotations

from collections.abc import Iterable, MutableSet
from collections.abc import Set as AbstractSet
from itertools import chain, filterfalse
from typing import Any, Self, TypeVar

from packed import _core
from packed._containers.tables import Table
from packed._interop.methods import is_series
from packed._types.registry import array_class

_K = TypeVar("_K")


def _as_set(keys: Iterable[Any]) -> AbstractSet[Any]:
    return keys if isinstance(keys, AbstractSet) else dict.fromkeys(keys).keys()


def _operator(name: str, in_place: bool = False) -> Any:
    """As for `set`, a method takes any iterable, and its operator only another set."""

    def apply(self: Any, other: object, /) -> Any:
        if not isinstance(other, AbstractSet):
            return NotImplemented
        result = getattr(HashSet, name)(self, other)
        return self if in_place else result

    return apply


def _reflected(name: str) -> Any:
    def apply(self: Any, other: object, /) -> Any:
        if not isinstance(other, set | frozenset):
            return NotImplemented
        return getattr(other, name)(self)

    return apply


class HashSet(Table[_K], _core.Set[_K], MutableSet[_K]):
    """`HashSet[K]` is a set that stores its keys inline, in the order that they were added."""

    __slots__ = ()
    _columns = ("key",)

    def __init__(self, keys: Iterable[_K] = (), /) -> None:
        self._merge(self._read(keys))

    def _read(self, keys: Iterable[Any]) -> Any:
        """The keys as a set of this layout, which may be `keys` itself."""
        return keys if self._is_like(keys) else self._layout.cls._of(keys)

    @classmethod
    def _of(cls, keys: Iterable[Any]) -> Self:
        made = cls._blank()
        if type(keys) not in (list, tuple, set) and is_series(keys):
            keys = array_class(cls._entries_class()._element.fields[0].info)(keys)
        for key in keys:
            _core.Set.add(made, key)
        return made

    def _common(self, other: Iterable[Any]) -> list[Any]:
        """The keys in both, in this set's order, in the time that the smaller takes."""
        if isinstance(other, AbstractSet) and len(self) <= len(other):
            return list(filter(other.__contains__, self))
        found = {self._position(key): key for key in other}
        return [found[position] for position in sorted(found) if position >= 0]

    def _discard_all(self, keys: list[Any]) -> None:
        for key in keys:
            _core.Set.discard(self, key)

    def update(self, *others: Iterable[_K]) -> None:
        """Adds every key, or none."""
        self._merge(self._read(others[0] if len(others) == 1 else chain(*others)))

    def union(self, *others: Iterable[_K]) -> Self:
        joined = self.copy()
        joined.update(*others)
        return joined

    def intersection(self, *others: Iterable[Any]) -> Self:
        result = self if others else self.copy()
        for other in others:
            result = self._of(result._common(other))
        return result

    def difference(self, *others: Iterable[Any]) -> Self:
        keys: Iterable[_K] = self
        for other in others:
            keys = filterfalse(_as_set(other).__contains__, keys)
        return self._of(keys)

    def symmetric_difference(self, other: Iterable[_K], /) -> Self:
        result = self.copy()
        result.symmetric_difference_update(other)
        return result

    def intersection_update(self, *others: Iterable[Any]) -> None:
        self._discard_all(list(filterfalse(self.intersection(*others).__contains__, self)))

    def difference_update(self, *others: Iterable[Any]) -> None:
        self._discard_all([key for other in others for key in self._common(other)])

    def symmetric_difference_update(self, other: Iterable[_K], /) -> None:
        keys = self._read(other)
        common = self._common(keys)
        self._merge(keys)
        self._discard_all(common)

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        if isinstance(other, AbstractSet) and len(self) < len(other):
            return not any(map(other.__contains__, self))
        return not any(map(self.__contains__, other))

    def issubset(self, other: Iterable[Any], /) -> bool:
        keys = _as_set(other)
        return len(self) <= len(keys) and all(map(keys.__contains__, self))

    def issuperset(self, other: Iterable[Any], /) -> bool:
        return all(map(self.__contains__, other))

    def __or__(self, other: AbstractSet[Any], /) -> Self:
        return self.union(other) if _is_set(other) else NotImplemented

    def __and__(self, other: AbstractSet[Any], /) -> Self:
        return self.intersection(other) if _is_set(other) else NotImplemented

    def __sub__(self, other: AbstractSet[Any], /) -> Self:
        return self.difference(other) if _is_set(other) else NotImplemented

    def __xor__(self, other: AbstractSet[Any], /) -> Self:
        return self.symmetric_difference(other) if _is_set(other) else NotImplemented

    __ior__, __iand__ = _operator("update", True), _operator("intersection_update", True)
    __isub__ = _operator("difference_update", True)
    __ixor__ = _operator("symmetric_difference_update", True)
    __ror__, __rand__ = _reflected("union"), _reflected("intersection")
    __rsub__, __rxor__ = _reflected("difference"), _reflected("symmetric_difference")
    __le__, __ge__ = _operator("issubset"), _operator("issuperset")

    def __lt__(self, other: AbstractSet[Any], /) -> bool:
        return len(self) < len(other) and self <= other if _is_set(other) else NotImplemented

    def __gt__(self, other: AbstractSet[Any], /) -> bool:
        return len(self) > len(other) and self >= other if _is_set(other) else NotImplemented

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and self <= other if _is_set(other) else NotImplemented


def _is_set(other: object) -> bool:
    return isinstance(other, AbstractSet)
