"""Runs an example's own source with ordinary classes, or Numba's jitclass, in place of packed's."""

import builtins
import dataclasses
import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numba
from numba.experimental import jitclass
from numba.extending import overload_method

import packed


def swap_remove(items, index):
    items[index] = items[-1]
    items.pop()


@overload_method(numba.types.ListType, "swap_remove")
def _swap_remove_in_typed_list(items, index):
    return swap_remove


class Objects(list):
    swap_remove = swap_remove


def _slots_class(cls: type) -> type:
    # Never frozen, which would only slow the constructor down.
    return dataclasses.dataclass(slots=True)(cls)


def _jit_class(cls: type) -> type:
    bare = type(cls.__name__, (), {"__annotations__": inspect.get_annotations(cls)})
    cls.__init__ = dataclasses.dataclass(bare).__init__
    return jitclass(cls)


def _no_jit(function: Any = None, **options: Any) -> Any:
    return function or _no_jit


def _run_again(example: ModuleType, finish: Callable[[type], type]) -> ModuleType:
    class Maker(type):
        def __new__(cls, name, bases, namespace, **options):
            return finish(type(name, (), namespace))

    replaced = {
        "PackedObject": type.__new__(Maker, "PackedObject", (), {}),
        "Array": Objects,
        "f64": float,
        "jit": _no_jit,
    }
    stand_in = SimpleNamespace(**{**vars(packed), **replaced})

    def importer(name: str, *rest: Any) -> Any:
        return stand_in if name == "packed" else __import__(name, *rest)

    twin = ModuleType(example.__name__)
    twin.__builtins__ = {**vars(builtins), "__import__": importer}
    exec(compile(inspect.getsource(example), example.__file__, "exec"), vars(twin))
    return twin


def with_slots(example: ModuleType) -> ModuleType:
    return _run_again(example, _slots_class)


def with_jitclass(example: ModuleType) -> ModuleType:
    twin = _run_again(example, _jit_class)
    for name, value in list(vars(twin).items()):
        if inspect.isfunction(value) and value.__globals__ is vars(twin):
            setattr(twin, name, numba.njit(value))
    return twin
