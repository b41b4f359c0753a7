"""Keeps the names that pickles use, wherever in the package the things that they name now live.

A class that is pickled by value, as cloudpickle does, names some of our internals. Each is listed
here under the module that format 1 gave it. New pickles use the same names, so files can move.
"""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from packed._compiler import old_pickles
from packed._containers import sequences
from packed._formats.pickles import links, pickling
from packed._records import comparing, constructor, declaration, generics, metaclass
from packed._schema import annotations, registry

_HOMES: dict[str, list[Any]] = {
    "packed._annotations": [annotations.info_of],
    "packed._containers": [sequences.ContainerMeta, registry._Subscripted],
    "packed._declaration": [declaration.Declaration],
    "packed._jit.codegen.modes": [old_pickles.Mode],
    "packed._jit.dispatcher": [old_pickles.Dispatcher, old_pickles._is_inlined],
    "packed._pickling": [
        links.link_anchor,
        links.follow_link,
        links.relink,
        pickling.rebuild_record,
        pickling.record_from_fields,
        pickling.restore_record,
        pickling.rebuild_container,
        pickling.empty_container,
        pickling.restore_container,
        pickling.empty_table,
        pickling.restore_table,
        pickling.empty_pool,
        pickling.restore_pool,
    ],
    "packed._record": [
        metaclass.PackedMeta,
        constructor.GeneratedInit,
        generics.subscript,
        comparing._hash,
        comparing.equal_fields,
        comparing.equal_places,
        comparing.hash_address,
        *comparing.ORDERINGS.values(),
    ],
}

# Modules that pickles name, and the module that each is now. These are imported on first use.
_MOVED = {
    "packed._ffi.classes": "packed._c.struct_classes",
    "packed._interop.declared": "packed._columns.declared_types",
    "packed._types.scope": "packed._schema.scope",
}


def _module(name: str) -> ModuleType:
    """The module of that name. It and its parents are made if there are none."""
    if name not in sys.modules:
        _module(name.rpartition(".")[0])
        sys.modules[name] = ModuleType(name)
    return sys.modules[name]


def _forward(module: str, name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module(module), name)


def install() -> None:
    """Makes each stored name importable."""
    for old, new in _MOVED.items():
        vars(_module(old))["__getattr__"] = functools.partial(_forward, new)
    for home, things in _HOMES.items():
        module = _module(home)
        for thing in things:
            thing.__module__ = home
            setattr(module, thing.__name__, thing)
