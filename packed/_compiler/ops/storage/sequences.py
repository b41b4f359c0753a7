"""Reading and writing the elements of containers, lists in records, fixed arrays and slices."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import NoReturn

from packed import _core
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import DATA, address_of, word
from packed._compiler.infer.context import Context, known
from packed._compiler.infer.table import class_classifier, classifier, rule
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import NONE, UNEXPECTED, Known, Type, Value
from packed._compiler.infer.values.scalars import I64, LENGTH, Int, integer
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.attributes import from_class, is_built_in
from packed._compiler.ops.iterators import count_of
from packed._compiler.ops.numbers.integers import Whole, as_index
from packed._compiler.ops.storage.codecs import Codec, codec_for
from packed._compiler.ops.storage.fields import FieldObject, field_type
from packed._compiler.ops.storage.places import (
    FieldRun,
    Place,
    Root,
    Run,
    Slot,
    Window,
    WindowRun,
    element_of,
    open_run,
)
from packed._compiler.ops.storage.records import can_assign, can_overwrite, overwrite
from packed._compiler.ops.storage.vectors import branch
from packed._compiler.ops.tuples import Slice, from_start
from packed._compiler.runtime import failures
from packed._compiler.stdlib import slices

_PREFETCHED = range(16384, 16384 + 1024, 64)  # bytes beyond the start of a list

Sequence = Root | Place | Window
_HAS_OWN = Routine(
    "has_own_attribute", "i32", ("ref", "ref"), Effect.READS | Effect.NEEDS_GIL | Effect.FAILS
)


@classifier
def container_type(value: object, depth: int) -> Type | None:
    if not isinstance(value, _core.Container):
        return None
    if value._role == "slice":
        whole, _, step, _ = value._window
        root = container_type(whole, depth) or field_type(whole, depth)
        return Window((root, I64, Int(1, 1) if step == 1 else I64, LENGTH, I64)) if root else None
    return Root.describing(type(value)) if value._role == "root" else None


@class_classifier
def root_type(cls: type) -> Root | None:
    return Root.describing(cls) if issubclass(cls, _core.Container) else None


def element_codec(sequence: Value) -> Codec | None:
    whole = sequence.parts[0].type if isinstance(sequence.type, Window) else sequence.type
    element = element_of(whole)
    return None if element is None else codec_for(Slot(element, whole.cls))


def _out_of_range(label: str, index: int, length: int) -> NoReturn:
    raise IndexError(f"index {index} is out of range for {label} of length {length}")


def position_in(c: Context, run: Run, index: Value) -> Atom:
    position = from_start(c, index, run.length)
    is_within = c.compare("ult", position, run.length)
    c.check(is_within, _out_of_range, address_of(run.label), index.atom, run.length)
    return position


def read(c: Context, codec: Codec, run: Run, position: Atom) -> Value:
    return codec.load(
        c, run.locate(position), run.place(position) if codec.info.has_views else None
    )


@rule(len, Sequence)
def length(c: Context, sequence: Value) -> Value | None:
    if element_of(sequence.type) is None:
        return None
    run, place = open_run(c, sequence), sequence.type
    is_fixed = isinstance(place, Place) and place.info.kind == "array"
    return (
        integer(place.info.length)
        if isinstance(place, Place) and is_fixed
        else Value(LENGTH, run.length)
    )


@rule(operator.truth, Sequence)
def is_not_empty(c: Context, sequence: Value) -> Value | None:
    count = length(c, sequence)
    return count and c.apply(operator.truth, count)


@rule(getattr, Root | FieldObject, Known)
def attribute_of_subclass(c: Context, container: Value, name: Value) -> Value | None:
    """An instance that has a dict may hide a method of its class."""
    cls, text = container.type.cls, known(name)
    if cls is None or not (cls.__dictoffset__ and isinstance(text, str)):
        return None
    is_hooked = not is_built_in(c, cls, "__getattribute__")
    if is_hooked or not hasattr(type(c.assumptions.class_attribute(cls, text)), "__get__"):
        return None
    return c.either(
        c.compare("eq", c.routine(_HAS_OWN, container.atom, c.box(name)), 0),
        lambda: from_class(c, container, text),
        lambda: Value(UNEXPECTED, c.invoke(getattr, container, name)),
        likely=True,
    )


@rule(operator.getitem, Sequence, Whole)
def item(c: Context, sequence: Value, given: Value) -> Value | None:
    codec, index = element_codec(sequence), as_index(c, given)
    if codec is None or index is None:
        return None
    run = open_run(c, sequence)
    return read(c, codec, run, position_in(c, run, index))


def _write(c: Context, codec: Codec, sequence: Value, given: Value, value: Value) -> Value | None:
    index = as_index(c, given)
    if index is None:
        return None
    converted = codec.converted(c, value)
    run = open_run(c, sequence, writing=True)
    return overwrite(c, codec, run.locate(position_in(c, run, index)), converted)


@rule(operator.setitem, Sequence, Whole, Type)
def assign(c: Context, sequence: Value, index: Value, value: Value) -> Value | None:
    codec = element_codec(sequence)
    return _write(c, codec, sequence, index, value) if codec and can_assign(codec, value) else None


@rule(_core.Container.store, Sequence, Whole, Type)
def store(c: Context, sequence: Value, index: Value, value: Value) -> Value | None:
    codec = element_codec(sequence)
    return (
        _write(c, codec, sequence, index, value) if codec and can_overwrite(codec, value) else None
    )


def slice_bounds(c: Context, cut: Value, length: Atom) -> tuple[Value, Value, Atom] | None:
    """The start, the step and the count, as `slice.indices` finds them."""
    ends = [
        each if each.type == NONE else isinstance(each.type, Whole) and as_index(c, each)
        for each in cut.parts
    ]
    start, stop, step = (each or None for each in ends)
    if start is None or stop is None or step is None:
        return None
    step = integer(1) if step.type == NONE else step
    start, stop = c.apply(slices.indices, start, stop, step, Value(LENGTH, length)).parts
    return start, step, count_of(c, start, stop, step)


@rule(operator.getitem, Sequence, Slice)
def window(c: Context, sequence: Value, cut: Value) -> Value | None:
    if element_of(sequence.type) is None:
        return None
    run = open_run(c, sequence)
    found = slice_bounds(c, cut, run.length)
    if found is None:
        return None
    start, step, count = found
    first = c.select(c.compare("sgt", count, 0), start.atom, word(0))
    if known(step) != 1:
        step = Value(I64, c.select(c.compare("sgt", count, 1), step.atom, word(1)))
    if isinstance(run, WindowRun):
        sequence, _, stride, *_ = sequence.parts
        first = run.position(first)
        step = step if known(stride) == 1 else Value(I64, c.binary("mul", step.atom, run.step))
    return Window.of(
        [sequence, Value(I64, first), step, Value(LENGTH, count), Value(I64, run.epoch)]
    )


@dataclass(frozen=True)
class SequenceIterator(Iterator):
    """Its parts are the sequence, the next index, and the epoch in which the loop began."""

    backwards: bool

    def box(self, c: Context, value: Value) -> Atom:
        return self.box_over(c, value.parts[0], self.backwards)

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        sequence, index, epoch = value.parts
        codec = element_codec(sequence)
        assert codec is not None
        if self.backwards:
            c.leave_unless(c.compare("sge", index.atom, 0), exhausted)
        run = open_run(c, sequence)
        c.check(c.compare("eq", run.epoch, epoch.atom), failures.stale_loop, address_of(run.label))
        c.leave_unless(c.compare("slt", index.atom, run.length), exhausted)
        after = Value(I64, c.binary("add", index.atom, -1 if self.backwards else 1, "nsw"))
        return read(c, codec, run, index.atom), SequenceIterator.of(
            [sequence, after, epoch], self.backwards
        )

    @property
    def family(self) -> object:
        return SequenceIterator, self.backwards, self.parts[0].family


@rule(intrinsics.iterate, Sequence)
def iterate(c: Context, sequence: Value, backwards: bool = False) -> Value | None:
    if element_codec(sequence) is None or (backwards and not c.assumptions.holds("reversed stays")):
        return None
    run = open_run(c, sequence)
    if isinstance(run, FieldRun) and sequence.type.info.kind == "list":  # type: ignore[attr-defined]
        _prefetch_following_lists(c, run)
    first = c.binary("sub", run.length, 1, "nsw") if backwards else word(0)
    return SequenceIterator.of([sequence, Value(I64, first), Value(I64, run.epoch)], backwards)


def _prefetch_following_lists(c: Context, run: FieldRun) -> None:
    """Compacted lists lie in a row, but their uneven lengths keep the processor from seeing it."""

    def prefetch() -> None:
        for ahead in _PREFETCHED:
            c.do("prefetch", c.offset(run.heap, ahead))

    is_compacted = c.compare("slt", c.load("i64", run.header, "pk_list.capacity", DATA), 0)
    branch(c, is_compacted, prefetch)


rule(reversed, Sequence)(lambda c, sequence: iterate(c, sequence, backwards=True))
