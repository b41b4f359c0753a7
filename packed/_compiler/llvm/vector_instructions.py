"""The operations that only batches have, as LLVM instructions."""

from __future__ import annotations

from collections.abc import Iterator

from packed._compiler import ir
from packed._compiler.llvm import host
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


@emits("reduce_each")
def _reduce_each(writer: Writer, operation: ir.Operation) -> str:
    """Transposes the vectors, so that a row has a term for each sum."""
    (sums, *vectors), kind, size = map(writer.value, operation.operands), operation.result.kind, 1
    sums = _shuffle(writer, kind, sums, "poison", [*range(len(vectors))])
    while len(vectors) > 1:
        lanes = lanes_in(kind)
        order = sorted(range(2 * lanes), key=lambda at: at % lanes // size)
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        mixed = [_shuffle(writer, kind, *pair, order) for pair in pairs]
        kind, size = f"{ir.element_of(kind)}x{2 * lanes}", 2 * size
        # LLVM would join the steps, and then take three times as many instructions over them.
        vectors = [intrinsic(writer, "arithmetic.fence", kind, each) for each in mixed]
    row = f"{ir.element_of(kind)}x{size}"
    for start in range(0, lanes_in(kind), size):
        terms = _shuffle(writer, kind, vectors[0], "poison", [*range(start, start + size)])
        sums = writer.let(f"fadd {type_of(row)} {sums}, {terms}")
    order = [min(lane, size) for lane in range(lanes_in(operation.result.kind))]
    return _shuffle(writer, row, sums, "poison", order)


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
        return _load_interleaved(writer, operation, kind)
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


def _spans(writer: Writer, operation: ir.Operation, kind: str) -> Iterator[tuple[str, list[int]]]:
    """Whole vectors from the first lane to the last: each address, and where each lane is in it."""
    (address, step), lanes = operation.operands[:2], lanes_in(kind)
    stride = (ir.integer_in(step) or 0) * 8 // ir.width_of(kind)
    element, last = type_of(ir.element_of(kind)), (lanes - 1) * stride + 1 - lanes
    for start in (*range(0, last, lanes), last):
        place = f"getelementptr inbounds {element}, {writer.typed(address)}, i64 {start}"
        yield writer.let(place), [lane * stride - start for lane in range(lanes)]


def _shuffle(writer: Writer, kind: str, first: str, second: str, order: list[int]) -> str:
    vector, listed = type_of(kind), ", ".join(f"i32 {each}" for each in order)
    mixed = f"{vector} {first}, {vector} {second}, <{len(order)} x i32> <{listed}>"
    return writer.let(f"shufflevector {mixed}")


def _load_interleaved(writer: Writer, operation: ir.Operation, kind: str) -> str:
    result, lanes, tag = "poison", lanes_in(kind), writer.access_tag(operation.access)
    for place, ats in _spans(writer, operation, kind):
        part = writer.let(f"load {type_of(kind)}, ptr {place}, align 1{tag}")
        order = [lanes + at if 0 <= at < lanes else lane for lane, at in enumerate(ats)]
        result = _shuffle(writer, kind, result, part, order)
    return result


def _store_interleaved(writer: Writer, operation: ir.Operation, value: ir.Atom) -> None:
    """The gaps are masked, since another thread may be writing to them."""
    kind, lanes = value.kind, range(lanes_in(value.kind))
    for place, ats in _spans(writer, operation, kind):
        order = [ats.index(at) if at in ats else 0 for at in lanes]
        spread = f"{type_of(kind)} {_shuffle(writer, kind, writer.value(value), 'poison', order)}"
        mask = f"<{len(lanes)} x i1> <{', '.join(f'i1 {int(at in ats)}' for at in lanes)}>"
        writer.intrinsic("masked.store", None, spread, f"ptr align 1 {place}", mask)


@emits("store_lanes")
def _store_lanes(writer: Writer, operation: ir.Operation) -> None:
    (address, step, mask, value), tag = operation.operands, writer.access_tag(operation.access)
    size = ir.width_of(value.kind) // 8
    if ir.is_interleaved(ir.integer_in(step) or 0, size) and host.has("avx512bw"):
        _store_interleaved(writer, operation, value)  # elsewhere a masked store is slow
    elif places := _places(writer, operation, value.kind):
        element = type_of(ir.element_of(value.kind))
        for lane, place in enumerate(places):
            number = writer.let(f"extractelement {writer.typed(value)}, i32 {lane}")
            writer.do(f"store {element} {number}, ptr {place}, align 1{tag}")
    elif isinstance(mask, ir.Literal) and mask.value:
        writer.do(f"store {writer.listed([value, address])}, align 1{tag}")
    else:
        arguments = writer.typed(value), f"ptr align 1 {writer.value(address)}", writer.typed(mask)
        writer.intrinsic("masked.store", None, *arguments)
