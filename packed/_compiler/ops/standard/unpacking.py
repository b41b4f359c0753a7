"""`a, b = items` and `a, *b = items`, for anything but a tuple of the right length."""

from __future__ import annotations

import operator

from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, rule, ty
from packed._compiler.ops.collections import Collection, List, guess_at
from packed._compiler.ops.tuples import Slice
from packed._compiler.stdlib import list_methods


def _count_in(count: Value) -> int | None:
    number = count.known
    return number if isinstance(number, int) and number <= ty.LONGEST_TUPLE else None


def _items_at(c: Context, items: Value, positions: range) -> list[Value]:
    return [c.apply(operator.getitem, items, position) for position in positions]


@rule(intrinsics.unpack, ty.Type, ty.Int, fallback=True)
def unpack(c: Context, items: Value, given: Value) -> Value | None:
    count = _count_in(given)
    if count is None or isinstance(items.type, ty.Union):
        return None
    unpacker = intrinsics.unpacker(count, None)
    if ty.is_lazy(items):
        items = c.apply(list_methods.first_few, c.apply(list), items, count + 1)
        unpacker = _as_iterator(count)
    if items.type.cls in (list, str):
        length = c.apply(len, items).atom
        c.check(c.compare("eq", length, count), unpacker, c.box(items))
        return ty.Tuple.of(_items_at(c, items, range(count)))
    if items.type in (ty.ANY, ty.UNEXPECTED) and not c.has_guessed_wrong:
        shape = ty.Tuple((items.type,) * count)
        return c.split(c.guess(items.atom, shape), lambda it: c.apply(intrinsics.unpack, it, given))
    is_typed = isinstance(items.type, Collection)
    whole = c.through_python(constant(intrinsics.unpack), [items, given], {}, is_fast=is_typed)
    found = c.expect(whole.atom, ty.Tuple((whole.type,) * count))
    likely = guess_at(c, items) if is_typed else None
    return ty.Tuple.of(c.guess(each, likely) for each in found.atoms) if likely else found


def _as_iterator(count: int) -> intrinsics.Unpacker:
    """The error for a list may give its length, which that for an iterator cannot."""
    return lambda items: intrinsics.unpacker(count, None)(iter(items))


@rule(intrinsics.unpack_starred, ty.Type, ty.Int, ty.Int)
def unpack_starred(c: Context, items: Value, first: Value, last: Value) -> Value | None:
    before, after = _count_in(first), _count_in(last)
    has_items = isinstance(items.type, Collection | ty.Tuple) or items.type.cls is str
    if before is None or after is None or not (has_items or ty.is_lazy(items)):
        return None
    listed = items if isinstance(items.type, List) else c.apply(list, items)
    is_enough = c.compare("sge", c.apply(len, listed).atom, before + after)
    c.check(is_enough, intrinsics.unpacker(before + 1 + after, before), c.box(listed))
    start, end = _items_at(c, listed, range(before)), _items_at(c, listed, range(-after, 0))
    cut = Slice.of(map(constant, (before, -after or None, None)))
    return ty.Tuple.of([*start, c.apply(operator.getitem, listed, cut), *end])
