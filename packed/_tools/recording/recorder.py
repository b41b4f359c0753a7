"""Turns the events of a profiled block into observations.

Objects are known by id(). That is sound because a watched object's death is reported, and a list
is only remembered while a live parent holds it.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import operator
import struct
import sys
import threading
import weakref
from typing import Any, Self

from packed import _core
from packed._tools.recording import classes, leaves
from packed._tools.recording.hooks import SOLE_REFERENCES, Hooks
from packed._tools.recording.observations import (
    ClassUsage,
    FieldUsage,
    Instance,
    Obstacle,
    Slot,
    Values,
)
from packed._tools.recording.work import Work

_UNSET: Any = object()
_POINTER = struct.calcsize("P")
_SCALARS = frozenset({int, float, bool, str, bytes, type(None)})
_BOXED = frozenset({int, float, str, bytes, *leaves.TIMES})
_COLLECTIONS = (list, dict, set)
_CHECK_COST = 32  # list elements that may be looked at per read, on average
_SAMPLE = 32  # numbers of a list that are weighed
_DEPTH = 3  # of lists and tuples within each other that are looked into
_FIRST_ITEMS = 8
_TELLING_NAMES = {
    "__dict__": "its __dict__ is used (by vars, copy, pickle or cached_property)",
    "__dataclass_fields__": "dataclasses' functions are used on it; packed has asdict and replace",
}


def _peek(instance: object, name: str) -> Any:
    """A field's value, read behind the taps' back."""
    try:
        return object.__getattribute__(instance, name)
    except AttributeError:
        return _UNSET


def _note_value(values: Values, value: Any, depth: int = _DEPTH) -> None:
    kind = type(value)
    values.types.add(kind)
    leaves.note(values, value)
    if kind is list and depth:
        for item in value[:_FIRST_ITEMS]:
            _note_value(values.item_values(), item, depth - 1)
    if kind is tuple:
        values.lengths.add(len(value))
        for position, item in enumerate(value if depth and len(value) <= _FIRST_ITEMS else ()):
            _note_value(values.part(position), item, depth - 1)
    if (kind is int or kind is float) and value == value:
        values.include(value, value)
        if kind is float and not values.needs_f64:
            fits = abs(value) < 3e38 and struct.unpack("f", struct.pack("f", value))[0] == value
            values.needs_f64 = not fits


def _share_of(holder: Any, key: Any, fetch: Any) -> float:
    """The bytes of a number, text or time, divided among everything that points at it."""
    value = fetch(holder, key)
    if type(value) not in _BOXED:
        return 0
    holders = max(1, sys.getrefcount([value][0]) - SOLE_REFERENCES + 1)
    return -(-sys.getsizeof(value) // _POINTER) * _POINTER / holders


def _members(collection: Any) -> Any:
    return collection.values() if type(collection) is dict else collection


def _weight(collection: Any) -> float:
    """A collection's bytes, with its share of the numbers and text in a sample of it."""
    size = sys.getsizeof(collection)
    if type(collection) is list:
        sample = range(0, len(collection), len(collection) // _SAMPLE + 1)
        shares = [_share_of(collection, i, list.__getitem__) for i in sample]
    else:
        keys = list(itertools.islice(collection, _SAMPLE))
        shares = [sys.getsizeof(key) * (type(key) in _BOXED) for key in keys]
        if type(collection) is dict:
            values = [_share_of(collection, key, dict.get) for key in keys if type(key) in _BOXED]
            shares = list(map(operator.add, shares, values))
    return size + sum(shares) * len(collection) / max(1, len(shares))


class Recorder:
    def __init__(self) -> None:
        self.usages: dict[type, ClassUsage] = {}
        self.work = Work(self.usages, sys._getframe())
        self._hooks = contextlib.ExitStack()
        self._lock = threading.RLock()
        self.active = True
        self._instances: dict[int, Instance] = {}
        self._lists: dict[int, Slot] = {}
        self._clock = itertools.count(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock, self._hooks:
            self.active = False
            for candidate in gc.get_objects():
                state = self._instances.get(id(candidate))
                if state and state.usage.cls is type(candidate):
                    self._measure(candidate, state)
            self._instances.clear()
            self._lists.clear()

    def watch(self, cls: type) -> None:
        if reason := classes.refusal(cls):
            raise TypeError(f"cannot profile this: {reason}")
        with self._lock:
            if cls in self.usages or not self.active:
                return
            names = classes.declared_fields(cls)
            fields = {name: FieldUsage() for name in names}
            self.usages[cls] = ClassUsage(cls, classes.is_packed(cls), fields, names)
            hooks = Hooks(cls, self)
            self._hooks.callback(hooks.remove)
            hooks.install()
            for relative in classes.relatives(cls):
                self.watch(relative)

    def is_reported_by(self, cls: type, instance: object) -> bool:
        """Whether the tap on `cls` should report. Subclasses made in the block are found here."""
        actual = type(instance)
        if actual is cls or not self.active:
            return self.active
        if actual in self.usages or classes.refusal(actual):
            return False
        self.watch(actual)
        if not classes.is_packed(actual):
            # Its constructor may be running already, untapped, so no store can be called late.
            with self._lock:
                self._register(instance, built=True).depth = 1
        return True

    def begin_construction(self, instance: object) -> None:
        self.is_reported_by(object, instance)  # finds a new subclass
        if not self.active or type(instance) not in self.usages:
            return
        with self._lock:
            state = self._instances.get(id(instance))
            if state is None or (state.usage.is_packed and not state.depth):
                state = self._register(instance, built=True)
            state.depth += 1

    def end_construction(self, instance: object, succeeded: bool) -> None:
        with self._lock:
            state = self._instances.get(id(instance))
            if state is None or not state.depth:
                return
            if state.depth == 1 and succeeded:
                # Frozen dataclasses and packed constructors store without __setattr__.
                self._discover(instance, state, search=state.usage.built == 1)
            state.depth -= 1

    def meet(self, instance: object) -> Instance | None:
        """The state of an object, which may predate the block. A packed view has none."""
        with self._lock:
            state = self._instances.get(id(instance))
            usage = self.usages[type(instance)]
            if usage.is_packed:
                return state if state and state.usage is usage and state.depth else None
            if state is None or state.usage is not usage:
                state = self._register(instance, built=False)
            if not state.built and not state.slots:
                self._discover(instance, state, search=True)
            return state

    def read(self, instance: object, name: str, value: Any, other_holders: int) -> None:
        usage = self.usages[type(instance)]
        if name.startswith("__") and name not in usage.fields:
            if name in _TELLING_NAMES:
                usage.needs.add(_TELLING_NAMES[name])
            return
        with self._lock:
            state = self.meet(instance)
            field = usage.fields.get(name)
            if field is None:
                return
            field.reads += 1
            self.work.note_access(sys._getframe(1))
            if state is None:
                _note_value(field.values, value)
                if isinstance(value, _core.Container):
                    field.lengths[len(value)] += 1
            elif (slot := state.slots.get(name)) and slot.identity == id(value):
                if slot.held is None and not state.depth:
                    slot.held = other_holders > 0
                    field.held_elsewhere += slot.held
                if type(value) in _COLLECTIONS:
                    self._check_list_cheaply(slot, value)
                slot.read_at = next(self._clock)

    def missed(self, instance: object, name: str) -> None:
        self.usages[type(instance)].missed.add(name)

    def wrote(self, cls: type, instance: object, name: str, site: tuple[str, int]) -> None:
        with self._lock:
            field = self._field(self.usages[cls], name)
            value = _UNSET if field is None else _peek(instance, name)
            if field is None or value is _UNSET:
                return
            state = self.meet(instance)
            field.writes += 1
            self.work.note_access(sys._getframe(1))
            if state is None:
                _note_value(field.values, value)
                field.obstacles.add(Obstacle.REPLACED)
                return
            if state.depth:
                field.first_writes += 1
                if type(value) not in _SCALARS or value is None:
                    field.store_sites.add(site)
            else:
                self._note_change(state)
            slot = state.slots.get(name)
            if slot and slot.identity == id(value):  # as after `self.points += more`
                field.store_sites.add(site)
                return
            if name in state.slots:
                field.obstacles.add(Obstacle.REPLACED)
                self._let_go(slot)
            elif not state.depth:
                field.obstacles.add(Obstacle.LATE)
            self._hold(state, name, field, value)

    def deleted(self, instance: object, name: str) -> None:
        usage = self.usages[type(instance)]
        with self._lock:
            if name in usage.fields:
                usage.needs.add(f"its field {name} is deleted")
                usage.fields[name].obstacles.add(Obstacle.REPLACED)
                if state := self._instances.get(id(instance)):
                    self._let_go(state.slots.pop(name, None))

    def died(self, instance: object) -> None:
        with self._lock:
            if state := self._instances.pop(id(instance), None):
                self._measure(instance, state)
                state.usage.alive -= 1
                for slot in state.slots.values():
                    self._let_go(slot)

    def _register(self, instance: object, built: bool) -> Instance:
        usage = self.usages[type(instance)]
        state = self._instances[id(instance)] = Instance(usage, built)
        usage.built += built
        usage.alive += 1
        usage.peak = max(usage.peak, usage.alive)
        return state

    def _field(self, usage: ClassUsage, name: str) -> FieldUsage | None:
        if name not in usage.fields and not usage.is_packed:
            if classes.can_be_field(usage.cls, name):
                usage.fields[name] = FieldUsage()
            elif name == "__class__":
                usage.needs.add("its __class__ is reassigned")
        return usage.fields.get(name)

    def _discover(self, instance: object, state: Instance, search: bool) -> None:
        """Takes in the fields whose stores were not seen. Searching builds a __dict__."""
        usage = state.usage
        if search and (attributes := _peek(instance, "__dict__")) is not _UNSET:
            for name in list(attributes):
                self._field(usage, name)
        for name, field in list(usage.fields.items()):
            if name in state.slots or (value := _peek(instance, name)) is _UNSET:
                continue
            if value is getattr(usage.cls, name, _UNSET) and not classes.is_frozen(usage.cls):
                _note_value(field.values, value)  # the class's default shows through
                continue
            field.writes += state.built
            field.first_writes += state.built
            self._hold(state, name, field, value)

    def _hold(self, parent: Instance, name: str, field: FieldUsage, value: Any) -> None:
        _note_value(field.values, value)
        kind = type(value)
        if kind not in _COLLECTIONS and kind not in self.usages:
            parent.slots[name] = None
            return
        if parent.usage.is_packed and not _is_reference(parent.usage.cls, name):
            parent.slots[name] = None
            return
        slot = parent.slots[name] = Slot(field, id(value))
        field.children += 1
        if kind not in _COLLECTIONS:
            self._claim(slot, value, parent.built)
            return
        if not parent.usage.is_packed:  # whose death would go unseen
            first = self._lists.setdefault(id(value), slot)
            if first is not slot:
                self._note_sharing(first, slot)
        self._check_list(slot, value, parent.built)

    def _let_go(self, slot: Slot | None) -> None:
        if slot and self._lists.get(slot.identity) is slot:
            del self._lists[slot.identity]

    def _state_of(self, child: object) -> Instance:
        state = self._instances.get(id(child))
        if state is None or state.usage.cls is not type(child):
            state = self._register(child, built=False)
        return state

    def _claim(self, slot: Slot, child: object, parent_is_new: bool) -> Instance:
        state = self._state_of(child)
        if state.holder is not None:
            self._note_sharing(state.holder, slot)
        elif parent_is_new and not state.built:
            slot.field.obstacles.add(Obstacle.OLDER)
        state.holder = slot
        return state

    def _note_sharing(self, first: Slot, second: Slot) -> None:
        second.field.shared += 1
        first.field.obstacles.add(Obstacle.SHARED)
        second.field.obstacles.add(Obstacle.SHARED)

    def _note_change(self, state: Instance) -> None:
        state.written_at = next(self._clock)
        if state.holder:
            self._note_change_under(state.holder)

    def _note_change_under(self, slot: Slot) -> None:
        if not slot.read_at:  # the parent never handed its child out
            slot.field.obstacles.add(Obstacle.ALIASED)
        elif slot.held and not slot.changed:
            slot.changed = True
            slot.field.changed_while_held += 1

    def _check_list_cheaply(self, slot: Slot, items: Any) -> None:
        """Notes how a list has changed, at a bounded cost for each read.

        Lists cannot be tapped, so they are compared with what they last held.
        """
        slot.unchecked_reads += 1
        if slot.unchecked_reads * _CHECK_COST >= len(items):
            self._check_list(slot, items, True)
        elif (
            len(items) == slot.length + 1 and type(items) is not set
        ):  # most likely an append; a full check will tell
            self._note_change_under(slot)
            slot.length += 1
            last = next(reversed(_members(items)))
            if type(last) in self.usages and self._state_of(last).holder is not slot:
                slot.members.append(self._enrol(slot, last, True))

    def _check_list(self, slot: Slot, items: Any, parent_is_new: bool) -> None:
        field = slot.field
        if slot.length not in (-1, len(items)):
            self._note_change_under(slot)
        before = {id(member): place for place, member in enumerate(slot.members)}
        members: dict[int, Instance] = {}
        last_place = -1
        for key in list(items) if type(items) is dict else ():
            _note_value(field.keys, key)
        for item in list(_members(items)):
            _note_value(field.elements, item)
            if type(item) not in self.usages:
                continue
            state = self._state_of(item)
            place = before.get(id(state), len(before))
            field.rearranged |= place < last_place
            last_place = place
            if id(state) in members:
                if Obstacle.SHARED not in field.obstacles:
                    self._note_sharing(slot, slot)
            elif place == len(before):
                self._enrol(slot, item, parent_is_new)
            members[id(state)] = state
        slot.members = list(members.values())
        slot.length = len(items)
        slot.unchecked_reads = 0

    def _enrol(self, slot: Slot, item: object, parent_is_new: bool) -> Instance:
        state = self._claim(slot, item, parent_is_new)
        # It was appended after the list's last read, so a later write may have followed the append.
        if slot.read_at and state.written_at > slot.read_at:
            slot.field.obstacles.add(Obstacle.ALIASED)
        return state

    def _measure(self, instance: object, state: Instance) -> None:
        """Weighs an object once: at its death or at the end of the block."""
        usage = state.usage
        if usage.is_packed:
            return
        if not state.built:
            self._discover(instance, state, search=True)
        usage.measured += 1
        usage.instance_bytes += sys.getsizeof(instance, 0)
        if usage.cls.__dictoffset__:  # the attribute values lie in an array that getsizeof omits
            usage.instance_bytes += _POINTER * (len(state.slots) + 2)
        if weakref.getweakrefcount(instance):
            usage.needs.add("weak references point at its instances")
        for name, slot in list(state.slots.items()):
            field = usage.fields[name]
            field.boxed_bytes += _share_of(instance, name, _peek)
            value = _peek(instance, name)
            if type(value) in (str, bytes) and leaves.encoded_size(value) > leaves.INSIDE:
                field.long_bytes += leaves.encoded_size(value)
            if slot is None or slot.identity != id(value):
                continue
            if type(value) not in _COLLECTIONS:
                field.kept[type(value)] += 1
                continue
            self._check_list(slot, value, state.built)
            field.lengths[len(value)] += 1
            field.kept.update(member.usage.cls for member in slot.members)
            field.boxed_bytes += _weight(value)


def _is_reference(cls: type, name: str) -> bool:
    info = _core.class_info(cls)
    return any(f.name == name and f.info.kind == "ref" for f in info.fields) if info else True
