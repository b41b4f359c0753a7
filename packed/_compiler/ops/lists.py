"""Python's own lists, read and written in place; sorting them; and `heapq`."""

from __future__ import annotations

import heapq
import operator
from functools import partial
from types import BuiltinFunctionType, MethodDescriptorType

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.frontend.idioms import repeated
from packed._compiler.infer import Arguments, Context, Keywords, Value, constant, need, rule, ty
from packed._compiler.infer.assumptions import find_in_class
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.program import suits_version
from packed._compiler.ops import collections, tuples
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.builtin_iterators import ByIndex, Indexed
from packed._compiler.ops.builtins import is_opaque
from packed._compiler.ops.collections import Collection, List, exactly, guess_at, made, note
from packed._compiler.ops.tuples import Slice, checked_position, ends_of, from_start, simple_ends
from packed._compiler.stdlib import heaps, iterables, list_methods
from packed._platform import HAS_GIL

_FEW_ITEMS = 4
_SIFTS: dict[object, str] = {heaps.rise: "rise_in_heap", heaps.sink: "sink_in_heap"}
_COUNT = ir.Access(ir.Region.COUNT)
_LENGTH = ir.Access(ir.Region.OBJECT, "length", (ty.LENGTH.low, ty.LENGTH.high))
_ITEMS = ir.Access(ir.Region.OBJECT, "items")
# Calls that raise what an index that is out of range does.
_NO_ITEM, _NO_SLOT = partial(operator.getitem, [], 0), partial(operator.setitem, [], 0, None)


def _length_of(c: Context, value: Value) -> ir.Atom:
    return c.load("i64", value.atom, "PyVarObject.ob_size", _LENGTH)


def _slot_at(c: Context, value: Value, position: ir.Atom) -> ir.Atom:
    return c.element(c.load("ptr", value.atom, "PyListObject.ob_item", _ITEMS), position, 8)


def _object_at(c: Context, value: Value, position: ir.Atom) -> ir.Atom:
    if not HAS_GIL:
        return c.routine("list_item", value.atom, position)
    return c.borrow(_slot_at(c, value, position), 0, ir.OBJECT)


def _items(c: Context, value: Value) -> Indexed:
    return _length_of(c, value), lambda at: c.guess(_object_at(c, value, at), guess_at(c, value))


tuples.add_indexing(List, _items, _NO_ITEM)
rule(reversed, List)(partial(ByIndex.backwards_over, _items))


@rule(suits_version, List)
def test_first_item(c: Context, value: Value, mismatch: ir.Block) -> None:
    """Code for a list of ints would guess wrong at every float, and the other way round.

    A sample includes the first item, so the version that is compiled instead passes this test.
    """
    likely = value.type_as(List).guesses[collections.ITEM]
    other = isinstance(likely, ty.Int | ty.Float) and {int: float, float: int}.get(likely.cls)
    if not HAS_GIL or not (other or isinstance(likely, List)):
        return

    def test() -> None:
        first = _object_at(c, value, ir.word(0))
        if other:
            c.leave_unless(c.negated(c.has_class(first, other)), mismatch)
        elif likely:
            row = Value(likely, first)
            c.when(c.has_class(first, list), partial(test_first_item, c, row, mismatch))

    c.when(c.nonzero(_length_of(c, value)), test)


@rule(intrinsics.build_list, ...)
@rule(list)
def build_list(c: Context, *items: Value) -> Value:
    few = items[:_FEW_ITEMS]
    result = made(c, list, c.routine("short_list", *few), *(item.type for item in few))
    for item in items[_FEW_ITEMS:]:
        append(c, result, item)
    return result


@rule(repeated, ty.Type, ty.Type)
def repeat(c: Context, item: Value, count: Value) -> Value:
    def times(number: Value) -> Value:
        if not (isinstance(number.type, ty.Int) and number.atom.kind == "i64"):
            return c.apply(operator.mul, build_list(c, item), number)
        return made(c, list, c.routine("repeated_list", item, number), item.type)

    return c.split(count, times)


@rule(list.append, List, ty.Type)
def append(c: Context, value: Value, item: Value) -> Value:
    note(c, value, item.type)
    c.routine("append_to_list", value.atom, item)
    return Value(ty.NONE)


@rule(list.extend, List, ty.Type)
def extend(c: Context, value: Value, items: Value) -> Value:
    need(not isinstance(items.type, ty.Union))
    if isinstance(items.type, Collection):
        note(c, value, guess_at(c, items))
    if collections.is_ready(items):
        c.delegate(list.extend, value, items)
        return Value(ty.NONE)
    return c.apply(iterables.add_each, list.append, value, items)


@rule(operator.iadd, List, ty.Type)
def extended(c: Context, value: Value, items: Value) -> Value:
    need(items.type.cls in (list, tuple) or items.type.is_linear)  # or its __radd__ may come first
    c.apply(list.extend, value, items)
    return value


@rule(list, ty.Type)
def copy(c: Context, items: Value) -> Value:
    if collections.is_ready(items):
        return made(c, list, c.delegate(list, items).atom, items)
    result = build_list(c)
    c.apply(list.extend, result, items)
    return result


@rule(call_class)
def construct_subclass(c: Context, cls: type, arguments: Arguments, keywords: Keywords) -> Value:
    need(isinstance(collections.collection_class(cls), collections.ListSubclass))
    need(not keywords and len(arguments) < 2 and c.keeps_its_instances(cls))
    need(collections.acts_as_list(c, cls, "__new__", "__init__"))
    need(is_built_in(c, type(cls), "__call__"))
    result = made(c, cls, c.routine("list_of_class", cls))
    for source in arguments:
        c.apply(list.extend, result, source)
    return result


@rule(operator.getitem, exactly(list), Slice, first=True)
def sublist(c: Context, value: Value, cut: Value) -> Value | None:
    step = 1 if cut.parts[2].type == ty.NONE else cut.parts[2].known
    if not (isinstance(step, int) and 0 < abs(step) <= ty.LENGTH.high and (HAS_GIL or step == 1)):
        return None
    ends = need(ends_of(c, cut.parts[:2], step))
    return made(c, list, c.routine("sublist", value.atom, *ends, step), value)


@rule(operator.add, exactly(list), exactly(list), first=True)
def joined(c: Context, left: Value, right: Value) -> Value:
    need(HAS_GIL)
    return made(c, list, c.routine("joined_lists", left.atom, right.atom), left, right)


@rule(operator.setitem, exactly(list), Slice, exactly(list))
def replace_sublist(c: Context, value: Value, cut: Value, items: Value) -> Value:
    ends = need(simple_ends(c, cut) if HAS_GIL else None)
    note(c, value, guess_at(c, items))
    c.routine("replace_sublist", value.atom, *ends, items.atom)
    return Value(ty.NONE)


def can_overwrite(number: Value) -> bool:
    """A literal is stored as the very object, which costs nothing to make."""
    is_computed = isinstance(number.type, ty.Float) and not isinstance(number.atom, ir.Literal)
    return is_computed and bool(ir.from_runtime("INLINE_COUNT_BITS"))  # none without a GIL


def overwrite_float(
    c: Context, holder: Value, old: ir.Atom, number: Value, otherwise: ir.Block
) -> Value:
    """Reuses what is to be replaced, if that is a float to which nothing else refers.

    Whatever else holds that float has a count of it by now, as the other arm may free it.
    """
    count = c.load(f"i{ir.from_runtime('INLINE_COUNT_BITS')}", old, 0, _COUNT)
    is_spare = c.all_of(c.compare("eq", count, 1), c.has_class(old, float))
    is_number = c.compare("ord", number.atom, number.atom)  # a NaN must be its own object
    c.leave_unless(c.all_of(is_spare, is_number), otherwise)
    c.store(ty.FLOAT.convert(c, number).atom, old, "PyFloatObject.ob_fval", ir.FLOAT_VALUE)
    c.do("keep", holder.atom)
    return Value(ty.NONE)


@rule(operator.setitem, List, ty.Whole, ty.Float | ty.Union)
def assign_float(c: Context, value: Value, index: Value, number: Value) -> Value:
    if isinstance(number.type, ty.Union):
        need(any(isinstance(member, ty.Float) for member in number.type.parts))
        return c.split(number, partial(c.apply, operator.setitem, value, index))
    need(can_overwrite(number))

    def reuse(otherwise: ir.Block) -> Value:
        length = _length_of(c, value)
        position = from_start(c, c.as_index(index), length)
        c.leave_unless(c.compare("ult", position, length), otherwise)
        old = c.load("ptr", _slot_at(c, value, position), 0, ir.OBJECT)
        return overwrite_float(c, value, old, number, otherwise)

    return c.or_else(reuse, partial(assign, c, value, index, number))


@rule(operator.setitem, List, ty.Whole, ty.Type)
def assign(c: Context, value: Value, index: Value, item: Value) -> Value:
    note(c, value, item.type)
    need(HAS_GIL)
    boxed = c.box(item)
    slot = _slot_at(c, value, checked_position(c, index, _length_of(c, value), _NO_SLOT))
    old = c.load("ptr", slot, 0, ir.OBJECT)

    def replace() -> Value:
        c.store(c.give_up(boxed), slot, 0, ir.OBJECT)
        c.emit("adopt", "ref", old)
        return Value(ty.NONE)

    # A flag is often set again, and each change of its one count waits for the one before.
    is_flag = item.type.cls is bool and ir.from_runtime("INLINE_COUNT_BITS") == 64
    is_same = c.compare("eq", old, boxed) if is_flag else ir.FALSE
    return c.either(is_same, lambda: Value(ty.NONE), replace)


@rule(list.pop, List, ty.Whole, optional=1)
def pop(c: Context, value: Value, given: Value | None = None) -> Value:
    need(HAS_GIL)
    index = c.as_index(given or constant(-1))
    position = checked_position(c, index, _length_of(c, value), list.pop, value.atom, index.atom)
    return c.guess(c.routine("take_from_list", value.atom, position), guess_at(c, value))


@rule(list_methods.swap, List, ty.Whole, ty.Whole)
def swap(c: Context, value: Value, first: Value, second: Value) -> Value:
    """The objects themselves change places, so nothing is unboxed or counted."""
    need(HAS_GIL)
    length = _length_of(c, value)
    c.check(c.all_of(*(c.compare("ult", each.atom, length) for each in (first, second))), _NO_ITEM)
    slots = [_slot_at(c, value, each.atom) for each in (first, second)]
    held = [c.load("ptr", slot, 0, ir.OBJECT) for slot in slots]
    for slot, item in zip(slots, reversed(held), strict=True):
        c.store(item, slot, 0, ir.OBJECT)
    return Value(ty.NONE)


def _has_compiled_items(c: Context, value: Value) -> bool:
    """Whether comparing its items is likely to be quicker here than in CPython."""
    items = guess_at(c, value).members
    return not all(isinstance(each, ty.Object | Collection | ty.Closure) for each in items)


@rule.for_each([operator.contains, list.index, list.count, list.remove], List, ty.Type)
def search(function: BuiltinFunctionType, c: Context, value: Value, wanted: Value) -> Value:
    need(_has_compiled_items(c, value) and not is_opaque(wanted) and wanted.type.cls is not float)
    module = iterables if function is operator.contains else list_methods
    return c.apply(vars(module)[function.__name__], value, c.shared(wanted))


def _is_built_in(item: ty.Type) -> bool:
    """Whether CPython works on it without running any of the program's code."""
    if isinstance(item, ty.Tuple | ty.Union):
        return all(map(_is_built_in, item.parts))
    return item == ty.UNEXPECTED or getattr(item.cls, "__module__", None) == "builtins"


_SORT_COPY = partial(list.sort)  # of a list that its key cannot reach


@rule.for_each([list.sort, _SORT_COPY], List, keywords=True)
def sort(function: object, c: Context, value: Value, /, **keywords: Value) -> Value:
    key = keywords.get("key", Value(ty.NONE))
    if isinstance(key.known, BuiltinFunctionType | MethodDescriptorType | None):
        is_fast = all(_is_built_in(each) for each in guess_at(c, value).members)
        if is_fast or key.type == ty.NONE:
            c.through_python(constant(list.sort), [value], keywords, is_fast=is_fast)
            return Value(ty.NONE)
    need(not is_opaque(key) and keywords.keys() <= {"key", "reverse"})
    plain = list_methods.sort if function is list.sort else list_methods.sort_unshared
    reverse = c.split(keywords.get("reverse", constant(False)), partial(_direction, c))
    return c.apply(plain, value, key, reverse)


def _direction(c: Context, reverse: Value) -> Value:
    """CPython judges anything but a bool, before any key is computed."""
    return reverse if reverse.type.cls is bool else c.invoke_as(ty.BOOL, _is_reversed, reverse)


def _is_reversed(reverse: bool) -> bool:
    return sorted((False, True), reverse=reverse)[0]


@rule(sorted, ty.Type, keywords=True)
def sorted_copy(c: Context, items: Value, **keywords: Value) -> Value:
    result = copy(c, items)
    c.apply(_SORT_COPY, result, **keywords)
    return result


@rule.for_each([heapq.heappop, heapq.heapify], List)
@rule.for_each([heapq.heappush, heapq.heapreplace, heapq.heappushpop], List, ty.Type)
def on_heap(function: BuiltinFunctionType, c: Context, heap: Value, *item: Value) -> Value:
    for each in item:
        note(c, heap, each.type)
    if _has_compiled_items(c, heap):
        return c.apply(vars(heaps)[function.__name__], heap, *map(c.shared, item))
    return c.guess(c.delegate(function, heap, *item), ty.join(guess_at(c, heap), ty.NONE))


def _has_own_order(item: ty.Type) -> bool:
    """Whether it has a comparison that compiled code may make faster than CPython."""
    others = (cls for cls in item.classes if cls.__module__ != "builtins")
    return any(find_in_class(cls, "__lt__") is not vars(object)["__lt__"] for cls in others)


@rule.for_each(_SIFTS if HAS_GIL else (), List, ...)
def sift(function: object, c: Context, heap: Value, *positions: Value) -> Value:
    """C keeps a heap of tuples in order, and reads only the items that decide a comparison."""
    items = guess_at(c, heap)
    need(any(isinstance(each, ty.Tuple) for each in items.members))
    need(not any(map(_has_own_order, items.walk())))
    c.routine(_SIFTS[function], heap.atom, *(c.coerce(each, ty.I64) for each in positions))
    return Value(ty.NONE)
