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
from collections import Counter
from types import FrameType
from typing import Any, Self

from packed import _core
from packed._tools.recording import classes, inline_types
from packed._tools.recording.hooks import SOLE_REFERENCES, Hooks
from packed._tools.recording.light_taps import light_taps, look_at
from packed._tools.recording.observations import ClassUsage, FieldUsage, Instance, Obstacle, Slot
from packed._tools.recording.stack_samples import Work
from packed._tools.recording.value_notes import UNSET, note_value, peek

_POINTER = struct.calcsize("P")
_SCALARS = frozenset({int, float, bool, str, bytes, type(None)})
_BOXED = frozenset({int, float, str, bytes, *inline_types.TIMES})
_COLLECTIONS = (list, dict, set)
_CHECK_COST = 32  # list elements that may be looked at per read, on average
_SAMPLE = 32  # numbers of a list that are weighed
_TELLING_NAMES = {
    "__dict__": "its __dict__ is used (by vars, pickle or cached_property)",
    "__dataclass_fields__": "dataclasses' functions are used on it; packed has asdict and replace",
}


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
    def __init__(self, most_events: int | None = None) -> None:
        """A class that has had `most_events` is left with light taps, as are its relatives."""
        self._most_events = most_events
        self.usages: dict[type, ClassUsage] = {}
        self.work = Work(sys._getframe())
        self._hooks_of: dict[type, Hooks] = {}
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
            looks: Counter[ClassUsage] = Counter()
            for candidate in gc.get_objects():
                state = self._instances.get(id(candidate))
                usage = self.usages.get(type(candidate))
                if usage and not usage.is_counted:
                    looks[usage] += 1
                    if looks[usage] <= _SAMPLE:
                        look_at(usage, candidate)
                elif state and state.usage is usage:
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
            hooks = self._hooks_of[cls] = Hooks(cls, self)
            self._hooks.callback(hooks.remove)
            hooks.install()
            for relative in classes.relatives(cls):
                self.watch(relative)

    def _count(self, usage: ClassUsage) -> None:
        usage.events += 1
        if usage.events == self._most_events:
            self._stop_counting(usage.cls)

    def _stop_counting(self, cls: type) -> None:
        """The whole family changes at once, since a class inherits the taps of its bases."""
        root = next(base for base in reversed(cls.__mro__) if base in self.usages)
        family = [each for each in self.usages.values() if root in each.cls.__mro__]
        family = [usage for usage in family if usage.is_counted]
        for usage in family:
            usage.is_counted = False
            usage.methods_used |= {"__eq__", "__hash__", "__repr__"}
            self._hooks_of[usage.cls].remove()
        ordinary = [usage.cls for usage in family if not usage.is_packed]
        for each, taps in [(each, light_taps(self.usages, each)) for each in ordinary]:
            self._hooks_of[each].install_instead(taps)

    def _is_counted(self, cls: type) -> bool:
        return cls in self.usages and self.usages[cls].is_counted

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
            self._count(state.usage)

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

    def read(
        self, instance: object, name: str, value: Any, other_holders: int, reader: FrameType
    ) -> None:
        usage = self.usages[type(instance)]
        if name.startswith("__") and name not in usage.fields:
            # Records have their own way to be copied.
            if name in _TELLING_NAMES and reader.f_globals.get("__name__") != "copy":
                usage.needs.add(_TELLING_NAMES[name])
            return
        with self._lock:
            state = self.meet(instance)
            self._count(usage)
            field = usage.fields.get(name)
            if field is None:
                return
            field.reads += 1
            self.work.note_access(reader)
            if field.reads.bit_count() == 1:  # a collection may have been filled by now
                note_value(field.values, value)
            if state is None:
                note_value(field.values, value)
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
            field = classes.field_of(self.usages[cls], name)
            value = UNSET if field is None else peek(instance, name)
            if field is None or value is UNSET:
                return
            state = self.meet(instance)
            field.writes += 1
            self._count(self.usages[cls])
            self.work.note_access(sys._getframe(1))
            if state is None:
                note_value(field.values, value)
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

    def _discover(self, instance: object, state: Instance, search: bool) -> None:
        """Takes in the fields whose stores were not seen. Searching builds a __dict__."""
        usage = state.usage
        if search and isinstance(attributes := peek(instance, "__dict__"), dict):
            for name in list(attributes):
                classes.field_of(usage, name)
        for name, field in list(usage.fields.items()):
            if name in state.slots or (value := peek(instance, name)) is UNSET:
                continue
            if value is getattr(usage.cls, name, UNSET) and not classes.is_frozen(usage.cls):
                note_value(field.values, value)  # the class's default shows through
                continue
            field.writes += state.built
            field.first_writes += state.built
            self._hold(state, name, field, value)

    def _hold(self, parent: Instance, name: str, field: FieldUsage, value: Any) -> None:
        note_value(field.values, value)
        kind = type(value)
        if kind not in _COLLECTIONS and not self._is_counted(kind):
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
            if self._is_counted(type(last)) and self._state_of(last).holder is not slot:
                slot.members.append(self._enrol(slot, last, True))

    def _check_list(self, slot: Slot, items: Any, parent_is_new: bool) -> None:
        field = slot.field
        if slot.length not in (-1, len(items)):
            self._note_change_under(slot)
        before = {id(member): place for place, member in enumerate(slot.members)}
        members: dict[int, Instance] = {}
        last_place = -1
        for key in list(items) if type(items) is dict else ():
            note_value(field.keys, key)
        for item in list(_members(items)):
            note_value(field.elements, item)
            if not self._is_counted(type(item)):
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
            usage.needs.add(classes.WEAKLY_HELD)
        for name, slot in list(state.slots.items()):
            field = usage.fields[name]
            field.boxed_bytes += _share_of(instance, name, peek)
            value = peek(instance, name)
            if (type(value) is str or type(value) is bytes) and inline_types.encoded_size(
                value
            ) > inline_types.INSIDE:
                field.long_bytes += inline_types.encoded_size(value)
            if slot is None or slot.identity != id(value):
                continue
            if type(value) not in _COLLECTIONS:
                field.kept[type(value)] += 1
                continue
            self._check_list(slot, value, state.built)
            field.lengths[slot.length] += 1
            field.kept.update(member.usage.cls for member in slot.members)
            field.boxed_bytes += _weight(value)


def _is_reference(cls: type, name: str) -> bool:
    info = _core.class_info(cls)
    return any(f.name == name and f.info.is_reference for f in info.fields) if info else True
