"""Warns of `super(Base, self).__init__()`, which cannot skip the generated constructor of Base.

That constructor is not told where `super` began, so the code that may call it is read instead.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from packed import _core
from packed._records.constructor import own_field_count
from packed._types.warning import warn

_BY_NAME = ("LOAD_GLOBAL", "LOAD_DEREF")
_KEEPING = ("STORE_FAST", "STORE_FAST_LOAD_FAST", "STORE_DEREF")


def warn_of_skipped_base(cls: type, attributes: dict[str, Any] | None = None) -> None:
    """Reads the given attributes, or else those of the class and of its plain mixins."""
    own = own_field_count(cls)
    if own and attributes is None:
        mixins = (base for base in cls.__mro__[:0:-1] if is_mixin(base))
        attributes = {name: v for owner in (*mixins, cls) for name, v in vars(owner).items()}
    for name, method in (attributes or {}).items() if own else ():
        for base in {base for each in _reached(method, cls) for base in _skipped(each, cls)}:
            later = filter(None, map(_core.class_info, cls.__mro__[cls.__mro__.index(base) + 1 :]))
            if max((len(info.fields) for info in later), default=0) < own:
                warn(
                    f"{cls.__name__}.{name} calls super({base.__name__}, ...).__init__, which "
                    f"still resets the fields of {base.__name__} that it is not given: call the "
                    "constructor that is meant as Class.__init__(self, ...)"
                )


def is_mixin(base: type) -> bool:
    is_ours = issubclass(base, _core.Record) or base.__module__.startswith("packed.")
    return not is_ours and base.__module__ not in ("abc", "builtins", "typing")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _scope(function: FunctionType) -> dict[str, Any]:
    names = (name for code in _codes(function.__code__) for name in code.co_names)
    scope = {name: function.__globals__.get(name) for name in names}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is still empty
            scope[name] = cell.cell_contents
    return scope


def _callees(function: FunctionType, cls: type) -> Iterator[FunctionType]:
    """Those that it wraps, and those that it names whose module is its own or imports a base."""
    scope, bases = _scope(function), list(filter(_core.class_info, cls.__mro__[1:]))
    modules = [vars(each) for each in scope.values() if type(each) is ModuleType]
    for name in scope:
        for each in (names.get(name) for names in (scope, *modules)):
            if type(each) is FunctionType and (
                name in function.__code__.co_freevars
                or each.__globals__ is function.__globals__
                or any(each.__globals__.get(base.__name__) is base for base in bases)
            ):
                yield each


def _reached(method: Any, cls: type) -> Iterator[FunctionType]:
    """The method's functions, and all that they may call."""
    pending, seen = [method], set()
    while pending:
        value = pending.pop()
        if issubclass(type(value), classmethod | staticmethod):
            pending.append(value.__func__)
        elif issubclass(type(value), property):
            pending += value.fget, value.fset, value.fdel
        elif type(value) is FunctionType and value not in seen:
            seen.add(value)
            yield value
            pending += _callees(value, cls)


def _skipped(function: FunctionType, cls: type) -> Iterator[type]:
    """The bases of `cls` that the function gives to a `super` whose `__init__` it then reads."""
    for code in _codes(function.__code__):
        if not {"super", "__init__"} <= set(code.co_names):
            continue
        scope = _scope(function)
        if not any(isinstance(v, type | ModuleType) and v is not cls for v in scope.values()):
            continue
        import dis  # which is slow to import

        steps = [s for s in dis.get_instructions(code) if s.opname.startswith(("LOAD_", "STORE_"))]
        for start in (index for index, step in enumerate(steps) if step.argval == "super"):
            first, *rest = steps[start + 1 :] or [steps[start]]
            value = scope.get(first.argval) if first.opname in _BY_NAME else None
            while isinstance(value, type | ModuleType) and rest and rest[0].opname == "LOAD_ATTR":
                value = vars(value).get(rest.pop(0).argval)
            # After the instance comes the attribute, or the variable that keeps the result.
            is_read = any(s.argval == "__init__" or s.opname in _KEEPING for s in rest[1:2])
            if is_read and any(value is base for base in cls.__mro__[1:]):
                yield value  # type: ignore[misc]
