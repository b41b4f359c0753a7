"""Adding, removing and exchanging the elements of containers and of lists in records."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from packed import _core
from packed._compiler.infer.builder import address_of, word
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import ANY, NONE, Type, Value
from packed._compiler.infer.values.scalars import I64, Tuple, integer
from packed._compiler.ir.nodes import Atom, Effect, Routine
from packed._compiler.ops.attributes import is_built_in
from packed._compiler.ops.numbers.integers import Whole, as_index
from packed._compiler.ops.storage.codecs import (
    Codec,
    codec_for,
    is_plain_data,
    load_row,
    store_row,
)
from packed._compiler.ops.storage.places import Element, Location, Slot, element_of, open_run
from packed._compiler.ops.storage.rows import (
    can_detach,
    copy_to,
    detached,
    fill,
    is_copyable,
    move_bytes,
    type_read,
    zero_value,
    zeroed_slot,
)
from packed._compiler.ops.storage.sequences import Sequence, element_codec, position_in, read
from packed._compiler.ops.storage.vectors import JUDGES, RESHAPES, Vector, branch, is_vector
from packed._core import Container, TypeInfo
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars, positional

_INSERT = Routine(
    "insert_row", "i32", ("ptr", "ref", "ptr", "ref", "i64", "ptr"), RESHAPES | JUDGES
)
_REMOVE = Routine("remove_rows", "i32", ("ptr", "ref", "i64", "i64"), Effect.ANY)
_SWAP_OUT = Routine("swap_out_row", "i32", ("ptr", "ref", "i64"), Effect.ANY)
_SWAP = Routine("swap_rows", None, ("ptr", "ref", "i64", "i64"), Effect.READS | Effect.WRITES)
_AT_THE_END = word(I64.high)


def _editable(sequence: Value) -> TypeInfo | None:
    """The type of the elements, if the sequence can be changed in compiled code."""
    return element_of(sequence.type) if is_vector(sequence.type) else None


def can_construct(c: Context, info: TypeInfo) -> bool:
    """Whether calling the record class does what the core does to fill a row."""
    if info.kind != "record" or info.ordinary:
        return False
    is_usual = c.assumptions.class_attribute(info.cls, "__new__") is vars(_core.Record)["__new__"]
    return is_usual and is_built_in(c, type(info.cls), "__call__")


def from_row(c: Context, info: TypeInfo, row: Value) -> Value | None:
    """The record that a tuple stands for, if every field takes its value as it is."""
    if not (can_construct(c, info) and has_generated_init(info.cls)) or init_vars(info):
        return None
    if not len(row.parts) == len(info.fields) == len(positional(info)) or info.holds_refs:
        return None
    codecs = (codec_for(Slot.of(info, field)) for field in info.fields)
    if all(codec and codec.takes(each.type) for codec, each in zip(codecs, row.parts, strict=True)):
        return c.apply(info.cls, *row.parts)
    return None


def _insert(c: Context, sequence: Value, index: Atom, value: Value) -> Value | None:
    info, codec = _editable(sequence), element_codec(sequence)
    if info is None:
        return None
    if isinstance(value.type, Tuple) and (record := from_row(c, info, value)):
        if index is _AT_THE_END:
            return c.apply(Container.append, sequence, record)
        return c.apply(Container.insert, sequence, Value(I64, index), record)
    if codec is not None and codec.takes(value.type):
        converted = codec.converted(c, value)
        _put(c, Vector(c, sequence), index, lambda at: fill(c, codec, at, converted))
    elif is_copyable(value.type) and value.type.cls is info.cls:
        vector, row = Vector(c, sequence), zeroed_slot(c, info)
        copy_to(c, Location.at(c, row), value)
        c.routine(_INSERT, *vector.judged, index, row)
    else:
        return None
    return Value(NONE)


def _put(c: Context, vector: Vector, index: Atom, write: Callable[[Location], None]) -> None:
    run, info = vector.run, vector.run.slot.info

    def in_spare_room() -> None:
        at = run.locate(run.length)
        zero_value(c, at, info)
        write(at)
        vector.set_length(c.binary("add", run.length, 1, "nsw"))

    def by_routine() -> None:
        row = zeroed_slot(c, info)
        write(Location.at(c, row))
        c.routine(_INSERT, *vector.judged, index, row)

    if index is _AT_THE_END:
        is_free = c.all_of(vector.has_room(), vector.is_unguarded())
        branch(c, is_free, in_spare_room, by_routine, likely=True)
    else:
        by_routine()


@rule(Container.append, Sequence, Type)
def append(c: Context, sequence: Value, value: Value) -> Value | None:
    return _insert(c, sequence, _AT_THE_END, value)


@rule(Container.insert, Sequence, Whole, Type)
def insert(c: Context, sequence: Value, given: Value, value: Value) -> Value | None:
    index = as_index(c, given)
    return index and _insert(c, sequence, index.atom, value)


def likely_read(c: Context, sequence: Value) -> Type:
    """The type of the object that the core gives for an element."""
    info, codec = element_of(sequence.type), element_codec(sequence)
    if info is None or codec is None:
        return ANY
    place = Element.of([sequence, integer(0), integer(0)], info) if info.has_views else None
    return type_read(c, codec, place).reboxed()


@rule(Container.emplace, Sequence, ..., keywords=True)
def emplace(c: Context, sequence: Value, /, *arguments: Value, **keywords: Value) -> Value:
    info, codec = _editable(sequence), element_codec(sequence)
    if info is None or codec is None or not can_construct(c, info):
        made = c.through_python(constant(Container.emplace), [sequence, *arguments], keywords)
        return c.guess(made.atom, likely_read(c, sequence))
    record = c.call(constant(info.cls), arguments, keywords)
    c.apply(Container.append, sequence, record)
    run = open_run(c, sequence)
    return read(c, codec, run, c.binary("sub", run.length, 1, "nsw"))


def remove_rows(c: Context, vector: Vector, start: Atom, count: Atom) -> None:
    c.routine(_releasing(_REMOVE, vector), *vector.where, start, count)


def _releasing(routine: Routine, vector: Vector) -> Routine:
    """Only letting go of a reference can run Python code."""
    holds_refs = vector.run.slot.info.holds_refs
    return routine if holds_refs else replace(routine, effects=RESHAPES | JUDGES)


def _remove_at(c: Context, vector: Vector, position: Atom, is_last: bool) -> None:
    if is_last and not vector.run.slot.info.holds_pointers:
        vector.set_length(position)
        vector.disturb(position)
    else:
        remove_rows(c, vector, position, word(1))


def _can_load(c: Context, sequence: Value) -> Codec | None:
    """The codec of the elements, if copies of them are made in compiled code."""
    codec = element_codec(sequence)
    if codec is None or not codec.info.has_views:
        return codec
    place = Element.of([sequence, integer(0), integer(0)], codec.info)
    return codec if can_detach(type_read(c, codec, place)) else None


def taken_by_core(c: Context, method: object, sequence: Value, *arguments: Value) -> Value:
    """Calls a method that gives a copy of an element."""
    return c.guess(c.invoke(method, sequence, *arguments), likely_read(c, sequence))


@rule(Container.load, Sequence, Whole)
def load(c: Context, sequence: Value, given: Value) -> Value:
    codec, index = _can_load(c, sequence), as_index(c, given)
    if codec is None or index is None:
        return taken_by_core(c, Container.load, sequence, given)
    run = open_run(c, sequence)
    return detached(c, codec, read(c, codec, run, position_in(c, run, index)))


@rule(Container.pop, Sequence)
@rule(Container.pop, Sequence, Whole)
def pop(c: Context, sequence: Value, *given: Value) -> Value:
    codec, index = _can_load(c, sequence), as_index(c, given[0] if given else integer(-1))
    if codec is None or index is None or not _editable(sequence):
        return taken_by_core(c, Container.pop, sequence, *given)
    vector = Vector(c, sequence)
    vector.permit()
    position = position_in(c, vector.run, index)
    copy = detached(c, codec, read(c, codec, vector.run, position))
    if not is_quiet(codec.info):
        before, vector = vector.run, Vector(c, sequence)
        vector.permit()
        pairs = (before.epoch, vector.run.epoch), (before.length, vector.run.length)
        is_still = c.all_of(*(c.compare("eq", *pair) for pair in pairs))
        c.check(is_still, _changed_meanwhile, address_of(before.label))
    _remove_at(c, vector, position, known(index) == -1)
    return copy


def _changed_meanwhile(label: str) -> NoReturn:
    raise _core.StaleViewError(f"{label} changed while one was being popped")


def is_quiet(info: TypeInfo) -> bool:
    """Whether copying a value out runs no Python code, and so leaves its container as it was."""
    if info.kind == "record" and not info.frozen:
        return True
    return info.logical is None and all(is_quiet(field.info) for field in info.fields)


@rule(operator.delitem, Sequence, Whole)
def delete(c: Context, sequence: Value, given: Value) -> Value | None:
    index = as_index(c, given)
    if index is None or not _editable(sequence):
        return None
    vector = Vector(c, sequence)
    vector.permit()
    _remove_at(c, vector, position_in(c, vector.run, index), known(index) == -1)
    return Value(NONE)


@rule(Container.swap_remove, Sequence, Whole)
def swap_remove(c: Context, sequence: Value, given: Value) -> Value | None:
    index, info = as_index(c, given), _editable(sequence)
    if index is None or info is None:
        return None
    vector = Vector(c, sequence)
    vector.permit()
    run = vector.run
    position = position_in(c, run, index)
    if info.holds_pointers:
        c.routine(_releasing(_SWAP_OUT, vector), *vector.where, position)
    else:
        last = c.binary("sub", run.length, 1, "nsw")
        move_bytes(c, run.locate(position), run.locate(last), info)
        vector.set_length(last)
        vector.disturb(position)
    return Value(NONE)


@rule(Container.clear, Sequence)
def clear(c: Context, sequence: Value) -> Value | None:
    if not _editable(sequence):
        return None
    vector = Vector(c, sequence)
    vector.permit()
    remove_rows(c, vector, word(0), vector.run.length)
    return Value(NONE)


def exchange(c: Context, vector: Vector, first: Atom, second: Atom) -> None:
    """Swaps two elements, and leaves it to the caller to make their views stale."""
    run, info = vector.run, vector.run.slot.info
    if not is_plain_data(info):
        c.routine(_SWAP, *vector.where, first, second)
        return
    places = run.locate(first), run.locate(second)
    for at, row in zip(places[::-1], [load_row(c, each, info) for each in places], strict=True):
        store_row(c, at, row)


@rule(Container.swap, Sequence, Whole, Whole)
def swap(c: Context, sequence: Value, one: Value, other: Value) -> Value | None:
    indices = as_index(c, one), as_index(c, other)
    if indices[0] is None or indices[1] is None or not _editable(sequence):
        return None
    vector = Vector(c, sequence)
    vector.permit(changes_length=False)
    first, second = position_in(c, vector.run, indices[0]), position_in(c, vector.run, indices[1])

    def move() -> None:
        exchange(c, vector, first, second)
        vector.disturb(c.math("smin", first, second))

    branch(c, c.compare("ne", first, second), move)
    return Value(NONE)
