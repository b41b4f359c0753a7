"""Whether a compilation is any of our business. Every hook that we give Numba asks first.

It is if `packed.jit` made it, if an argument has one of our types, or if the function names one of
our classes, functions or records, itself or through the compiled functions that it names.
"""

import contextlib
import dis
import typing
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.core import event, types

from packed import _core
from packed._jit.codegen.fingerprints import codes_within, is_library
from packed._jit.types.base import mentions_ours

# An answer for each compilation under way, innermost last. Numba's compiler lock guards it.
_answers: list[bool] = []
_by_identity: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def _is_ours(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ == "packed"
    if isinstance(value, _core.Record | _core.Container | _core.Table | _core.bridge["QuickCall"]):
        return True
    if isinstance(value, type):
        return issubclass(value, _core.Record | _core.Container | _core.Table)
    home = getattr(value, "__module__", None) if type(value) in (FunctionType, type(len)) else None
    return (home or "").partition(".")[0] == "packed"


def _global_names(code: CodeType) -> Iterator[str]:
    return (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")


def named_by(function: FunctionType) -> Iterator[object]:
    codes = list(codes_within(function.__code__))
    values = [function.__globals__.get(name) for code in codes for name in _global_names(code)]
    values += function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not bound yet
            values.append(cell.cell_contents)
    attributes, modules = {name for code in codes for name in code.co_names}, set()
    while values:
        yield (value := values.pop())
        if isinstance(value, ModuleType) and id(value) not in modules:
            modules.add(id(value))
            values += map(vars(value).get, attributes)


def reaches_ours(*starts: object) -> bool:
    pending, seen = list(starts), {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if _is_ours(value):
            return True
        if isinstance(value, FunctionType):
            pending += [] if is_library(value) else named_by(value)
        elif isinstance(value, tuple):
            pending += value
        elif type(value).__module__.startswith("numba."):
            pending.append(getattr(value, "py_func", None))
        else:
            pending += typing.get_args(value)
    return False


def is_compiling_ours() -> bool:
    return bool(_answers) and _answers[-1]


def is_involved(func_ir: Any) -> bool:
    """`cfunc` and its like announce no compilation, so there the function alone is judged."""
    if _answers:
        return _answers[-1]
    identity = func_ir.func_id
    if identity not in _by_identity:
        _by_identity[identity] = reaches_ours(identity.func)
    return _by_identity[identity]


@contextlib.contextmanager
def reading_ours() -> Iterator[None]:
    """For running Numba's front end outside any compilation."""
    _answers.append(True)
    try:
        yield
    finally:
        _answers.pop()


class _Watcher(event.Listener):
    def on_start(self, started: Any) -> None:
        dispatcher, kinds = started.data["dispatcher"], started.data["args"]
        callees = [kind.dispatcher for kind in kinds if isinstance(kind, types.Dispatcher)]
        _answers.append(any(map(mentions_ours, kinds)) or reaches_ours(dispatcher, *callees))

    def on_end(self, ended: Any) -> None:
        del _answers[-1:]  # empty if we were registered during this compilation


def install() -> None:
    event.register("numba:compile", _Watcher())
