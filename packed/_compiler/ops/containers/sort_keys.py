"""The keys of a sort as arrays of numbers, which the core sorts without comparing."""

from __future__ import annotations

import operator
from typing import NoReturn

from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.ops.containers.bulk_methods import in_bulk
from packed._compiler.ops.storage.codecs import type_given
from packed._compiler.ops.storage.elements import is_sequence
from packed._compiler.stdlib import containers
from packed._containers.ordering import refine_by_columns
from packed._containers.sequences import Array


def _column_class(number: ty.Type) -> type | None:
    if isinstance(number, ty.Bool) or (isinstance(number, ty.Int) and number.lies_within(ty.I64)):
        return Array[int]
    return Array[float] if isinstance(number, ty.Float) else None


def _column_classes(key: ty.Type) -> list[type | None]:
    return [*map(_column_class, key.parts if isinstance(key, ty.Tuple) else [key])]


@rule(containers.columns_for, is_sequence, ty.Type)
def columns_for(c: Context, items: Value, key: Value) -> Value:
    index = Value(ty.I64, integer(0).atom)
    classes = _column_classes(
        type_given(c, lambda: c.call(key, [c.apply(operator.getitem, items, index)]))
    )
    if not classes or None in classes:
        return Value(ty.NONE)
    zeros = (c.apply(getattr, constant(cls), "zeros") for cls in classes)
    return ty.Tuple.of([c.call(each, [c.apply(len, items)]) for each in zeros])


def _unforeseen() -> NoReturn:
    raise AssertionError("a sort key in compiled code is not of the type that was inferred")


@rule(containers.put_in_columns, ty.Tuple, ty.Int, ty.Type)
def put_in_columns(c: Context, columns: Value, at: Value, key: Value) -> Value:
    numbers = key.parts if isinstance(key.type, ty.Tuple) else [key]
    if _column_classes(key.type) != [each.type.cls for each in columns.parts]:
        raise c.fail(_unforeseen)  # the key's type has grown, and will be inferred again
    for column, number in zip(columns.parts, numbers, strict=True):
        c.apply(operator.setitem, column, at, number)
    return Value(ty.NONE)


rule.for_each((refine_by_columns,), ...)(in_bulk)
