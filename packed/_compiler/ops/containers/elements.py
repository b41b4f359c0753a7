"""Reading, writing, adding, removing and exchanging the elements of sequences."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, constant, integer, need, rule, ty
from packed._compiler.ops.attributes import unless_hidden
from packed._compiler.ops.storage import rows, runs
from packed._compiler.ops.storage.codecs import Codec
from packed._compiler.ops.storage.construction import can_construct, from_row
from packed._compiler.ops.storage.places import FieldObject, Location
from packed._compiler.ops.storage.records import overwrite, writer
from packed._compiler.ops.storage.runs import Root, Vector, element_in, is_sequence, open_run
from packed._compiler.ops.tuples import Slice
from packed._compiler.runtime import failures
from packed._core import Container, StaleViewError, TypeInfo

_PREFETCHED = range(16384, 16384 + 1024, 64)  # bytes beyond the start of a list
_AT_THE_END, _LAST = ir.word(ty.I64.high), integer(-1)


@ty.classifier
def slice_type(value: object, depth: int) -> ty.Type | None:
    if not isinstance(value, Container) or value._role != "slice":
        return None
    whole, _, step, _ = value._window
    root = ty.type_of(whole, depth)
    return runs.Window.over(root, step == 1) if is_sequence(root) else None


ty.class_classifier(Root.describing)


def is_editable(given: ty.Type) -> bool:
    """Whether it is a sequence whose length compiled code can change."""
    return runs.is_vector(given) and is_sequence(given)


@rule(len, is_sequence)
def length(c: Context, sequence: Value) -> Value:
    run = open_run(c, sequence)
    if isinstance(run, runs.FieldRun) and run.info.kind == "array":
        return integer(run.info.length)
    return Value(ty.LENGTH, run.length)


rule(operator.truth, is_sequence)(lambda c, items: c.apply(operator.truth, length(c, items)))
rule(getattr, Root | FieldObject, ty.Known)(unless_hidden)


@rule(operator.getitem, runs.is_readable, ty.Whole)
def item(c: Context, sequence: Value, index: Value) -> Value:
    run = open_run(c, sequence)
    return run.read(run.position_of(index))


@rule.for_each((operator.setitem, Container.store), is_sequence, ty.Whole, ty.Type)
def write(function: object, c: Context, sequence: Value, index: Value, value: Value) -> Value:
    codec = need(writer(function, runs.element_codec(sequence.type), value))
    converted = codec.converted(c, value)
    run = open_run(c, sequence, writing=True)
    return overwrite(c, codec, run.locate(run.position_of(index)), converted)


@rule(operator.getitem, is_sequence, Slice)
def window(c: Context, sequence: Value, cut: Value) -> Value:
    run = open_run(c, sequence)
    start, step, count = runs.slice_bounds(c, cut, run.length)
    first = c.select(c.compare("sgt", count, 0), start.atom, 0)
    if step.known != 1:
        step = Value(ty.I64, c.select(c.compare("sgt", count, 1), step.atom, 1))
    if isinstance(run, runs.WindowRun):
        sequence, _, stride, *_ = sequence.parts
        first = run.in_whole(first)
        step = step if stride.known == 1 else Value(ty.I64, c.binary("mul", step.atom, run.step))
    epoch = Value(ty.I64, run.epoch)
    return runs.Window.of([sequence, Value(ty.I64, first), step, Value(ty.LENGTH, count), epoch])


class SequenceIterator(ty.Iterator):
    """Its parts are the sequence, the next index, and the epoch in which the loop began."""

    backwards: bool

    def box(self, c: Context, value: Value) -> ir.Atom:
        return self.box_over(c, value.parts[0], self.backwards)

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        sequence, index, epoch = value.parts
        if self.backwards:
            c.leave_unless(c.compare("sge", index.atom, 0), exhausted)
        run = open_run(c, sequence)
        c.check(c.compare("eq", run.epoch, epoch.atom), failures.stale_loop, run.label)
        c.leave_unless(c.compare("slt", index.atom, run.length), exhausted)
        after = Value(ty.I64, c.binary("add", index.atom, -1 if self.backwards else 1, "nsw"))
        return run.read(index.atom), self.of([sequence, after, epoch], self.backwards)


@rule.for_each((intrinsics.iterate, reversed), runs.is_readable)
def iterate(function: object, c: Context, sequence: Value) -> Value:
    backwards = function is reversed
    need(not backwards or c.assumptions.holds("reversed stays"))
    run = open_run(c, sequence)
    if isinstance(run, runs.FieldRun) and run.info.kind == "list":
        _prefetch_following_lists(c, run)
    first = Value(ty.I64, run.last() if backwards else ir.word(0))
    return SequenceIterator.of([sequence, first, Value(ty.I64, run.epoch)], backwards)


def _prefetch_following_lists(c: Context, run: runs.FieldRun) -> None:
    """Compacted lists lie in a row, but their uneven lengths keep the processor from seeing it."""

    def prefetch() -> None:
        for ahead in _PREFETCHED:
            c.do("prefetch", c.offset(run.heap, ahead))

    is_compacted = c.compare("slt", c.load("i64", run.header, "pk_list.capacity", ir.DATA), 0)
    c.when(is_compacted, prefetch)


def _fill(c: Context, codec: Codec, converted: Value, at: Location) -> None:
    with rows.freed_on_failure(c, codec.info, at):
        codec.put(c, at, converted)


def filler(c: Context, sequence: Value, value: Value) -> partial[None] | None:
    """Converts a value to an element, and gives what stores that into zeroed memory."""
    codec = runs.element_codec(sequence.type)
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
def insert(c: Context, sequence: Value, *arguments: Value) -> Value:
    info, (*index, value) = element_in(sequence), arguments
    if record := from_row(c, info, value):
        return c.apply(Container.insert if index else Container.append, sequence, *index, record)
    fill = need(filler(c, sequence, value))
    vector = Vector(c, sequence)

    def in_spare_room() -> None:
        at = vector.run.locate(vector.run.length)
        rows.zero_value(c, at, info)
        fill(at)
        vector.set_length(c.binary("add", vector.run.length, 1, "nsw"))

    def by_routine() -> None:
        position = c.as_index(*index).atom if index else _AT_THE_END
        c.routine("insert_row", *vector.judged, position, staged(c, info, fill))

    if index or fill.func is rows.copy_to:  # which can own only what is in row form
        by_routine()
    else:
        c.when(vector.can_grow(), in_spare_room, by_routine, True)
    return Value(ty.NONE)


def _type_read(c: Context, sequence: Value) -> ty.Type:
    if not runs.is_readable(sequence.type):
        return ty.ANY
    return runs.type_given(c, lambda: open_run(c, sequence).read(ir.word(0)))


def as_element(c: Context, sequence: Value, made: ir.Atom) -> Value:
    """Guesses at an object that the core has given for an element."""
    return c.guess(made, _type_read(c, sequence).reboxed())


@rule(Container.emplace, is_sequence, ..., keywords=True)
def emplace(c: Context, sequence: Value, /, *arguments: Value, **keywords: Value) -> Value:
    info, given = element_in(sequence), sequence.type
    if not (is_editable(given) and runs.is_readable(given) and can_construct(c, info)):
        made = c.interpret(Container.emplace, sequence, *arguments, **keywords)
        return as_element(c, sequence, made.atom)
    c.apply(Container.append, sequence, c.call(constant(info.cls), arguments, keywords))
    run = open_run(c, sequence)
    return run.read(run.last())


def _can_load(c: Context, sequence: Value) -> bool:
    """Whether copies of the elements are made in compiled code."""
    info = element_in(sequence)
    return runs.is_readable(sequence.type) and rows.can_detach(info, _type_read(c, sequence))


@rule(Container.load, is_sequence, ty.Whole)
def load(c: Context, sequence: Value, index: Value) -> Value:
    if not _can_load(c, sequence):
        return as_element(c, sequence, c.invoke(Container.load, sequence, index))
    run = open_run(c, sequence)
    return run.copy_out(run.position_of(index))


def _remove_at(c: Context, vector: Vector, position: ir.Atom, is_last: bool) -> Value:
    info = vector.run.slot.info
    if is_last and not info.holds_pointers:
        vector.set_length(position)
        vector.disturb(position)
    else:
        c.routine(runs.releasing("remove_rows", info), *vector.where, position, 1)
    return Value(ty.NONE)


@rule(Container.pop, is_sequence, ty.Whole, optional=1)
def pop(c: Context, sequence: Value, index: Value = _LAST) -> Value:
    if not (is_editable(sequence.type) and _can_load(c, sequence)):
        return as_element(c, sequence, c.invoke(Container.pop, sequence, index))
    vector = Vector(c, sequence).permit()
    run, position = vector.run, vector.run.position_of(index)
    copy = run.copy_out(position)
    if not rows.is_quiet(run.slot.info):
        vector = Vector(c, sequence).permit()
        c.check(run.is_at(vector.run.epoch, vector.run.length), _changed_meanwhile, run.label)
    _remove_at(c, vector, position, index.known == -1)
    return copy


def _changed_meanwhile(label: str) -> NoReturn:
    raise StaleViewError(f"{label} changed while one was being popped")


@rule(operator.delitem, is_editable, ty.Whole)
def delete(c: Context, sequence: Value, index: Value) -> Value:
    vector = Vector(c, sequence).permit()
    return _remove_at(c, vector, vector.run.position_of(index), index.known == -1)


@rule(Container.swap_remove, is_editable, ty.Whole)
def swap_remove(c: Context, sequence: Value, index: Value) -> Value:
    vector, info = Vector(c, sequence).permit(), element_in(sequence)
    run, position = vector.run, vector.run.position_of(index)
    if not rows.is_plain_data(info):
        c.routine(runs.releasing("swap_out_row", info), *vector.where, position)
    else:
        last = run.last()
        rows.reorder(c, info, [run.locate(position)], [run.locate(last)])
        vector.set_length(last)
        vector.disturb(position)
    return Value(ty.NONE)


@rule(Container.clear, is_editable)
def clear(c: Context, sequence: Value) -> Value:
    vector, info = Vector(c, sequence).permit(), element_in(sequence)
    c.routine(runs.releasing("remove_rows", info), *vector.where, 0, vector.run.length)
    return Value(ty.NONE)


def exchange(c: Context, vector: Vector, first: ir.Atom, second: ir.Atom) -> None:
    """Swaps two elements, and leaves it to the caller to make their views stale."""
    run, info = vector.run, vector.run.slot.info
    if not rows.is_plain_data(info):
        c.routine("swap_rows", *vector.where, first, second)
        return
    places = [run.locate(first), run.locate(second)]
    rows.reorder(c, info, places[::-1], places)


@rule(Container.swap, is_editable, ty.Whole, ty.Whole)
def swap(c: Context, sequence: Value, *indices: Value) -> Value:
    vector = Vector(c, sequence).permit(changes_length=False)
    first, second = map(vector.run.position_of, indices)

    def move() -> None:
        exchange(c, vector, first, second)
        vector.disturb(c.math("smin", first, second))

    c.when(c.compare("ne", first, second), move)
    return Value(ty.NONE)
