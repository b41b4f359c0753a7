"""Keeps a view that a reference leads to a view, through pickle and deepcopy.

A part that is pickled by itself becomes a copy. One that is reached through the state of a record
or container is a link: it travels as its whole and its path. A link may be loaded before its whole
has been filled, so it starts as a stale part, and `settle` points it at its place.

Pickles name `link_anchor`, `follow_link` and `relink`, through `_stored_names.py`.
"""

from __future__ import annotations

import copy
import operator
import weakref
from _thread import _local
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from packed import _core
from packed._columns.stored_layout import damaged
from packed._core import TypeInfo
from packed._formats.pickles.locations import Location, Path, locate, part_at
from packed._schema.memo import per_type
from packed._schema.registry import bare_array

Reduced = tuple[Any, ...]
Memo = dict[Any, Any]
_LONG = 64  # a list or dict of this length is searched only once, however many records share it


class State(NamedTuple):
    """Describes the state of one record or container, while that is being pickled or copied."""

    inline: frozenset[int] = frozenset()  # the ids of the parts that are its own fields
    source: object = None  # a whole whose own hook made the state, so that its parts are data
    is_rebuilt_by_hook: bool = False

    def links(self, part: object) -> bool:
        return id(part) not in self.inline and _core.storage_of(part) is not self.source


class _Copies:
    """The ids of the parts that became copies. A memo would give the same copy for a link to one.

    It pickles as `operator.call` and stands in for that, so that it lives as long as the memo.
    """

    def __init__(self) -> None:
        self.parts: set[int] = set()
        self.searched: set[int] = set()

    def __call__(self, function: Any, *arguments: Any) -> Any:
        return function(*arguments)

    def __reduce__(self) -> Reduced:
        return operator.getitem, ((operator.call,), 0)


class Walk:
    """What one thread's pickling, or one deepcopy, is in the middle of."""

    def __init__(self) -> None:
        self.states: list[State] = []
        self._anchors: dict[int, _Anchor] = {}
        self._copies: Callable[[], _Copies | None] = lambda: None  # a weak reference

    def link_to(self, part: object) -> _Link | None:
        """The link that stands for a part, or None if the part is to be copied."""
        if not (self.states and self.states[-1].links(part)):
            return None
        whole, location = _core.storage_of(part), locate(part)
        if any(state.is_rebuilt_by_hook and state.source is whole for state in self.states):
            raise TypeError(
                f"a reference leads back into this {type(whole).__name__}, which its own "
                "__reduce__ would not rebuild in time: define __getstate__ instead"
            )
        anchor = self._anchors.get(id(whole)) or self._anchors.setdefault(id(whole), _Anchor(whole))
        return location and _Link(anchor, location)

    def note_copy(self, part: object) -> _Copies:
        """Records that a part has been copied. The caller's memo must keep the result."""
        copies = self._copies()
        if copies is None:
            copies = _Copies()
            self._copies = weakref.ref(copies)
        copies.parts.add(id(part))
        return copies

    def leave(self, state: State) -> None:
        self.states[:] = [each for each in self.states if each is not state]
        if not self.states:
            self._anchors.clear()

    def with_links(self, values: Any, state: State | None) -> Any:
        """The values or, if some part among them was copied earlier, what mends them on arrival."""
        copies = self._copies()
        if copies is None or state is None:
            return values
        found = [
            each
            for each in _leaves(values, copies.searched, set())
            if id(each) in copies.parts and _core.is_part(each) and state.links(each)
        ]
        return _Relinked(values, found) if found else values


class _PicklingWalk(Walk, _local):
    pass


pickling = _PicklingWalk()


def walk_of(memo: Memo) -> Walk:
    return memo.get(Walk) or memo.setdefault(Walk, Walk())  # type: ignore[no-any-return]


@contextmanager
def copying(memo: Memo, state: State) -> Iterator[Walk]:
    walk = walk_of(memo)
    walk.states.append(state)
    try:
        yield walk
    finally:
        walk.leave(state)


class _WhilePickled:
    """The items of a reduced object, which pickle keeps for just as long as it works on that."""

    def __init__(self, state: State, items: Iterator[Any] | None) -> None:
        self._state, self._items, self._states = state, items or iter(()), pickling.states
        self._states.append(state)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._items)

    def __del__(self) -> None:
        if self._states is pickling.states:
            pickling.leave(self._state)
        else:  # a traceback took it to another thread
            self._states.clear()


def within(state: State | None, reduced: str | Reduced) -> str | Reduced:
    """Makes links of the parts that pickle meets while it works on `reduced`."""
    if state is None or isinstance(reduced, str):
        return reduced
    function, arguments, values, items, *rest = (*reduced, None, None)[: max(4, len(reduced))]
    return function, arguments, values, _WhilePickled(state, items), *rest


def _leaves(value: Any, searched: set[int], open_ids: set[int]) -> Iterator[Any]:
    """What lists, tuples and the values of dicts lead to."""
    if type(value) not in (list, tuple, dict):
        yield value
    elif id(value) not in searched and id(value) not in open_ids:
        (searched if len(value) >= _LONG and type(value) is not tuple else open_ids).add(id(value))
        for item in value.values() if type(value) is dict else value:
            yield from _leaves(item, searched, open_ids)


class _Anchor:
    """Stands for a whole in its links, and arrives as the `Waiting` of the whole's copy."""

    def __init__(self, whole: object) -> None:
        self.whole = whole

    def __reduce__(self) -> Reduced:
        return link_anchor, (self.whole,)


class _Link:
    def __init__(self, anchor: _Anchor, location: Location) -> None:
        self.anchor, self.location = anchor, location

    def __reduce__(self) -> Reduced:
        return follow_link, (self.anchor, *self.location)

    def __deepcopy__(self, memo: Memo) -> Any:
        path, info = self.location
        return follow_link(
            cast(Waiting, copy.deepcopy(self.anchor, memo)), copy.deepcopy(path, memo), info
        )


class _Relinked:
    def __init__(self, values: Any, parts: list[Any]) -> None:
        self.values, self.parts = values, parts

    def _arguments(self, walk: Walk) -> tuple[Any, ...]:
        return self.values, self.parts, [walk.link_to(part) or part for part in self.parts]

    def __reduce__(self) -> Reduced:
        return relink, self._arguments(pickling)

    def __deepcopy__(self, memo: Memo) -> Any:
        return relink(*copy.deepcopy(self._arguments(walk_of(memo)), memo))


def relink(values: Any, copies: list[Any], links: list[Any]) -> Any:
    """Puts each link in the place of its copy, wherever `_leaves` would find that."""
    replaced = {id(each): link for each, link in zip(copies, links, strict=True)}
    kept = []  # so that no id in `replaced` is used again

    def mended(value: Any) -> Any:
        if id(value) in replaced or type(value) not in (list, tuple, dict):
            return replaced.get(id(value), value)
        kept.append(value)
        replaced[id(value)] = value
        if type(value) is tuple:
            items = tuple(map(mended, value))
            if any(map(operator.is_not, items, value)):
                replaced[id(value)] = items
        else:
            for key in list(value) if type(value) is dict else range(len(value)):
                value[key] = mended(value[key])
        return replaced[id(value)]

    return mended(values)


class Waiting:
    """The links into one whole that could not be followed yet. Only a memo keeps it alive."""

    def __init__(self, whole: Any) -> None:
        self.whole = whole
        self.links: list[tuple[Any, Path, TypeInfo | None]] = []

    def stale_part(self, info: TypeInfo | None, is_slice: bool) -> Any:
        """A view that is stale already, from a container of its own which is then emptied."""
        holder = _core.Container.__new__(
            self.whole._root_class if info is None else _holder_class(info)
        )
        holder.resize(1)
        part = holder if info is None else holder[0]
        part = part[:] if is_slice else part
        holder.clear()
        holder.shrink_to_fit()
        return part


@per_type
def _holder_class(info: TypeInfo) -> Any:
    """A class of container to hold stand-alone views.

    A container with attributes gives its views the collector's header, as any view may need.
    """
    base = bare_array(info)
    return type(base)(base.__name__, (base,), {})


_waiting: weakref.WeakValueDictionary[int, Waiting] = weakref.WeakValueDictionary()


def link_anchor(whole: object) -> Waiting:
    return _waiting.setdefault(id(whole), Waiting(whole))


def follow_link(anchor: Waiting, path: Path, info: TypeInfo | None) -> Any:
    part = part_at(anchor.whole, path, info)
    if part is None:
        part = anchor.stale_part(info, isinstance(path[-1], range))
        anchor.links.append((part, path, info))
    return part


def settle(whole: object) -> None:
    """Points the waiting links into a whole, which has just been filled, at their places."""
    anchor = _waiting.get(id(whole))
    while anchor and anchor.links:
        part, path, info = anchor.links.pop()
        if not _core.repoint(part, part_at(whole, path, info)):
            name = type(whole).__name__
            raise damaged(f"it has a view of {path} in a {name}, which now has no such part")
