"""Pools. A record of one is an element of its pile, so loops and fields compile as a pile's do.

A handle is followed inline, just as `pk_slots_find` in csrc/core/storage/slots.h follows it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, need, rule, ty
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.containers.elements import SequenceIterator, as_element, filler, staged
from packed._compiler.ops.logical.handle_values import HANDLE, bits_of, is_handle_or_none
from packed._compiler.ops.storage import runs
from packed._compiler.ops.storage.construction import from_row
from packed._compiler.ops.storage.records import overwrite, writer
from packed._compiler.ops.storage.rows import is_quiet
from packed._compiler.ops.storage.runs import Run, element_in, is_readable, is_vector, open_run
from packed._compiler.runtime import failures
from packed._containers.pools import Pool
from packed._core import Container, Handle

_Use = Callable[[Run, ir.Atom], Value]  # makes a result of the pile and a position in it


class PoolType(ty.Derived):
    """Its parts are the pool and its pile."""

    @property
    def cls(self) -> type | None:
        return self.parts[0].cls

    def reboxed(self) -> ty.Type:
        return ty.ANY if self.parts[1].reboxed() == ty.ANY else self

    def box(self, c: Context, value: Value) -> ir.Atom:
        return value.atom

    def unbox(self, c: Context, reference: ir.Atom, otherwise: ir.Block) -> Value:
        pool = self.parts[0].unbox(c, reference, otherwise)
        address = c.load("ptr", reference, "Pool.rows", ir.FIXED)
        c.leave_unless(c.nonzero(address), otherwise)
        rows = c.emit("borrow", "ref", address)
        c.do("keep", reference)
        return PoolType.of([pool, self.parts[1].unbox(c, rows, otherwise)])


@ty.class_classifier
def pool_type(cls: type) -> ty.Type | None:
    if not issubclass(cls, Pool) or vars(cls).get("_root_class") is not cls:
        return None
    return PoolType((ty.Object(cls), runs.Root(cls._rows_class())))


def _is_readable_pool(given: ty.Type) -> bool:
    return isinstance(given, PoolType) and is_readable(given.parts[1])


def rows_of(container: Value) -> Value:
    """A pool's pile, or any other container itself."""
    return container.parts[1] if isinstance(container.type, PoolType) else container


def _index(c: Context, pool: Value, member: str) -> ir.Atom:
    kind = "ptr" if member in ("slots", "owners") else "i64"
    return c.load(kind, pool.atom, f"Pool.index.{member}", ir.SHAPE)


def _slot(c: Context, pool: Value, number: ir.Atom) -> ir.Atom:
    """Its stamp in the high half, and its position in the low."""
    return c.load("i64", c.element(_index(c, pool, "slots"), number, 8), 0, ir.SHAPE)


def _absent(bits: int) -> NoReturn:
    raise KeyError(Handle(bits % 2**64) if bits else None)


def _look_up(
    c: Context, pool: Value, key: Value, use: _Use, *default: Value, writing: bool = False
) -> Value:
    """What `use` makes of the pile and the key's position. With no default, a stale key raises."""
    bits = bits_of(c, key)

    def if_found(absent: ir.Block) -> Value:
        run = open_run(c, rows_of(pool), writing=writing)
        own = c.binary("sub", bits, _index(c, pool, "key"))
        slot = c.binary("lshr", own, 32)
        c.leave_unless(c.compare("ult", slot, _index(c, pool, "slot_count")), absent)
        # Another stamp, like a vacancy, leaves a number that is past any length.
        position = c.binary("xor", _slot(c, pool, slot), c.binary("shl", own, 32))
        c.leave_unless(c.compare("ult", position, run.length), absent)
        return use(run, position)

    return c.or_else(if_found, lambda: runs.default_or(c, default, _absent, bits))


def _handle_at(c: Context, pool: Value, position: ir.Atom) -> Value:
    owner = c.load("i32", c.element(_index(c, pool, "owners"), position, 4), 0, ir.SHAPE)
    slot = c.resized(owner, "i64", signed=False)
    bits = c.binary("or", c.binary("shl", slot, 32), c.binary("lshr", _slot(c, pool, slot), 32))
    return Value(HANDLE, c.binary("add", bits, _index(c, pool, "key")))


@rule.for_each((len, operator.truth, intrinsics.iterate, reversed), PoolType)
@rule.for_each((operator.getitem,), PoolType, lambda name: name.cls is str)
def of_rows(function: object, c: Context, pool: Value, *arguments: Value) -> Value:
    return c.apply(function, rows_of(pool), *arguments)


@rule(Pool.at, PoolType, ty.Whole)
def at(c: Context, pool: Value, position: Value) -> Value:
    """From a position, a parallel loop can tell that its passes are apart."""
    return c.apply(operator.getitem, rows_of(pool), position)


rule(getattr, PoolType, str)(from_class)


@rule(operator.contains, PoolType, is_handle_or_none)
def contains(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, lambda *_: boolean(True), boolean(False))


@rule(operator.getitem, _is_readable_pool, is_handle_or_none)
def item(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, Run.read)


@rule(_core.Pool.get, _is_readable_pool, is_handle_or_none, ty.Type, optional=1)
def get(c: Context, pool: Value, key: Value, *default: Value) -> Value:
    return _look_up(c, pool, key, Run.read, c.shared(*default or [Value(ty.NONE)]))


def _copy_out(run: Run, position: ir.Atom) -> Value:
    return run.c.apply(Container.load, run.sequence, Value(ty.LENGTH, position))


@rule(_core.Pool.load, _is_readable_pool, is_handle_or_none)
def load(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, _copy_out)


@rule.for_each((operator.setitem, _core.Pool.store), PoolType, is_handle_or_none, ty.Type)
def write(function: object, c: Context, pool: Value, key: Value, value: Value) -> Value:
    codec = need(writer(function, runs.element_codec(rows_of(pool).type), value))
    converted = codec.converted(c, value)

    def replace(run: Run, position: ir.Atom) -> Value:
        return overwrite(c, codec, run.locate(position), converted)

    return _look_up(c, pool, key, replace, writing=True)


@rule(_core.Pool.add, PoolType, ty.Type)
def add(c: Context, pool: Value, value: Value) -> Value:
    info = element_in(rows_of(pool))
    value = from_row(c, info, value) or value
    fill = filler(c, rows_of(pool), value) if is_vector(rows_of(pool).type) else None
    if fill is None:
        c.routine("reserve_handle")
        return c.expect(c.interpret(_core.Pool.add, pool, value), HANDLE)
    c.routine("add_to_pool", pool.atom, staged(c, info, fill))
    return _handle_at(c, pool, c.binary("sub", _index(c, pool, "length"), 1))


@rule(operator.delitem, PoolType, is_handle_or_none)
def delete(c: Context, pool: Value, key: Value) -> Value:
    need(is_vector(rows_of(pool).type))
    c.routine(runs.releasing("pool_remove", element_in(rows_of(pool))), pool.atom, bits_of(c, key))
    return Value(ty.NONE)


@rule(_core.Pool.pop, PoolType, ty.Type, ty.Type, optional=1)
def pop(c: Context, pool: Value, key: Value, *default: Value) -> Value:
    rows = rows_of(pool)
    is_simple = is_readable(rows.type) and is_vector(rows.type) and is_quiet(element_in(rows))
    if not (is_simple and is_handle_or_none(key.type)):
        return as_element(c, rows, c.interpret(_core.Pool.pop, pool, key, *default).atom)

    def take(run: Run, position: ir.Atom) -> Value:
        record = c.merged_with(_copy_out(run, position), *shared)
        delete(c, pool, key)
        return record

    shared = [c.shared(each) for each in default]
    return _look_up(c, pool, key, take, *shared)


class ItemIterator(ty.Iterator):
    """Its parts are a pool and an iterator over its pile."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(Pool.items, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        pool, records = value.parts
        position, run = records.parts[1].atom, open_run(c, rows_of(pool))
        is_steady = c.compare("eq", run.epoch, records.parts[2].atom)
        c.check(is_steady, failures.stale_loop, run.label)
        c.leave_unless(c.compare("slt", position, _index(c, pool, "length")), exhausted)
        handle = _handle_at(c, pool, position)  # first: reading a value can run Python code
        record, following = records.type_as(SequenceIterator).advance(c, records, exhausted)
        return ty.Tuple.of([handle, record]), ItemIterator.of([pool, following])


@rule(Pool.items, PoolType)
def items(c: Context, pool: Value) -> Value:
    if not _is_readable_pool(pool.type):
        return c.delegate(Pool.items, pool)
    return ItemIterator.of([pool, c.apply(intrinsics.iterate, pool)])
