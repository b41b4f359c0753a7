"""How a loop steps through a record, by its class's own methods."""

from collections.abc import Iterator
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Missing
from packed._jit.ops.attributes import Super
from packed._jit.ops.hooks import is_users, lookup, own_method
from packed._jit.ops.steps import NOTHING, compiled, shared, something
from packed._jit.types.base import Iterated, alternatives, each_case
from packed._jit.types.tables import Walked
from packed._jit.types.views import Frozen, Sequence, View


def _own_method(kind: Any, name: str) -> Any:
    if isinstance(kind, Super):
        found = lookup(kind.receiver.info, name, after=kind.after)
    else:
        found = own_method(kind.info, name) if isinstance(kind, View | Frozen) else None
    return getattr(found, "py_func", found) if is_users(found) else None


def _implementation(kind: Any, name: str) -> Any:
    """A class's method. As in Python, one that lacks `__iter__` is stepped through by index."""
    found = _own_method(kind, name)
    if found is None and name == "__iter__" and _own_method(kind, "__getitem__"):
        return _by_index
    return _by_next if found and name == "__next__" else found


def implementations(kind: Any, name: str) -> list[Any]:
    """The different functions that a method may be, on a value of this type."""
    found = (_implementation(each, name) for each in alternatives(kind)) if kind else ()
    return list(dict.fromkeys(filter(None, found)))


@compiled
def _item_at(items: Any, index: int) -> Any:
    try:
        return items[index], True
    except IndexError:
        return NOTHING, False


def _by_index(items: Any) -> Iterator[Any]:
    index = 0
    while True:
        item, found = _item_at(items, index)
        if not found:
            return
        yield something(item)
        index += 1


@compiled
def _next_item(iterator: Any) -> Any:
    try:
        return iterator.__next__(), True
    except StopIteration:
        return NOTHING, False


def _by_next(iterator: Any) -> Iterator[Any]:
    while True:
        item, found = _next_item(iterator)
        if not found:
            return
        yield something(item)


def is_indexed(kind: Any) -> bool:
    """Whether `reversed` should go by `len` and indexing."""
    if isinstance(kind, View | Frozen):
        return bool(_own_method(kind, "__getitem__"))
    indexed = types.List | types.ListType | types.UniTuple | types.Array | Iterated
    return isinstance(kind, indexed) and not isinstance(kind, Sequence | Walked)


def uses(code: Code, name: str, function: Any, this: Value) -> Value:
    """Whether a value's method is this function."""
    return each_case(
        code, this, lambda case: code.constant(_implementation(case.type, name) is function)
    )


def narrowed(code: Code, name: str, function: Any, this: Value) -> Value:
    """A value as one of those classes whose method is this function."""

    def narrow(case: Value) -> Value:
        if _implementation(case.type, name) is not function:
            lack = AttributeError if name.strip("_") == name else TypeError
            raise Missing(lack, f"{case.type} has no {name}")
        return code.part(case, "this") if isinstance(case.type, Super) else case

    return shared(code, each_case(code, this, narrow))
