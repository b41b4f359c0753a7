"""A heap of tuples is kept in order by C, which reads only the items that decide a comparison."""

from __future__ import annotations

from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.ops.collections import List, guess_at
from packed._compiler.stdlib import heaps
from packed._platform import HAS_GIL

_ROUTINES: dict[object, str] = {heaps.rise: "rise_in_heap", heaps.sink: "sink_in_heap"}


def _has_own_order(item: ty.Type) -> bool:
    """Whether it has a comparison that compiled code may make faster than CPython."""
    others = (cls for cls in item.classes if cls.__module__ != "builtins")
    return any(find_in_class(cls, "__lt__") is not vars(object)["__lt__"] for cls in others)


@rule.for_each(_ROUTINES if HAS_GIL else (), List, ...)
def sift(function: object, c: Context, heap: Value, *positions: Value) -> Value | None:
    items = guess_at(c, heap)
    has_tuples = any(isinstance(each, ty.Tuple) for each in items.members)
    if not has_tuples or any(map(_has_own_order, items.walk())):
        return None
    c.routine(_ROUTINES[function], heap.atom, *(c.coerce(each, ty.I64).atom for each in positions))
    return Value(ty.NONE)
