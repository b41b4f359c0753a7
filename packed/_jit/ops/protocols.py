"""How a loop steps through a record, by its class's own methods."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.attributes import Super
from packed._jit.ops.hooks import is_users, lookup, own_method
from packed._jit.ops.steps import NOTHING, compiled, something
from packed._jit.types.base import Iterated, alternatives, each_case
from packed._jit.types.invocables import Known, Operation
from packed._jit.types.views import Frozen, Sequence, View


def _own_method(kind: Any, name: str) -> Any:
    if isinstance(kind, Super):
        found = lookup(kind.receiver.info, name, after=kind.after)
    else:
        found = own_method(kind.info, name) if isinstance(kind, View | Frozen) else None
    return getattr(found, "py_func", found) if is_users(found) else None


def method_of(kind: Any, name: str) -> FunctionType | None:
    """The user's method of this name, in the first class that a value may have it from."""
    methods = (_own_method(each, name) for each in alternatives(kind)) if kind else ()
    return next(filter(None, methods), None)


@compiled
def _item_at(items: Any, index: int) -> Any:
    try:
        return items[index], True
    except IndexError:
        return NOTHING, False


def by_index(items: Any) -> Iterator[Any]:
    index = 0
    while True:
        item, found = _item_at(items, index)
        if not found:
            return
        yield something(item)
        index += 1


def iteration_of(kind: Any) -> Any:
    """The function that gives an iterator for a record, if it has one."""
    return method_of(kind, "__iter__") or (by_index if method_of(kind, "__getitem__") else None)


def is_indexed(kind: Any) -> bool:
    """Whether `reversed` should go by `len` and indexing."""
    if isinstance(kind, View | Frozen):
        return method_of(kind, "__reversed__") is None and bool(method_of(kind, "__getitem__"))
    indexed = types.List | types.ListType | types.UniTuple | types.Array | Iterated
    return isinstance(kind, indexed) and not isinstance(kind, Sequence)


def _require_method(code: Code, function: Any, this: Value) -> Value:
    name = function.__name__

    def check(case: Value) -> Value:
        own = iteration_of(case.type) if function is by_index else _own_method(case.type, name)
        if own is None:
            raise Missing(
                TypeError, f"{case.type} cannot be iterated as {function.__qualname__} is"
            )
        if own is not function:
            raise Refusal(
                f"this may be {function.__qualname__} or {own.__qualname__}, and compiled code "
                "can step through only one generator here: return a list from each"
            )
        return code.none()

    return each_case(code, this, check)


def same_method(function: Any) -> Any:
    """Checks that a value's method is the one that has been inlined for it."""
    return Known(Operation(_require_method, function))
