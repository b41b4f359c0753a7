"""Indexes and slices; tuples, in registers or as objects; and unpacking."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, NoneType

from packed._compiler import ir
from packed._compiler.frontend import idioms, intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.infer.table import Pattern
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed, Opener
from packed._compiler.ops.collections import Collection, List, exactly, guess_at
from packed._compiler.ops.numbers.integers import COMPARISONS, with_in_place
from packed._compiler.stdlib import list_methods

_NO_ITEM = partial(operator.getitem, (), 0)


class Slice(ty.Composite):
    """Its parts are the start, the stop and the step."""

    cls = slice

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(slice, *value.parts)


@ty.folder
def constant_slice(value: object) -> Value | None:
    """From Python 3.14 on, a function's constants include slices."""
    if type(value) is not slice:
        return None
    ends = value.start, value.stop, value.step
    return Slice.of(map(constant, ends)) if all(type(e) in (int, NoneType) for e in ends) else None


@rule(slice, ty.Type, ty.Type, ty.Type, optional=1)
def make_slice(c: Context, start: Value, stop: Value, step: Value | None = None) -> Value:
    return Slice.of(map(c.shared, (start, stop, step or Value(ty.NONE))))


@rule.for_each([operator.getitem, operator.setitem], ty.Type, Slice, ..., first=True)
def with_likely_ends(function: object, c: Context, whole: Value, cut: Value, *new: Value) -> Value:
    """An end that was read from a list is a guess, and the forms for slices need an int."""
    need(not c.has_guessed_wrong and whole.type.cls in (list, str, bytes))
    ends = cut.parts
    at = need([at for at, end in enumerate(ends) if end.type.is_guess])[0]
    return c.split(
        ends[at],
        lambda end: c.apply(function, whole, Slice.of([*ends[:at], end, *ends[at + 1 :]]), *new),
    )


def ends_of(c: Context, given: Sequence[Value], step: int = 1) -> list[ir.Atom] | None:
    """A start and a stop, either of which may be None or left out."""
    widest = (0, ty.I64.high) if step > 0 else (ty.I64.high, ty.I64.low)
    ends: list[ir.Atom] = [ir.word(each) for each in widest]
    for at, end in enumerate(given):
        if isinstance(end.type, ty.Whole):
            ends[at] = c.as_index(end).atom
        elif end.type != ty.NONE:
            return None
    return ends


def simple_ends(c: Context, cut: Value) -> list[ir.Atom] | None:
    """Those of a slice whose step is 1."""
    is_simple = isinstance(cut.type, Slice) and cut.parts[2].known in (None, 1)
    return ends_of(c, cut.parts[:2]) if is_simple else None


def from_start(c: Context, index: Value, length: ir.Atom) -> ir.Atom:
    """An index that may count from the end. It is in range if, unsigned, it is below `length`."""
    if index.bounds.low >= 0:
        return index.atom
    is_negative = c.compare("slt", index.atom, 0)
    return c.select(is_negative, c.binary("add", index.atom, length), index.atom)


def checked_position(
    c: Context, index: Value, length: ir.Atom, failure: object, *given: ir.Atom
) -> ir.Atom:
    """An index from the start. If it is out of range, `failure` is called, and must raise."""
    position = from_start(c, c.as_index(index), length)
    c.check(c.compare("ult", position, length), failure, *given)
    return position


def add_indexing(pattern: Pattern, opener: Opener, no_item: object) -> None:
    """Adds the rules for `len`, loops and indexes. `no_item` raises for one out of range."""
    rule(len, pattern)(lambda c, value: Value(ty.LENGTH, opener(c, value)[0]))
    rule(intrinsics.iterate, pattern)(lambda c, value: ByIndex.over(opener, value))

    @rule(operator.getitem, pattern, ty.Whole)
    def item(c: Context, value: Value, index: Value) -> Value:
        length, item_at = opener(c, value)
        return item_at(checked_position(c, index, length, no_item))


def _stored_items(c: Context, value: Value) -> Indexed:
    """Of a tuple whose length is not known, and which therefore stays an object."""

    def item_at(position: ir.Atom) -> Value:
        slot = c.element(c.offset(value.atom, "PyTupleObject.ob_item"), position, 8)
        found = c.borrow(slot, 0, ir.FIXED)
        c.do("keep", value.atom)
        return c.guess(found, guess_at(c, value))

    return c.load("i64", value.atom, "PyVarObject.ob_size", ir.FIXED), item_at


add_indexing(exactly(tuple), _stored_items, _NO_ITEM)


@rule(intrinsics.build_tuple, ...)
def build_tuple(c: Context, *items: Value) -> Value:
    need(len(items) <= ty.LONGEST_TUPLE)
    return ty.Tuple.of(map(c.shared, items))


rule(tuple, ty.Tuple)(lambda c, value: value)
rule(len, ty.Tuple)(lambda c, value: integer(len(value.parts)))
rule(operator.truth, ty.Tuple)(lambda c, value: boolean(bool(value.parts)))
rule(with_in_place("add"), ty.Tuple, ty.Tuple)(lambda c, a, b: build_tuple(c, *a.parts, *b.parts))


@rule(idioms.with_item, ty.Type, ty.Type)
def with_item(c: Context, start: Value, item: Value) -> Value:
    return c.apply(idioms.with_items, start, build_tuple(c, item))


@rule(idioms.with_items, ty.Type, ty.Type)
def with_items(c: Context, start: Value, items: Value) -> Value:
    need(not isinstance(start.type, ty.Union) and not isinstance(items.type, ty.Union))
    if isinstance(start.type, ty.Tuple) and isinstance(items.type, ty.Tuple):
        return build_tuple(c, *start.parts, *items.parts)
    gathered = c.apply(list, start)
    c.apply(list.extend, gathered, items)
    return c.apply(tuple, gathered)


def _chosen(c: Context, items: list[Value], position: ir.Atom) -> Value:
    def arm(index: int, item: Value) -> tuple[ir.Atom, Callable[[], Value]]:
        return c.compare("eq", position, index), lambda: item

    if not items:
        raise c.stop()
    return c.cases(*(arm(index, item) for index, item in enumerate(items)))


def _items(c: Context, value: Value) -> Indexed:
    return ir.word(len(value.parts)), partial(_chosen, c, value.parts)


rule(intrinsics.iterate, ty.Tuple)(lambda c, value: ByIndex.over(_items, value))


@rule(operator.getitem, ty.Tuple, ty.Whole)
def item(c: Context, value: Value, given: Value) -> Value:
    items, index = value.parts, c.as_index(given)
    number = index.known
    if isinstance(number, int) and -len(items) <= number < len(items):
        return items[number]
    if isinstance(number, int):
        raise c.fail(_NO_ITEM)
    return _chosen(c, items, checked_position(c, index, ir.word(len(items)), _NO_ITEM))


@rule(operator.getitem, ty.Tuple, Slice)
def part(c: Context, value: Value, cut: Value) -> Value | None:
    ends = [each.known for each in cut.parts]
    numbers = [each for each in ends if isinstance(each, int | None)]
    return ty.Tuple.of(value.parts[slice(*numbers)]) if len(numbers) == 3 and ends[2] != 0 else None


@rule(intrinsics.call_with, ty.Type, ty.Tuple, ty.Type)
def call_with(c: Context, function: Value, arguments: Value, keywords: Value) -> Value | None:
    return c.call(function, arguments.parts) if keywords.type == ty.NONE else None


@rule(intrinsics.call_with, ty.Known | ty.Method, ty.Type, ty.Known, fallback=True)
def call_with_any_number(c: Context, function: Value, items: Value, named: Value) -> Value | None:
    """A list or tuple of unknown length is likely to have an item for each parameter."""
    is_bound = isinstance(function.type, ty.Method)
    target = (function.parts[0] if is_bound else function).known
    if not isinstance(target, FunctionType) or named.type != ty.NONE:
        return None
    need(items.type.cls in (list, tuple) and not isinstance(items.type, ty.Known))
    count = target.__code__.co_argcount - is_bound
    need(0 <= count <= ty.LONGEST_TUPLE)
    return c.either(
        c.compare("eq", c.apply(len, items).atom, count),
        lambda: c.call(function, _items_at(c, items, range(count))),
        lambda: c.delegate(intrinsics.call_with, function, items, named),
        likely=True,
    )


def _is_one_object(given: ty.Type) -> bool:
    return given.kinds == ("ref",) or (isinstance(given, ty.Union) and "ref" in given.kinds)


def _tokens_in(value: Value) -> list[ir.Atom]:
    """Those of its members. That of a member which it does not hold is no NaN."""
    members = value.parts if isinstance(value.type, ty.Union) else [value]
    return [token for each in members for token in each.tokens]


def is_equal(c: Context, left: Value, right: Value) -> Value:
    """As a container compares its items: an object is equal to itself, whatever it says."""

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, left, right))

    def by_object() -> Value:
        with c.guessed_wrong():
            return boolean(c.compare("eq", c.box(left), c.box(right)))

    ours, theirs = _tokens_in(left), _tokens_in(right)
    are_objects = [_is_one_object(each.type) for each in (left, right)]
    if all(are_objects):
        is_same = c.apply(operator.is_, left, right).atom
    elif any(are_objects):
        has_nan = c.any_of(*(c.compare("uno", each, each) for each in (*ours, *theirs)))
        is_same = c.either(has_nan, by_object, lambda: boolean(False), likely=False).atom
    else:
        is_same = c.any_of(*(c.is_one_nan(first, second) for first in ours for second in theirs))
    if isinstance(left.type, ty.Float) and isinstance(right.type, ty.Float):
        return boolean(c.any_of(by_value().atom, is_same))
    return c.either(is_same, lambda: boolean(True), by_value)


@rule(operator.contains, ty.Tuple, ty.Type)
def contains(c: Context, value: Value, wanted: Value) -> Value:
    def among(items: list[Value]) -> Value:
        if not items:
            return boolean(False)
        is_first = is_equal(c, items[0], wanted).atom
        return c.either(is_first, lambda: boolean(True), lambda: among(items[1:]))

    wanted = c.shared(wanted)
    return among(value.parts)


@rule(operator.contains, ty.Known, ty.Whole)
def contains_int(c: Context, value: Value, wanted: Value) -> Value:
    """For `n in {1, 2, 3}`, whose set is a constant."""
    items = tuple(value.known) if type(value.known) is frozenset else ()
    need(len(items) <= ty.LONGEST_TUPLE and set(map(type, items)) == {int})
    return contains(c, constant(items), wanted)


@rule.for_each(COMPARISONS, ty.Tuple, ty.Tuple)
def compare(function: Callable[[int, int], bool], c: Context, left: Value, right: Value) -> Value:
    """The first items that differ decide, and failing that the lengths."""
    if not (left.parts and right.parts):
        return boolean(function(len(left.parts), len(right.parts)))
    (first, *lefts), (second, *rights) = left.parts, right.parts

    def decide() -> Value:
        if function in (operator.eq, operator.ne):
            return boolean(function is operator.ne)
        return c.apply(function, first, second)

    rest = partial(compare, function, c, ty.Tuple.of(lefts), ty.Tuple.of(rights))
    return c.either(is_equal(c, first, second).atom, rest, decide)


def _count_in(count: Value) -> int:
    need(isinstance(count.known, int) and count.bounds.high <= ty.LONGEST_TUPLE)
    return count.bounds.high


def _items_at(c: Context, items: Value, positions: range) -> list[Value]:
    return [c.apply(operator.getitem, items, position) for position in positions]


@rule(intrinsics.unpack, ty.Tuple, ty.Whole)
def unpack_as_it_is(c: Context, value: Value, count: Value) -> Value | None:
    return value if len(value.parts) == count.known else None


@rule(intrinsics.unpack, ty.Type, ty.Int, fallback=True)
def unpack(c: Context, items: Value, given: Value) -> Value:
    """`a, b = items`, for anything but a tuple of the right length."""
    need(not isinstance(items.type, ty.Union))
    count = _count_in(given)
    unpacker = intrinsics.unpacker(count, None)
    if ty.is_lazy(items):
        items = c.apply(list_methods.first_few, c.apply(list), items, count + 1)
        unpacker = _as_iterator(count)
    if items.type.cls in (list, str):
        c.check(c.compare("eq", c.apply(len, items).atom, count), unpacker, c.box(items))
        return ty.Tuple.of(_items_at(c, items, range(count)))
    if ty.is_unknown(items.type) and not c.has_guessed_wrong:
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
def unpack_starred(c: Context, items: Value, first: Value, last: Value) -> Value:
    before, after = _count_in(first), _count_in(last)
    has_items = isinstance(items.type, Collection | ty.Tuple) or items.type.cls is str
    need(has_items or ty.is_lazy(items))
    listed = items if isinstance(items.type, List) else c.apply(list, items)
    is_enough = c.compare("sge", c.apply(len, listed).atom, before + after)
    c.check(is_enough, intrinsics.unpacker(before + 1 + after, before), c.box(listed))
    start, end = _items_at(c, listed, range(before)), _items_at(c, listed, range(-after, 0))
    cut = Slice.of(map(constant, (before, -after or None, None)))
    return ty.Tuple.of([*start, c.apply(operator.getitem, listed, cut), *end])
