"""HashSet. A result has the keys of the left operand first, each operand's in its own order."""

from __future__ import annotations

from collections.abc import Iterable, MutableSet
from collections.abc import Set as AbstractSet
from functools import reduce
from itertools import chain, filterfalse
from typing import Any, Self, SupportsIndex, TypeVar

from packed import _core
from packed._containers.sequences import array_class
from packed._containers.tables import Table
from packed._formats.conversions import is_series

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
    """`HashSet[K]` is a set that stores its keys inline, in the order that they were added.

    >>> list(HashSet[i32]([3, 1, 3]) | {2})
    [3, 1, 2]
    """

    __slots__ = ()
    _columns = ("key",)

    def __init__(self, keys: Iterable[_K] = (), /) -> None:
        HashSet.update(self, keys)

    def _read(self, keys: Iterable[Any]) -> Any:
        """The keys as a set of this layout, which may be `keys` itself."""
        return keys if self._is_like(keys) else self._layout.cls._of(keys)

    @classmethod
    def _of(cls, keys: Iterable[Any]) -> Self:
        made = cls._blank()
        if type(keys) not in (list, tuple, set) and is_series(keys):
            keys = array_class(cls._entries_class()._element.fields[0].info)(keys)
        made._add_all(keys)
        return made

    def _common(self, other: Iterable[Any]) -> Self:
        """The keys in both, in this set's order, in the time that the smaller takes."""
        if (common := self._intersection(other)) is not NotImplemented:
            return common
        if isinstance(other, AbstractSet) and len(self) <= len(other):
            return self._of(filter(other.__contains__, self))
        found = {}
        for key in other:
            if (position := self._position(key)) >= 0:
                found[position] = key
        return self._of(map(found.get, sorted(found)))

    def _without(self, other: Iterable[Any]) -> Self:
        """The keys that `other` lacks. If it is much the smaller, they are copied as they lie."""
        if (rest := self._difference(other)) is not NotImplemented:
            return rest
        keys = _as_set(other)
        if len(self) <= 4 * len(keys):
            return self._of(filterfalse(keys.__contains__, self))
        rest = self._blank()
        rest._merge(self)
        rest._discard_all(self._common(keys))
        return rest

    def _discard_all(self, keys: HashSet[_K]) -> None:
        if self._exclude(keys) is NotImplemented:
            for key in list(keys):
                _core.Set.discard(self, key)

    def update(self, *others: Iterable[_K]) -> None:
        """Adds every key, or none."""
        keys = self._read(others[0] if len(others) == 1 else chain(*others))
        if self._include(keys) is NotImplemented:
            self._merge(keys)

    def head(self, count: SupportsIndex = 5, /) -> Self:
        """A copy of the first keys or, if `count` is negative, of all but the last."""
        return self._head(count)

    def union(self, *others: Iterable[_K]) -> Self:
        """A new set of the keys that are in this one or in any of the others."""
        joined = self.copy()
        joined.update(*others)
        return joined

    def intersection(self, *others: Iterable[Any]) -> Self:
        """A new set of the keys that are in this one and in all of the others."""
        return reduce(HashSet._common, others, self) if others else self.copy()

    def difference(self, *others: Iterable[Any]) -> Self:
        """A new set of the keys that are in this one and in none of the others."""
        return reduce(HashSet._without, others or [()], self)

    def symmetric_difference(self, other: Iterable[_K], /) -> Self:
        """A new set of the keys that are in just one of the two."""
        keys = self._read(other)
        if (result := self._symmetric_difference(keys)) is NotImplemented:
            result = self.copy()
            result.symmetric_difference_update(keys)
        return result

    def intersection_update(self, *others: Iterable[Any]) -> None:
        """Keeps only the keys that are in all of the others."""
        common = HashSet.intersection(self, *others)
        if len(common) < len(self):
            _core.Table.copy_from(self, common)

    def difference_update(self, *others: Iterable[Any]) -> None:
        """Removes the keys that are in any of the others."""
        # Whatever can fail comes before the first removal.
        doomed: list[Any] = [
            each if self._is_like(each) and len(each) < 2 * len(self) else self._common(each)  # type: ignore[arg-type]
            for each in others
        ]
        for keys in doomed:
            self._discard_all(keys)

    def symmetric_difference_update(self, other: Iterable[_K], /) -> None:
        """Removes the keys that `other` has too, and adds the rest of its keys."""
        keys = self._read(other)
        if self._toggle(keys) is NotImplemented:
            common = keys._common(self)
            HashSet.update(self, keys)
            self._discard_all(common)

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        """Whether no key is in both."""
        if (answer := self._is_disjoint(other)) is not NotImplemented:
            return answer
        if isinstance(other, AbstractSet) and len(self) < len(other):
            return not any(map(other.__contains__, self))
        return not any(map(self.__contains__, other))

    def issubset(self, other: Iterable[Any], /) -> bool:
        """Whether every key of this set is in `other`."""
        if (answer := self._is_subset(other)) is not NotImplemented:
            return answer
        keys = _as_set(other)
        return len(self) <= len(keys) and all(map(keys.__contains__, self))

    def issuperset(self, other: Iterable[Any], /) -> bool:
        """Whether every key of `other` is in this set."""
        if isinstance(other, HashSet) and (answer := other._is_subset(self)) is not NotImplemented:
            return answer
        return all(map(self.__contains__, other))

    # Each tries C first, as asking whether `other` is a set takes longer than a small operation.

    def __or__(self, other: AbstractSet[Any], /) -> Self:
        if (result := self._union(other)) is NotImplemented and _is_set(other):
            return self.union(other)
        return result

    def __and__(self, other: AbstractSet[Any], /) -> Self:
        if (result := self._intersection(other)) is NotImplemented and _is_set(other):
            return self._common(other)
        return result

    def __sub__(self, other: AbstractSet[Any], /) -> Self:
        if (result := self._difference(other)) is NotImplemented and _is_set(other):
            return self._without(other)
        return result

    def __xor__(self, other: AbstractSet[Any], /) -> Self:
        if (result := self._symmetric_difference(other)) is NotImplemented and _is_set(other):
            return self.symmetric_difference(other)
        return result

    __ior__, __iand__ = _operator("update", True), _operator("intersection_update", True)
    __isub__ = _operator("difference_update", True)
    __ixor__ = _operator("symmetric_difference_update", True)
    __ror__, __rand__ = _reflected("union"), _reflected("intersection")
    __rsub__, __rxor__ = _reflected("difference"), _reflected("symmetric_difference")
    __ge__ = _operator("issuperset")

    def __le__(self, other: AbstractSet[Any], /) -> bool:
        if (answer := self._is_subset(other)) is NotImplemented and _is_set(other):
            return HashSet.issubset(self, other)
        return answer

    def __lt__(self, other: AbstractSet[Any], /) -> bool:
        return len(self) < len(other) and self <= other if _is_set(other) else NotImplemented

    def __gt__(self, other: AbstractSet[Any], /) -> bool:
        return len(self) > len(other) and self >= other if _is_set(other) else NotImplemented

    def __eq__(self, other: Any) -> bool:
        if (answer := self._equals(other)) is NotImplemented and _is_set(other):
            return len(self) == len(other) and self <= other
        return answer


def _is_set(other: object) -> bool:
    return isinstance(other, AbstractSet)
