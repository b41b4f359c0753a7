"""Loading and storing numbers and bitfields, touching only their own bytes."""

import hashlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import types

from packed._core import Field, TypeInfo
from packed._jit.codegen.emit import BYTE, INT, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import handler_block
from packed._jit.types.members import is_member, stored_type
from packed._jit.types.wholes import from_parts, is_whole, kind_for, whole
from packed._types.logical.enums import IntegerEnum

DOUBLE = ir.DoubleType()


class Slot(NamedTuple):
    """A field, an element or a variant's member: whatever a value can be stored in."""

    info: TypeInfo
    label: str
    bit_offset: int = 0
    bit_width: int = 0
    size: int = 0  # of a bitfield, in bytes
    owner: TypeInfo | None = None  # of a field
    name: str = ""

    @classmethod
    def of(cls, record: TypeInfo, field: Field) -> "Slot":
        label = f"{record.name}.{field.name}"
        return cls(
            field.info, label, field.bit_offset, field.bit_width, field.size, record, field.name
        )

    @property
    def width(self) -> int:
        return self.bit_width or 8 * self.info.size

    @property
    def summary(self) -> str:
        bits = f" in {self.bit_width} bits" if self.bit_width else ""
        return f"{self.label} is {self.info.name}{bits}"


class Form(NamedTuple):
    """How a value with no parts is read from its address, and stored at its position."""

    load: Callable[[Code, Slot, Any], Value]
    store: Callable[[Code, Slot, Value, Value], None]


FORMS: dict[str | None, Form] = {}  # filled by ops/logical.py


def form_of(slot: Slot) -> Form:
    info = slot.info
    name = info.logical.compiled if info.logical else "number" if info.is_number else "text"
    if name not in FORMS:
        raise Refusal(f"{slot.summary}, which compiled code cannot use")
    return FORMS[name]


def _in_order(code: Code, info: TypeInfo, bits: Any) -> Any:
    """Converts between the stored byte order and the machine's."""
    width = bits.type.width
    if width == 8 or info.big_endian == (sys.byteorder == "big"):
        return bits
    if width % 16 == 0:
        return code.builder.bswap(bits)
    even = ir.IntType(width + 8)
    swapped = code.builder.bswap(code.builder.zext(bits, even))
    return code.builder.trunc(code.builder.lshr(swapped, even(8)), bits.type)


def _resized(code: Code, bits: Any, width: int, signed: bool = False) -> Any:
    widen = code.builder.sext if signed else code.builder.zext
    return (widen if width > bits.type.width else code.builder.trunc)(bits, ir.IntType(width))


def _shift(slot: Slot) -> int:
    from_high_bit = 8 * slot.size - slot.bit_offset - slot.bit_width
    return from_high_bit if slot.info.big_endian else slot.bit_offset


def _float_type(info: TypeInfo) -> Any:
    return ir.FloatType() if info.size == 4 else DOUBLE


def load_number(code: Code, slot: Slot, pointer: Any) -> Value:
    builder, info = code.builder, slot.info
    unit = ir.IntType(8 * (slot.size if slot.bit_width else info.size))
    bits = _in_order(code, info, code.load(pointer, unit))
    if info.kind == "float":
        return Value(types.float64, builder.fpext(builder.bitcast(bits, _float_type(info)), DOUBLE))
    if slot.bit_width:
        bits = _resized(code, builder.lshr(bits, unit(_shift(slot))), slot.bit_width)
    if info.kind == "bool":
        return Value(types.boolean, code.compare(bits, "!=", 0))
    kind = types.uint64 if info.kind == "uint" and slot.width == 64 else types.int64
    return Value(kind, _resized(code, bits, 64, signed=info.kind == "int"))


def load_value(code: Code, slot: Slot, pointer: Any) -> Value:
    """The number, or the member that it stands for."""
    number, info = load_number(code, slot, pointer), slot.info
    if code.options.mode.float32 and info.kind == "float" and info.size == 4:
        return Value(types.float32, code.cast(number, types.float32))
    if not isinstance(info.logical, IntegerEnum):
        return number
    return Value(stored_type(info.logical.cls, number.type, info.kind == "int"), number.ll)


class _Unfit(OverflowError):
    """Calling it gives the interpreter's error, with a value that is known only at run time."""

    def __new__(cls, before: str, value: object, after: str) -> Any:
        return OverflowError(f"{before}{value}{after}")


def _require_fit(code: Code, fits: Any, slot: Slot, value: Value, limits: str) -> None:
    if code.dry:
        return
    with code.unless(fits):
        arguments = (f"{slot.summary} and cannot hold ", value.ll, f" ({limits})")
        if handler_block(code.builder) is not None:  # the handler cannot see the message
            code.fail(OverflowError, f"{slot.summary} and cannot hold the value ({limits})")
            return
        code.context.call_conv.return_dynamic_user_exc(
            code.builder, _Unfit, arguments, (None, value.type, None), loc=code.loc
        )


def _float_bits(code: Code, slot: Slot, value: Value) -> Any:
    builder = code.builder
    wide = code.cast(value, types.float64)
    real = builder.fptrunc(wide, _float_type(slot.info))
    bits = builder.bitcast(real, ir.IntType(slot.width))
    if code.options.checked and slot.info.size == 4 and value.type != types.float32:
        # By their bits, since fastmath may assume that no float is infinite.
        infinite = code.compare(builder.and_(bits, INT(0x7FFFFFFF)), "==", 0x7F800000)
        exponent = builder.and_(builder.bitcast(wide, WORD), WORD(0x7FF << 52))
        fits = builder.or_(builder.not_(infinite), code.compare(exponent, "==", 0x7FF << 52))
        _require_fit(code, fits, slot, Value(types.float64, wide), "the largest is about 3.4e38")
    return bits


def _integer_bits(code: Code, slot: Slot, value: Value) -> Any:
    builder, kind = code.builder, slot.info.kind
    number = whole(code, value)
    if code.options.checked:
        most = 1 if kind == "bool" else (1 << (slot.width - (kind == "int"))) - 1
        least = -most - 1 if kind == "int" else 0
        exact = number.doubled(code)
        fits = builder.and_(code.compare(exact, ">=", least), code.compare(exact, "<=", most))
        shown = from_parts(
            code, kind_for(number.is_signed, number.is_large), number.bits, number.negative
        )
        _require_fit(code, fits, slot, shown, f"range {least} to {most}")
    bits = code.compare(number.bits, "!=", 0) if kind == "bool" else number.bits
    return _resized(code, bits, slot.width)


def as_number(code: Code, value: Value) -> Value:
    """Drops what makes a number a literal or an enum's member."""
    if is_member(value.type):
        return Value(value.type.dtype, value.ll)
    kind = types.unliteral(value.type)
    return Value(kind, code.cast(value, kind))


def store_number(code: Code, slot: Slot, pointer: Any, value: Value) -> None:
    builder, info = code.builder, slot.info
    value = as_number(code, value)
    if info.kind == "float" and (isinstance(value.type, types.Float) or is_whole(value.type)):
        bits = _float_bits(code, slot, value)
    elif is_whole(value.type):
        bits = _integer_bits(code, slot, value)
    else:
        hint = ": write int(...), or // for /" if isinstance(value.type, types.Float) else ""
        raise Missing(TypeError, f"{slot.summary} and cannot hold a {value.type}{hint}")
    if slot.bit_width:
        unit = ir.IntType(8 * slot.size)
        others = ((1 << unit.width) - 1) ^ (((1 << slot.bit_width) - 1) << _shift(slot))
        kept = builder.and_(_in_order(code, info, code.load(pointer, unit)), unit(others))
        bits = builder.or_(kept, builder.shl(_resized(code, bits, unit.width), unit(_shift(slot))))
    code.store(pointer, _in_order(code, info, bits))


def constant_row(code: Code, data: bytes) -> Any:
    array = ir.Constant(ir.ArrayType(BYTE, len(data)), bytearray(data))
    name = f".packed.bytes.{hashlib.sha256(data).hexdigest()}"
    constant = code.context.insert_unique_const(code.builder.module, name, array)
    return code.builder.bitcast(constant, BYTE.as_pointer())
