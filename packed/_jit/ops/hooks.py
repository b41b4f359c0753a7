"""What a class defines for itself. Compiled code calls each such hook, or refuses the class."""

import dataclasses
from types import FunctionType
from typing import Any

from packed._core import TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.errors import Refusal
from packed._jit.ops.calls import rely_on
from packed._records.comparing import InheritedEquality
from packed._records.constructor import is_passed_over
from packed._records.dialects import has_simple_attrs_method, is_frozen
from packed._records.instances import shared_fields

# What these supply is either built into compiled code, or follows from a method that is compiled.
_BUILT_IN = ("builtins", "packed", "typing", "functools", "dataclasses")


def lookup(info: TypeInfo, name: str, after: type | None = None) -> Any:
    """The class attribute as it was written, or `dataclasses.MISSING`."""
    classes = fingerprints.declared_class(info).__mro__
    for cls in classes[classes.index(after) + 1 :] if after else classes:
        rely_on(cls, name, vars(cls).get)
        found = vars(cls).get(name)
        is_hidden = type(found) is InheritedEquality or is_passed_over(found, info)
        if name in vars(cls) and not is_hidden:
            return found
    return dataclasses.MISSING


def is_users(function: object) -> bool:
    """Whether a class attribute is a function that somebody wrote, unlike a dataclass's __eq__."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType) or fingerprints.is_library(function):
        return False
    generated = function.__code__.co_qualname.startswith("__create_fn__")
    return not generated


def _is_standard(found: Any) -> bool:
    if isinstance(found, FunctionType):
        generated = found.__code__.co_qualname.startswith("__create_fn__")
        return generated or (found.__module__ or "").partition(".")[0] in _BUILT_IN
    owner = getattr(found, "__objclass__", type(found))
    return owner in (object, type) or owner.__module__.partition(".")[0] == "packed"


def own_method(info: TypeInfo, name: str) -> Any:
    """The function to call for a special method, or None if the class has the usual one or none."""
    found = lookup(info, name)
    if found is dataclasses.MISSING or _is_standard(found):
        return None
    if has_simple_attrs_method(info.ordinary, name):
        return None
    if not is_users(found):
        raise Refusal(f"{info.name}.{name} is {found!r}, which cannot be compiled: write a def")
    return found


def refuse_hook(info: TypeInfo, name: str) -> None:
    found = lookup(info, name)
    if found is not dataclasses.MISSING and not _is_standard(found):
        raise Refusal(f"{info.name} has its own {name}, which compiled code would not call")


def refuse_metaclass_hook(cls: type, name: str) -> None:
    for meta in type(cls).__mro__:
        if name in vars(meta) and not fingerprints.is_library(meta):
            raise Refusal(
                f"the metaclass of {cls.__name__} has its own {name}, which compiled code would "
                "not call"
            )


def refuse_construction_hooks(info: TypeInfo) -> None:
    refuse_metaclass_hook(fingerprints.declared_class(info), "__call__")
    new = getattr(lookup(info, "__new__"), "__func__", None)
    if is_users(new) and not new.__module__.startswith("namedtuple_"):
        raise Refusal(f"{info.name} has its own __new__, which cannot be compiled: use __init__")
    if info.ordinary is not None and not is_frozen(info.ordinary):
        refuse_hook(info, "__setattr__")  # its generated __init__ assigns the fields


def refuse_sharing(info: TypeInfo) -> Refusal:
    return Refusal(
        f"Python would share {info.name}.{min(shared_fields(info))} here, and compiled code would "
        "copy it: pass copy.copy(child), or make the child's class frozen"
    )
