"""Finds, from bytecode alone, the names that the program's own functions may assign."""

from __future__ import annotations

import dis
import gc
import os
import signal
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice, pairwise
from types import CellType, CodeType, FunctionType, GeneratorType, ModuleType

from packed._compiler.frontend import bytecode
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.runtime.watches import Source

Namespace = dict[str, object]
_OPNAMES: dict[Source, tuple[str, ...]] = {
    "global": ("STORE_GLOBAL", "DELETE_GLOBAL"),
    "cell": ("STORE_DEREF", "DELETE_DEREF"),
    "class attribute": ("STORE_ATTR", "DELETE_ATTR"),
}
# With one of these, code can assign a name that it has as a string.
_SETTERS = frozenset({"setattr", "delattr", "patch"})
_REFLECTIVE = _SETTERS | {"globals", "vars", "__dict__"}
_MOST_PARTS = 32  # of a wrapper, which may also hold a large cache


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return (*(paths[name] + os.sep for name in ("stdlib", "purelib", "platlib")), "<frozen ")


def is_library_file(file: object) -> bool:
    """Whether it is installed, as opposed to being the program's own."""
    return str(file).startswith(_library_folders())


def is_library_module(namespace: Mapping[str, object]) -> bool:
    is_installed = is_library_file(namespace.get("__file__"))
    return is_installed or namespace.get("__name__") in sys.builtin_module_names


class Stores:
    """What it misses is not wrong in silence: the watch on the name then stops the call."""

    def __init__(self) -> None:
        self._code: dict[int, list[CodeType]] = {}  # by namespace
        self._importers: dict[int, list[Namespace]] = {}  # by module or class
        self._answers: dict[tuple[int, str], bool] = {}  # by owner and name

    @cached_property
    def _own_modules(self) -> list[Namespace]:
        """This package is never the program's own, even if it is run from a checkout."""
        modules = (vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType)
        found = (each for each in modules if not is_library_module(each))
        return [each for each in found if not str(each.get("__name__")).startswith("packed.")]

    @cached_property
    def _handlers(self) -> list[object]:
        """Those of signals, which may have no name."""
        return [*filter(callable, map(signal.getsignal, signal.valid_signals()))]

    def may_assign(
        self, home: Namespace, source: Source, owner: object, name: str, is_data: bool
    ) -> bool:
        """For a name that code in `home` reads."""
        if (key := (id(owner), name)) not in self._answers:
            self._answers[key] = self._search(home, source, owner, name, is_data)
        return self._answers[key]

    def _search(
        self, home: Namespace, source: Source, owner: object, name: str, is_data: bool
    ) -> bool:
        if source == "cell":
            return any(_assigns(code, source, name) for code in self._code_of(home))
        subject, namespaces = owner, [home]
        if isinstance(owner, dict):
            subject = sys.modules.get(str(owner.get("__name__")), owner)
        if not (isinstance(owner, dict) and is_library_module(owner)):
            namespaces += [owner] if isinstance(owner, dict) else []
            namespaces += self._importers_of(subject)
        dotted = f"{getattr(subject, '__name__', '')}.{name}"
        for namespace in {id(each): each for each in namespaces}.values():
            for code in self._code_of(namespace):
                is_reflective = not _REFLECTIVE.isdisjoint(code.co_names)
                if not (is_reflective or name in code.co_names):
                    continue
                has_owner = any(namespace.get(each) is subject for each in code.co_names)
                if namespace is owner and _assigns(code, "global", name):
                    return True
                if (has_owner or source != "global") and _assigns(code, "class attribute", name):
                    return True
                has_owner |= namespace is owner and "globals" in code.co_names
                texts = [each for each in code.co_consts if type(each) is str]
                clues = is_data + has_owner + (name in texts)  # of which one alone means little
                if is_reflective and (clues > 1 or any(each.endswith(dotted) for each in texts)):
                    return True
        return False

    def _importers_of(self, subject: object) -> list[Namespace]:
        if (key := id(subject)) not in self._importers:
            found = (each for each in self._own_modules if key in map(id, list(each.values())))
            self._importers[key] = list(found)
        return self._importers[key]

    def _code_of(self, namespace: Namespace) -> list[CodeType]:
        if namespace.get("__package__") == "packed._compiler.stdlib":
            return []  # these assign no name, and reading their bytecode would delay a first call
        if id(namespace) not in self._code:
            found = self._code[id(namespace)] = list(_code_in(namespace, self._handlers))
            for code in found:
                found += _nested_in(code)
        return self._code[id(namespace)]


def is_assigned_within(code: CodeType, cell: str) -> bool:
    """Whether a function that is nested in the code assigns to the cell."""
    return any(
        _assigns(it, "cell", cell) or is_assigned_within(it, cell) for it in _nested_in(code)
    )


def replaces_itself(method: object, name: str) -> bool:
    """Whether it is a library's stand-in, which puts the real method in its place when called."""
    if type(method) is not FunctionType or not is_library_file(method.__code__.co_filename):
        return False
    return _assigns(method.__code__, "class attribute", name)


def patched_by(code: CodeType, namespace: Namespace) -> Iterator[tuple[str, str]]:
    """The names of the classes and methods that it may replace by text, as with `mock.patch`."""
    for owner, name in _named_by_text(code) if _SETTERS.intersection(code.co_names) else ():
        cls = namespace.get(owner)
        yield cls.__name__ if isinstance(cls, type) else owner, name


def _named_by_text(code: CodeType) -> Iterator[tuple[str, str]]:
    """The owner and the attribute of each argument such as `"a.Owner.name"` or `Owner, "name"`."""
    steps = (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for before, step in pairwise(steps):
        if step.opname == "LOAD_CONST" and type(step.argval) is str:
            path, _, name = step.argval.rpartition(".")
            if path:
                yield path.rpartition(".")[2], name
            elif before.opname.startswith("LOAD_") and type(before.argval) is str:
                yield before.argval, name


def _nested_in(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if type(each) is CodeType]


def _assigns(code: CodeType, source: Source, name: str) -> bool:
    if name not in (code.co_freevars if source == "cell" else code.co_names):
        return False
    names = bytecode.variables(code) if source == "cell" else code.co_names
    numbers = (n for _, opname, n, _ in bytecode.opcodes(code) if opname in _OPNAMES[source])
    return any(names[number] == name for number in numbers)


def _code_in(namespace: Namespace, others: Sequence[object]) -> Iterator[CodeType]:
    """It looks only at the types of the values, and so runs none of their code."""
    found, module = [*namespace.values(), *others], namespace.get("__name__")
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
        elif type(each) is FunctionType:
            found += vars(each).get("__wrapped__"), *(each.__closure__ or ())
            if each.__globals__ is namespace:
                yield each.__code__
        elif _may_wrap(each):
            for part in gc.get_referents(each)[-_MOST_PARTS:]:
                found += islice(part.values(), _MOST_PARTS) if type(part) is dict else [part]


def _may_wrap(value: object) -> bool:
    """Whether it may hold a function to run, as a decorator's result or a descriptor does."""
    is_descriptor = any("__get__" in vars(base) for base in type(value).__mro__)
    return is_descriptor or callable(value) or type(value) in (CellType, GeneratorType)
