"""Pools. A record of one is an element of its pile, so loops and fields compile as a pile's do.

A handle is followed inline, just as `pk_slots_find` in csrc/core/storage/slots.h follows it.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, NoReturn

from packed import _core
from packed._compiler.frontend import intrinsics
from packed._compiler.infer.builder import FIXED, SHAPE, address_of
from packed._compiler.infer.calls import call_class
from packed._compiler.infer.context import Context, constant, known
from packed._compiler.infer.table import class_classifier, rule
from packed._compiler.infer.values.frames import is_lazy
from packed._compiler.infer.values.iterators import Iterator
from packed._compiler.infer.values.lattice import ANY, NONE, Composite, Known, Object, Type, Value
from packed._compiler.infer.values.scalars import LENGTH, Tuple, boolean
from packed._compiler.ir.nodes import Atom, Block, Effect, Routine
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.containers.edits import from_row, is_quiet, likely_read
from packed._compiler.ops.containers.making import for_effect, in_bulk
from packed._compiler.ops.containers.ordering import mask_for, order_for
from packed._compiler.ops.logical.handles import HANDLE, bits_of, is_handle_or_none
from packed._compiler.ops.storage.codecs import Codec
from packed._compiler.ops.storage.places import Location, Root, Run, open_run
from packed._compiler.ops.storage.records import can_assign, can_overwrite, overwrite
from packed._compiler.ops.storage.rows import copy_to, fill, is_copyable, zeroed_slot
from packed._compiler.ops.storage.sequences import SequenceIterator, element_codec, iterate, read
from packed._compiler.ops.storage.vectors import JUDGES, RESHAPES, is_vector
from packed._compiler.runtime import failures
from packed._containers.pools import HANDLES, Pool
from packed._core import Container, Handle

_ADD = Routine("add_to_pool", "i32", ("ref", "ptr"), RESHAPES | JUDGES)
_REMOVE = Routine("pool_remove", "i32", ("ref", "i64"), Effect.ANY)


@dataclass(frozen=True)
class PoolType(Composite):
    """Its parts are the pool and its pile."""

    @property
    def cls(self) -> type | None:
        return self.parts[0].cls

    @property
    def family(self) -> Hashable:
        return self

    def reboxed(self) -> Type:
        return ANY if self.parts[1].reboxed() == ANY else self

    def box(self, c: Context, value: Value) -> Atom:
        return value.atom

    def unbox(self, c: Context, reference: Atom, otherwise: Block) -> Value:
        pool = self.parts[0].unbox(c, reference, otherwise)
        address = c.load("ptr", reference, "Pool.rows", FIXED)
        c.leave_unless(c.compare("ne", address, 0), otherwise)
        rows = c.emit("borrow", "ref", address)
        c.do("keep", reference)
        return PoolType.of([pool, self.parts[1].unbox(c, rows, otherwise)])


@class_classifier
def pool_type(cls: type) -> Type | None:
    if not issubclass(cls, Pool) or vars(cls).get("_root_class") is not cls:
        return None
    return PoolType((Object(cls), Root(cls._rows_class())))


def _rows(pool: Value) -> Value:
    return pool.parts[1]


def _index(c: Context, pool: Value, member: str) -> Atom:
    kind = "ptr" if member in ("slots", "owners") else "i64"
    return c.load(kind, pool.atom, f"Pool.index.{member}", SHAPE)


def _slot(c: Context, pool: Value, number: Atom) -> Atom:
    """Its stamp in the high half, and its position in the low."""
    return c.load("i64", c.element(_index(c, pool, "slots"), number, 8), 0, SHAPE)


def _absent(bits: int) -> NoReturn:
    raise KeyError(Handle(bits % 2**64) if bits else None)


class Found(NamedTuple):
    run: Run
    position: Atom


def _find(c: Context, pool: Value, bits: Atom, absent: Block, writing: bool = False) -> Found:
    run = open_run(c, _rows(pool), writing=writing)
    bits = c.binary("sub", bits, _index(c, pool, "key"))
    slot = c.binary("lshr", bits, 32)
    c.leave_unless(c.compare("ult", slot, _index(c, pool, "slot_count")), absent)
    # Another stamp, like a vacancy, leaves a number that is past any length.
    position = c.binary("xor", _slot(c, pool, slot), c.binary("shl", bits, 32))
    c.leave_unless(c.compare("ult", position, run.length), absent)
    return Found(run, position)


def _require(c: Context, pool: Value, key: Value, writing: bool = False) -> Found:
    bits, absent = bits_of(c, key), Block()
    with c.within(absent):
        raise c.fail(_absent, bits)
    return _find(c, pool, bits, absent, writing)


def _found_or(
    c: Context, pool: Value, key: Value, use: Callable[[Found], Value], default: Value
) -> Value:
    absent, ends = Block(), []
    with c.within(c.block):
        result = use(_find(c, pool, bits_of(c, key), absent))
        ends.append((c.block, result))
    return c.merge([*ends, (absent, default)])


def _handle_at(c: Context, pool: Value, position: Atom) -> Value:
    owner = c.load("i32", c.element(_index(c, pool, "owners"), position, 4), 0, SHAPE)
    slot = c.resized(owner, "i64", signed=False)
    bits = c.binary("or", c.binary("shl", slot, 32), c.binary("lshr", _slot(c, pool, slot), 32))
    return Value(HANDLE, c.binary("add", bits, _index(c, pool, "key")))


def _codec(pool: Value, key: Value) -> Codec | None:
    """That of the records, if the look-up has a fast form."""
    return element_codec(_rows(pool)) if is_handle_or_none(key.type) else None


def _on_rows(function: object, c: Context, pool: Value, *arguments: Value) -> Value:
    return c.apply(function, _rows(pool), *arguments)


for _function in (len, operator.truth, intrinsics.iterate, reversed):
    rule(_function, PoolType)(partial(_on_rows, _function))


@rule(getattr, PoolType, Known)
def method(c: Context, pool: Value, name: Value) -> Value:
    return from_class(c, pool, str(known(name)))


@rule(operator.contains, PoolType, Type)
def contains(c: Context, pool: Value, key: Value) -> Value | None:
    if not is_handle_or_none(key.type):
        return None
    return _found_or(c, pool, key, lambda found: boolean(True), boolean(False))


@rule(operator.getitem, PoolType, Type)
def item(c: Context, pool: Value, key: Value) -> Value | None:
    if key.type.cls is str:
        return _on_rows(operator.getitem, c, pool, key)
    codec = _codec(pool, key)
    return read(c, codec, *_require(c, pool, key)) if codec else None


@rule(_core.Pool.get, PoolType, Type)
@rule(_core.Pool.get, PoolType, Type, Type)
def get(c: Context, pool: Value, key: Value, *given: Value) -> Value | None:
    if (codec := _codec(pool, key)) is None:
        return None
    default = c.shared(given[0]) if given else Value(NONE)
    return _found_or(c, pool, key, lambda found: read(c, codec, *found), default)


def _copy_out(c: Context, pool: Value, found: Found) -> Value:
    return c.apply(Container.load, _rows(pool), Value(LENGTH, found.position))


@rule(_core.Pool.load, PoolType, Type)
def load(c: Context, pool: Value, key: Value) -> Value | None:
    return _copy_out(c, pool, _require(c, pool, key)) if _codec(pool, key) else None


def _write(
    can: Callable[[Codec, Value], bool], c: Context, pool: Value, key: Value, value: Value
) -> Value | None:
    codec = _codec(pool, key)
    if codec is None or not can(codec, value):
        return None
    converted = codec.converted(c, value)
    run, position = _require(c, pool, key, writing=True)
    return overwrite(c, codec, run.locate(position), converted)


rule(operator.setitem, PoolType, Type, Type)(partial(_write, can_assign))
rule(_core.Pool.store, PoolType, Type, Type)(partial(_write, can_overwrite))


def _element(pool: Value) -> _core.TypeInfo:
    root = _rows(pool).type
    assert isinstance(root, Root)
    return root.element


def _staged(c: Context, pool: Value, value: Value) -> Atom | None:
    """A row that holds a copy of the value, if compiled code can make one."""
    info, codec = _element(pool), element_codec(_rows(pool))
    if codec is not None and codec.takes(value.type):
        converted, row = codec.converted(c, value), zeroed_slot(c, info)
        fill(c, codec, Location.at(c, row), converted)
        return row
    if is_copyable(value.type) and value.type.cls is info.cls:
        row = zeroed_slot(c, info)
        copy_to(c, Location.at(c, row), value)
        return row
    return None


@rule(_core.Pool.add, PoolType, Type)
def add(c: Context, pool: Value, value: Value) -> Value:
    if isinstance(value.type, Tuple):
        value = from_row(c, _element(pool), value) or value
    row = _staged(c, pool, value) if is_vector(_rows(pool).type) else None
    if row is None:
        made = c.through_python(constant(_core.Pool.add), [pool, value], {})
        return c.expect(made.atom, HANDLE, failures.changed_type)
    c.routine(_ADD, pool.atom, row)
    return _handle_at(c, pool, c.binary("sub", _index(c, pool, "length"), 1))


@rule(operator.delitem, PoolType, Type)
def delete(c: Context, pool: Value, key: Value) -> Value | None:
    """Only letting go of a reference can run Python code."""
    if not (is_handle_or_none(key.type) and is_vector(_rows(pool).type)):
        return None
    routine = _REMOVE if _element(pool).holds_refs else replace(_REMOVE, effects=RESHAPES | JUDGES)
    c.routine(routine, pool.atom, bits_of(c, key))
    return Value(NONE)


@rule(_core.Pool.pop, PoolType, Type)
@rule(_core.Pool.pop, PoolType, Type, Type)
def pop(c: Context, pool: Value, key: Value, *default: Value) -> Value:
    if not (_codec(pool, key) and is_vector(_rows(pool).type) and is_quiet(_element(pool))):
        taken = c.through_python(constant(_core.Pool.pop), [pool, key, *default], {})
        return c.guess(taken.atom, likely_read(c, _rows(pool)))

    def take(found: Found) -> Value:
        record = _copy_out(c, pool, found)
        delete(c, pool, key)
        return record

    if default:
        return _found_or(c, pool, key, take, c.shared(default[0]))
    return take(_require(c, pool, key))


@rule(Pool.handles, PoolType)
def handles(c: Context, pool: Value) -> Value:
    made = in_bulk(c, _core.Pool._handles, pool, constant(HANDLES))
    return c.expect(made.atom, Root(HANDLES), failures.changed_type)


@rule(Pool.extend, PoolType, Type)
def extend(c: Context, pool: Value, rows: Value) -> Value:
    listed = c.apply(list, rows) if is_lazy(rows) else rows
    return c.expect(
        in_bulk(c, Pool.extend, pool, listed).atom, Root(HANDLES), failures.changed_type
    )


@dataclass(frozen=True)
class ItemIterator(Iterator):
    """Its parts are a pool and an iterator over its pile."""

    @property
    def family(self) -> Hashable:
        return ItemIterator, self.parts[0]

    def box(self, c: Context, value: Value) -> Atom:
        return c.invoke(Pool.items, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: Block) -> tuple[Value, Value]:
        pool, records = value.parts
        assert isinstance(records.type, SequenceIterator)
        position, run = records.parts[1].atom, open_run(c, _rows(pool))
        is_steady = c.compare("eq", run.epoch, records.parts[2].atom)
        c.check(is_steady, failures.stale_loop, address_of(run.label))
        c.leave_unless(c.compare("slt", position, _index(c, pool, "length")), exhausted)
        handle = _handle_at(c, pool, position)  # first: reading a value can run Python code
        record, following = records.type.advance(c, records, exhausted)
        return Tuple.of([handle, record]), ItemIterator.of([pool, following])


@rule(Pool.items, PoolType)
def items(c: Context, pool: Value) -> Value:
    records = iterate(c, _rows(pool))
    return ItemIterator.of([pool, records]) if records else in_bulk(c, Pool.items, pool)


@rule(Pool.keep, PoolType, Type)
def keep(c: Context, pool: Value, test: Value) -> Value:
    if mask := mask_for(c, _rows(pool), test):
        return for_effect(_core.Pool._keep, c, pool, *mask)
    return for_effect(Pool.keep, c, pool, test)


@rule(Pool.sort, PoolType, keywords=True)
@rule(Pool.sort, PoolType, Type, keywords=True)
def sort(c: Context, pool: Value, /, *given: Value, **keywords: Value) -> Value:
    if order := order_for(c, _rows(pool), given, keywords):
        in_bulk(c, _core.Pool._permute, pool, *order)
    else:
        in_bulk(c, Pool.sort, pool, *given, **keywords)
    return Value(NONE)


for _method in (_core.Pool.clear, _core.Pool.reserve, _core.Pool.shrink_to_fit):
    rule(_method, PoolType, ...)(partial(for_effect, _method))


@rule(copy.copy, PoolType)
@rule(Pool.copy, PoolType)
def copy_pool(c: Context, pool: Value) -> Value:
    return c.expect(in_bulk(c, Pool.copy, pool).atom, pool.type, failures.changed_type)


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    if (made := pool_type(cls)) is None:
        return None
    return c.expect(in_bulk(c, cls, *arguments, **keywords).atom, made, failures.changed_type)
