"""Addresses, loads and stores as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler import ir
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import Writer

_DATA = ir.Access(ir.Region.DATA)


def _offset(writer: Writer, operation: ir.Operation) -> str:
    return writer.let(f"getelementptr inbounds i8, {writer.listed(operation.operands)}")


def _slot(writer: Writer, operation: ir.Operation) -> str:
    assert isinstance(operation.detail, int)
    return writer.slot(operation.detail)


def _load(writer: Writer, operation: ir.Operation) -> str:
    access, kind = operation.detail, operation.results[0].kind
    assert isinstance(access, ir.Access)
    tags = writer.access_tag(access) + writer.module.range_tag(kind, access.bounds)
    return writer.let(f"load {type_of(kind)}, {writer.listed(operation.operands)}, align 1{tags}")


def _store(writer: Writer, operation: ir.Operation) -> None:
    assert isinstance(operation.detail, ir.Access)
    tag = writer.access_tag(operation.detail)
    store = "store volatile" if operation.detail.lane == ir.VOLATILE else "store"
    writer.do(f"{store} {writer.listed(operation.operands[::-1])}, align 1{tag}")


def _copy(writer: Writer, operation: ir.Operation) -> None:
    name, operands = "memmove" if operation.detail else "memcpy", writer.listed(operation.operands)
    writer.do(writer.intrinsic(name, None, operands, "i1 false") + writer.access_tag(_DATA))


def _zero(writer: Writer, operation: ir.Operation) -> None:
    start, size = map(writer.typed, operation.operands)
    call = writer.intrinsic("memset", None, start, "i8 0", size, "i1 false")
    writer.do(call + writer.access_tag(_DATA))


def _equal_bytes(writer: Writer, operation: ir.Operation) -> str:
    let, (sixteen, wanted) = writer.let, map(writer.typed, operation.operands)
    spread = writer.splat("i8x16", wanted)
    equal = let(f"icmp eq <16 x i8> {let(f'bitcast {sixteen} to <16 x i8>')}, {spread}")
    return let(f"bitcast <16 x i1> {equal} to i16")


def _prefetch(writer: Writer, operation: ir.Operation) -> None:
    address = writer.listed(operation.operands)
    writer.do(writer.intrinsic("prefetch", None, address, "i32 0", "i32 3", "i32 1"))


def _same_address(writer: Writer, operation: ir.Operation) -> str:
    return writer.value(operation.operands[0])


EMITTERS: dict[str, Callable[[Writer, ir.Operation], str | None]] = {
    "offset": _offset,
    "slot": _slot,
    "load": _load,
    "store": _store,
    "copy": _copy,
    "zero": _zero,
    "equal_bytes": _equal_bytes,
    "prefetch": _prefetch,
    "found": lambda writer, operation: None,
    **dict.fromkeys(("borrow", "give", "adopt"), _same_address),
}
