"""Handing our numbers to Numba's own functions and collections, which know only its types."""

from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Missing
from packed._jit.ops.calls import call
from packed._jit.types.base import WIDE, Blend, Either, each_case
from packed._jit.types.copies import retained
from packed._jit.types.invocables import Known, Operation
from packed._jit.types.members import is_member
from packed._jit.types.weak_floats import WEAK
from packed._jit.types.wholes import fits, is_whole, whole


def with_items(kind: Any, items: list[Any]) -> Any:
    """A tuple's type, with other types for its items."""
    if items == list(kind):
        return kind
    return types.BaseTuple.from_types(items, getattr(kind, "instance_class", None))


def plain(kind: Any) -> Any:
    """The type that Numba alone would have given to such a value."""
    if isinstance(kind, types.Optional):
        return types.Optional(plain(kind.type))
    if isinstance(kind, types.BaseTuple):
        return with_items(kind, [plain(item) for item in kind])
    if isinstance(kind, Blend):
        cases = {plain(case) for case in kind.cases} - {types.boolean}
        if kind.real is not None:
            return types.float64
        return cases.pop() if len(cases) == 1 else types.int64
    if is_member(kind):
        return kind.dtype
    return {WIDE: types.int64, WEAK: types.float64}.get(kind, kind)


def _copied(items: Any, like: Any) -> Any:
    return [_as_item(item, like) for item in items]


def _item_like(code: Code, item: Value, like: Value) -> Value:
    return convert(code, like.type, False, item)


_as_item: Any = Known(Operation(_item_like))


def _converted(code: Code, target: Any, wraps: bool, value: Value) -> Value:
    kind = value.type
    if kind == target or (isinstance(kind, Blend) and isinstance(target, types.Float)):
        return Value(target, code.cast(value, target))
    if isinstance(kind, types.BaseTuple) and isinstance(target, types.BaseTuple):
        pairs = zip(target, code.items(value), strict=True)
        items = [_converted(code, each, wraps, item).ll for each, item in pairs]
        return Value(target, code.context.make_tuple(code.builder, target, items))
    if isinstance(kind, types.Optional | Either):
        return each_case(code, value, lambda case: _converted(code, target, wraps, case))
    if kind == types.none and not isinstance(target, types.Optional):
        raise Missing(TypeError, f"expected {target}, not None")
    inner = target.type if isinstance(target, types.Optional) else target
    if isinstance(inner, types.Integer) and kind != types.none and not wraps:
        if not is_whole(kind):
            raise Missing(TypeError, f"expected an integer, not {kind}: write int(...)")
        message = f"a list, a dict or a NumPy function has {inner} here, which cannot hold this"
        code.require(fits(code, whole(code, value).doubled(code), inner), OverflowError, message)
    if is_member(kind) and isinstance(inner, types.Number):
        value = Value(kind.dtype, value.ll)
    return Value(target, code.cast(value, target))


def convert(code: Code, target: Any, wraps: bool, value: Value) -> Value:
    """Raises for an integer that does not fit, unless it `wraps` as it would in a store."""
    if isinstance(value.type, types.List) and value.type != target:
        return call(code, _copied, value, code.zero(target.dtype))
    return retained(code, _converted(code, target, wraps, value))
