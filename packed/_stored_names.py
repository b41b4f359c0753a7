"""Keeps the names that pickles use, wherever in the package the things that they name now live.

A class that is pickled by value, as cloudpickle does, names some of our internals. Each is listed
here under the module that format 1 gave it. New pickles use the same names, so files can move.
"""

import sys
from types import ModuleType
from typing import Any

from packed._compiler import old_pickles
from packed._containers import sequences
from packed._interop import links
from packed._records import comparing, constructor, declaration, generics, metaclass
from packed._types import annotations, registry

_HOMES: dict[str, list[Any]] = {
    "packed._annotations": [annotations.info_of],
    "packed._containers": [sequences.ContainerMeta, registry._Subscripted],
    "packed._declaration": [declaration.Declaration],
    "packed._jit.codegen.modes": [old_pickles.Mode],
    "packed._jit.dispatcher": [old_pickles.Dispatcher, old_pickles._is_inlined],
    "packed._pickling": [links.link_anchor, links.follow_link, links.relink],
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


def install() -> None:
    for home, things in _HOMES.items():
        module = sys.modules.setdefault(home, ModuleType(home))
        for thing in things:
            thing.__module__ = home
            setattr(module, thing.__name__, thing)
