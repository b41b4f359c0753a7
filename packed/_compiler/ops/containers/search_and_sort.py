"""Searching, selecting, sorting and heaps. The loops are in `stdlib/containers.py`."""

from __future__ import annotations

import operator
from types import FunctionType
from typing import NoReturn

from packed import _core
from packed._columns.stored_layout import make_field
from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, constant, need, rule, ty
from packed._compiler.ops.containers.bulk_methods import for_effect, type_of_copy
from packed._compiler.ops.containers.elements import as_element, exchange, is_editable
from packed._compiler.ops.containers.pool_methods import PoolType, rows_of
from packed._compiler.ops.storage import runs
from packed._compiler.ops.storage.places import Stored, is_place_of
from packed._compiler.ops.storage.runs import Vector, element_in, is_readable, is_sequence, open_run
from packed._compiler.ops.tuples import is_equal
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.stdlib import containers
from packed._containers import ordering
from packed._containers.pools import Pool
from packed._containers.sequences import Array
from packed._core import Container
from packed._records.comparing import ORDERINGS
from packed._schema.paths import leaves

_FEW = 32  # numbers, which are sorted by insertion sooner than the core could be called
_FALSE, _NONE = boolean(False), Value(ty.NONE)
_SEARCHES: dict[object, object] = {
    operator.contains: containers.contains,
    Array.count: containers.count,
    Array.remove: containers.remove,
    Array.index: containers.index,
}
# The core's last step of each method, once it has a mask or an order.
_LAST_STEPS: dict[object, object] = {
    Array.keep: Container._keep,
    Array.sort: Container._permute,
    Pool.keep: _core.Pool._keep,
    Pool.sort: _core.Pool._permute,
}


@rule.for_each((Container._identity, Container._permute, ordering.refine_by_columns), ...)
@rule.for_each((ordering.snapshot, ordering.check_unchanged, ordering.refine), ...)
def in_bulk(function: object, c: Context, *arguments: Value) -> Value:
    """A call whose loop is the core's."""
    return c.delegate(function, *arguments)


@rule(Container._stamp, is_sequence)
def stamp(c: Context, sequence: Value) -> Value:
    run = open_run(c, sequence)
    return ty.Tuple.of([Value(ty.I64, run.epoch), Value(ty.LENGTH, run.length)])


@rule(containers.permit, is_sequence, ty.Bool, ty.Bool)
def permit(c: Context, sequence: Value, grows: Value, changes_length: Value) -> Value:
    if runs.is_vector(sequence.type):
        change = "PK_REALLOCATE" if grows.known else "PK_REARRANGE"
        Vector(c, sequence).permit(change, changes_length=changes_length.known is True)
    else:  # a fixed array of numbers
        open_run(c, sequence, writing=True)
    return Value(ty.NONE)


@rule(containers.exchange, is_sequence, ty.Whole, ty.Whole)
def exchange_quietly(c: Context, sequence: Value, *indices: Value) -> Value:
    vector = Vector(c, sequence)
    exchange(c, vector, *map(vector.run.position_of, indices))
    return Value(ty.NONE)


@rule(containers.disturb, is_sequence, ty.Whole)
def disturb(c: Context, sequence: Value, floor: Value) -> Value:
    if runs.is_vector(sequence.type):
        Vector(c, sequence).disturb(floor.atom)
    return Value(ty.NONE)


@rule(containers.matches, ty.Type, ty.Type)
def matches(c: Context, item: Value, wanted: Value) -> Value:
    need(not (isinstance(item.type, ty.Union) or isinstance(wanted.type, ty.Union)))
    if not isinstance(item.type, Stored):
        return is_equal(c, item, wanted)

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, item, wanted))

    if not isinstance(wanted.type, Stored):
        return by_value()
    return c.either(c.apply(_core.same, item, wanted).atom, lambda: boolean(True), by_value)


@rule.for_each(_SEARCHES, is_readable, ty.Type)
@rule.for_each((Array.index,), is_readable, ty.Type, ty.Whole, ty.Whole, optional=1)
def search(method: object, c: Context, items: Value, wanted: Value, *ends: Value) -> Value:
    """Numbers and records are compared here. The core has the last word on anything else."""
    info = element_in(items)
    need(not any(isinstance(member, ty.Object) for member in wanted.type.members))
    need(not (info.element or info.stores_string or info.kind == "ref"))
    return c.apply(_SEARCHES[method], items, c.shared(wanted), *map(c.as_index, ends))


def _is_compiled(function: Value) -> bool:
    is_function = isinstance(function.known, FunctionType | Dispatcher)
    return is_function or isinstance(function.type, ty.Closure | ty.Method)


def _is_fixed(sequence: Value) -> Value:
    return boolean(is_place_of("array", sequence.type))


def _mask_for(c: Context, sequence: Value, test: Value) -> list[Value] | None:
    """A mask, and the stamp of the container before it was made."""
    if not is_readable(sequence.type) or not (ty.is_lazy(test) or _is_compiled(test)):
        return None
    before = stamp(c, sequence)
    if _is_compiled(test):
        return [c.apply(containers.mask_of, sequence, test, _is_fixed(sequence)), before]
    return [c.delegate(ordering.mask_of, sequence, c.apply(list, test), before), before]


@rule.for_each((Array.keep,), is_sequence, ty.Type)
@rule.for_each((Pool.keep,), PoolType, ty.Type)
def keep(method: object, c: Context, items: Value, test: Value) -> Value:
    return for_effect(_LAST_STEPS[method], c, items, *need(_mask_for(c, rows_of(items), test)))


@rule(Array.filter, is_sequence, ty.Type)
def filtered(c: Context, sequence: Value, test: Value) -> Value:
    root = type_of_copy(sequence)
    if mask := _mask_for(c, sequence, test):
        return c.expect(c.delegate(Container._filter, sequence, root.exact, *mask).atom, root)
    return c.expect(c.delegate(Array.filter, sequence, test).atom, root)


@rule(Array.take, is_sequence, ty.Type)
def take(c: Context, sequence: Value, indices: Value) -> Value:
    root = type_of_copy(sequence)
    if is_sequence(indices.type) and indices.type.cls is Array[int]:
        return c.expect(c.delegate(Container._take, sequence, root.exact, indices).atom, root)
    listed = c.apply(list, indices) if ty.is_lazy(indices) else indices
    return c.expect(c.delegate(Array.take, sequence, listed).atom, root)


def _order_by_number(c: Context, sequence: Value, by: object, reverse: Value) -> Value:
    """Spares a small container the core's Python layer."""
    info = element_in(sequence)
    named: dict[object, tuple[int, _core.Field]] = {None: (0, make_field(info))}
    named |= {leaf.path: (leaf.offset, leaf.field) for leaf in leaves(info)}
    offset, field = need(named.get(by))
    need(field.info.is_number and not field.info.logical)
    order = c.delegate(Container._identity, sequence)
    c.delegate(Container._order_by, sequence, order, offset, constant(field), reverse)
    return order


def _has_written_order(c: Context, sequence: Value) -> bool:
    info = element_in(sequence)
    if info.kind != "record" or info.ordinary or is_place_of("array", sequence.type):
        return False
    method = c.class_attribute(info.cls, "__lt__")
    return isinstance(method, FunctionType | Dispatcher) and method is not ORDERINGS["__lt__"]


@rule(Array.sort, is_sequence, keywords=True, first=True)
def sort_numbers(c: Context, sequence: Value, /, *, reverse: Value = _FALSE) -> Value:
    info = element_in(sequence)
    need(info.is_number and not info.logical and reverse.type.cls is bool)
    need(is_editable(sequence.type) or is_place_of("array", sequence.type))
    return c.either(
        c.compare("sle", open_run(c, sequence).length, _FEW),
        lambda: c.apply(containers.sort_few, sequence, reverse),
        lambda: c.apply(Array.sort, sequence, by=_NONE, reverse=reverse),
    )


@rule.for_each((Array.sort,), is_sequence, ty.Type, optional=1, keywords=True)
@rule.for_each((Pool.sort,), PoolType, ty.Type, optional=1, keywords=True)
def sort(
    method: object, c: Context, items: Value, /, by: Value = _NONE, **keywords: Value
) -> Value:
    key, reverse = keywords.pop("key", _NONE), keywords.pop("reverse", _FALSE)
    sequence = rows_of(items)
    need(not keywords and isinstance(reverse.type, ty.Bool) and is_readable(sequence.type))
    before = stamp(c, sequence)
    if by.type == ty.NONE and _is_compiled(key):
        order = c.apply(containers.order_by_key, sequence, key, reverse, _is_fixed(sequence))
    elif by.type == key.type == ty.NONE and _has_written_order(c, sequence):
        order = c.apply(containers.order_by_comparing, sequence, reverse)
    else:
        need(key.type == ty.NONE and type(by.known) in (str, ty.NONE.cls))
        order = _order_by_number(c, sequence, by.known, reverse)
    return for_effect(_LAST_STEPS[method], c, items, order, before)


def _column_class(number: ty.Type) -> type | None:
    if isinstance(number, ty.Bool) or (isinstance(number, ty.Int) and number.lies_within(ty.I64)):
        return Array[int]
    return Array[float] if isinstance(number, ty.Float) else None


def _column_classes(key: ty.Type) -> list[type | None]:
    return [*map(_column_class, key.parts if isinstance(key, ty.Tuple) else [key])]


@rule(containers.columns_for, is_sequence, ty.Type)
def columns_for(c: Context, items: Value, key: Value) -> Value:
    """The keys of a sort go in arrays of numbers, which the core sorts without comparing."""
    index = Value(ty.I64, ir.word(0))
    given = runs.type_given(c, lambda: c.call(key, [c.apply(operator.getitem, items, index)]))
    if not (classes := _column_classes(given)) or None in classes:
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


def _is_compiled_heap(given: ty.Type) -> bool:
    info = runs.element_of(given) if is_editable(given) and is_readable(given) else None
    if info is None or info.ordinary or info.logical:
        return False
    return info.is_number or info.kind == "record"


@rule(Container.heappush, _is_compiled_heap, ty.Type)
@rule(Container.heapify, _is_compiled_heap)
def arrange(c: Context, heap: Value, *row: Value) -> Value:
    return c.apply(containers.heappush if row else containers.heapify, heap, *row)


@rule(Container.heappop, is_sequence)
def heappop(c: Context, heap: Value) -> Value:
    if _is_compiled_heap(heap.type):
        return c.apply(containers.heappop, heap)
    return as_element(c, heap, c.invoke(Container.heappop, heap))
