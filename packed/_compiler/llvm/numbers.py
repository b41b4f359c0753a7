"""Arithmetic, comparisons, conversions and maths as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler.ir.nodes import Operation, width_of
from packed._compiler.ir.opcodes import APPROXIMATE_MATHS, is_intrinsic
from packed._compiler.llvm import libm
from packed._compiler.llvm.module import suffix_of, type_of
from packed._compiler.llvm.writer import Writer

# These take a flag that would make their result undefined for one operand.
_FLAGGED = ("abs", "ctlz", "cttz")


def flags_text(detail: object) -> str:
    return " ".join(sorted(detail)) if isinstance(detail, frozenset) else str(detail or "")


def _plain(writer: Writer, operation: Operation) -> str:
    first, *others = operation.operands
    operands = ", ".join([writer.typed(first), *map(writer.value, others)])
    return writer.let(f"{operation.opcode} {flags_text(operation.detail)} {operands}")


def _select(writer: Writer, operation: Operation) -> str:
    return writer.let(f"select {writer.listed(operation.operands)}")


def _overflows(writer: Writer, operation: Operation) -> str:
    name, kind = operation.opcode[:3], operation.operands[0].kind
    if name == "mul" and width_of(kind) > 64:  # the intrinsic may call a helper
        wide = f"i{2 * width_of(kind)}"
        a, b = (writer.let(f"sext {writer.typed(each)} to {wide}") for each in operation.operands)
        product = writer.let(f"mul {wide} {a}, {b}")
        low = writer.let(f"trunc {wide} {product} to {kind}")
        return writer.let(f"icmp ne {wide} {product}, {writer.let(f'sext {kind} {low} to {wide}')}")
    pair = f"{{{kind}, i1}}"
    function = writer.module.function(f"@llvm.s{name}.with.overflow.{kind}", pair, [kind, kind])
    both = writer.let(f"call {pair} {function}({writer.listed(operation.operands)})")
    return writer.let(f"extractvalue {pair} {both}, 1")


def _convert(writer: Writer, operation: Operation) -> str:
    opcode, (operand,), kind = operation.opcode, operation.operands, operation.results[0].kind
    if opcode in ("sitofp", "uitofp") and width_of(operand.kind) > 64:
        return _wide_to_float(writer, operation)
    if opcode == "fptosi" and width_of(kind) > 64:
        return _float_to_wide(writer, operation)
    opcode = "inttoptr" if kind == "ptr" else opcode
    result = writer.let(f"{opcode} {writer.typed(operand)} to {type_of(kind)}")
    return writer.let(f"freeze {type_of(kind)} {result}") if opcode == "fptosi" else result


def _wide_to_float(writer: Writer, operation: Operation) -> str:
    """Converts the top 64 bits, the lowest of them set if any below is, and scales the result.

    LLVM would call a helper from a C compiler's library, which the process may lack.
    """
    let, wide, real = writer.let, operation.operands[0].kind, type_of(operation.results[0].kind)
    size = value = writer.value(operation.operands[0])
    is_negative = "false"
    if operation.opcode == "sitofp":
        is_negative = let(f"icmp slt {wide} {value}, 0")
        size = intrinsic(writer, "abs", wide, value)
    zeros = intrinsic(writer, "ctlz", wide, size)
    shift = intrinsic(writer, "usub.sat", wide, str(width_of(wide) - 64), zeros)
    top = let(f"lshr {wide} {size}, {shift}")
    is_inexact = let(f"icmp ne {wide} {size}, {let(f'shl {wide} {top}, {shift}')}")
    sticky = let(f"zext i1 {is_inexact} to i64")
    bits = let(f"or i64 {let(f'trunc {wide} {top} to i64')}, {sticky}")
    bias, fraction, word = (1023, 52, "i64") if real == "double" else (127, 23, "i32")
    exponent = intrinsic(writer, "umin", wide, shift, str(bias))
    biased = let(f"add {word} {let(f'trunc {wide} {exponent} to {word}')}, {bias}")
    scale = let(f"bitcast {word} {let(f'shl {word} {biased}, {fraction}')} to {real}")
    result = let(f"fmul {real} {let(f'uitofp i64 {bits} to {real}')}, {scale}")
    return let(f"select i1 {is_negative}, {real} {let(f'fneg {real} {result}')}, {real} {result}")


def _float_to_wide(writer: Writer, operation: Operation) -> str:
    """A float of 2**62 or more is a whole significand shifted to the left."""
    let, (operand,), wide = writer.let, operation.operands, operation.results[0].kind
    value = writer.value(operand)
    if operand.kind == "f32":
        value = let(f"fpext float {value} to double")
    bits = let(f"bitcast double {value} to i64")
    exponent = let(f"and i64 {let(f'lshr i64 {bits}, 52')}, 2047")
    shift = intrinsic(writer, "usub.sat", "i64", exponent, str(1023 + 62))
    lowered = let(f"sub i64 {bits}, {let(f'shl i64 {shift}, 52')}")
    small = let(f"fptosi double {let(f'bitcast i64 {lowered} to double')} to i64")
    widened, places = let(f"sext i64 {small} to {wide}"), let(f"zext i64 {shift} to {wide}")
    return let(f"freeze {wide} {let(f'shl {wide} {widened}, {places}')}")


def intrinsic(writer: Writer, name: str, kind: str, *values: str, flags: str = "") -> str:
    real, is_flagged = type_of(kind), name in _FLAGGED
    parameters = [real] * len(values) + ["i1"] * is_flagged
    function = writer.module.function(f"@llvm.{name}.{suffix_of(kind)}", real, parameters)
    arguments = ", ".join([f"{real} {value}" for value in values] + ["i1 false"] * is_flagged)
    forms = ""
    if name in APPROXIMATE_MATHS and "x" in kind:
        function = libm.vector_form(writer.module, name, kind, len(values)) or function
    elif name in APPROXIMATE_MATHS:
        forms = libm.offer_vectors(writer.module, name, kind, len(values))
    return writer.let(f"call {flags} {real} {function}({arguments}) {forms}")


def _math(writer: Writer, operation: Operation) -> str:
    assert isinstance(operation.detail, tuple)
    (name, flags), kind = operation.detail, operation.results[0].kind
    if is_intrinsic(name, flags):
        values = map(writer.value, operation.operands)
        if name == "sqrt" and not writer.may_vectorise:
            writer.side_effect()  # or LLVM takes the root before the branch that is to avoid it
        return intrinsic(writer, name, kind, *values, flags=flags_text(flags) * (kind[0] == "f"))
    parameters = [type_of(operand.kind) for operand in operation.operands]
    function = libm.declare(writer.module, name, kind, parameters)
    return writer.let(f"call {type_of(kind)} {function}({writer.listed(operation.operands)})")


EMITTERS: dict[str, Callable[[Writer, Operation], str | None]] = {
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor", "shl", "ashr", "lshr"), _plain),
    **dict.fromkeys(("sdiv", "srem", "udiv", "urem", "icmp"), _plain),
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fneg", "fcmp"), _plain),
    **dict.fromkeys(("add_overflows", "sub_overflows", "mul_overflows"), _overflows),
    **dict.fromkeys(("sext", "zext", "trunc", "sitofp", "uitofp", "fptosi"), _convert),
    **dict.fromkeys(("fpext", "fptrunc", "bitcast", "ptrtoint"), _convert),
    "select": _select,
    "math": _math,
}
