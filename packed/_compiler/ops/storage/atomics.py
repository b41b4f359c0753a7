"""`atomic_add`, `compare_exchange` and locks. None of them needs the GIL."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import cast

from packed import _core
from packed._compiler import ir
from packed._compiler.frontend import intrinsics
from packed._compiler.infer import Context, Value, boolean, constant, integer, need, rule, ty
from packed._compiler.ops.storage.codecs import Bits
from packed._compiler.ops.storage.places import Location, Member, Payload, is_place_of, locate
from packed._compiler.ops.storage.records import info_in, is_mutable_record, settable_codec
from packed._compiler.ops.storage.runs import Element

_BLOCKING, _ENDLESS = boolean(True), integer(-1)
_Change = Callable[[Value, ir.Block], Value]  # gives the new value, or leaves for the block


def _is_aligned(c: Context, stored: ty.Type, at: Location, address: ir.Atom, size: int) -> ir.Atom:
    """In every row, where the value is known to lie in one."""
    while isinstance(stored, Member | Payload):
        stored = stored.parts[0]
    if isinstance(stored, Element):
        is_column = at.finder(at)[1].lane is not None
        if (stored.info.columns[at.column][1] if is_column else stored.info.size) % size:
            return ir.FALSE
    return c.compare("eq", c.binary("and", c.emit("ptrtoint", "i64", address), size - 1), 0)


def _number_field(record: Value, name: str, *numbers: Value) -> Bits:
    """The codec of a field that can be updated with these numbers."""
    codec = need(settable_codec(info_in(record), name))
    need(isinstance(codec, Bits) and not need(codec.slot.field).bit_width)
    need(all(codec.takes(each.type) for each in numbers))
    return cast(Bits, codec)


def _update(
    c: Context, codec: Bits, change: _Change, function: object, record: Value, *numbers: Value
) -> Value:
    """Gives the previous value. `function` is left to refuse a field that is not aligned."""
    assert codec.slot.field is not None
    at = locate(c, record, writing=True).field(codec.slot.field)
    address, size = at.address(), codec.size
    is_aligned = _is_aligned(c, record.type, at, address, size)
    c.require(is_aligned, function, record, codec.slot.field.name, *numbers)
    seen, desired = (c.emit("slot", "ptr", detail=8) for _ in range(2))
    c.routine("pk_atomic_load", address, seen, size)
    again, done = ir.Block(), ir.Block()
    c.jump(again)
    c.block = again
    previous = codec.load(c, Location.at(c, seen))
    codec.put(c, Location.at(c, desired), change(previous, done))
    is_exchanged = c.nonzero(c.routine("pk_atomic_compare_exchange", address, seen, desired, size))
    c.leave_unless(is_exchanged, again)
    c.jump(done)
    c.block = done
    return codec.load(c, Location.at(c, seen))


@rule(_core.atomic_add, is_mutable_record, str, ty.Whole | ty.Float)
def atomic_add(c: Context, record: Value, name: str, amount: Value) -> Value:
    codec = _number_field(record, name, amount)
    need(codec.info.kind != "bool")

    def add(previous: Value, done: ir.Block) -> Value:
        if codec.info.stores_whole:  # the field's range decides, whatever the mode
            return codec.convert(c, c.unbounded("add", previous, c.as_int(amount)))
        return codec.convert(c, c.compute(operator.add, previous, amount))

    return _update(c, codec, add, _core.atomic_add, record, amount)


@rule(_core.compare_exchange, is_mutable_record, str, ty.Whole | ty.Float, ty.Whole | ty.Float)
def compare_exchange(c: Context, record: Value, name: str, old: Value, new: Value) -> Value:
    codec = _number_field(record, name, old, new)
    _, converted = codec.converted(c, old), codec.converted(c, new)

    def replace(previous: Value, done: ir.Block) -> Value:
        c.leave_unless(c.compute(operator.eq, previous, old).atom, done, None)
        return converted

    return _update(c, codec, replace, _core.compare_exchange, record, old, new)


def _is_lock(given: ty.Type) -> bool:
    return is_place_of("lock", given)


def _step(c: Context, routine: str, lock: Value) -> ir.Atom:
    at = locate(c, lock, writing=routine != "pk_lock_is_held")
    address = at.address()
    c.require(_is_aligned(c, lock.type, at, address, 4), _core.Lock.locked, lock)
    return c.nonzero(c.routine(routine, address))


@rule(_core.Lock.acquire, _is_lock, ty.Type, ty.Type, optional=2, keywords=True)
@rule(_core.Lock.__enter__, _is_lock)
def acquire(
    c: Context, lock: Value, /, blocking: Value = _BLOCKING, timeout: Value = _ENDLESS
) -> Value:
    """Storage may move during a wait, so each try finds the lock afresh."""
    limit = _ENDLESS if timeout.type == ty.NONE else timeout
    need(isinstance(blocking.type, ty.Bool) and isinstance(limit.type, ty.Whole | ty.Float))
    seconds = c.as_float(limit, ty.FLOAT).atom
    is_endless = c.compare("oeq", seconds, -1.0)
    is_valid = c.any_of(is_endless, c.all_of(blocking.atom, c.compare("oge", seconds, 0.0)))
    c.require(is_valid, _core.Lock.acquire, lock, blocking, limit)
    seconds = c.select(blocking.atom, seconds, 0.0)
    wait = c.emit("slot", "ptr", detail=ir.from_runtime("sizeof(pk_wait)"))
    again, too_late = ir.Block([tries := ir.Variable("i64")]), ir.Block()
    c.jump(again, ir.word(0))
    c.block = again
    taken, c.block = c.branch(_step(c, "pk_lock_try", lock), True)
    has_time = c.nonzero(c.routine("wait_for_lock", wait, tries, seconds))
    is_certain = limit.known == -1 and blocking.known is True
    if not is_certain:
        c.leave_unless(has_time, too_late)
    c.jump(again, c.binary("add", tries, 1))
    return c.merge([(taken, boolean(True)), *[(too_late, boolean(False))] * (not is_certain)])


@rule(_core.Lock.release, _is_lock)
@rule(_core.Lock.__exit__, _is_lock, ...)
def release(c: Context, lock: Value, *exception: Value) -> Value:
    c.require(_step(c, "pk_lock_release", lock), _not_held, lock)
    return Value(ty.NONE)


def _not_held(lock: _core.Lock) -> None:
    label = repr(lock).removeprefix("<packed.Lock ").removesuffix(">")
    raise RuntimeError(f"{label} is not held, so it cannot be released")


@rule(intrinsics.special_method, _is_lock, str)
def special_method(c: Context, lock: Value, name: str) -> Value:
    return ty.Method.of([constant(vars(_core.Lock)[name]), lock])


@rule(_core.Lock.locked, _is_lock)
def is_held(c: Context, lock: Value) -> Value:
    return boolean(_step(c, "pk_lock_is_held", lock))
