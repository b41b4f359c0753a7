"""Finds, from bytecode alone, the names that a module's functions may assign."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from packed._compiler.frontend import bytecode
from packed._compiler.infer.calls import is_library_module
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import Source

Namespace = dict[str, object]
_OPNAMES: dict[Source, tuple[str, ...]] = {
    "global": ("STORE_GLOBAL", "DELETE_GLOBAL"),
    "cell": ("STORE_DEREF", "DELETE_DEREF"),
    "class attribute": ("STORE_ATTR", "DELETE_ATTR"),
}


def is_assigned_anywhere(home: Namespace, source: Source, owner: object, name: str) -> bool:
    """Whether a function of the program may assign the name, which code in `home` reads."""
    if isinstance(owner, dict):
        if (owner is home or not is_library_module(owner)) and _is_assigned_in(owner, source, name):
            return True
        owner = sys.modules.get(str(owner.get("__name__")), owner)
    elif _is_assigned_in(home, source, name):
        return True
    # Any other module assigns it as an attribute of something that it has imported.
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    own = (each for each in modules if source != "cell" and not is_library_module(each))
    users = (each for each in own if id(owner) in map(id, list(each.values())))
    return any(_is_assigned_in(each, "class attribute", name) for each in users)


def _is_assigned_in(namespace: Namespace, source: Source, name: str) -> bool:
    """Whether a function or method of the module, or one nested in those, assigns to the name."""
    return any(_assigns(code, source, name) for code in _code_in(namespace))


def is_assigned_within(code: CodeType, source: Source, name: str) -> bool:
    """Whether a function that is nested in the code assigns to the name."""
    return any(_assigns(each, source, name) for each in code.co_consts if type(each) is CodeType)


def _assigns(code: CodeType, source: Source, name: str) -> bool:
    if name in (code.co_freevars if source == "cell" else code.co_names):
        names = bytecode.variables(code) if source == "cell" else code.co_names
        numbers = (n for _, opname, n, _ in bytecode.opcodes(code) if opname in _OPNAMES[source])
        if any(names[number] == name for number in numbers):
            return True
    return is_assigned_within(code, source, name)


def _code_in(namespace: Namespace) -> Iterator[CodeType]:
    """It looks only at the types of the values, and so runs none of their code."""
    found, module = list(namespace.values()), namespace.get("__name__")
    seen: set[int] = set()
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
        elif type(each) is FunctionType:
            found.append(vars(each).get("__wrapped__"))
            if each.__globals__ is namespace:
                yield each.__code__
