"""Tuples in registers, and slices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType, NoneType

from packed._compiler import ir
from packed._compiler.frontend import idioms, intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, rule, ty
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.numbers.integers import COMPARISONS, as_index, with_in_place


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


@rule(slice, ty.Type, ty.Type)
@rule(slice, ty.Type, ty.Type, ty.Type)
def make_slice(c: Context, start: Value, stop: Value, step: Value = Value(ty.NONE)) -> Value:  # noqa: B008
    return Slice.of(map(c.shared, (start, stop, step)))


@rule.for_each([operator.getitem, operator.setitem], ty.Type, Slice, ..., first=True)
def with_likely_ends(
    function: object, c: Context, whole: Value, cut: Value, *stored: Value
) -> Value | None:
    """An end that was read from a list is a guess, and the forms for slices need an int."""
    ends = cut.parts
    at = next((at for at, end in enumerate(ends) if end.type.is_guess), None)
    if at is None or c.has_guessed_wrong or whole.type.cls not in (list, str, bytes):
        return None
    return c.split(
        ends[at],
        lambda end: c.apply(function, whole, Slice.of([*ends[:at], end, *ends[at + 1 :]]), *stored),
    )


def ends_of(c: Context, given: list[Value], step: int = 1) -> list[ir.Atom] | None:
    """A start and a stop, either of which may be None or left out."""
    ends: list[ir.Atom] = (
        [ir.word(0), ir.word(ty.I64.high)]
        if step > 0
        else [ir.word(ty.I64.high), ir.word(ty.I64.low)]
    )
    for at, end in enumerate(given):
        if isinstance(end.type, ty.Whole):
            ends[at] = as_index(c, end).atom
        elif end.type != ty.NONE:
            return None
    return ends


def simple_ends(c: Context, cut: Value) -> list[ir.Atom] | None:
    """Those of a slice whose step is 1."""
    is_simple = isinstance(cut.type, Slice) and cut.parts[2].known in (None, 1)
    return ends_of(c, cut.parts[:2]) if is_simple else None


@rule(intrinsics.build_tuple, ...)
def build_tuple(c: Context, *items: Value) -> Value | None:
    return ty.Tuple.of(map(c.shared, items)) if len(items) <= ty.LONGEST_TUPLE else None


rule(tuple, ty.Tuple)(lambda c, value: value)
rule(len, ty.Tuple)(lambda c, value: integer(len(value.parts)))
rule(operator.truth, ty.Tuple)(lambda c, value: boolean(bool(value.parts)))
for _function in with_in_place("add"):
    rule(_function, ty.Tuple, ty.Tuple)(
        lambda c, left, right: build_tuple(c, *left.parts, *right.parts)
    )
rule(idioms.with_item, ty.Tuple, ty.Type)(lambda c, start, item: build_tuple(c, *start.parts, item))


@rule(idioms.with_item, ty.Type, ty.Type, fallback=True)
def with_item(c: Context, start: Value, item: Value) -> Value:
    return c.apply(idioms.with_items, start, ty.Tuple.of([c.shared(item)]))


@rule(idioms.with_items, ty.Type, ty.Type)
def with_items(c: Context, start: Value, items: Value) -> Value | None:
    if isinstance(start.type, ty.Union) or isinstance(items.type, ty.Union):
        return None
    if isinstance(start.type, ty.Tuple) and isinstance(items.type, ty.Tuple):
        return build_tuple(c, *start.parts, *items.parts)
    gathered = c.apply(list, start)
    c.apply(list.extend, gathered, items)
    return c.apply(tuple, gathered)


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
    position = from_start(c, as_index(c, index), length)
    c.check(c.compare("ult", position, length), failure, *given)
    return position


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
    items, index = value.parts, as_index(c, given)
    number = index.known
    if isinstance(number, int) and -len(items) <= number < len(items):
        return items[number]
    out_of_range = operator.getitem, ir.address_of(()), ir.word(0)
    if isinstance(number, int):
        raise c.fail(*out_of_range)
    return _chosen(c, items, checked_position(c, index, ir.word(len(items)), *out_of_range))


@rule(operator.getitem, ty.Tuple, Slice)
def part(c: Context, value: Value, cut: Value) -> Value | None:
    ends = [each.known for each in cut.parts]
    numbers = [each for each in ends if isinstance(each, int | None)]
    return ty.Tuple.of(value.parts[slice(*numbers)]) if len(numbers) == 3 and ends[2] != 0 else None


@rule(intrinsics.unpack, ty.Tuple, ty.Whole)
def unpack(c: Context, value: Value, count: Value) -> Value | None:
    return value if len(value.parts) == count.known else None


@rule(intrinsics.call_with, ty.Type, ty.Tuple, ty.Type)
def call_with(c: Context, function: Value, arguments: Value, keywords: Value) -> Value | None:
    return c.call(function, arguments.parts) if keywords.type == ty.NONE else None


@rule(intrinsics.call_with, ty.Known | ty.Method, ty.Type, ty.Known, fallback=True)
def call_with_any_number(
    c: Context, function: Value, arguments: Value, keywords: Value
) -> Value | None:
    """A list or tuple of unknown length is likely to have an item for each parameter."""
    is_bound = isinstance(function.type, ty.Method)
    target = (function.parts[0] if is_bound else function).known
    if not isinstance(target, FunctionType) or keywords.type != ty.NONE:
        return None
    if arguments.type.cls not in (list, tuple) or isinstance(arguments.type, ty.Known):
        return None
    count = target.__code__.co_argcount - is_bound
    if not 0 <= count <= ty.LONGEST_TUPLE:
        return None

    def directly() -> Value:
        items = [c.apply(operator.getitem, arguments, n) for n in range(count)]
        return c.call(function, items)

    def slowly() -> Value:
        given = [function, arguments, keywords]
        return c.delegate(intrinsics.call_with, *given)

    fits = c.compare("eq", c.apply(len, arguments).atom, count)
    return c.either(fits, directly, slowly, likely=True)


def _is_one_float(first: ir.Atom, second: ir.Atom) -> bool:
    """Whether both stand for the same object, which matters for a NaN."""
    if isinstance(first, ir.Literal) and isinstance(second, ir.Literal):
        return first.value is second.value
    return first is second


def _is_one_object(given: ty.Type) -> bool:
    return given.kinds == ("ref",) or (isinstance(given, ty.Union) and "ref" in given.kinds)


def is_equal(c: Context, left: Value, right: Value) -> Value:
    """As a container compares its items: an object is equal to itself, whatever it says."""

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, left, right))

    if left.type == right.type == ty.FLOAT and _is_one_float(left.atom, right.atom):
        return boolean(True)
    if not (_is_one_object(left.type) and _is_one_object(right.type)):
        return by_value()
    return c.either(c.apply(operator.is_, left, right).atom, lambda: boolean(True), by_value)


@rule(operator.contains, ty.Tuple, ty.Type)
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


@rule.for_each(COMPARISONS, ty.Tuple, ty.Tuple)
def compare(function: Callable[[int, int], bool], c: Context, left: Value, right: Value) -> Value:
    return compare_items(function, c, left.parts, right.parts)
