"""Searching, selecting, sorting and heaps. The loops are in `stdlib/containers.py`."""

from __future__ import annotations

import operator
from types import FunctionType

from packed import _core
from packed._columns.stored_layout import make_field
from packed._compiler.infer import Context, Value, boolean, constant, rule, ty
from packed._compiler.ops.containers.bulk_methods import for_effect, in_bulk, type_of_copy
from packed._compiler.ops.containers.edits import as_element, element_in, exchange, is_editable
from packed._compiler.ops.storage.elements import is_readable, is_sequence, position_in
from packed._compiler.ops.storage.places import Stored, element_of, is_place_of, open_run
from packed._compiler.ops.storage.resizing import Vector, is_vector
from packed._compiler.ops.tuples import is_equal
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.stdlib import containers
from packed._containers import ordering
from packed._containers.sequences import Array
from packed._core import Container
from packed._records.comparing import ORDERINGS
from packed._schema.paths import leaves

_FEW = 32  # numbers, which are sorted by insertion sooner than the core could be called
_FALSE = boolean(False)
_SEARCHES: dict[object, object] = {
    operator.contains: containers.contains,
    Array.count: containers.count,
    Array.remove: containers.remove,
    Array.index: containers.index,
}

rule.for_each((Container._identity, Container._permute), ...)(in_bulk)
rule.for_each((ordering.snapshot, ordering.check_unchanged, ordering.refine), ...)(in_bulk)


@rule(Container._stamp, is_sequence)
def stamp(c: Context, sequence: Value) -> Value:
    run = open_run(c, sequence)
    return ty.Tuple.of([Value(ty.I64, run.epoch), Value(ty.LENGTH, run.length)])


@rule(containers.permit, is_sequence, ty.Bool, ty.Bool)
def permit(c: Context, sequence: Value, grows: Value, changes_length: Value) -> Value:
    if not is_vector(sequence.type):  # a fixed array of numbers
        open_run(c, sequence, writing=True)
        return Value(ty.NONE)
    change = "PK_REALLOCATE" if grows.known else "PK_REARRANGE"
    Vector(c, sequence).permit(change, changes_length=changes_length.known is True)
    return Value(ty.NONE)


@rule(containers.exchange, is_sequence, ty.Whole, ty.Whole)
def exchange_quietly(c: Context, sequence: Value, *indices: Value) -> Value:
    vector = Vector(c, sequence)
    exchange(c, vector, *(position_in(c, vector.run, index) for index in indices))
    return Value(ty.NONE)


@rule(containers.disturb, is_sequence, ty.Whole)
def disturb(c: Context, sequence: Value, floor: Value) -> Value:
    if is_vector(sequence.type):
        Vector(c, sequence).disturb(floor.atom)
    return Value(ty.NONE)


@rule(containers.matches, ty.Type, ty.Type)
def matches(c: Context, item: Value, wanted: Value) -> Value | None:
    if isinstance(item.type, ty.Union) or isinstance(wanted.type, ty.Union):
        return None
    if not isinstance(item.type, Stored):
        return is_equal(c, item, wanted)

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, item, wanted))

    if not isinstance(wanted.type, Stored):
        return by_value()
    return c.either(c.apply(_core.same, item, wanted).atom, lambda: boolean(True), by_value)


@rule.for_each(_SEARCHES, is_readable, ty.Type)
@rule.for_each((Array.index,), is_readable, ty.Type, ty.Whole)
@rule.for_each((Array.index,), is_readable, ty.Type, ty.Whole, ty.Whole)
def search(method: object, c: Context, items: Value, wanted: Value, *ends: Value) -> Value | None:
    """Numbers and records are compared here. The core has the last word on anything else."""
    info = element_in(items)
    is_opaque = any(isinstance(member, ty.Object) for member in wanted.type.members)
    if is_opaque or info.element or info.stores_string or info.kind == "ref":
        return None
    return c.apply(_SEARCHES[method], items, c.shared(wanted), *ends)


def _is_compiled(function: Value) -> bool:
    is_function = isinstance(function.known, FunctionType | Dispatcher)
    return is_function or isinstance(function.type, ty.Closure | ty.Method)


def _is_fixed(sequence: Value) -> Value:
    return boolean(is_place_of("array", sequence.type))


def mask_for(c: Context, sequence: Value, test: Value) -> list[Value] | None:
    """A mask, and the stamp of the container before it was made."""
    if not is_readable(sequence.type) or not (ty.is_lazy(test) or _is_compiled(test)):
        return None
    before = stamp(c, sequence)
    if _is_compiled(test):
        return [c.apply(containers.mask_of, sequence, test, _is_fixed(sequence)), before]
    return [c.delegate(ordering.mask_of, sequence, c.apply(list, test), before), before]


@rule(Array.keep, is_sequence, ty.Type)
def keep(c: Context, sequence: Value, test: Value) -> Value:
    if mask := mask_for(c, sequence, test):
        return for_effect(Container._keep, c, sequence, *mask)
    return for_effect(Array.keep, c, sequence, test)


@rule(Array.filter, is_sequence, ty.Type)
def filtered(c: Context, sequence: Value, test: Value) -> Value | None:
    if (root := type_of_copy(sequence)) is None:
        return None
    if mask := mask_for(c, sequence, test):
        made = c.delegate(Container._filter, sequence, root.exact, *mask)
    else:
        made = c.delegate(Array.filter, sequence, test)
    return c.expect(made.atom, root)


@rule(Array.take, is_sequence, ty.Type)
def take(c: Context, sequence: Value, indices: Value) -> Value | None:
    if (root := type_of_copy(sequence)) is None:
        return None
    if is_sequence(indices.type) and indices.type.cls is Array[int]:
        made = c.delegate(Container._take, sequence, root.exact, indices)
    else:
        listed = c.apply(list, indices) if ty.is_lazy(indices) else indices
        made = c.delegate(Array.take, sequence, listed)
    return c.expect(made.atom, root)


def _order_by_number(c: Context, sequence: Value, by: object, reverse: Value) -> Value | None:
    """Spares a small container the core's Python layer."""
    info = element_in(sequence)
    named: dict[object, tuple[int, _core.Field]] = {None: (0, make_field(info))}
    named |= {leaf.path: (leaf.offset, leaf.field) for leaf in leaves(info)}
    offset, field = named.get(by, (0, None))
    if field is None or not field.info.is_number or field.info.logical:
        return None
    order = c.delegate(Container._identity, sequence)
    c.delegate(Container._order_by, sequence, order, offset, constant(field), reverse)
    return order


def _has_written_order(c: Context, sequence: Value) -> bool:
    info = element_in(sequence)
    if info.kind != "record" or info.ordinary or is_place_of("array", sequence.type):
        return False
    method = c.assumptions.class_attribute(info.cls, "__lt__")
    return isinstance(method, FunctionType | Dispatcher) and method is not ORDERINGS["__lt__"]


def order_for(c: Context, sequence: Value, /, *given: Value, **keywords: Value) -> list[Value]:
    """The order that `sort`'s arguments ask for and the stamp before it was made, or nothing."""
    by = given[0] if given else keywords.pop("by", Value(ty.NONE))
    key, reverse = keywords.pop("key", Value(ty.NONE)), keywords.pop("reverse", _FALSE)
    if keywords or not (isinstance(reverse.type, ty.Bool) and is_readable(sequence.type)):
        return []
    before, order = stamp(c, sequence), None
    if by.type == ty.NONE and _is_compiled(key):
        order = c.apply(containers.order_by_key, sequence, key, reverse, _is_fixed(sequence))
    elif by.type == key.type == ty.NONE and _has_written_order(c, sequence):
        order = c.apply(containers.order_by_comparing, sequence, reverse)
    elif key.type == ty.NONE and type(by.known) in (str, ty.NONE.cls):
        order = _order_by_number(c, sequence, by.known, reverse)
    return [order, before] if order else []


@rule(Array.sort, is_sequence, keywords=True, first=True)
def sort_numbers(c: Context, sequence: Value, /, *, reverse: Value = _FALSE) -> Value | None:
    info, can_move = element_in(sequence), is_vector(sequence.type) or _is_fixed(sequence).known
    if not (info.is_number and can_move and reverse.type.cls is bool) or info.logical:
        return None
    return c.either(
        c.compare("sle", open_run(c, sequence).length, _FEW),
        lambda: c.apply(containers.sort_few, sequence, reverse),
        lambda: sort(c, sequence, reverse=reverse),
    )


@rule(Array.sort, is_sequence, keywords=True)
@rule(Array.sort, is_sequence, ty.Type, keywords=True)
def sort(c: Context, sequence: Value, /, *given: Value, **keywords: Value) -> Value:
    if order := order_for(c, sequence, *given, **keywords):
        return for_effect(Container._permute, c, sequence, *order)
    return for_effect(Array.sort, c, sequence, *given, **keywords)


def _is_compiled_heap(given: ty.Type) -> bool:
    info = element_of(given) if is_editable(given) and is_readable(given) else None
    if info is None or info.ordinary or info.logical:
        return False
    return info.is_number or info.kind == "record"


rule(Container.heappush, _is_compiled_heap, ty.Type)(
    lambda c, heap, row: c.apply(containers.heappush, heap, row)
)
rule(Container.heapify, _is_compiled_heap)(lambda c, heap: c.apply(containers.heapify, heap))


@rule(Container.heappop, is_sequence)
def heappop(c: Context, heap: Value) -> Value:
    if _is_compiled_heap(heap.type):
        return c.apply(containers.heappop, heap)
    return as_element(c, heap, c.invoke(Container.heappop, heap))
