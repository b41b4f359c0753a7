"""Storing a float in a list. The float that it replaces is reused, if nothing else refers to it."""

from __future__ import annotations

import operator
from functools import partial

from packed._compiler.infer.builder import OBJECT, from_runtime
from packed._compiler.infer.context import Context
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import NONE, Union, Value
from packed._compiler.infer.values.scalars import FLOAT, FLOAT_VALUE, Float
from packed._compiler.ir.nodes import Access, Block, Literal, Region
from packed._compiler.ops import lists
from packed._compiler.ops.collections import List
from packed._compiler.ops.numbers.integers import Whole, as_index
from packed._compiler.ops.tuples import from_start

_COUNT = Access(Region.COUNT)


@rule(operator.setitem, List, Whole, Float | Union, first=True)
def assign(c: Context, items: Value, given: Value, number: Value) -> Value | None:
    """Whatever else holds the old float has a count of it by now, as the other arm may free it."""
    if isinstance(number.type, Union):
        has_float = any(isinstance(member, Float) for member in number.type.parts)
        store = partial(c.apply, operator.setitem, items, given)
        return c.split(number, store) if has_float else None
    bits = from_runtime("INLINE_COUNT_BITS")
    # A literal is stored as the very object, which matters for a NaN.
    if not bits or isinstance(number.atom, Literal) or (index := as_index(c, given)) is None:
        return None
    length, otherwise = lists.length_of(c, items), Block()
    position = from_start(c, index, length)
    c.leave_unless(c.compare("ult", position, length), otherwise)
    old = c.load("ptr", lists.slot_at(c, items, position), 0, OBJECT)
    is_spare = c.compare("eq", c.load(f"i{bits}", old, 0, _COUNT), 1)
    c.leave_unless(c.all_of(is_spare, c.has_class(old, float)), otherwise)
    c.store(FLOAT.convert(c, number).atom, old, "PyFloatObject.ob_fval", FLOAT_VALUE)
    c.do("keep", items.atom)
    reused, c.block = c.block, otherwise
    lists.assign(c, items, given, number)
    return c.merge([(reused, Value(NONE)), (c.block, Value(NONE))])
