"""Names for layouts and code that mean the same in every process.

Compiled types hold a key and never a TypeInfo, so that Numba can pickle them into its cache. A key
covers the layout, the class's methods and all that those refer to: change any, and it changes.
"""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import operator
import sys
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from packed import _core
from packed._core import TypeInfo
from packed._jit.numba_compat import dispatcher_of_ufunc
from packed._records.instances import instance_form
from packed._types.annotations import info_of
from packed._types.referents import linked_classes, own_referents

# Never emptied: Numba remembers classes by address, and machine code holds TypeInfo pointers.
_infos: dict[str, TypeInfo] = {}
_keys: dict[int, str] = {}
_core.bridge["infos"] = _infos
# Classes and functions that name types which cached code may ask for before anything else has.
_mentioned: dict[Any, None] = {}

# Handed down by `register`, since reading a function takes the passes.
elements_named_in: Callable[[types.FunctionType], list[TypeInfo]] = NotImplemented

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "llvmlite", "packed"}
_CLASS_NOISE = {"__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def is_library(thing: object) -> bool:
    """Whether a function, class or module belongs to Python, NumPy, Numba or this package."""
    name = thing.__name__ if isinstance(thing, types.ModuleType) else thing.__module__
    return (name or "").partition(".")[0] in _LIBRARIES


def declared_class(info: TypeInfo) -> Any:
    return info.ordinary or info.cls


def key_of(info: TypeInfo) -> str:
    if id(info) not in _keys:
        digest = Digest()
        digest.add_layout(info)
        key = f"{info.name}@{digest.hexdigest()}"
        while key in _infos:  # twins from one class factory
            key += "+"
        _infos[key] = info
        _keys[id(info)] = key
        if info.kind == "record":
            _core.bridge["stamp"](info.cls, stamp_of(key))
    return _keys[id(info)]


def stamp_of(key: str) -> int:
    """A positive number, by which compiled code knows a record's class."""
    return int(hashlib.sha256(key.encode()).hexdigest()[:15], 16) + 1


def info_for(key: str) -> TypeInfo:
    while key not in _infos and _mentioned:
        # Classes go first, since a function takes longer to read.
        thing = min(_mentioned, key=lambda each: not isinstance(each, type))
        del _mentioned[thing]
        with contextlib.suppress(TypeError):
            for info in [info_of(thing)] if isinstance(thing, type) else elements_named_in(thing):
                key_of(info)
                key_of(instance_form(info))
    if key not in _infos:
        raise TypeError(f"cached code needs {label(key)}, which has changed: delete the cache")
    return _infos[key]


def label(key: str) -> str:
    return key.rpartition("@")[0]


def codes_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_within(constant)


@functools.cache
def _release() -> bytes:
    """Machine code also depends on the extension that wrote it, and the structs that it reads."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))]
    offsets = sorted(item for item in _core.bridge.items() if "." in item[0])
    return hashlib.sha256(b"".join(sources) + repr(offsets).encode()).digest()


class Digest:
    """A hash of whatever could end up in machine code, starting from a function or a layout."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256(_release())
        self._seen: dict[object, Any] = {}
        self.classes: list[type] = []

    def hexdigest(self) -> str:
        return self._hash.hexdigest()[:24]

    def note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def add_layout(self, info: TypeInfo, nested: bool = False) -> None:
        if self._revisits(info):
            return
        self.note(info.kind, info.name, info.size, info.align, info.big_endian, info.length)
        self.note(info.is_union, info.frozen, info.pad, info.is_terminated)
        if info.logical is not None:
            self.note(info.logical.tag, info.logical.details())
            self.add(info.logical.classes)
        for field in info.fields:
            self.note(field.name, *field[2:])
        for child in [field.info for field in info.fields] + [info.element] * bool(info.element):
            assert child is not None
            self.add_layout(child, nested)
            if not nested:  # tells twins apart; within code it could recurse for ever
                self.note(key_of(child))
        if info.kind == "record":
            self.add(declared_class(info))
            self.note(info.options.get("instance"), info.members[1:])
            self.add({name: member[1:] for name, member in info.members.by_name.items()})
            self.note(own_referents(info))
            self.add(linked_classes(info))
            self.add(info.defaults)
            self.add(info.factories)

    def add(self, value: Any, names: tuple[str, ...] = ()) -> None:
        """`names` are the attributes that may be read, should `value` be a module."""
        self.note(type(value).__name__)
        if isinstance(value, enum.Enum):
            self.add(value.value)
        elif value is None or isinstance(value, int | float | complex | str | bytes):
            self.note(value)
        elif isinstance(value, frozenset | set):
            self.note(sorted(map(repr, value)))
        elif isinstance(value, types.ModuleType):
            self._add_module(value, names)
        elif self._revisits(value):
            return
        elif isinstance(value, tuple | list):
            for item in value:
                self.add(item)
        elif isinstance(value, dict):
            self.add([item for item in value.items() if isinstance(item[0], str)])
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, property):
            self.add((value.fget, value.fset))
        elif isinstance(value, functools.cached_property):
            self.add(value.func)
        elif isinstance(value, staticmethod | classmethod | types.MethodType):
            self.add(value.__func__)
        elif isinstance(value, _core.Record):
            self._add_record(value)
        elif hasattr(type(value), "__origin__") or isinstance(value, types.UnionType):
            self.note(repr(value))
            self.add(typing.get_args(value))
        elif dataclasses.is_dataclass(value):
            self.add(type(value))
            self.add([getattr(value, field.name, None) for field in dataclasses.fields(value)])
        else:
            self._add_foreign(value)

    def _revisits(self, thing: object, *context: object) -> bool:
        mark = (id(thing), *context)
        if mark in self._seen:
            self.note(self._seen[mark][0])
            return True
        self._seen[mark] = (len(self._seen), thing)  # keeps the address from being reused
        return False

    def _add_global(self, value: Any, names: tuple[str, ...]) -> None:
        # These cannot be compiled, and may be large or differ in every run.
        if not isinstance(value, list | dict | set):
            self.add(value, names)

    def _add_module(self, module: types.ModuleType, names: tuple[str, ...]) -> None:
        self.note(module.__name__)
        if not is_library(module) and not self._revisits(module, names):
            for name in names:
                self._add_global(vars(module).get(name), names)

    def _add_class(self, cls: type) -> None:
        self.note(cls.__qualname__)
        if issubclass(cls, _core.Container) and hasattr(cls, "_element"):
            self.add_layout(cls._element, nested=True)
        if issubclass(cls, _core.Table) and hasattr(cls, "_layout"):
            self.add_layout(cls._layout, nested=True)
        info = _core.class_info(cls)
        if info is None and is_library(cls):
            return
        self.classes.append(cls)
        _mentioned[cls] = None
        if info is not None:
            self.add_layout(info, nested=True)
        else:
            self.add(vars(cls).get("__annotations__"))
        self.add(cls.__bases__)
        for name, value in sorted(vars(cls).items()):
            if name not in _CLASS_NOISE and not name.startswith(("__dataclass", "__annot")):
                self.note(name)
                self._add_global(value, ())

    def _add_function(self, function: types.FunctionType) -> None:
        self.note(function.__qualname__)
        if is_library(function):
            return
        _mentioned[function] = None
        codes = list(codes_within(function.__code__))
        names = tuple(name for code in codes for name in code.co_names)
        for code in codes:
            self.note(code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable)
            self.add([each for each in code.co_consts if not isinstance(each, types.CodeType)])
        self.add((function.__defaults__, function.__kwdefaults__))
        for name in names:
            self._add_global(function.__globals__.get(name), names)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not bound yet
                self._add_global(cell.cell_contents, names)

    def _add_record(self, record: Any) -> None:
        info = _core.class_info(type(record))
        assert info is not None
        self.add(type(record))
        if not info.holds_lists and not info.holds_blobs:
            with contextlib.suppress(_core.StaleViewError, BufferError, ValueError):
                self.note(_core.bridge["encode_row"](info, record))

    def _add_foreign(self, value: Any) -> None:
        package = type(value).__module__.partition(".")[0]
        if isinstance(getattr(value, "py_func", None), types.FunctionType):
            options = [getattr(value, name, None) for name in ("targetoptions", "mode")]
            self.add((value.py_func, options))
        elif isinstance(value, operator.attrgetter | operator.itemgetter):
            self.note(value)
        elif package == "numba" and (dispatcher := dispatcher_of_ufunc(value)):
            self.add(dispatcher)
        elif package == "numpy" and hasattr(value, "tobytes"):
            self.note(value.dtype, value.shape)
            if not value.dtype.hasobject:
                self._hash.update(value.tobytes())
        elif package == "datetime":
            self.note(value)
        elif package == "numpy" or isinstance(value, types.BuiltinFunctionType):
            self.note(getattr(value, "__name__", None) or getattr(value, "str", None))
