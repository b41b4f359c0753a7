"""atomic_add, compare_exchange and locks."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types

from packed._core import AssignmentError, LayoutError
from packed._jit.codegen.emit import INT, NULL, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import callconv
from packed._jit.ops.construction import field_position
from packed._jit.ops.numbers import arithmetic
from packed._jit.ops.writes import is_record, literal_name
from packed._jit.types.base import each_case
from packed._jit.types.leaves import (
    DOUBLE,
    Slot,
    as_number,
    load_number,
    store_number,
)
from packed._jit.types.lifetimes import exit_slot, frame_of
from packed._jit.types.positions import Item, Member, Row, address, require_writable
from packed._jit.types.views import LockView, position_of


def _row_stride(code: Code, position: Value) -> Any:
    kind = position.type
    if isinstance(kind, Member):
        return _row_stride(code, code.part(position, "parent"))
    if isinstance(kind, Item):
        assert kind.info.element is not None
        return WORD(kind.info.element.size)
    return code.get(position, "stride") if isinstance(kind, Row) else WORD(0)


def _cell(code: Code, label: str, position: Value, size: int) -> Any:
    """A pointer to an integer that is writable, and aligned in every row."""
    require_writable(code, position, label)
    pointer = address(code, position)
    bits = code.builder.or_(code.builder.ptrtoint(pointer, WORD), _row_stride(code, position))
    code.require(
        code.builder.not_(code.has_bits(bits, size - 1)),
        LayoutError,
        f"{label} is not aligned to {size} bytes in every row, so it cannot be used atomically: "
        'declare the classes that hold it with layout="c", over an aligned buffer',
    )
    return code.builder.bitcast(pointer, ir.IntType(8 * size).as_pointer())


def _number(code: Code, function: str, record: Value, name: Value) -> tuple[Slot, Any]:
    if not is_record(record):
        raise Refusal(f"{function}() needs a record, not {record.type}")
    info, wanted = record.type.info, literal_name(name, function)
    field = next((field for field in info.fields if field.name == wanted), None)
    if field is None:
        raise Refusal(f"{info.name} has no field {wanted!r}")
    slot = Slot.of(info, field)
    if not field.info.is_number or field.bit_width:
        raise Refusal(f"{slot.summary}, and only a plain number can be used atomically")
    if field.final or info.frozen:
        code.refuse(AssignmentError, f"{slot.label} is final and cannot be changed")
    position = field_position(code, info, position_of(code, record), field)
    return slot, _cell(code, slot.label, position, field.size)


def _decoded(code: Code, slot: Slot, bits: Any) -> Value:
    row = code.scratch(slot.info.size)
    code.store(row, bits)
    return load_number(code, slot, row)


def _encoded(code: Code, slot: Slot, value: Value) -> Any:
    row = code.scratch(slot.info.size)
    store_number(code, slot, row, value)
    return code.load(row, ir.IntType(slot.width))


def _update(code: Code, slot: Slot, cell: Any, change: Callable[[Value], tuple[Any, Any]]) -> Value:
    """Retries until `change`, which says whether to store and what, has seen the latest value."""
    builder = code.builder
    seen = code.variable(builder.load_atomic(cell, "seq_cst", slot.info.size))
    retry, attempt, done = (builder.append_basic_block(name) for name in ("retry", "try", "done"))
    builder.branch(retry)
    builder.position_at_end(retry)
    bits = builder.load(seen)
    previous = _decoded(code, slot, bits)
    wanted, desired = change(previous)
    builder.cbranch(wanted, attempt, done)
    builder.position_at_end(attempt)
    result = builder.cmpxchg(cell, bits, desired, "seq_cst", "seq_cst")
    builder.store(builder.extract_value(result, 0), seen)
    builder.cbranch(builder.extract_value(result, 1), done, retry)
    builder.position_at_end(done)
    return previous


def _operate(code: Code, name: str, held: Value, given: Value) -> Value:
    def with_case(case: Value) -> Value:
        if not arithmetic.is_scalar(case.type):
            raise Missing(TypeError, f"an atomic operation takes a number, not {case.type}")
        return arithmetic.binary(code, name, held, case)

    return each_case(code, given, with_case)


def atomic_add(code: Code, record: Value, field: Value, amount: Value, /) -> Value:
    slot, cell = _number(code, "atomic_add", record, field)
    info, amount = slot.info, as_number(code, amount)
    if info.kind == "bool":
        raise Refusal(f"{slot.summary}, so nothing can be added to it")
    if info.kind != "float" and not info.big_endian and not code.options.checked:
        bits = code.builder.atomic_rmw("add", cell, _encoded(code, slot, amount), "seq_cst")
        return _decoded(code, slot, bits)

    def add(previous: Value) -> tuple[Any, Any]:
        return TRUE, _encoded(code, slot, _operate(code, "add", previous, amount))

    return _update(code, slot, cell, add)


def compare_exchange(code: Code, record: Value, field: Value, old: Value, new: Value, /) -> Value:
    slot, cell = _number(code, "compare_exchange", record, field)
    desired = _encoded(code, slot, new)
    return _update(code, slot, cell, lambda seen: (_operate(code, "eq", seen, old).ll, desired))


def _lock(code: Code, lock: Value) -> Any:
    if not isinstance(lock.type, LockView):
        raise Refusal(f"`with` compiles only for a packed.Lock, not for {lock.type}")
    cell = _cell(code, lock.type.label, position_of(code, lock), lock.type.info.size)
    return code.builder.bitcast(cell, NULL.type)


def acquire(
    code: Code, this: Value, /, blocking: Value | None = None, timeout: Value | None = None
) -> Value:
    builder, seconds = code.builder, DOUBLE(-1)
    if timeout is not None and timeout.type != types.none:
        seconds = code.cast(timeout, types.float64)
        endless = builder.fcmp_ordered("==", seconds, DOUBLE(-1))
        valid = builder.or_(endless, builder.fcmp_ordered(">=", seconds, DOUBLE(0)))
        code.require(valid, ValueError, "timeout must be None or at least 0")
    if blocking is not None:
        seconds = builder.select(code.cast(blocking, types.boolean), seconds, DOUBLE(0))
    result = code.call("acquire", WORD, _lock(code, this), seconds)
    with code.unless(code.compare(result, ">=", 0)):
        builder.ret(callconv.RETCODE_EXC)  # a signal handler has set the exception
    return Value(types.boolean, code.compare(result, ">", 0))


def release(code: Code, this: Value, /) -> Value:
    released = code.compare(code.call("unlock", WORD, _lock(code, this)), "!=", 0)
    code.require(released, RuntimeError, f"{this.type.label} is not held, so it cannot be released")
    return code.none()


def locked(code: Code, this: Value, /) -> Value:
    cell = code.builder.bitcast(address(code, position_of(code, this)), INT.as_pointer())
    return Value(types.boolean, code.compare(code.builder.load_atomic(cell, "seq_cst", 4), "!=", 0))


def _held(code: Code, block: object, lock: Value) -> tuple[Any, Any]:
    """Variables for whether a `with` block holds its lock, and for which lock that is."""
    locks = frame_of(code).locks
    if block not in locks:
        with code.builder.goto_entry_block():
            saved = code.builder.alloca(lock.ll.type)
        locks[block] = (exit_slot(code, []), Value(lock.type, saved))
    held, variable = locks[block]
    return held, variable.ll


def enter_block(code: Code, block: object, lock: Value) -> Value:
    acquire(code, lock)
    held, variable = _held(code, block, lock)
    code.builder.store(lock.ll, variable)
    code.builder.store(code.builder.bitcast(variable, NULL.type), held)
    return code.none()


def exit_block(code: Code, block: object, lock: Value) -> Value:
    held, _ = _held(code, block, lock)
    code.builder.store(NULL, held)
    return release(code, lock)
