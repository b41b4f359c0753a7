"""Tuples in registers, and slices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType, NoneType

from packed._compiler.frontend import idioms, intrinsics
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import LONGEST_TUPLE, Context, constant, folder, known
from packed._compiler.infer.table import rule, rule_for_each
from packed._compiler.infer.values.functions import Method
from packed._compiler.infer.values.lattice import (
    NONE,
    Composite,
    Known,
    Type,
    Union,
    Value,
    is_guess,
)
from packed._compiler.infer.values.scalars import FLOAT, I64, Tuple, boolean, integer
from packed._compiler.ir.nodes import Atom, Literal
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.numbers.integers import (
    COMPARISONS,
    Whole,
    as_index,
    bounds,
    with_in_place,
)


class Slice(Composite):
    """Its parts are the start, the stop and the step."""

    cls = slice

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(slice, *value.parts)


@folder
def constant_slice(value: object) -> Value | None:
    """From Python 3.14 on, a function's constants include slices."""
    if type(value) is not slice:
        return None
    ends = value.start, value.stop, value.step
    return Slice.of(map(constant, ends)) if all(type(e) in (int, NoneType) for e in ends) else None


@rule(slice, Type, Type)
@rule(slice, Type, Type, Type)
def make_slice(c: Context, start: Value, stop: Value, step: Value = Value(NONE)) -> Value:  # noqa: B008
    return Slice.of(map(c.shared, (start, stop, step)))


@rule_for_each([operator.getitem, operator.setitem], Type, Slice, ..., first=True)
def with_likely_ends(
    function: object, c: Context, whole: Value, cut: Value, *stored: Value
) -> Value | None:
    """An end that was read from a list is a guess, and the forms for slices need an int."""
    ends = cut.parts
    at = next((at for at, end in enumerate(ends) if is_guess(end.type)), None)
    if at is None or c.has_guessed_wrong or whole.type.cls not in (list, str, bytes):
        return None
    return c.split(
        ends[at],
        lambda end: c.apply(function, whole, Slice.of([*ends[:at], end, *ends[at + 1 :]]), *stored),
    )


def ends_of(c: Context, given: list[Value], step: int = 1) -> list[Atom] | None:
    """A start and a stop, either of which may be None or left out."""
    ends: list[Atom] = [word(0), word(I64.high)] if step > 0 else [word(I64.high), word(I64.low)]
    for at, end in enumerate(given):
        if isinstance(end.type, Whole):
            ends[at] = as_index(c, end).atom
        elif end.type != NONE:
            return None
    return ends


def simple_ends(c: Context, cut: Value) -> list[Atom] | None:
    """Those of a slice whose step is 1."""
    is_simple = isinstance(cut.type, Slice) and known(cut.parts[2]) in (None, 1)
    return ends_of(c, cut.parts[:2]) if is_simple else None


@rule(intrinsics.build_tuple, ...)
def build_tuple(c: Context, *items: Value) -> Value | None:
    return Tuple.of(map(c.shared, items)) if len(items) <= LONGEST_TUPLE else None


rule(tuple, Tuple)(lambda c, value: value)
rule(len, Tuple)(lambda c, value: integer(len(value.parts)))
rule(operator.truth, Tuple)(lambda c, value: boolean(bool(value.parts)))
for _function in with_in_place("add"):
    rule(_function, Tuple, Tuple)(lambda c, left, right: build_tuple(c, *left.parts, *right.parts))
rule(idioms.with_item, Tuple, Type)(lambda c, start, item: build_tuple(c, *start.parts, item))


@rule(idioms.with_item, Type, Type, fallback=True)
def with_item(c: Context, start: Value, item: Value) -> Value:
    return c.apply(idioms.with_items, start, Tuple.of([c.shared(item)]))


@rule(idioms.with_items, Type, Type)
def with_items(c: Context, start: Value, items: Value) -> Value | None:
    if isinstance(start.type, Union) or isinstance(items.type, Union):
        return None
    if isinstance(start.type, Tuple) and isinstance(items.type, Tuple):
        return build_tuple(c, *start.parts, *items.parts)
    gathered = c.apply(list, start)
    c.apply(list.extend, gathered, items)
    return c.apply(tuple, gathered)


def from_start(c: Context, index: Value, length: Atom) -> Atom:
    """An index that may count from the end. It is in range if, unsigned, it is below `length`."""
    if bounds(index).low >= 0:
        return index.atom
    is_negative = c.compare("slt", index.atom, 0)
    return c.select(is_negative, c.binary("add", index.atom, length), index.atom)


def checked_position(c: Context, index: Value, length: Atom, failure: object, *given: Atom) -> Atom:
    """An index from the start. If it is out of range, `failure` is called, and must raise."""
    position = from_start(c, as_index(c, index), length)
    c.check(c.compare("ult", position, length), failure, *given)
    return position


def _chosen(c: Context, items: list[Value], position: Atom) -> Value:
    def arm(index: int, item: Value) -> tuple[Atom, Callable[[], Value]]:
        return c.compare("eq", position, index), lambda: item

    if not items:
        raise c.stop()
    return c.cases(*(arm(index, item) for index, item in enumerate(items)))


def _items(c: Context, value: Value) -> Indexed:
    return word(len(value.parts)), partial(_chosen, c, value.parts)


rule(intrinsics.iterate, Tuple)(lambda c, value: ByIndex.over(_items, value))


@rule(operator.getitem, Tuple, Whole)
def item(c: Context, value: Value, given: Value) -> Value:
    items, index = value.parts, as_index(c, given)
    number = known(index)
    if isinstance(number, int) and -len(items) <= number < len(items):
        return items[number]
    out_of_range = operator.getitem, address_of(()), word(0)
    if isinstance(number, int):
        raise c.fail(*out_of_range)
    return _chosen(c, items, checked_position(c, index, word(len(items)), *out_of_range))


@rule(operator.getitem, Tuple, Slice)
def part(c: Context, value: Value, cut: Value) -> Value | None:
    ends = [known(each) for each in cut.parts]
    numbers = [each for each in ends if isinstance(each, int | None)]
    return Tuple.of(value.parts[slice(*numbers)]) if len(numbers) == 3 and ends[2] != 0 else None


@rule(intrinsics.unpack, Tuple, Whole)
def unpack(c: Context, value: Value, count: Value) -> Value | None:
    return value if len(value.parts) == known(count) else None


@rule(intrinsics.call_with, Type, Tuple, Type)
def call_with(c: Context, function: Value, arguments: Value, keywords: Value) -> Value | None:
    return c.call(function, arguments.parts) if keywords.type == NONE else None


@rule(intrinsics.call_with, Known | Method, Type, Known, fallback=True)
def call_with_any_number(
    c: Context, function: Value, arguments: Value, keywords: Value
) -> Value | None:
    """A list or tuple of unknown length is likely to have an item for each parameter."""
    is_bound = isinstance(function.type, Method)
    target = known(function.parts[0] if is_bound else function)
    if not isinstance(target, FunctionType) or keywords.type != NONE:
        return None
    if arguments.type.cls not in (list, tuple) or isinstance(arguments.type, Known):
        return None
    count = target.__code__.co_argcount - is_bound
    if not 0 <= count <= LONGEST_TUPLE:
        return None

    def directly() -> Value:
        items = [c.apply(operator.getitem, arguments, integer(n)) for n in range(count)]
        return c.call(function, items)

    def slowly() -> Value:
        given = [function, arguments, keywords]
        return c.through_python(constant(intrinsics.call_with), given, {}, is_fast=True)

    fits = c.compare("eq", c.apply(len, arguments).atom, count)
    return c.either(fits, directly, slowly, likely=True)


def _is_one_float(first: Atom, second: Atom) -> bool:
    """Whether both stand for the same object, which matters for a NaN."""
    if isinstance(first, Literal) and isinstance(second, Literal):
        return first.value is second.value
    return first is second


def _is_one_object(given: Type) -> bool:
    return given.kinds == ("ref",) or (isinstance(given, Union) and "ref" in given.kinds)


def is_equal(c: Context, left: Value, right: Value) -> Value:
    """As a container compares its items: an object is equal to itself, whatever it says."""

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, left, right))

    if left.type == right.type == FLOAT and _is_one_float(left.atom, right.atom):
        return boolean(True)
    if not (_is_one_object(left.type) and _is_one_object(right.type)):
        return by_value()
    return c.either(c.apply(operator.is_, left, right).atom, lambda: boolean(True), by_value)


@rule(operator.contains, Tuple, Type)
def contains(c: Context, value: Value, wanted: Value) -> Value:
    def among(items: list[Value]) -> Value:
        if not items:
            return boolean(False)
        is_first = is_equal(c, items[0], wanted).atom
        return c.either(is_first, lambda: boolean(True), lambda: among(items[1:]))

    wanted = c.shared(wanted)
    return among(value.parts)


def compare_items(
    function: Callable[[int, int], bool], c: Context, left: list[Value], right: list[Value]
) -> Value:
    """The first items that differ decide, and failing that the lengths."""
    if not (left and right):
        return boolean(function(len(left), len(right)))

    def decide() -> Value:
        if function in (operator.eq, operator.ne):
            return boolean(function is operator.ne)
        return c.apply(function, left[0], right[0])

    rest = partial(compare_items, function, c, left[1:], right[1:])
    return c.either(is_equal(c, left[0], right[0]).atom, rest, decide)


@rule_for_each(COMPARISONS, Tuple, Tuple)
def compare(function: Callable[[int, int], bool], c: Context, left: Value, right: Value) -> Value:
    return compare_items(function, c, left.parts, right.parts)
