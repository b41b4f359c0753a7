"""Tuples whose length is not known, and which therefore stay objects."""

from __future__ import annotations

import operator
from functools import partial

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.collections import Collection, guess_at
from packed._compiler.ops.tuples import checked_position

_NO_ITEM = partial(operator.getitem, (), 0)


def _is_tuple(given: ty.Type) -> bool:
    return isinstance(given, Collection) and given.cls is tuple


def _length_of(c: Context, value: Value) -> ir.Atom:
    length = c.load("i64", value.atom, "PyVarObject.ob_size", ir.FIXED)
    c.do("keep", value.atom)
    return length


def _item_at(c: Context, value: Value, position: ir.Atom) -> Value:
    slot = c.element(c.offset(value.atom, "PyTupleObject.ob_item"), position, 8)
    found = c.emit("borrow", "ref", c.load("ptr", slot, 0, ir.FIXED))
    c.do("keep", value.atom)
    return c.guess(found, guess_at(c, value))


def _items(c: Context, value: Value) -> Indexed:
    return _length_of(c, value), partial(_item_at, c, value)


rule(len, _is_tuple)(lambda c, value: Value(ty.LENGTH, _length_of(c, value)))
rule(intrinsics.iterate, _is_tuple)(lambda c, value: ByIndex.over(_items, value))


@rule(operator.getitem, _is_tuple, ty.Whole)
def item(c: Context, value: Value, index: Value) -> Value:
    return _item_at(c, value, checked_position(c, index, _length_of(c, value), _NO_ITEM))
