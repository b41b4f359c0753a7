"""Everything that a function could read when it is compiled, and how to tell that it has changed.

This goes by the names in bytecode, not by what a compilation did read, so it serves code from a
cache as well. Finding too much costs at most a needless compilation.
"""

import ctypes
import dataclasses
import dis
import enum
import functools
import random
import typing
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy

from packed import _core
from packed._jit.codegen import fingerprints, slots
from packed._jit.codegen.emit import BRIDGE, options_of
from packed._types.referents import is_linkable, linked_classes

# As in csrc/bridge/watches.c.
_ITEM, _CELL, _ABSENT, _FUNCTION, _CLASS, _SUBCLASSES, _MEMORY = range(7)
MISSING = object()
# NumPy's C API fixes these: after an array's object header come the address of its data, its rank,
# the addresses of its shape and strides, its base and its type.
_ARRAY_WORDS = 6
_NEVER_READ = {"__doc__", "__module__", "__dict__", "__weakref__", "__slotnames__", "__repr__"}


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that it reads, and what may be the names of attributes."""
    found, attributes = dict[str, None](), set[str]()
    for each in (
        i for inner in fingerprints.codes_within(code) for i in dis.get_instructions(inner)
    ):
        if each.opname == "LOAD_GLOBAL":
            found[each.argval] = None
        elif each.opcode in dis.hasname or each.opcode in dis.hasconst:
            values = each.argval if isinstance(each.argval, tuple) else [each.argval]
            attributes.update(part for v in values if isinstance(v, str) for part in v.split("."))
    return tuple(found), frozenset(attributes)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not bound yet
        return MISSING


def _is_implied(name: str) -> bool:
    """Whether Python may read an attribute of a class without its name being written."""
    return name.startswith(("__", "_missing_")) and not (
        name in _NEVER_READ or name.startswith(("__dataclass", "__annot"))
    )


class Linked(typing.NamedTuple):
    """A class whose objects are read by reference, so that its subclasses matter too."""

    cls: type


class Survey:
    def __init__(self, roots: Iterable[object]) -> None:
        # By place: its owner, and the value or slot that compiled code depends on.
        self.facts: dict[slots.Place, tuple[object, Any]] = {}
        self.slots: dict[slots.Slot, None] = {}
        self.codes: set[CodeType] = set()
        self.dispatchers: list[Any] = []
        self._seen: dict[int, object] = {}
        self._attributes: set[str] = set()
        self._namespaces: list[tuple[Any, Any, str]] = []  # owner, its dict, description
        self._absent: dict[int, tuple[object, list[str]]] = {}
        self._watches: list[tuple[Any, ...]] = []
        self._in_class: dict[type, list[tuple[Any, ...]]] = {}
        self._pending = [(root, "") for root in roots]
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for owner, names, description in list(self._namespaces):
                self._read_attributes(owner, names, description)

    def watches(self) -> Any:
        specs = [(_ABSENT, owner, None, tuple(names), 0) for owner, names in self._absent.values()]
        for cls, within in self._in_class.items():
            specs += [(_CLASS, cls, "__doc__", cls.__mro__, len(within)), *within]
        reads_copies = any(slot.copy.cell_contents is not None for slot in self.slots)
        return BRIDGE["Watches"]((*specs, *self._watches), reads_copies)

    def outline(self, root: FunctionType) -> object:
        """The facts in a form that is equal for two copies of a function that would compile alike.

        Functions and namespaces are numbered as they appear, and other objects go by address.
        """
        numbers: dict[int, int] = {}

        def number(thing: object) -> int:
            return numbers.setdefault(id(thing), len(numbers))

        def form(value: Any) -> object:
            if type(value) in (int, float, complex, str, bytes):
                return repr(value)
            if isinstance(value, CodeType):
                return value
            if isinstance(value, FunctionType) and (id(value), "code") in self.facts:
                return number(value)
            if options_of(value) is not None:
                return form(value.py_func), value.settings()
            if type(value) in (tuple, property, staticmethod, classmethod):
                return [*map(form, _parts_of(value))], type(value)
            return "at", id(value)

        facts = self.facts.items()
        return form(root), [(number(owner), name, form(v)) for (_, name), (owner, v) in facts]

    def _read_attributes(self, owner: Any, names: Mapping[Any, Any], description: str) -> None:
        is_class = isinstance(owner, type)
        for name in [each for each in list(names) if isinstance(each, str)]:
            if name in self._attributes or (is_class and _is_implied(name)):
                self._read(owner, name, names.get(name, MISSING), description)

    def _read(self, owner: Any, name: str, value: Any, description: str) -> None:
        """`owner` is a dict, class or cell."""
        place, description = (id(owner), name), f"{description}.{name}"
        if place in self.facts:
            return
        self.facts[place] = (owner, value)
        kind = _CELL if isinstance(owner, CellType) else _ITEM
        watches = self._in_class[owner] if isinstance(owner, type) else self._watches
        if value is MISSING:
            if kind == _CELL:
                watches.append((_CELL, owner, None, owner, 0))
            else:
                self._absent.setdefault(id(owner), (owner, []))[1].append(name)
            return
        slot = None
        if place in slots.changing:
            held = slots.type_in_slot(value)
            slot = held and self._use(slots.filled(place, description, held, value))
            slots.changing[place] = (owner, slot)
        if slot is not None and slots.is_word(value):
            watches.append((kind, owner, name, type(value), slot.address))
        if slot is None or place in slots.pinned or not slots.is_word(value):
            watches.append((kind, owner, name, value, 0))
        if slot is not None and place not in slots.pinned:
            self.facts[place] = (owner, slot)
        # An array that is only passing through would be kept for ever by a slot of its own.
        if self.facts[place][1] is value or not isinstance(value, numpy.ndarray):
            is_method = isinstance(owner, type) and hasattr(type(value), "typeof_pyval")
            self._pending.append((value.py_func if is_method else value, description))

    def _use(self, slot: slots.Slot) -> slots.Slot:
        self.slots[slot] = None
        if (copy := slot.copy.cell_contents) is not None:
            self._watches.append((_CELL, slot.copy, None, copy, 0))
        if isinstance(array := slot.value, numpy.ndarray):
            # Its shape can be changed in place. That is compared only where it still is.
            header, word = id(array) + object.__basicsize__, BRIDGE["pointer.size"]
            self._watch_memory(array, header, _ARRAY_WORDS * word)
            shape = ctypes.c_size_t.from_address(header + 2 * word).value
            self._watch_memory(array, shape, 2 * array.ndim * word)
        return slot

    def _watch_memory(self, array: Any, address: int, size: int) -> None:
        if size:
            contents = ctypes.string_at(address, size)
            self._watches.append((_MEMORY, array, array.dtype, contents, address))

    def _share(self, value: object, description: str, kind: Any) -> None:
        slot = slots.shared[id(value)] = slots.filled(id(value), description, kind, value)
        self.facts[id(value), "slot"] = (value, self._use(slot))

    def _visit(self, value: Any, description: str) -> None:
        if id(value) in self._seen or isinstance(value, int | float | str | bytes | None):
            if isinstance(value, enum.Enum):
                self._pending.append((type(value), description))
            return
        self._seen[id(value)] = value
        parts: Iterable[object] = ()
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, Linked):
            parts = self._visit_subclasses(value.cls)
        elif isinstance(value, type):
            parts = self._visit_class(value)
        elif isinstance(value, _core.TypeInfo):
            parts = _parts_of_layout(value)
        elif isinstance(value, ModuleType):
            if not fingerprints.is_library(value):
                self._namespaces.append((vars(value), vars(value), value.__name__))
                self._watches.append((_ABSENT, vars(value), None, None, 0))
        elif isinstance(value, numpy.ndarray):
            if kind := slots.type_in_slot(value):
                self._share(value, description, kind)
        elif isinstance(value, numpy.void) and not value.dtype.hasobject:  # a view of a row
            self.facts[id(value), "bytes"] = (value, value.tobytes())
            self._watch_memory(value, numpy.frombuffer(value.data, "u1").ctypes.data, value.nbytes)
        elif isinstance(value, random.Random) and value is not random.seed.__self__:  # type: ignore[attr-defined]
            self._share(value, description, None)
        elif options_of(value) is not None:
            self.dispatchers.append(value)
            parts = [value.py_func]
        else:
            parts = _parts_of(value)
        self._pending += [(part, f"{description}[{n}]") for n, part in enumerate(parts)]

    def _visit_function(self, function: FunctionType) -> None:
        if fingerprints.is_library(function):
            return
        code, names = function.__code__, function.__globals__
        module, description = (
            str(names.get("__name__")),
            f"{function.__module__}.{code.co_qualname}",
        )
        parts = (code, function.__defaults__, function.__kwdefaults__)
        self._watches.append((_FUNCTION, function, None, parts, 0))
        for name, part in zip(("code", "defaults"), parts, strict=False):
            self.facts[id(function), name] = (function, part)
        self._pending.append((function.__defaults__, f"{description}.defaults"))
        for name, value in (function.__kwdefaults__ or {}).items():
            self.facts[id(function), f"default {name}"] = (function, value)
            self._watches.append((_ITEM, function.__kwdefaults__, name, value, 0))
            self._pending.append((value, f"{description}.{name}"))
        self.codes.update(fingerprints.codes_within(code))
        global_names, attributes = _names_in(code)
        self._attributes |= attributes
        for name in global_names:
            self._read(names, name, names.get(name, MISSING), module)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._read(cell, name, _contents(cell), description)

    def _visit_subclasses(self, cls: type) -> list[object]:
        if not is_linkable(cls) or (id(cls), "subclasses") in self.facts:
            return [cls]
        subclasses: tuple[type, ...] = tuple(type.__subclasses__(cls))
        self.facts[id(cls), "subclasses"] = (cls, subclasses)
        self._watches.append((_SUBCLASSES, cls, None, subclasses, 0))
        return [cls, *map(Linked, subclasses)]

    def _visit_class(self, cls: type) -> list[object]:
        parts: list[object] = [getattr(cls, "_element", None)] * issubclass(cls, _core.Container)
        if fingerprints.is_library(cls):
            return parts
        self._in_class[cls] = [(_ABSENT, cls, None, None, 0)]
        self._namespaces.append((cls, vars(cls), f"{cls.__module__}.{cls.__qualname__}"))
        self.facts[id(cls), "bases"] = (cls, cls.__bases__)
        self._attributes.update(vars(cls).get("__match_args__", ()))
        return [*parts, *cls.__bases__, _core.class_info(cls)]


def _parts_of_layout(info: _core.TypeInfo) -> list[object]:
    parts: list[object] = [info.element, *(field.info for field in info.fields)]
    parts += info.logical.classes if info.logical is not None else ()
    if info.kind == "record":
        parts += [fingerprints.declared_class(info), *info.factories.values()]
        parts += map(Linked, linked_classes(info))
    return parts


def _parts_of(value: Any) -> Iterable[object]:
    if isinstance(value, tuple):
        return [type(value), *value]
    if isinstance(value, list):
        return [Linked(base) for cls in dict.fromkeys(map(type, value)) for base in cls.__mro__]
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, MethodType | BuiltinMethodType):
        return getattr(value, "__func__", None), value.__self__
    if isinstance(value, _core.Record | _core.Container | enum.Enum):
        return [type(value)]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, f.name, None) for f in dataclasses.fields(value))]
    return typing.get_args(value)
