"""Keeps the names that pickles use, wherever in the package the things that they name now live.

A class that is pickled by value, as cloudpickle does, names some of our internals. Each is listed
here under the module that format 1 gave it. New pickles use the same names, so files can move.
"""

import functools
import importlib
import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any, Self

from packed import _core
from packed._compiler.decorator import jit
from packed._containers import sequences
from packed._formats.pickles import links, pickling
from packed._records import annotations, comparing, constructor, declaration, generics, metaclass
from packed._schema import registry

_KEPT_OPTIONS = ("fastmath", "error_model", "parallel", "nogil", "boundscheck")


class Dispatcher:
    """Formats 1 and 2 pickled compiled functions through Numba, which calls `_rebuild` on this."""

    @staticmethod
    def _rebuild(
        py_func: FunctionType,
        targetoptions: Mapping[str, object],
        checked: bool = False,
        exact: bool = False,
        float32: bool = False,
        **numbas_own: object,
    ) -> object:
        """The function with the options that it had, so that what wrapped still wraps."""
        options = {"boundscheck": True} | {
            name: _as_option(given)
            for name in _KEPT_OPTIONS
            if (given := targetoptions.get(name)) is not None
        }
        return jit(checked=checked, exact=exact, float32=float32, **options)(py_func)


def _as_option(given: object) -> object:
    """Numba also took a number or a dict where a switch is meant."""
    return given if isinstance(given, str | set) else bool(given)


class Mode(tuple[bool, ...]):
    """A function that was given `inline` holds one of these, which is not used."""

    def __new__(cls, *switches: bool) -> Self:
        return super().__new__(cls, switches)


def _is_inlined() -> None:
    """A function that was given `inline` names this, which is not called."""


_HOMES: dict[str, list[Any]] = {
    "packed._annotations": [annotations.info_of],
    "packed._containers": [sequences.ContainerMeta, registry._Subscripted],
    "packed._declaration": [declaration.Declaration],
    "packed._jit.codegen.modes": [Mode],
    "packed._jit.dispatcher": [Dispatcher, _is_inlined],
    "packed._pickling": [
        links.link_anchor,
        links.follow_link,
        links.relink,
        pickling.rebuild_record,
        pickling.rebuild_value,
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
    "packed._records.functions": [_core.asdict, _core.astuple],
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
    # A function that is pickled by value names the public functions that it uses.
    **dict.fromkeys(
        [
            "packed._c_source",
            "packed._compile",
            "packed._containers.mapped",
            "packed._derived.functions",
            "packed._functions",
            "packed._interop.c_source",
            "packed._interop.methods",
            "packed._jit.decorator",
            "packed._layout_report",
            "packed._mapped",
            "packed._profile",
            "packed._reports.layout",
        ],
        "packed",
    ),
    **dict.fromkeys(
        [f"packed._ffi.{name}" for name in ("ctypes_types", "define", "include", "sharing")],
        "packed.ffi",
    ),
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
