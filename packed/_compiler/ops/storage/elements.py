"""Reading and writing the elements of containers, lists in records, fixed arrays and slices."""

from __future__ import annotations

import operator
from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, integer, rule, ty
from packed._compiler.ops.attributes import unless_hidden
from packed._compiler.ops.builtin_iterators import count_of
from packed._compiler.ops.numbers.integers import as_index
from packed._compiler.ops.storage import places
from packed._compiler.ops.storage.codecs import Codec, codec_for, read
from packed._compiler.ops.storage.field_objects import FieldObject, field_type
from packed._compiler.ops.storage.places import FieldRun, Root, Run, Window, element_of, open_run
from packed._compiler.ops.storage.records import can_write, overwrite
from packed._compiler.ops.tuples import Slice, from_start
from packed._compiler.runtime import failures
from packed._compiler.stdlib import slices

_PREFETCHED = range(16384, 16384 + 1024, 64)  # bytes beyond the start of a list


@ty.classifier
def container_type(value: object, depth: int) -> ty.Type | None:
    if not isinstance(value, _core.Container):
        return None
    if value._role == "slice":
        whole, _, step, _ = value._window
        root = container_type(whole, depth) or field_type(whole, depth)
        return (
            Window((root, ty.I64, ty.Int(1, 1) if step == 1 else ty.I64, ty.LENGTH, ty.I64))
            if root
            else None
        )
    return Root.describing(type(value)) if value._role == "root" else None


@ty.class_classifier
def root_type(cls: type) -> Root | None:
    return Root.describing(cls) if issubclass(cls, _core.Container) else None


def is_sequence(given: ty.Type) -> bool:
    return element_of(given) is not None


def element_codec(sequence: ty.Type) -> Codec | None:
    """None unless it is a sequence whose elements compiled code can read."""
    whole = sequence.parts[0] if isinstance(sequence, Window) else sequence
    element = element_of(whole)
    return None if element is None else codec_for(places.Slot(element, whole.cls))


def is_readable(given: ty.Type) -> bool:
    return element_codec(given) is not None


def _out_of_range(label: str, index: int, length: int) -> NoReturn:
    raise IndexError(f"index {index} is out of range for {label} of length {length}")


def position_in(c: Context, run: Run, index: Value) -> ir.Atom:
    """The position that an int or a bool stands for. One that is out of range raises."""
    index = as_index(c, index)
    position = from_start(c, index, run.length)
    is_within = c.compare("ult", position, run.length)
    c.check(is_within, _out_of_range, run.label, index.atom, run.length)
    return position


@rule(len, is_sequence)
def length(c: Context, sequence: Value) -> Value:
    run = open_run(c, sequence)
    if isinstance(run, FieldRun) and run.info.kind == "array":
        return integer(run.info.length)
    return Value(ty.LENGTH, run.length)


rule(operator.truth, is_sequence)(lambda c, items: c.apply(operator.truth, length(c, items)))


rule(getattr, Root | FieldObject, ty.Known)(unless_hidden)


@rule(operator.getitem, is_readable, ty.Whole)
def item(c: Context, sequence: Value, index: Value) -> Value:
    run = open_run(c, sequence)
    return read(c, run, position_in(c, run, index))


@rule.for_each((operator.setitem, _core.Container.store), is_sequence, ty.Whole, ty.Type)
def write(function: object, c: Context, items: Value, index: Value, value: Value) -> Value | None:
    codec = element_codec(items.type)
    if codec is None or not can_write(function, codec, value):
        return None
    converted = codec.converted(c, value)
    run = open_run(c, items, writing=True)
    return overwrite(c, codec, run.locate(position_in(c, run, index)), converted)


def slice_bounds(c: Context, cut: Value, length: ir.Atom) -> tuple[Value, Value, ir.Atom] | None:
    """The start, the step and the count, as `slice.indices` finds them."""
    if not all(each.type == ty.NONE or isinstance(each.type, ty.Whole) for each in cut.parts):
        return None
    start, stop, step = (each if each.type == ty.NONE else as_index(c, each) for each in cut.parts)
    step = integer(1) if step.type == ty.NONE else step
    start, stop = c.apply(slices.indices, start, stop, step, Value(ty.LENGTH, length)).parts
    return start, step, count_of(c, start, stop, step)


@rule(operator.getitem, is_sequence, Slice)
def window(c: Context, sequence: Value, cut: Value) -> Value | None:
    run = open_run(c, sequence)
    found = slice_bounds(c, cut, run.length)
    if found is None:
        return None
    start, step, count = found
    first = c.select(c.compare("sgt", count, 0), start.atom, 0)
    if step.known != 1:
        step = Value(ty.I64, c.select(c.compare("sgt", count, 1), step.atom, 1))
    if isinstance(run, places.WindowRun):
        sequence, _, stride, *_ = sequence.parts
        first = run.position(first)
        step = step if stride.known == 1 else Value(ty.I64, c.binary("mul", step.atom, run.step))
    epoch = Value(ty.I64, run.epoch)
    return Window.of([sequence, Value(ty.I64, first), step, Value(ty.LENGTH, count), epoch])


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
        following = SequenceIterator.of([sequence, after, epoch], self.backwards)
        return read(c, run, index.atom), following


@rule.for_each((intrinsics.iterate, reversed), is_readable)
def iterate(function: object, c: Context, sequence: Value) -> Value | None:
    backwards = function is reversed
    if backwards and not c.assumptions.holds("reversed stays"):
        return None
    run = open_run(c, sequence)
    if isinstance(run, FieldRun) and run.info.kind == "list":
        _prefetch_following_lists(c, run)
    first = c.binary("sub", run.length, 1, "nsw") if backwards else ir.word(0)
    return SequenceIterator.of(
        [sequence, Value(ty.I64, first), Value(ty.I64, run.epoch)], backwards
    )


def _prefetch_following_lists(c: Context, run: FieldRun) -> None:
    """Compacted lists lie in a row, but their uneven lengths keep the processor from seeing it."""

    def prefetch() -> None:
        for ahead in _PREFETCHED:
            c.do("prefetch", c.offset(run.heap, ahead))

    is_compacted = c.compare("slt", c.load("i64", run.header, "pk_list.capacity", ir.DATA), 0)
    c.when(is_compacted, prefetch)
