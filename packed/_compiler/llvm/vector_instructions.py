"""The operations that only batches have, as LLVM instructions."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.llvm.module import lanes_in, type_of
from packed._compiler.llvm.scalar_instructions import flags_text, intrinsic
from packed._compiler.llvm.writer import Writer, emits


@emits("splat")
def _splat(writer: Writer, operation: ir.Operation) -> str:
    return writer.splat(operation.results[0].kind, writer.listed(operation.operands))


@emits("lanes")
def _lanes(writer: Writer, operation: ir.Operation) -> str:
    kind = operation.results[0].kind
    return f"<{', '.join(f'{ir.element_of(kind)} {lane}' for lane in range(lanes_in(kind)))}>"


@emits("reduce")
def _reduce(writer: Writer, operation: ir.Operation) -> str:
    assert isinstance(operation.detail, tuple)
    (opcode, flags), (start, vector) = operation.detail, operation.operands
    element = ir.element_of(vector.kind)
    operands = writer.listed(operation.operands if opcode == "fadd" else [vector])
    name = f"vector.reduce.{opcode}"
    result = writer.intrinsic(name, element, operands, flags=flags_text(flags))
    if element != start.kind:
        result = writer.let(f"sext {element} {result} to {start.kind}")
    if opcode in ("smin", "smax"):
        return intrinsic(writer, opcode, start.kind, writer.value(start), result)
    return result if opcode == "fadd" else writer.let(f"{opcode} {writer.typed(start)}, {result}")


def _places(writer: Writer, operation: ir.Operation, kind: str) -> list[str] | None:
    """The address of each lane, unless they are adjacent."""
    address, step = operation.operands[:2]
    assert isinstance(step, ir.Literal)
    if step.value == ir.width_of(kind) // 8:
        return None
    start = writer.typed(address)
    offsets = (lane * step.value for lane in range(lanes_in(kind)))
    return [writer.let(f"getelementptr inbounds i8, {start}, i64 {each}") for each in offsets]


@emits("load_lanes")
def _load_lanes(writer: Writer, operation: ir.Operation) -> str:
    (address, step, mask), kind = operation.operands, operation.results[0].kind
    vector, element = type_of(kind), type_of(ir.element_of(kind))
    tag = writer.access_tag(operation.access)
    assert isinstance(step, ir.Literal)
    if step.value == 0:
        # If no lane wants it, the address may be anything, so the stack is read instead.
        bits = f"i{lanes_in(kind)}"
        lanes = writer.let(f"bitcast {writer.typed(mask)} to {bits}")
        is_wanted = writer.let(f"icmp ne {bits} {lanes}, 0")
        spare = writer.slot(8)
        writer.do(f"store i64 0, ptr {spare}")
        place = writer.let(f"select i1 {is_wanted}, {writer.typed(address)}, ptr {spare}")
        value = writer.let(f"load {element}, ptr {place}, align 1")
        return writer.splat(kind, f"{element} {value}")
    if ir.is_interleaved(int(step.value), ir.width_of(kind) // 8):
        return _load_interleaved(writer, operation, int(step.value) * 8 // ir.width_of(kind))
    if places := _places(writer, operation, kind):
        result = "poison"
        for lane, place in enumerate(places):
            value = writer.let(f"load {element}, ptr {place}, align 1{tag}")
            result = writer.let(f"insertelement {vector} {result}, {element} {value}, i32 {lane}")
        return result
    if isinstance(mask, ir.Literal) and mask.value:
        return writer.let(f"load {vector}, {writer.typed(address)}, align 1{tag}")
    arguments = f"ptr align 1 {writer.value(address)}", writer.listed([mask, ir.Literal(kind, 0)])
    return writer.intrinsic("masked.load", kind, *arguments)


def _load_interleaved(writer: Writer, operation: ir.Operation, stride: int) -> str:
    """Loads all from the first lane to the last in whole vectors, and picks the lanes out."""
    address, kind = writer.typed(operation.operands[0]), operation.results[0].kind
    vector, element, lanes = type_of(kind), type_of(ir.element_of(kind)), lanes_in(kind)
    tag = writer.access_tag(operation.access)
    last, result = (lanes - 1) * stride + 1 - lanes, "poison"
    for start in (*range(0, last, lanes), last):
        place = writer.let(f"getelementptr inbounds {element}, {address}, i64 {start}")
        part = writer.let(f"load {vector}, ptr {place}, align 1{tag}")
        wanted = ((lane, lane * stride - start) for lane in range(lanes))
        order = ", ".join(f"i32 {lanes + at if 0 <= at < lanes else lane}" for lane, at in wanted)
        mixed = f"{vector} {result}, {vector} {part}, <{lanes} x i32> <{order}>"
        result = writer.let(f"shufflevector {mixed}")
    return result


@emits("store_lanes")
def _store_lanes(writer: Writer, operation: ir.Operation) -> None:
    (address, _, mask, value), tag = operation.operands, writer.access_tag(operation.access)
    if places := _places(writer, operation, value.kind):
        element = type_of(ir.element_of(value.kind))
        for lane, place in enumerate(places):
            number = writer.let(f"extractelement {writer.typed(value)}, i32 {lane}")
            writer.do(f"store {element} {number}, ptr {place}, align 1{tag}")
    elif isinstance(mask, ir.Literal) and mask.value:
        writer.do(f"store {writer.listed([value, address])}, align 1{tag}")
    else:
        arguments = writer.typed(value), f"ptr align 1 {writer.value(address)}", writer.typed(mask)
        writer.intrinsic("masked.store", None, *arguments)
