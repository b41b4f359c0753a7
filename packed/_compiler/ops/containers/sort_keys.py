"""The keys of a sort as arrays of numbers, which the core sorts without comparing."""

from __future__ import annotations

import operator
from typing import NoReturn

from packed._compiler.infer.context import Context, constant
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import NONE, Type, Value
from packed._compiler.infer.values.scalars import I64, Bool, Float, Int, Tuple, integer
from packed._compiler.ir.nodes import Block
from packed._compiler.ops.containers.making import in_bulk
from packed._compiler.ops.storage.sequences import Sequence
from packed._compiler.stdlib import containers
from packed._containers.ordering import refine_by_columns
from packed._containers.sequences import Array


def _numbers_in(key: Value) -> list[Value]:
    return key.parts if isinstance(key.type, Tuple) else [key]


def _column_class(number: Type) -> type | None:
    if isinstance(number, Bool) or (isinstance(number, Int) and number.lies_within(I64)):
        return Array[int]
    return Array[float] if isinstance(number, Float) else None


@rule(containers.columns_for, Sequence, Type)
def columns_for(c: Context, items: Value, key: Value) -> Value:
    classes: list[type | None] = []
    with c.within(Block()):  # where nothing leads: only the type is wanted
        sample = c.call(key, [c.apply(operator.getitem, items, Value(I64, integer(0).atom))])
        classes += (_column_class(number.type) for number in _numbers_in(sample))
    if not classes or None in classes:
        return Value(NONE)
    zeros = (c.apply(getattr, constant(cls), constant("zeros")) for cls in classes)
    return Tuple.of([c.call(each, [c.apply(len, items)]) for each in zeros])


def _unforeseen() -> NoReturn:
    raise AssertionError("a sort key in compiled code is not of the type that was inferred")


@rule(containers.put_in_columns, Tuple, Int, Type)
def put_in_columns(c: Context, columns: Value, at: Value, key: Value) -> Value:
    numbers = _numbers_in(key)
    if [_column_class(each.type) for each in numbers] != [each.type.cls for each in columns.parts]:
        raise c.fail(_unforeseen)  # the key's type has grown, and will be inferred again
    for column, number in zip(columns.parts, numbers, strict=True):
        c.apply(operator.setitem, column, at, number)
    return Value(NONE)


rule(refine_by_columns, ...)(lambda c, *arguments: in_bulk(c, refine_by_columns, *arguments))
