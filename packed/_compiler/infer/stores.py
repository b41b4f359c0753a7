"""Finds, from bytecode alone, the names that a module's functions may assign."""

from __future__ import annotations

from collections.abc import Iterator
from inspect import CO_GENERATOR
from types import CodeType, FunctionType

from packed._compiler.frontend import bytecode
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import Source

_OPNAMES: dict[Source, tuple[str, ...]] = {
    "global": ("STORE_GLOBAL", "DELETE_GLOBAL"),
    "cell": ("STORE_DEREF", "DELETE_DEREF"),
    "class attribute": ("STORE_ATTR", "DELETE_ATTR"),
}


def is_assigned_in(namespace: dict[str, object], source: Source, name: str) -> bool:
    """Whether a function or method of the module, or one nested in those, assigns to the name."""
    return any(_assigns(code, source, name) for code, _ in _code_in(namespace))


def is_assigned_implicitly(namespace: dict[str, object], source: Source, name: str) -> bool:
    """As `is_assigned_in`, among the functions that run with no call written, and all they name."""
    codes = [code for code, _ in _code_in(namespace)]
    names = {code.co_name for code, is_implicit in _code_in(namespace) if is_implicit}
    while more := {n for code in codes if code.co_name in names for n in _named_by(code)} - names:
        names |= more
    return any(_assigns(code, source, name) for code in codes if code.co_name in names)


def is_assigned_within(code: CodeType, source: Source, name: str) -> bool:
    """Whether a function that is nested in the code assigns to the name."""
    return any(_assigns(each, source, name) for each in _nested_in(code))


def _nested_in(code: CodeType) -> list[CodeType]:
    inner = (each for each in code.co_consts if type(each) is CodeType)
    return [deeper for each in inner for deeper in (each, *_nested_in(each))]


def _named_by(code: CodeType) -> tuple[str, ...]:
    return *code.co_names, *code.co_freevars, *(each.co_name for each in _nested_in(code))


def _assigns(code: CodeType, source: Source, name: str) -> bool:
    if name not in (code.co_freevars if source == "cell" else code.co_names):
        return False
    names = bytecode.variables(code) if source == "cell" else code.co_names
    numbers = (n for _, opname, n, _ in bytecode.opcodes(code) if opname in _OPNAMES[source])
    return any(names[number] == name for number in numbers)


def _is_implicit(code: CodeType) -> bool:
    is_special = code.co_name.startswith("__") and code.co_name != "__init__"
    return is_special or bool(code.co_flags & CO_GENERATOR)


def _code_in(namespace: dict[str, object]) -> Iterator[tuple[CodeType, bool]]:
    """Each function's code, and whether it is a special method, a property or a generator.

    It looks only at the types of the values, and so runs none of their code.
    """
    found, module = list(namespace.values()), namespace.get("__name__")
    seen: set[int] = set()
    accessors: list[object] = []
    for each in found:
        if id(each) in seen:
            continue
        seen.add(id(each))
        if issubclass(type(each), type):
            members = type.__dict__["__dict__"].__get__(each)
            found += members.values() if members.get("__module__") == module else ()
        elif type(each) is Dispatcher:
            found.append(each.py_func)
        elif type(each) is staticmethod or type(each) is classmethod:
            found.append(each.__func__)
        elif type(each) is property:
            found += each.fget, each.fset
            accessors += each.fget, each.fset
        elif type(each) is FunctionType:
            found.append(vars(each).get("__wrapped__"))
            if each.__globals__ is namespace:
                for code in each.__code__, *_nested_in(each.__code__):
                    yield code, each in accessors or _is_implicit(code)
