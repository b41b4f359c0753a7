"""Loading and storing numbers, bitfields, text and bytes, touching only their own bytes."""

import codecs
import hashlib
import sys
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from packed._core import Field, TypeInfo
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import BYTE, FALSE, INT, TRUE, WORD, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import handler_block
from packed._jit.types.base import Keyed, Visible, Wide
from packed._jit.types.members import is_member, stored_type
from packed._jit.types.positions import Payload, payload_type
from packed._jit.types.wholes import from_parts, is_whole, kind_for, whole

DOUBLE = ir.DoubleType()
_HIGHEST_CODE_POINT = {"utf-8": 0x10FFFF, "iso8859-1": 0xFF, "ascii": 0x7F}
# Others may equal a text in Python, as a StrEnum, a bytearray and NumPy's strings do.
_UNLIKE_TEXT = (
    Visible,
    types.UnicodeType,
    types.Bytes,
    types.NoneType,
    types.Number,
    types.Boolean,
    types.IntEnumMember,
    Wide,
    types.BaseTuple,
)


class Slot(NamedTuple):
    """A field, an element or a variant's member: whatever a value can be stored in."""

    info: TypeInfo
    label: str
    bit_offset: int = 0
    bit_width: int = 0
    size: int = 0  # of a bitfield, in bytes

    @classmethod
    def of(cls, record: TypeInfo, field: Field) -> "Slot":
        label = f"{record.name}.{field.name}"
        return cls(field.info, label, field.bit_offset, field.bit_width, field.size)

    @property
    def width(self) -> int:
        return self.bit_width or 8 * self.info.size

    @property
    def summary(self) -> str:
        bits = f" in {self.bit_width} bits" if self.bit_width else ""
        return f"{self.label} is {self.info.name}{bits}"


class Text(Keyed, Visible):
    """A copy of a text or bytes field."""

    def members(self) -> dict[str, Any]:
        return {"payload": Payload(self.info_key)}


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
    if info.enum is None:
        return number
    return Value(stored_type(info.enum, number.type, info.kind == "int"), number.ll)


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
    if code.options.checked and slot.info.size == 4:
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


def _padded_evenly(code: Code, info: TypeInfo, pointer: Any) -> Any:
    """Trailing NULs count as padding. Replacing them gives equal texts equal bytes."""
    builder, pad = code.builder, BYTE(info.pad[0])
    row, trailing = code.scratch(info.size), code.variable(TRUE)
    with cgutils.for_range(builder, WORD(info.size)) as loop:
        offset = builder.sub(WORD(info.size - 1), loop.index)
        byte = code.load(code.at(pointer, offset), BYTE)
        blank = builder.or_(code.compare(byte, "==", pad), code.compare(byte, "==", 0))
        builder.store(builder.and_(builder.load(trailing), blank), trailing)
        code.store(code.at(row, offset), builder.select(builder.load(trailing), pad, byte))
    return row


def load_text(code: Code, info: TypeInfo, pointer: Any) -> Value:
    key = fingerprints.key_of(info)
    if info.kind == "text" and info.pad != b"\0":
        pointer = _padded_evenly(code, info, pointer)
    return code.make(Text(key), payload=code.load(pointer, payload_type(key)))


def spill(code: Code, value: Value) -> Any:
    """The address of a copy of a Text's or frozen record's bytes."""
    row = code.scratch(value.type.info.size)
    code.store(row, code.get(value, "payload"))
    return row


def constant_row(code: Code, data: bytes) -> Any:
    array = ir.Constant(ir.ArrayType(BYTE, len(data)), bytearray(data))
    name = f".packed.bytes.{hashlib.sha256(data).hexdigest()}"
    constant = code.context.insert_unique_const(code.builder.module, name, array)
    return code.builder.bitcast(constant, BYTE.as_pointer())


def is_fixed_text(info: TypeInfo) -> bool:
    if info.logical is None:
        return info.kind == "bytes"
    return info.logical.compiled == "text" and info.kind == "text" and not info.is_terminated


def is_text_for(info: TypeInfo, kind: Any) -> bool:
    if isinstance(kind, Text):
        return kind.info.kind == info.kind
    strings = types.UnicodeType | types.StringLiteral
    return isinstance(kind, strings if info.kind == "text" else types.Bytes)


def _literal_row(code: Code, info: TypeInfo, text: str) -> tuple[Any, Any]:
    assert info.encoding is not None
    try:
        data = text.encode(info.encoding)
    except UnicodeError:
        return FALSE, code.scratch(info.size)
    fits = len(data) <= info.size and not data.endswith((info.pad, b"\0"))
    return TRUE if fits else FALSE, constant_row(code, data.ljust(info.size, info.pad))


def _encoded_row(code: Code, slot: Slot, value: Value) -> tuple[Any, Any]:
    info = slot.info
    highest = _HIGHEST_CODE_POINT.get(codecs.lookup(info.encoding or "").name)
    if highest is None:
        raise Refusal(f"{slot.label} is {info.encoding}, which compiles only with a literal string")
    row = code.scratch(info.size)
    width = code.builder.zext(code.get(value, "kind"), WORD)
    source = (code.get(value, "data"), width, code.get(value, "length"))
    fits = code.call("encode", WORD, *source, highest, row, info.size, info.pad[0])
    return code.compare(fits, "!=", 0), row


def _repadded_row(code: Code, slot: Slot, value: Value) -> tuple[Any, Any]:
    info, other = slot.info, value.type.info
    if info.kind == "bytes":
        return TRUE if other.size == info.size else FALSE, spill(code, value)
    if (other.encoding, other.pad) != (info.encoding, info.pad):
        raise Refusal(f"{slot.summary}, and {other.name} has another encoding or padding")
    size = max(info.size, other.size)
    row, padding = code.scratch(size), constant_row(code, info.pad * size)
    code.copy(row, padding, size)
    code.store(row, code.get(value, "payload"))
    return same_bytes(code, code.at(row, info.size), padding, size - info.size), row


def text_row(code: Code, slot: Slot, value: Value) -> tuple[Any, Any]:
    """Whether the slot can hold a string or bytes, and if so the bytes that it would then have."""
    if not is_text_for(slot.info, value.type):
        raise Missing(TypeError, f"{slot.summary} and cannot hold a {types.unliteral(value.type)}")
    if isinstance(value.type, Text):
        return _repadded_row(code, slot, value)
    if isinstance(value.type, types.StringLiteral):
        return _literal_row(code, slot.info, value.type.literal_value)
    if isinstance(value.type, types.UnicodeType):
        return _encoded_row(code, slot, value)
    return code.compare(code.get(value, "nitems"), "==", slot.info.size), code.get(value, "data")


def store_text(code: Code, slot: Slot, pointer: Any, value: Value) -> None:
    fits, row = text_row(code, slot, value)
    cause = (
        "of another length" if slot.info.kind == "bytes" else "that does not fit or ends in padding"
    )
    code.require(fits, ValueError, f"{slot.summary} and cannot hold a value {cause}")
    code.copy(pointer, row, slot.info.size)


def same_bytes(code: Code, first: Any, second: Any, size: int) -> Any:
    if size == 0:
        return TRUE
    if size <= 32:
        unit = ir.IntType(8 * size)
        return code.compare(code.load(first, unit), "==", code.load(second, unit))
    kind = ir.FunctionType(INT, [first.type, second.type, WORD])
    compare = cgutils.get_or_insert_function(code.builder.module, kind, "memcmp")
    return code.compare(code.builder.call(compare, [first, second, WORD(size)]), "==", 0)


def text_equals(code: Code, text: Value, other: Value) -> Any:
    info = text.type.info
    if not is_text_for(info, other.type):
        if isinstance(types.unliteral(other.type), _UNLIKE_TEXT):
            return FALSE
        raise Refusal(
            f"{info.name} cannot be compared with {other.type} in compiled code: "
            "use a str or bytes, such as an enum's .value"
        )
    fits, row = text_row(code, Slot(info, "the field"), other)
    equal = code.variable(FALSE)
    with code.builder.if_then(fits):
        code.builder.store(same_bytes(code, spill(code, text), row, info.size), equal)
    return code.builder.load(equal)
