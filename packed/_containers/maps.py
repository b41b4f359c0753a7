"""HashMap, and the views of its keys, values and items."""

from __future__ import annotations

import operator
from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    MutableMapping,
    ValuesView,
)
from itertools import islice, repeat
from types import MappingProxyType
from typing import Any, Self, SupportsIndex, TypeVar

from packed import _core
from packed._containers.tables import Table
from packed._records.comparing import has_own_equality

_K = TypeVar("_K")
_V = TypeVar("_V")
_MOST_COMPLETED = 10_000  # IPython asks for the keys at every press of Tab


class _View:
    __slots__ = ()
    _mapping: Any

    @property
    def mapping(self) -> MappingProxyType[Any, Any]:
        return MappingProxyType(self._mapping)


class _Keys(_View, KeysView[_K]):
    __slots__ = ()

    def __iter__(self) -> Iterator[_K]:
        return iter(self._mapping)  # type: ignore[no-any-return]

    def __reversed__(self) -> Iterator[_K]:
        return reversed(self._mapping)  # type: ignore[no-any-return]


class _Values(_View, ValuesView[_V]):
    __slots__ = ()

    def __iter__(self) -> Iterator[_V]:
        return self._mapping._values(False)  # type: ignore[no-any-return]

    def __reversed__(self) -> Iterator[_V]:
        return self._mapping._values(True)  # type: ignore[no-any-return]

    def __contains__(self, value: object) -> bool:
        return any(_is_or_equals(held, value) for held in self)


class _Items(_View, ItemsView[_K, _V]):
    __slots__ = ()

    def __iter__(self) -> Iterator[tuple[_K, _V]]:
        return self._mapping._items(False)  # type: ignore[no-any-return]

    def __reversed__(self) -> Iterator[tuple[_K, _V]]:
        return self._mapping._items(True)  # type: ignore[no-any-return]

    def __contains__(self, item: object) -> bool:
        is_pair = isinstance(item, tuple) and len(item) == 2
        return is_pair and _has_item(self._mapping, *item)  # type: ignore[misc]


def _is_or_equals(held: object, value: object) -> bool:
    return _core.same(held, value) or held == value


def _pairs(items: Any) -> Iterable[Any]:
    """What `dict.update` would read."""
    return ((key, items[key]) for key in items.keys()) if hasattr(items, "keys") else items  # noqa: SIM118


def _has_item(mapping: Mapping[Any, Any], key: object, value: object) -> bool:
    return key in mapping and _is_or_equals(mapping[key], value)


class HashMap(Table[_K], _core.Map[_K, _V], MutableMapping[_K, _V]):
    """`HashMap[K, V]` is a dict that stores its keys and values inline, back to back.

    Keys are numbers, text, bytes, times, choices or frozen records. Values are copied in, and a
    mutable record reads as a view. Entries keep the order in which they were added.

    >>> stock = HashMap[text, u32]({"bolt": 5})
    >>> stock["bolt"] += 1
    >>> dict(stock)
    {'bolt': 6}
    """

    __slots__ = ()
    _columns = ("key", "value")

    def __init__(self, items: Any = (), /, **named: _V) -> None:
        HashMap.update(self, items, **named)

    @classmethod
    def fromkeys(cls, keys: Iterable[_K], /, *value: _V) -> Self:
        """Gives each key its own copy of the value or, without one, the type's defaults."""
        made = cls()
        made._put_each(keys, *value)
        return made

    def update(self, items: Any = (), /, **named: _V) -> None:
        """Copies in a mapping or pairs, all or none. A tuple or a dict may stand for a record."""
        if named or not self._is_like(items):
            items_read = self._layout.cls._blank()
            for source in (items, named) if named else (items,):
                if items_read._put_all(source) is NotImplemented:
                    for key, value in _pairs(source):
                        items_read._put(key, value)
            self._merge(items_read)
        else:
            self._merge(items)

    def head(self, count: SupportsIndex = 5, /) -> Self:
        """A copy of the first entries or, if `count` is negative, of all but the last."""
        return self._head(count)

    def _ipython_key_completions_(self) -> list[str]:
        return [key for key in islice(self, _MOST_COMPLETED) if isinstance(key, str)]

    def keys(self) -> _Keys[_K]:
        """A live view of the keys, in the order that they were added."""
        return _Keys(self)

    def values(self) -> _Values[_V]:
        """A live view of the values. Mutable records read as views of the map's storage."""
        return _Values(self)

    def items(self) -> _Items[_K, _V]:
        """A live view of the (key, value) pairs, in the order that they were added."""
        return _Items(self)

    def __eq__(self, other: Any) -> bool:
        if type(other) is dict:
            return self._equals(other)
        if type(other) is not type(self) and not isinstance(other, Mapping):  # which is slow to ask
            return NotImplemented
        if _core.same(self, other):
            return True
        if len(self) != len(other):
            return False
        value = self._layout.element.fields[1].info  # type: ignore[union-attr]
        if not has_own_equality(value):
            if (answer := self._equals(other)) is not NotImplemented:
                return answer
            if not value.has_views and type(other) is self._layout.cls:
                absent = repeat(object())
                return all(map(operator.eq, map(other.get, self, absent), self._values(False)))
        return all(_has_item(other, *item) for item in self.items())

    def __or__(self, other: Mapping[_K, _V], /) -> Self:
        if not isinstance(other, Mapping):
            return NotImplemented
        joined = self.copy()
        joined.update(other)
        return joined

    def __ror__(self, other: Mapping[_K, _V], /) -> dict[_K, _V]:
        return {**other, **self} if isinstance(other, Mapping) else NotImplemented

    def __ior__(self, items: Any, /) -> Self:  # type: ignore[misc]
        self.update(items)
        return self
