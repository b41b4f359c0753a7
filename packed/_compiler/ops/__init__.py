"""The fast forms of Python's operations, by the types of their operands.

Importing a module adds its rules to the table in `infer/table.py`.
"""

from __future__ import annotations

import functools
import importlib
import operator
import pkgutil
import sys
from types import BuiltinFunctionType, FunctionType

from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.infer.calls import after_python
from packed._compiler.infer.table import is_cythons
from packed._core import Container

# Modules that wait, by how their names start, until inference meets something from a library.
_TIMES = ("logical.ticks", "logical.time_")
_NUMPY_RANDOM = ("numpy.random", "numpy.random.mtrand", "numpy.random._generator")
_WAITING = {
    "numpy": ("arrays.numpy_", *_TIMES),
    **dict.fromkeys(_NUMPY_RANDOM, ("arrays.numpy_", "arrays.random_", *_TIMES)),
    "datetime": _TIMES,
    "decimal": ("logical.decimal_",),
    "enum": ("logical.enum_",),
    "random": ("numbers.randomness",),
    "numba": ("prange",),
    "packed._compiler.runtime.threads": ("prange",),
}


@functools.cache
def _modules() -> list[str]:
    found = pkgutil.walk_packages(__path__, f"{__name__}.")
    return [module.name.removeprefix(f"{__name__}.") for module in found]


@functools.cache
def load() -> None:
    """Imports the modules that do not wait."""
    for name in _modules():
        if not any(map(name.startswith, _WAITING.values())):
            importlib.import_module(f"{__name__}.{name}")


@functools.cache
def _load_for(home: str) -> None:
    starts = _WAITING.get(home) or _WAITING.get(home.lstrip("_").partition(".")[0], ())
    for name in _modules():
        if name.startswith(starts):
            importlib.import_module(f"{__name__}.{name}")


# What follows comes first in its table and answers nothing, so what it loads is asked in turn.
@ty.folder
@ty.classifier
@ty.class_classifier
def notice(value: object, depth: int = 0) -> None:
    """Loads the rules for the library that an object, a function or a class comes from."""
    cls = type(value)
    if cls is BuiltinFunctionType:
        notice(value.__self__)  # type: ignore[attr-defined]
    own = [value] if cls in (FunctionType, BuiltinFunctionType) or is_cythons(value) else []
    for each in (*own, *(value if issubclass(cls, type) else cls).__mro__):  # type: ignore[attr-defined]
        _load_for(str(getattr(each, "__module__", "")))


@rule(operator.getitem, lambda given: issubclass(given.cls or object, Container), str, first=True)
@rule(operator.invert, ty.Bool, first=True)
def _notice_numpy(c: Context, *operands: Value | str) -> None:
    """A column is an array, and a bool may be NumPy's."""
    if "numpy" in sys.modules:
        _load_for("numpy")


@rule(getattr, ty.Known, str, first=True)
def _import_numpy_random(c: Context, owner: Value, name: str) -> None:
    """NumPy leaves that until it is first read, which may be by this function."""
    if name == "random" and "numpy" in sys.modules and owner.known is sys.modules["numpy"]:
        importlib.import_module("numpy.random")


@rule(after_python)
def _leave_decimal_context(c: Context) -> None:
    """If decimals are met later, this place has to check their context after all."""
    c.assumptions.holds("no decimal arithmetic")
