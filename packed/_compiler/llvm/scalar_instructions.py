"""Arithmetic, comparisons, conversions and maths as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.llvm import libm
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import Writer

# These take a flag that would make their result undefined for one operand.
_FLAGGED = ("abs", "ctlz", "cttz")


def flags_text(detail: object) -> str:
    return " ".join(sorted(detail)) if isinstance(detail, frozenset) else str(detail or "")


def _plain(writer: Writer, operation: ir.Operation) -> str:
    first, *others = operation.operands
    operands = ", ".join([writer.typed(first), *map(writer.value, others)])
    return writer.let(f"{operation.opcode} {flags_text(operation.detail)} {operands}")


def _select(writer: Writer, operation: ir.Operation) -> str:
    return writer.let(f"select {writer.listed(operation.operands)}")


def _overflows(writer: Writer, operation: ir.Operation) -> str:
    name, kind = operation.opcode[:3], operation.operands[0].kind
    pair, operands = f"{{{kind}, i1}}", writer.listed(operation.operands)
    both = writer.let(f"call {pair} @llvm.s{name}.with.overflow({operands})")
    return writer.let(f"extractvalue {pair} {both}, 1")


def _convert(writer: Writer, operation: ir.Operation) -> str:
    opcode, (operand,), kind = operation.opcode, operation.operands, operation.results[0].kind
    opcode = "inttoptr" if kind == "ptr" else opcode
    result = writer.let(f"{opcode} {writer.typed(operand)} to {type_of(kind)}")
    return writer.let(f"freeze {type_of(kind)} {result}") if opcode == "fptosi" else result


def intrinsic(writer: Writer, name: str, kind: str, *values: str, flags: str = "") -> str:
    """For one whose operands and result are all of one kind."""
    arguments = [f"{type_of(kind)} {value}" for value in values] + ["i1 false"] * (name in _FLAGGED)
    function, forms = f"@llvm.{name}", ""
    if name in ir.APPROXIMATE_MATHS and "x" in kind:
        function = libm.vector_form(writer.module, name, kind, len(values)) or function
    elif name in ir.APPROXIMATE_MATHS:
        forms = libm.offer_vectors(writer.module, name, kind, len(values))
    return writer.let(f"call {flags} {type_of(kind)} {function}({', '.join(arguments)}) {forms}")


def _math(writer: Writer, operation: ir.Operation) -> str:
    assert isinstance(operation.detail, tuple)
    (name, flags), kind = operation.detail, operation.results[0].kind
    if ir.is_intrinsic(name, flags):
        values = map(writer.value, operation.operands)
        if name == "sqrt" and not writer.may_vectorise:
            writer.side_effect()  # or LLVM takes the root before the branch that is to avoid it
        return intrinsic(writer, name, kind, *values, flags=flags_text(flags) * (kind[0] == "f"))
    parameters = [type_of(operand.kind) for operand in operation.operands]
    function = libm.declare(writer.module, name, kind, parameters)
    return writer.let(f"call {type_of(kind)} {function}({writer.listed(operation.operands)})")


EMITTERS: dict[str, Callable[[Writer, ir.Operation], str | None]] = {
    **dict.fromkeys(("add", "sub", "mul", "and", "or", "xor", "shl", "ashr", "lshr"), _plain),
    **dict.fromkeys(("sdiv", "srem", "udiv", "urem", "icmp"), _plain),
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fneg", "fcmp"), _plain),
    **dict.fromkeys(("add_overflows", "sub_overflows", "mul_overflows"), _overflows),
    **dict.fromkeys(("sext", "zext", "trunc", "sitofp", "uitofp", "fptosi"), _convert),
    **dict.fromkeys(("fpext", "fptrunc", "bitcast", "ptrtoint"), _convert),
    "select": _select,
    "math": _math,
}
