"""Pools. A record of one is an element of its pile, so loops and fields compile as a pile's do.

A handle is followed inline, just as `pk_slots_find` in csrc/core/storage/slots.h follows it.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, rule, ty
from packed._compiler.infer.calls import call_class
from packed._compiler.ops.attributes import from_class
from packed._compiler.ops.containers.bulk_methods import for_effect
from packed._compiler.ops.containers.edits import as_element, element_in, filler, from_row, staged
from packed._compiler.ops.containers.search_and_sort import mask_for, order_for
from packed._compiler.ops.logical.handle_values import HANDLE, bits_of, is_handle_or_none
from packed._compiler.ops.storage.codecs import read
from packed._compiler.ops.storage.elements import SequenceIterator, element_codec, is_readable
from packed._compiler.ops.storage.places import Root, Run, open_run
from packed._compiler.ops.storage.records import can_write, overwrite
from packed._compiler.ops.storage.resizing import is_vector, releasing
from packed._compiler.ops.storage.rows import is_quiet
from packed._compiler.runtime import failures
from packed._containers.pools import HANDLES, Pool
from packed._core import Container, Handle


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
        c.leave_unless(c.compare("ne", address, 0), otherwise)
        rows = c.emit("borrow", "ref", address)
        c.do("keep", reference)
        return PoolType.of([pool, self.parts[1].unbox(c, rows, otherwise)])


@ty.class_classifier
def pool_type(cls: type) -> ty.Type | None:
    if not issubclass(cls, Pool) or vars(cls).get("_root_class") is not cls:
        return None
    return PoolType((ty.Object(cls), Root(cls._rows_class())))


def _is_readable_pool(given: ty.Type) -> bool:
    return isinstance(given, PoolType) and is_readable(given.parts[1])


def _rows(pool: Value) -> Value:
    return pool.parts[1]


def _index(c: Context, pool: Value, member: str) -> ir.Atom:
    kind = "ptr" if member in ("slots", "owners") else "i64"
    return c.load(kind, pool.atom, f"Pool.index.{member}", ir.SHAPE)


def _slot(c: Context, pool: Value, number: ir.Atom) -> ir.Atom:
    """Its stamp in the high half, and its position in the low."""
    return c.load("i64", c.element(_index(c, pool, "slots"), number, 8), 0, ir.SHAPE)


def _absent(bits: int) -> NoReturn:
    raise KeyError(Handle(bits % 2**64) if bits else None)


def _look_up(
    c: Context,
    pool: Value,
    key: Value,
    use: Callable[[Run, ir.Atom], Value],
    default: Value | None = None,
    writing: bool = False,
) -> Value:
    """What `use` makes of the pile and the key's position. With no default, a stale key raises."""
    bits, absent, ends = bits_of(c, key), ir.Block(), []
    with c.within(c.block):
        run = open_run(c, _rows(pool), writing=writing)
        own = c.binary("sub", bits, _index(c, pool, "key"))
        slot = c.binary("lshr", own, 32)
        c.leave_unless(c.compare("ult", slot, _index(c, pool, "slot_count")), absent)
        # Another stamp, like a vacancy, leaves a number that is past any length.
        position = c.binary("xor", _slot(c, pool, slot), c.binary("shl", own, 32))
        c.leave_unless(c.compare("ult", position, run.length), absent)
        result = use(run, position)
        ends.append((c.block, result))
    with c.within(absent):
        if default is None:
            raise c.fail(_absent, bits)
        ends.append((absent, default))
    return c.merge(ends)


def _handle_at(c: Context, pool: Value, position: ir.Atom) -> Value:
    owner = c.load("i32", c.element(_index(c, pool, "owners"), position, 4), 0, ir.SHAPE)
    slot = c.resized(owner, "i64", signed=False)
    bits = c.binary("or", c.binary("shl", slot, 32), c.binary("lshr", _slot(c, pool, slot), 32))
    return Value(HANDLE, c.binary("add", bits, _index(c, pool, "key")))


@rule.for_each((len, operator.truth, intrinsics.iterate, reversed), PoolType)
@rule.for_each((operator.getitem,), PoolType, lambda name: name.cls is str)
def of_rows(function: object, c: Context, pool: Value, *arguments: Value) -> Value:
    return c.apply(function, _rows(pool), *arguments)


@rule(Pool.at, PoolType, ty.Whole)
def at(c: Context, pool: Value, position: Value) -> Value:
    """From a position, a parallel loop can tell that its passes are apart."""
    return c.apply(operator.getitem, _rows(pool), position)


@rule(getattr, PoolType, ty.Known)
def method(c: Context, pool: Value, name: Value) -> Value:
    return from_class(c, pool, str(name.known))


@rule(operator.contains, PoolType, is_handle_or_none)
def contains(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, lambda *_: boolean(True), boolean(False))


@rule(operator.getitem, _is_readable_pool, is_handle_or_none)
def item(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, partial(read, c))


@rule(_core.Pool.get, _is_readable_pool, is_handle_or_none)
@rule(_core.Pool.get, _is_readable_pool, is_handle_or_none, ty.Type)
def get(c: Context, pool: Value, key: Value, *default: Value) -> Value:
    return _look_up(c, pool, key, partial(read, c), c.shared(*default or [Value(ty.NONE)]))


def _copy_out(run: Run, position: ir.Atom) -> Value:
    return run.c.apply(Container.load, run.sequence, Value(ty.LENGTH, position))


@rule(_core.Pool.load, _is_readable_pool, is_handle_or_none)
def load(c: Context, pool: Value, key: Value) -> Value:
    return _look_up(c, pool, key, _copy_out)


@rule.for_each((operator.setitem, _core.Pool.store), PoolType, is_handle_or_none, ty.Type)
def write(function: object, c: Context, pool: Value, key: Value, value: Value) -> Value | None:
    codec = element_codec(_rows(pool).type)
    if codec is None or not can_write(function, codec, value):
        return None
    new = codec.converted(c, value)
    return _look_up(
        c, pool, key, lambda run, at: overwrite(c, codec, run.locate(at), new), writing=True
    )


@rule(_core.Pool.add, PoolType, ty.Type)
def add(c: Context, pool: Value, value: Value) -> Value:
    info = element_in(_rows(pool))
    value = from_row(c, info, value) or value
    fill = filler(c, _rows(pool), value) if is_vector(_rows(pool).type) else None
    if fill is None:
        return c.expect(c.interpret(_core.Pool.add, pool, value), HANDLE)
    c.routine("add_to_pool", pool.atom, staged(c, info, fill))
    return _handle_at(c, pool, c.binary("sub", _index(c, pool, "length"), 1))


@rule(operator.delitem, PoolType, is_handle_or_none)
def delete(c: Context, pool: Value, key: Value) -> Value | None:
    if not is_vector(_rows(pool).type):
        return None
    c.routine(releasing("pool_remove", element_in(_rows(pool))), pool.atom, bits_of(c, key))
    return Value(ty.NONE)


@rule(_core.Pool.pop, PoolType, ty.Type)
@rule(_core.Pool.pop, PoolType, ty.Type, ty.Type)
def pop(c: Context, pool: Value, key: Value, *default: Value) -> Value:
    rows = _rows(pool)
    is_simple = is_readable(rows.type) and is_vector(rows.type) and is_quiet(element_in(rows))
    if not (is_simple and is_handle_or_none(key.type)):
        taken = c.interpret(_core.Pool.pop, pool, key, *default)
        return as_element(c, rows, taken.atom)

    def take(run: Run, position: ir.Atom) -> Value:
        record = c.merged_with(_copy_out(run, position), *shared)
        delete(c, pool, key)
        return record

    shared = [c.shared(each) for each in default]
    return _look_up(c, pool, key, take, shared[0] if shared else None)


@rule(Pool.handles, PoolType)
def handles(c: Context, pool: Value) -> Value:
    return c.expect(c.delegate(_core.Pool._handles, pool, constant(HANDLES)), Root(HANDLES))


@rule(Pool.extend, PoolType, ty.Type)
def extend(c: Context, pool: Value, rows: Value) -> Value:
    listed = c.apply(list, rows) if ty.is_lazy(rows) else rows
    return c.expect(c.delegate(Pool.extend, pool, listed), Root(HANDLES))


class ItemIterator(ty.Iterator):
    """Its parts are a pool and an iterator over its pile."""

    def box(self, c: Context, value: Value) -> ir.Atom:
        return c.invoke(Pool.items, value.parts[0])

    def advance(self, c: Context, value: Value, exhausted: ir.Block) -> tuple[Value, Value]:
        pool, records = value.parts
        assert isinstance(records.type, SequenceIterator)
        position, run = records.parts[1].atom, open_run(c, _rows(pool))
        is_steady = c.compare("eq", run.epoch, records.parts[2].atom)
        c.check(is_steady, failures.stale_loop, run.label)
        c.leave_unless(c.compare("slt", position, _index(c, pool, "length")), exhausted)
        handle = _handle_at(c, pool, position)  # first: reading a value can run Python code
        record, following = records.type.advance(c, records, exhausted)
        return ty.Tuple.of([handle, record]), ItemIterator.of([pool, following])


@rule(Pool.items, PoolType)
def items(c: Context, pool: Value) -> Value:
    if not _is_readable_pool(pool.type):
        return c.delegate(Pool.items, pool)
    return ItemIterator.of([pool, c.apply(intrinsics.iterate, pool)])


@rule(Pool.keep, PoolType, ty.Type)
def keep(c: Context, pool: Value, test: Value) -> Value:
    if mask := mask_for(c, _rows(pool), test):
        return for_effect(_core.Pool._keep, c, pool, *mask)
    return for_effect(Pool.keep, c, pool, test)


@rule(Pool.sort, PoolType, keywords=True)
@rule(Pool.sort, PoolType, ty.Type, keywords=True)
def sort(c: Context, pool: Value, /, *given: Value, **keywords: Value) -> Value:
    if order := order_for(c, _rows(pool), *given, **keywords):
        return for_effect(_core.Pool._permute, c, pool, *order)
    return for_effect(Pool.sort, c, pool, *given, **keywords)


rule.for_each((Pool.clear, Pool.reserve, Pool.shrink_to_fit), PoolType, ...)(for_effect)


@rule(copy.copy, PoolType)
@rule(Pool.copy, PoolType)
def copy_pool(c: Context, pool: Value) -> Value:
    return c.expect(c.delegate(Pool.copy, pool), pool.type)


@rule(call_class)
def construct(
    c: Context, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    if (made := pool_type(cls)) is None:
        return None
    return c.expect(c.delegate(cls, *arguments, **keywords), made)
