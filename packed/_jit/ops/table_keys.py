"""From compiled values to the keys of a table, so that keys are equal just when Python says so."""

import functools
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types

from packed._core import TypeInfo
from packed._jit.codegen.emit import BYTE, FALSE, INT, TRUE, WORD, Code, Options, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.operators import matches
from packed._jit.ops.writes import encode, is_record
from packed._jit.types.base import WIDE, each_case, is_number
from packed._jit.types.indexes import Found, Index, hash_bytes
from packed._jit.types.leaves import DOUBLE, Slot
from packed._jit.types.positions import address, on_stack
from packed._jit.types.tables import header_of
from packed._jit.types.text import Text, is_text_for, text_row
from packed._jit.types.views import Frozen, Positioned, Sequence, read
from packed._types.factory import parts

_LARGEST_HASHED_INLINE = 64


class Key(NamedTuple):
    """A key in its stored form. It owns nothing, and means something only if it `fits`."""

    fits: Any
    row: Any


def _nearest_whole(code: Code, real: Value) -> Value:
    """An integer that equals the float, if there is one."""
    number = code.cast(real, types.float64)
    signed, unsigned = (
        code.builder.call(
            code.builder.module.declare_intrinsic(
                f"llvm.{name}.sat.i64.f64", fnty=ir.FunctionType(WORD, [DOUBLE])
            ),
            [number],
        )
        for name in ("fptosi", "fptoui")
    )
    negative = code.compare(signed, "<", 0)
    return code.make(WIDE, bits=code.builder.select(negative, signed, unsigned), negative=negative)


class _Trial(Code):
    """Code in which stores wrap or round, and a value that is refused leads to `unfit`."""

    unfit: Any

    def fail(self, exception: type[Exception], message: str) -> None:
        if exception in (OverflowError, ValueError):
            self.builder.branch(self.unfit)
        else:
            super().fail(exception, message)


def _fill_and_compare(code: Code, slot: Slot, position: Value, value: Value) -> Any:
    builder, fits = code.builder, code.variable(FALSE)
    trial = _Trial(code.context, builder, Options(), code.loc, code.dry)
    trial.unfit = builder.append_basic_block("tried")
    is_converted = (
        isinstance(value.type, types.Float) and slot.info.is_number and slot.info.stores_whole
    )
    encode(trial, slot, position, _nearest_whole(code, value) if is_converted else value, True)
    is_choice = slot.info.logical is not None and slot.info.logical.compiled == "choice"
    builder.store(
        TRUE if is_choice else matches(trial, read(trial, slot, position), value).ll, fits
    )
    builder.branch(trial.unfit)
    builder.position_at_end(trial.unfit)
    return builder.load(fits)


def _fill_variant(code: Code, slot: Slot, position: Value, value: Value) -> Any:
    for tag, member in enumerate(slot.info.fields):
        if _may_equal(member.info, value):
            code.store(address(code, position), BYTE(tag))
            payload = position.type.moved(code, position, member.offset)
            return _fill(code, Slot(member.info, slot.label), payload, value)
    return FALSE


def _may_equal(info: TypeInfo, value: Value) -> bool:
    kind = types.unliteral(value.type)
    if info.kind == "variant":
        return any(_may_equal(member, value) for member in parts(info))
    if info.kind == "none" or kind == types.none:
        return info.kind == "none" and kind == types.none
    if info.kind == "record" and isinstance(kind, types.BaseTuple):
        return issubclass(info.ordinary or object, tuple) and len(kind) == len(info.fields)
    if info.kind == "record" or isinstance(kind, Frozen):
        return info.kind == "record" and is_record(value, info)
    is_simple = is_number(kind) or isinstance(kind, Text | types.UnicodeType | types.Bytes)
    if is_simple and (info.is_number or info.stores_string):
        return is_number(kind) if info.is_number else is_text_for(info, kind)
    return True  # if it cannot be stored, that is refused


def _fill(code: Code, slot: Slot, position: Value, value: Value) -> Any:
    """Stores a value for which `_may_equal` holds, and tells whether what is stored equals it."""
    info = slot.info
    if info.kind == "variant":
        return _fill_variant(code, slot, position, value)
    if info.stores_string:
        fits, row = text_row(code, slot, value)
        with code.builder.if_then(fits, likely=True):
            code.copy(address(code, position), row, info.size)
        return fits
    if info.kind == "none" or (isinstance(value.type, Frozen) and value.type.info is info):
        encode(code, slot, position, value)
        return TRUE
    return _fill_and_compare(code, slot, position, value)


def _needs_tidying(info: TypeInfo) -> bool:
    """Whether a copy of a record can have a NaN, or bytes that reading does not tell apart."""
    is_loose_text = info.kind == "text" and (info.is_terminated or info.pad != b"\0")
    is_loose = info.kind in ("float", "bool") or is_loose_text
    return is_loose or any(map(_needs_tidying, [] if info.is_union else parts(info)))


def stage_key(code: Code, table: Value, values: Value, storing: bool = False) -> Key:
    """A key is never wrapped or rounded. When `storing`, one that does not fit raises."""
    kind, slot = table.type, table.type.slot(0)
    if kind.info.keys == "host":
        raise Refusal(
            f"the keys of {kind} are compared by Python code, so compiled code can loop over them "
            "but not look them up: use keys without references, __eq__ or __hash__"
        )
    row = code.scratch(slot.info.size, zeroed=True)

    def stage(value: Value) -> Value:
        if isinstance(value.type, Positioned | Sequence | types.List | types.Array):
            raise Missing(TypeError, f"{value.type} is unhashable, so it cannot be a key")
        if not _may_equal(slot.info, value):
            if storing:
                raise Missing(TypeError, f"{slot.summary} and cannot hold a {value.type}")
            return Value(types.boolean, FALSE)
        fits = _fill(code, slot, on_stack(code, slot.info, row), value)
        if isinstance(value.type, Frozen) and _needs_tidying(slot.info):
            is_key = code.call("tidy_key", INT, code.info(kind.info_key), row)
            fits = code.builder.and_(fits, code.compare(is_key, "!=", 0))
        if storing:
            error: type[Exception] = ValueError
            if slot.info.is_number and slot.info.stores_whole and is_number(value.type):
                error = TypeError if isinstance(value.type, types.Float) else OverflowError
            code.require(fits, error, f"{slot.summary} and cannot hold this key exactly")
        return Value(types.boolean, fits)

    return Key(each_case(code, values, stage).ll, row)


def _bytes_decide(code: Code, info: TypeInfo, at: Any) -> Any:
    """As has_one_form in csrc/core/keys.c, though it may say no where that says yes."""
    if info.kind == "float":
        bits = code.load(at, ir.IntType(8 * info.size))
        sign = 1 << 7 if info.big_endian else 1 << (8 * info.size - 1)
        return code.has_bits(bits, ~sign)
    if info.kind == "blob":
        return code.compare(code.load(code.at(at, info.size - 1), BYTE), "!=", -1)
    if info.is_union or not (info.fields or info.element):
        return TRUE
    if info.element is not None:
        places = [(info.element, number * info.element.size) for number in range(info.length)]
    else:  # of a variant, every member is asked, whichever it holds
        places = [(field.info, field.offset) for field in info.fields]
    answers = (_bytes_decide(code, part, code.at(at, offset)) for part, offset in places)
    return functools.reduce(code.builder.and_, answers, TRUE)


def search(code: Code, table: Value, key: Key) -> tuple[Found, Any]:
    """Where the key is, and its hash."""
    builder, kind, header = code.builder, table.type, header_of(code, table)
    info = kind.slot(0).info
    results = [code.variable(each) for each in (FALSE, WORD(0), WORD(0), WORD(0))]

    def note(found: Found, hashed: Any) -> None:
        for variable, value in zip(results, (*found, hashed), strict=True):
            builder.store(value, variable)

    def inline() -> None:
        hashed = hash_bytes(code, key.row, info.size)
        note(Index(code, header).find(hashed, key.row, info.size, kind.entry.size), hashed)

    def by_call() -> None:
        layout, row = code.info(kind.info_key), code.scratch(info.size)
        code.copy(row, key.row, info.size)  # so that the key itself can stay in registers
        hashed = code.call("table_hash", WORD, layout, row, reads_only=True)
        slot = code.call("table_find", WORD, layout, header, row, hashed, reads_only=True)
        note(found_in(code, header, slot), hashed)

    with builder.if_then(key.fits, likely=True):
        if info.size > _LARGEST_HASHED_INLINE:
            by_call()
        elif kind.info.keys == "bytes":
            inline()
        else:
            with builder.if_else(_bytes_decide(code, info, key.row), likely=True) as (yes, no):
                with yes:
                    inline()
                with no:
                    by_call()
    *found, hashed = map(builder.load, results)
    return Found(*found), hashed


def found_in(code: Code, header: Any, slot: Any) -> Found:
    """From a slot that the bridge gave, or -1."""
    is_there, position = code.compare(slot, ">=", 0), code.variable(WORD(0))
    with code.builder.if_then(is_there):
        code.builder.store(Index(code, header).position_in(slot), position)
    return Found(is_there, slot, code.builder.load(position))
