"""Adding, removing and exchanging the elements of containers and of lists in records."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.infer import Context, Value, constant, integer, rule, ty
from packed._compiler.ops.numbers.integers import as_index
from packed._compiler.ops.storage import rows
from packed._compiler.ops.storage.blobs import freed_on_failure
from packed._compiler.ops.storage.codecs import Codec, field_codec, read, type_given
from packed._compiler.ops.storage.construction import can_construct
from packed._compiler.ops.storage.elements import (
    element_codec,
    is_readable,
    is_sequence,
    position_in,
)
from packed._compiler.ops.storage.places import Location, element_of, open_run
from packed._compiler.ops.storage.resizing import Vector, is_vector, releasing
from packed._core import Container, StaleViewError, TypeInfo
from packed._records.constructor import has_generated_init
from packed._records.members import init_vars, positional

_AT_THE_END, _LAST = ir.word(ty.I64.high), integer(-1)


def is_editable(given: ty.Type) -> bool:
    """Whether it is a sequence whose length compiled code can change."""
    return is_vector(given) and is_sequence(given)


def element_in(sequence: Value) -> TypeInfo:
    info = element_of(sequence.type)
    assert info is not None
    return info


def from_row(c: Context, info: TypeInfo, row: Value) -> Value | None:
    """The record that a tuple stands for, if every field takes its value as it is."""
    if not (isinstance(row.type, ty.Tuple) and can_construct(c, info)):
        return None
    is_whole = len(row.parts) == len(info.fields) == len(positional(info))
    if not (is_whole and has_generated_init(info.cls)) or init_vars(info) or info.holds_refs:
        return None
    codecs = (field_codec(info, field) for field in info.fields)
    if all(codec and codec.takes(each.type) for codec, each in zip(codecs, row.parts, strict=True)):
        return c.apply(info.cls, *row.parts)
    return None


def _fill(c: Context, codec: Codec, converted: Value, at: Location) -> None:
    with freed_on_failure(c, codec.info, at):
        codec.put(c, at, converted)


def filler(c: Context, sequence: Value, value: Value) -> partial[None] | None:
    """Converts a value to an element, and gives what stores that into zeroed memory."""
    codec = element_codec(sequence.type)
    if codec is not None and codec.takes(value.type):
        return partial(_fill, c, codec, codec.converted(c, value))
    if rows.is_copyable(value.type) and value.type.cls is element_in(sequence).cls:
        return partial(rows.copy_to, c, value)
    return None


def staged(c: Context, info: TypeInfo, fill: Callable[[Location], None]) -> ir.Atom:
    """The address of a filled row on the stack, for the core to take over."""
    row = rows.zeroed_slot(c, info)
    fill(row)
    return row.address()


@rule(Container.append, is_editable, ty.Type)
@rule(Container.insert, is_editable, ty.Whole, ty.Type)
def insert(c: Context, sequence: Value, *arguments: Value) -> Value | None:
    info, (*index, value) = element_in(sequence), arguments
    if record := from_row(c, info, value):
        return c.apply(Container.insert if index else Container.append, sequence, *index, record)
    if (fill := filler(c, sequence, value)) is None:
        return None
    vector = Vector(c, sequence)

    def in_spare_room() -> None:
        at = vector.run.locate(vector.run.length)
        rows.zero_value(c, at, info)
        fill(at)
        vector.set_length(c.binary("add", vector.run.length, 1, "nsw"))

    def by_routine() -> None:
        position = as_index(c, *index).atom if index else _AT_THE_END
        c.routine("insert_row", *vector.judged, position, staged(c, info, fill))

    if index or fill.func is rows.copy_to:  # which can own only what is in row form
        by_routine()
    else:
        c.when(c.all_of(vector.has_room(), vector.is_unguarded()), in_spare_room, by_routine, True)
    return Value(ty.NONE)


def _type_read(c: Context, sequence: Value) -> ty.Type:
    if not is_readable(sequence.type):
        return ty.ANY
    return type_given(c, lambda: read(c, open_run(c, sequence), ir.word(0)))


def as_element(c: Context, sequence: Value, made: ir.Atom) -> Value:
    """Guesses at an object that the core has given for an element."""
    return c.guess(made, _type_read(c, sequence).reboxed())


@rule(Container.emplace, is_sequence, ..., keywords=True)
def emplace(c: Context, sequence: Value, /, *arguments: Value, **keywords: Value) -> Value:
    info = element_in(sequence)
    if not (is_vector(sequence.type) and is_readable(sequence.type) and can_construct(c, info)):
        made = c.interpret(Container.emplace, sequence, *arguments, **keywords)
        return as_element(c, sequence, made.atom)
    c.apply(Container.append, sequence, c.call(constant(info.cls), arguments, keywords))
    run = open_run(c, sequence)
    return read(c, run, c.binary("sub", run.length, 1, "nsw"))


def _can_load(c: Context, sequence: Value) -> bool:
    """Whether copies of the elements are made in compiled code."""
    info = element_in(sequence)
    return is_readable(sequence.type) and rows.can_detach(info, _type_read(c, sequence))


@rule(Container.load, is_sequence, ty.Whole)
def load(c: Context, sequence: Value, index: Value) -> Value:
    if not _can_load(c, sequence):
        return as_element(c, sequence, c.invoke(Container.load, sequence, index))
    run = open_run(c, sequence)
    return rows.detached(c, run.slot.info, read(c, run, position_in(c, run, index)))


def _permitted(c: Context, sequence: Value, *, changes_length: bool = True) -> Vector:
    vector = Vector(c, sequence)
    vector.permit(changes_length=changes_length)
    return vector


def _remove_at(c: Context, vector: Vector, position: ir.Atom, is_last: bool) -> None:
    info = vector.run.slot.info
    if is_last and not info.holds_pointers:
        vector.set_length(position)
        vector.disturb(position)
    else:
        c.routine(releasing("remove_rows", info), *vector.where, position, 1)


@rule(Container.pop, is_sequence)
@rule(Container.pop, is_sequence, ty.Whole)
def pop(c: Context, sequence: Value, index: Value = _LAST) -> Value:
    if not (is_vector(sequence.type) and _can_load(c, sequence)):
        return as_element(c, sequence, c.invoke(Container.pop, sequence, index))
    vector = _permitted(c, sequence)
    run, position = vector.run, position_in(c, vector.run, index)
    copy = rows.detached(c, run.slot.info, read(c, run, position))
    if not rows.is_quiet(run.slot.info):
        vector = _permitted(c, sequence)
        pairs = (run.epoch, vector.run.epoch), (run.length, vector.run.length)
        is_still = c.all_of(*(c.compare("eq", *pair) for pair in pairs))
        c.check(is_still, _changed_meanwhile, run.label)
    _remove_at(c, vector, position, index.known == -1)
    return copy


def _changed_meanwhile(label: str) -> NoReturn:
    raise StaleViewError(f"{label} changed while one was being popped")


@rule(operator.delitem, is_editable, ty.Whole)
def delete(c: Context, sequence: Value, index: Value) -> Value:
    vector = _permitted(c, sequence)
    _remove_at(c, vector, position_in(c, vector.run, index), index.known == -1)
    return Value(ty.NONE)


@rule(Container.swap_remove, is_editable, ty.Whole)
def swap_remove(c: Context, sequence: Value, index: Value) -> Value:
    vector, info = _permitted(c, sequence), element_in(sequence)
    run, position = vector.run, position_in(c, vector.run, index)
    if info.holds_pointers:
        c.routine(releasing("swap_out_row", info), *vector.where, position)
    else:
        last = c.binary("sub", run.length, 1, "nsw")
        rows.move_bytes(c, run.locate(position), run.locate(last), info)
        vector.set_length(last)
        vector.disturb(position)
    return Value(ty.NONE)


@rule(Container.clear, is_editable)
def clear(c: Context, sequence: Value) -> Value:
    vector = _permitted(c, sequence)
    c.routine(releasing("remove_rows", element_in(sequence)), *vector.where, 0, vector.run.length)
    return Value(ty.NONE)


def exchange(c: Context, vector: Vector, first: ir.Atom, second: ir.Atom) -> None:
    """Swaps two elements, and leaves it to the caller to make their views stale."""
    run, info = vector.run, vector.run.slot.info
    if not rows.is_plain_data(info):
        c.routine("swap_rows", *vector.where, first, second)
        return
    places = run.locate(first), run.locate(second)
    for at, row in zip(places[::-1], [rows.load_row(c, it, info) for it in places], strict=True):
        rows.store_row(c, at, row)


@rule(Container.swap, is_editable, ty.Whole, ty.Whole)
def swap(c: Context, sequence: Value, *indices: Value) -> Value:
    vector = _permitted(c, sequence, changes_length=False)
    first, second = (position_in(c, vector.run, index) for index in indices)

    def move() -> None:
        exchange(c, vector, first, second)
        vector.disturb(c.math("smin", first, second))

    c.when(c.compare("ne", first, second), move)
    return Value(ty.NONE)
