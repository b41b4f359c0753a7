"""Searching, selecting, sorting and heaps. The loops are in `stdlib/containers.py`."""

from __future__ import annotations

import operator
from functools import partial
from types import FunctionType

from packed import _core
from packed._columns.stored_layout import make_field
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.frames import is_lazy
from packed._compiler.infer.values.functions import Closure, Method
from packed._compiler.infer.values.lattice import (
    NONE,
    Known,
    Object,
    Type,
    Union,
    Value,
    members_of,
)
from packed._compiler.infer.values.scalars import I64, LENGTH, Bool, Tuple, boolean, integer
from packed._compiler.ops.containers.edits import exchange, taken_by_core
from packed._compiler.ops.containers.making import in_bulk, type_of_copy
from packed._compiler.ops.numbers.integers import Whole
from packed._compiler.ops.storage.places import Place, Stored, element_of, open_run
from packed._compiler.ops.storage.sequences import Sequence, element_codec, position_in
from packed._compiler.ops.storage.vectors import Vector, is_vector
from packed._compiler.ops.tuples import is_equal
from packed._compiler.runtime import failures
from packed._compiler.runtime.dispatcher import Dispatcher
from packed._compiler.stdlib import containers
from packed._containers import ordering
from packed._containers.sequences import Array
from packed._core import Container
from packed._records.comparing import ORDERINGS
from packed._schema.paths import leaves

_FEW = 32  # numbers, which are sorted by insertion sooner than the core could be called


@rule(Container._stamp, Sequence)
def stamp(c: Context, sequence: Value) -> Value:
    run = open_run(c, sequence)
    return Tuple.of([Value(I64, run.epoch), Value(LENGTH, run.length)])


def _by_core(function: object, c: Context, *arguments: Value) -> Value:
    return in_bulk(c, function, *arguments)


for _step in (
    *(Container._identity, Container._permute),
    *(ordering.snapshot, ordering.check_unchanged, ordering.refine),
):
    rule(_step, ...)(partial(_by_core, _step))


@rule(containers.permit, Sequence, Bool, Bool)
def permit(c: Context, sequence: Value, grows: Value, changes_length: Value) -> Value:
    if not is_vector(sequence.type):  # a fixed array of numbers
        open_run(c, sequence, writing=True)
        return Value(NONE)
    change = "PK_REALLOCATE" if known(grows) else "PK_REARRANGE"
    Vector(c, sequence).permit(change, changes_length=known(changes_length) is True)
    return Value(NONE)


@rule(containers.exchange, Sequence, Whole, Whole)
def exchange_quietly(c: Context, sequence: Value, *indices: Value) -> Value:
    vector = Vector(c, sequence)
    exchange(c, vector, *(position_in(c, vector.run, index) for index in indices))
    return Value(NONE)


@rule(containers.disturb, Sequence, Whole)
def disturb(c: Context, sequence: Value, floor: Value) -> Value:
    if is_vector(sequence.type):
        Vector(c, sequence).disturb(floor.atom)
    return Value(NONE)


@rule(containers.matches, Type, Type)
def matches(c: Context, item: Value, wanted: Value) -> Value | None:
    if isinstance(item.type, Union) or isinstance(wanted.type, Union):
        return None
    if not isinstance(item.type, Stored):
        return is_equal(c, item, wanted)

    def by_value() -> Value:
        return c.apply(operator.truth, c.apply(operator.eq, item, wanted))

    if not isinstance(wanted.type, Stored):
        return by_value()
    return c.either(c.apply(_core.same, item, wanted).atom, lambda: boolean(True), by_value)


def _searching(plain: object, c: Context, sequence: Value, *arguments: Value) -> Value | None:
    """Numbers and records are compared here. The core has the last word on anything else."""
    wanted, *bounds = arguments
    codec = element_codec(sequence)
    if codec is None or codec.info.element or codec.info.stores_string or codec.info.kind == "ref":
        return None
    is_opaque = any(isinstance(member, Object) for member in members_of(wanted.type))
    if is_opaque or not all(isinstance(each.type, Whole) for each in bounds):
        return None
    return c.apply(plain, sequence, c.shared(wanted), *bounds)


rule(operator.contains, Sequence, Type)(partial(_searching, containers.contains))
rule(Array.count, Sequence, Type)(partial(_searching, containers.count))
rule(Array.remove, Sequence, Type)(partial(_searching, containers.remove))
for _bounds in ((), (Type,), (Type, Type)):
    rule(Array.index, Sequence, Type, *_bounds)(partial(_searching, containers.index))


def _is_compiled(function: Value) -> bool:
    is_function = isinstance(known(function), FunctionType | Dispatcher)
    return is_function or isinstance(function.type, Closure | Method)


def _is_fixed(sequence: Value) -> Value:
    return boolean(isinstance(sequence.type, Place) and sequence.type.info.kind == "array")


def mask_for(c: Context, sequence: Value, test: Value) -> list[Value] | None:
    """A mask, and the stamp of the container before it was made."""
    if element_codec(sequence) is None or not (is_lazy(test) or _is_compiled(test)):
        return None
    before = stamp(c, sequence)
    if _is_compiled(test):
        return [c.apply(containers.mask_of, sequence, test, _is_fixed(sequence)), before]
    return [in_bulk(c, ordering.mask_of, sequence, c.apply(list, test), before), before]


@rule(Array.keep, Sequence, Type)
def keep(c: Context, sequence: Value, test: Value) -> Value:
    if mask := mask_for(c, sequence, test):
        in_bulk(c, Container._keep, sequence, *mask)
    else:
        in_bulk(c, Array.keep, sequence, test)
    return Value(NONE)


@rule(Array.filter, Sequence, Type)
def filtered(c: Context, sequence: Value, test: Value) -> Value | None:
    if (root := type_of_copy(sequence)) is None:
        return None
    if mask := mask_for(c, sequence, test):
        made = in_bulk(c, Container._filter, sequence, constant(root.exact), *mask)
    else:
        made = in_bulk(c, Array.filter, sequence, test)
    return c.expect(made.atom, root, failures.changed_type)


@rule(Array.take, Sequence, Type)
def take(c: Context, sequence: Value, indices: Value) -> Value | None:
    if (root := type_of_copy(sequence)) is None:
        return None
    given = element_of(indices.type)
    if given is not None and given is Array[int]._element and indices.type.cls is Array[int]:
        made = in_bulk(c, Container._take, sequence, constant(root.exact), indices)
    else:
        listed = c.apply(list, indices) if is_lazy(indices) else indices
        made = in_bulk(c, Array.take, sequence, listed)
    return c.expect(made.atom, root, failures.changed_type)


def _order_by_number(c: Context, sequence: Value, by: object, reverse: Value) -> Value | None:
    """Spares a small container the core's Python layer."""
    info = element_of(sequence.type)
    assert info is not None
    named: dict[object, tuple[int, _core.Field]] = {None: (0, make_field(info))}
    named |= {leaf.path: (leaf.offset, leaf.field) for leaf in leaves(info)}
    offset, field = named.get(by, (0, None))
    if field is None or not field.info.is_number or field.info.logical:
        return None
    order = in_bulk(c, Container._identity, sequence)
    in_bulk(c, Container._order_by, sequence, order, integer(offset), constant(field), reverse)
    return order


def _has_written_order(c: Context, sequence: Value) -> bool:
    info = element_of(sequence.type)
    if info is None or info.kind != "record" or info.ordinary or known(_is_fixed(sequence)):
        return False
    method = c.assumptions.class_attribute(info.cls, "__lt__")
    return isinstance(method, FunctionType | Dispatcher) and method is not ORDERINGS["__lt__"]


def order_for(
    c: Context, sequence: Value, given: tuple[Value, ...], keywords: dict[str, Value]
) -> list[Value] | None:
    """The order that `sort`'s arguments ask for, and the container's stamp before it was made."""
    by = given[0] if given else keywords.get("by", Value(NONE))
    key, reverse = keywords.get("key", Value(NONE)), keywords.get("reverse", boolean(False))
    is_usual = keywords.keys() <= {"key", "reverse", *([] if given else ["by"])}
    order = None
    if is_usual and isinstance(reverse.type, Bool) and element_codec(sequence):
        before = stamp(c, sequence)
        if by.type == NONE and _is_compiled(key):
            order = c.apply(containers.order_by_key, sequence, key, reverse, _is_fixed(sequence))
        elif by.type == key.type == NONE and _has_written_order(c, sequence):
            order = c.apply(containers.order_by_comparing, sequence, reverse)
        elif key.type == NONE and isinstance(by.type, Known) and type(known(by)) in (str, NONE.cls):
            order = _order_by_number(c, sequence, known(by), reverse)
    return None if order is None else [order, before]


@rule(Array.sort, Sequence, keywords=True, first=True)
def sort_numbers(c: Context, sequence: Value, /, **keywords: Value) -> Value | None:
    info, reverse = element_of(sequence.type), keywords.get("reverse", boolean(False))
    if info is None or not info.is_number or info.logical or keywords.keys() - {"reverse"}:
        return None
    if not (is_vector(sequence.type) or known(_is_fixed(sequence))) or reverse.type.cls is not bool:
        return None
    return c.either(
        c.compare("sle", open_run(c, sequence).length, _FEW),
        lambda: c.apply(containers.sort_few, sequence, reverse),
        lambda: sort(c, sequence, **keywords) or Value(NONE),
    )


@rule(Array.sort, Sequence, keywords=True)
@rule(Array.sort, Sequence, Type, keywords=True)
def sort(c: Context, sequence: Value, /, *given: Value, **keywords: Value) -> Value | None:
    if order := order_for(c, sequence, given, keywords):
        in_bulk(c, Container._permute, sequence, *order)
    else:
        in_bulk(c, Array.sort, sequence, *given, **keywords)
    return Value(NONE)


def _is_compiled_heap(sequence: Value) -> bool:
    codec = element_codec(sequence) if is_vector(sequence.type) else None
    if codec is None or codec.info.ordinary or codec.info.logical:
        return False
    return codec.info.is_number or codec.info.kind == "record"


@rule(Container.heappush, Sequence, Type)
def heappush(c: Context, heap: Value, row: Value) -> Value | None:
    return c.apply(containers.heappush, heap, row) if _is_compiled_heap(heap) else None


@rule(Container.heappop, Sequence)
def heappop(c: Context, heap: Value) -> Value:
    if _is_compiled_heap(heap):
        return c.apply(containers.heappop, heap)
    return taken_by_core(c, Container.heappop, heap)


@rule(Container.heapify, Sequence)
def heapify(c: Context, heap: Value) -> Value | None:
    return c.apply(containers.heapify, heap) if _is_compiled_heap(heap) else None
