"""Python's own lists, read and written in place; sorting them; and `heapq`."""

from __future__ import annotations

import heapq
import operator
from dataclasses import dataclass
from functools import partial
from types import BuiltinFunctionType, MethodDescriptorType

from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.repetition import repeated
from packed._compiler.infer.builder import NO_OBJECT, OBJECT, address_of, word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.functions import Closure
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import (
    NONE,
    UNEXPECTED,
    Object,
    Type,
    Union,
    Value,
    join,
    members_of,
)
from packed._compiler.infer.values.scalars import I64, LENGTH, Int, Tuple
from packed._compiler.ir.nodes import Access, Atom, Block, Effect, Region, Routine
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.collections import (
    Collection,
    List,
    by_python,
    guess_at,
    is_ready,
    made,
    note,
)
from packed._compiler.ops.numbers.integers import Whole, as_index
from packed._compiler.ops.tuples import from_start
from packed._compiler.stdlib import heaps, lists
from packed._platform import HAS_GIL

_GROWS = Effect.READS | Effect.WRITES | Effect.NEEDS_GIL | Effect.FAILS
_FEW_ITEMS = 4
_NEW = Routine("short_list", "ref", ("ref",) * _FEW_ITEMS, Effect.ANY)
_REPEATED = Routine("repeated_list", "ref", ("ref", "i64"), Effect.ANY)
_APPEND = Routine("append_to_list", "i32", ("ref", "ref"), _GROWS)
_ITEM = Routine("list_item", "ref", ("ref", "i64"), Effect.READS | Effect.NEEDS_GIL | Effect.FAILS)
_TAKE = Routine("take_from_list", "ref", ("ref", "i64"), _GROWS)
_LENGTH = Access(Region.OBJECT, "length", (LENGTH.low, LENGTH.high))
_ITEMS = Access(Region.OBJECT, "items")


def length_of(c: Context, value: Value) -> Atom:
    return c.load("i64", value.atom, "PyVarObject.ob_size", _LENGTH)


def slot_at(c: Context, value: Value, position: Atom) -> Atom:
    return c.element(c.load("ptr", value.atom, "PyListObject.ob_item", _ITEMS), position, 8)


def item_at(c: Context, value: Value, position: Atom) -> Value:
    if HAS_GIL:
        found: Atom = c.emit("borrow", "ref", c.load("ptr", slot_at(c, value, position), 0, OBJECT))
    else:
        found = c.routine(_ITEM, value.atom, position)
    return c.guess(found, guess_at(c, value))


@rule(intrinsics.build_list, ...)
@rule(list)
def build_list(c: Context, *items: Value) -> Value:
    first = [c.box(item) for item in items[:_FEW_ITEMS]]
    result = made(c, list, c.routine(_NEW, *first, *[NO_OBJECT] * (_FEW_ITEMS - len(first))))
    for item in items[:_FEW_ITEMS]:
        note(c, result, item.type)
    for item in items[_FEW_ITEMS:]:
        append(c, result, item)
    return result


@rule(repeated, Type, Type)
def repeat(c: Context, item: Value, count: Value) -> Value:
    def times(number: Value) -> Value:
        if not (isinstance(number.type, Int) and number.atom.kind == "i64"):
            return c.apply(operator.mul, build_list(c, item), number)
        result = made(c, list, c.routine(_REPEATED, c.box(item), number.atom))
        note(c, result, item.type)
        return result

    return c.split(count, times)


@rule(list.append, List, Type)
def append(c: Context, value: Value, item: Value) -> Value:
    note(c, value, item.type)
    c.routine(_APPEND, value.atom, c.box(item))
    return Value(NONE)


@rule(list.extend, List, Type)
def extend(c: Context, value: Value, items: Value) -> Value | None:
    if isinstance(items.type, Collection):
        note(c, value, guess_at(c, items))
    if isinstance(items.type, Union):
        return None
    if is_ready(items):
        by_python(c, list.extend, value, items)
        return Value(NONE)
    return c.apply(lists.extend, value, items)


@rule(operator.iadd, List, Type)
def extended(c: Context, value: Value, items: Value) -> Value | None:
    if items.type.cls not in (list, tuple) and not items.type.is_linear:
        return None  # its __radd__ may come first
    c.apply(list.extend, value, items)
    return value


@rule(list, Type)
def copy(c: Context, items: Value) -> Value:
    if is_ready(items):
        return made(c, list, by_python(c, list, items), items)
    result = build_list(c)
    c.apply(list.extend, result, items)
    return result


rule(len, List)(lambda c, value: Value(LENGTH, length_of(c, value)))


@rule(operator.getitem, List, Whole)
def item(c: Context, value: Value, given: Value) -> Value | None:
    index = as_index(c, given)
    if index is None:
        return None
    length = length_of(c, value)
    position = from_start(c, index, length)
    c.check(c.compare("ult", position, length), operator.getitem, address_of([]), word(0))
    return item_at(c, value, position)


def _out_of_range() -> None:
    raise IndexError("list index out of range")


def _no_such_slot() -> None:
    raise IndexError("list assignment index out of range")


@rule(operator.setitem, List, Whole, Type)
def assign(c: Context, value: Value, given: Value, item: Value) -> Value | None:
    index = as_index(c, given)
    note(c, value, item.type)
    if index is None or not HAS_GIL:
        return None
    boxed = c.box(item)
    length = length_of(c, value)
    position = from_start(c, index, length)
    c.check(c.compare("ult", position, length), _no_such_slot)
    slot = slot_at(c, value, position)
    old = c.load("ptr", slot, 0, OBJECT)
    c.store(c.emit("give", "ptr", boxed), slot, 0, OBJECT)
    c.emit("adopt", "ref", old)
    return Value(NONE)


@dataclass(frozen=True)
class ListIterator(Iterator):
    """Its parts are the list and the next index."""

    backwards: bool

    def box(self, c: Context, value: Value) -> Atom:
        return self.box_over(c, value.parts[0], self.backwards)

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        items, index = value.parts
        c.leave_unless(
            c.compare("ult" if self.backwards else "slt", index.atom, length_of(c, items)),
            exhausted,
        )
        after = Value(I64, c.binary("add", index.atom, -1 if self.backwards else 1, "nsw"))
        return item_at(c, items, index.atom), ListIterator.of([items, after], self.backwards)


@rule(intrinsics.iterate, List)
def iterate(c: Context, value: Value) -> Value:
    return ListIterator.of([value, Value(I64, word(0))], False)


@rule(reversed, List)
def iterate_backwards(c: Context, value: Value) -> Value | None:
    if not c.assumptions.holds("reversed stays"):
        return None
    return ListIterator.of([value, Value(I64, c.binary("sub", length_of(c, value), 1))], True)


@rule(list.pop, List)
@rule(list.pop, List, Whole)
def pop(c: Context, value: Value, given: Value | None = None) -> Value | None:
    index = as_index(c, given or constant(-1))
    if index is None or not HAS_GIL:
        return None
    length = length_of(c, value)
    position = from_start(c, index, length)
    c.check(c.compare("ult", position, length), list.pop, value.atom, index.atom)
    return c.guess(c.routine(_TAKE, value.atom, position), guess_at(c, value))


@rule(lists.swap, List, Whole, Whole)
def swap(c: Context, value: Value, first: Value, second: Value) -> Value | None:
    """The objects themselves change places, so nothing is unboxed or counted."""
    if not HAS_GIL:
        return None
    length = length_of(c, value)
    c.check(
        c.all_of(*(c.compare("ult", each.atom, length) for each in (first, second))), _out_of_range
    )
    slots = [slot_at(c, value, each.atom) for each in (first, second)]
    held = [c.load("ptr", slot, 0, OBJECT) for slot in slots]
    for slot, item in zip(slots, reversed(held), strict=True):
        c.store(item, slot, 0, OBJECT)
    return Value(NONE)


def _has_compiled_items(c: Context, value: Value) -> bool:
    """Whether comparing its items is likely to be quicker here than in CPython."""
    return any(
        not isinstance(each, Object | Collection | Closure)
        for each in members_of(guess_at(c, value))
    )


def _searching(plain: object, c: Context, value: Value, wanted: Value) -> Value | None:
    is_quicker = (
        _has_compiled_items(c, value) and not is_opaque(wanted) and wanted.type.cls is not float
    )
    return c.apply(plain, value, c.shared(wanted)) if is_quicker else None


rule(operator.contains, List, Type)(partial(_searching, lists.contains))
rule(list.index, List, Type)(partial(_searching, lists.index))
rule(list.count, List, Type)(partial(_searching, lists.count))
rule(list.remove, List, Type)(partial(_searching, lists.remove))


def _is_built_in(item: Type) -> bool:
    """Whether CPython works on it without running any of the program's code."""
    if isinstance(item, Tuple | Union):
        return all(map(_is_built_in, item.parts))
    return item == UNEXPECTED or getattr(item.cls, "__module__", None) == "builtins"


@rule(list.sort, List, keywords=True)
def sort(c: Context, value: Value, **keywords: Value) -> Value | None:
    key = keywords.get("key", Value(NONE))
    if isinstance(known(key), BuiltinFunctionType | MethodDescriptorType | None):
        is_fast = all(_is_built_in(each) for each in members_of(guess_at(c, value)))
        if is_fast or key.type == NONE:
            c.through_python(constant(list.sort), [value], keywords, is_fast=is_fast)
            return Value(NONE)
    if is_opaque(key) or keywords.keys() - {"key", "reverse"}:
        return None
    return c.apply(lists.sort, value, key, keywords.get("reverse", constant(False)))


@rule(lists.sort_by, ...)
def sort_by(c: Context, *arguments: Value) -> Value:
    by_python(c, lists.sort_by, *arguments)
    return Value(NONE)


@rule(sorted, Type, keywords=True)
def sorted_copy(c: Context, items: Value, **keywords: Value) -> Value:
    result = copy(c, items)
    c.apply(list.sort, result, **keywords)
    return result


def _heap(function: object, plain: object, c: Context, heap: Value, *item: Value) -> Value:
    for each in item:
        note(c, heap, each.type)
    if _has_compiled_items(c, heap):
        return c.apply(plain, heap, *map(c.shared, item))
    return c.guess(by_python(c, function, heap, *item), join(guess_at(c, heap), NONE))


rule(heapq.heappush, List, Type)(partial(_heap, heapq.heappush, heaps.push))
rule(heapq.heappop, List)(partial(_heap, heapq.heappop, heaps.pop))
rule(heapq.heapify, List)(partial(_heap, heapq.heapify, heaps.heapify))
rule(heapq.heapreplace, List, Type)(partial(_heap, heapq.heapreplace, heaps.replace))
rule(heapq.heappushpop, List, Type)(partial(_heap, heapq.heappushpop, heaps.push_pop))
