"""Arithmetic, conversions, maths, loads and stores as LLVM instructions."""

from __future__ import annotations

from functools import partial

from packed._compiler import ir
from packed._compiler.llvm import host
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import Writer, emits

# These take a flag that would make their result undefined for one operand.
_FLAGGED = ("abs", "ctlz", "cttz")


def flags_text(detail: object) -> str:
    return " ".join(sorted(detail)) if isinstance(detail, frozenset) else str(detail or "")


@emits("add sub mul and or xor shl ashr lshr sdiv srem udiv urem icmp fadd fsub fmul fdiv fneg")
def _plain(writer: Writer, operation: ir.Operation) -> str:
    first, *others = operation.operands
    operands = ", ".join([writer.typed(first), *map(writer.value, others)])
    return writer.let(f"{operation.opcode} {flags_text(operation.detail)} {operands}")


def _unless_zero(writer: Writer, atom: ir.Atom) -> str:
    """A float zero is hidden, or LLVM may take a choice by it for a maximum, and lose its sign."""
    value = writer.value(atom)
    if not (isinstance(atom, ir.Literal) and atom.kind[0] == "f" and atom.value == 0):
        return value
    if (typed := writer.typed(atom)) not in writer.zeros:
        writer.zeros[typed] = writer.name("%v")
        fence = f"call {type_of(atom.kind)} @llvm.arithmetic.fence({typed})"
        writer.slots.append(f"{writer.zeros[typed]} = {fence}")
    return writer.zeros[typed]


@emits("fcmp")
def _compare_floats(writer: Writer, operation: ir.Operation) -> str:
    (left, right), users = operation.operands, writer.flow.users[operation.result]
    may_choose = not all(isinstance(it, ir.Operation) and it.opcode == "check" for it in users)
    is_order = str(operation.detail)[1] in "lg"
    text = partial(_unless_zero, writer) if is_order and may_choose else writer.value
    return writer.let(f"fcmp {operation.detail} {type_of(left.kind)} {text(left)}, {text(right)}")


@emits("select")
def _select(writer: Writer, operation: ir.Operation) -> str:
    condition, *choices = operation.operands
    arms = (f"{type_of(each.kind)} {_unless_zero(writer, each)}" for each in choices)
    return writer.let(f"select {writer.typed(condition)}, {', '.join(arms)}")


@emits("offset")
def _offset(writer: Writer, operation: ir.Operation) -> str:
    return writer.let(f"getelementptr inbounds i8, {writer.listed(operation.operands)}")


@emits("add_overflows sub_overflows mul_overflows")
def _overflows(writer: Writer, operation: ir.Operation) -> str:
    name, kind = operation.opcode[:3], operation.operands[0].kind
    pair, operands = f"{{{kind}, i1}}", writer.listed(operation.operands)
    both = writer.let(f"call {pair} @llvm.s{name}.with.overflow({operands})")
    return writer.let(f"extractvalue {pair} {both}, 1")


@emits("sext zext trunc sitofp uitofp fptosi fpext fptrunc bitcast ptrtoint")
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
        function = host.vector_form(writer.module, name, kind, len(values)) or function
    elif name in ir.APPROXIMATE_MATHS:
        forms = host.offer_vectors(writer.module, name, kind, len(values))
    return writer.let(f"call {flags} {type_of(kind)} {function}({', '.join(arguments)}) {forms}")


@emits("math")
def _math(writer: Writer, operation: ir.Operation) -> str:
    assert isinstance(operation.detail, tuple)
    (name, flags), kind = operation.detail, operation.results[0].kind
    if ir.is_intrinsic(name, flags):
        values = map(writer.value, operation.operands)
        if name == "sqrt" and not writer.may_vectorise:
            writer.side_effect()  # or LLVM takes the root before the branch that is to avoid it
        return intrinsic(writer, name, kind, *values, flags=flags_text(flags) * (kind[0] == "f"))
    parameters = [type_of(operand.kind) for operand in operation.operands]
    function = host.declare_maths(writer.module, name, kind, parameters)
    return writer.let(f"call {type_of(kind)} {function}({writer.listed(operation.operands)})")


@emits("load")
def _load(writer: Writer, operation: ir.Operation) -> str:
    access, kind = operation.access, operation.results[0].kind
    tags = writer.access_tag(access) + writer.module.range_tag(kind, access.bounds)
    return writer.let(f"load {type_of(kind)}, {writer.listed(operation.operands)}, align 1{tags}")


@emits("store")
def _store(writer: Writer, operation: ir.Operation) -> None:
    # What is FIXED is only stored as a record is made, and then loads of any region must see it.
    tag = "" if operation.access == ir.FIXED else writer.access_tag(operation.access)
    store = "store volatile" if operation.access.lane == ir.VOLATILE else "store"
    writer.do(f"{store} {writer.listed(operation.operands[::-1])}, align 1{tag}")


@emits("copy zero")
def _fill(writer: Writer, operation: ir.Operation) -> None:
    start, *source, size = map(writer.typed, operation.operands)
    name = "memmove" if operation.detail else "memcpy" if source else "memset"
    writer.intrinsic(name, None, start, *source or ["i8 0"], size, "i1 false")
    writer.lines[-1] += writer.access_tag(ir.DATA)


@emits("equal_bytes")
def _equal_bytes(writer: Writer, operation: ir.Operation) -> str:
    let, (sixteen, wanted) = writer.let, map(writer.typed, operation.operands)
    spread = writer.splat("i8x16", wanted)
    equal = let(f"icmp eq <16 x i8> {let(f'bitcast {sixteen} to <16 x i8>')}, {spread}")
    return let(f"bitcast <16 x i1> {equal} to i16")


@emits("prefetch")
def _prefetch(writer: Writer, operation: ir.Operation) -> None:
    writer.intrinsic("prefetch", None, writer.listed(operation.operands), "i32 0", "i32 3", "i32 1")


emits("slot")(lambda writer, operation: writer.slot(operation.detail))
emits("borrow give adopt")(lambda writer, operation: writer.value(operation.operands[0]))
emits("found")(lambda writer, operation: None)
