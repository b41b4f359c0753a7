"""Addresses, loads and stores as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler.ir.nodes import VOLATILE, Access, Operation, Region
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import Writer

_DATA = Access(Region.DATA)


def _offset(writer: Writer, operation: Operation) -> str:
    return writer.let(f"getelementptr inbounds i8, {writer.listed(operation.operands)}")


def _slot(writer: Writer, operation: Operation) -> str:
    assert isinstance(operation.detail, int)
    return writer.slot(operation.detail)


def _load(writer: Writer, operation: Operation) -> str:
    access, kind = operation.detail, operation.results[0].kind
    assert isinstance(access, Access)
    tags = writer.access_tag(access) + writer.module.range_tag(kind, access.bounds)
    return writer.let(f"load {type_of(kind)}, {writer.listed(operation.operands)}, align 1{tags}")


def _store(writer: Writer, operation: Operation) -> None:
    assert isinstance(operation.detail, Access)
    tag = writer.access_tag(operation.detail)
    store = "store volatile" if operation.detail.lane == VOLATILE else "store"
    writer.do(f"{store} {writer.listed(operation.operands[::-1])}, align 1{tag}")


def _copy(writer: Writer, operation: Operation) -> None:
    name, operands = "memmove" if operation.detail else "memcpy", writer.listed(operation.operands)
    writer.do(writer.intrinsic(name, None, operands, "i1 false") + writer.access_tag(_DATA))


def _zero(writer: Writer, operation: Operation) -> None:
    start, size = map(writer.typed, operation.operands)
    call = writer.intrinsic("memset", None, start, "i8 0", size, "i1 false")
    writer.do(call + writer.access_tag(_DATA))


def _equal_bytes(writer: Writer, operation: Operation) -> str:
    let, (sixteen, wanted) = writer.let, map(writer.typed, operation.operands)
    spread = writer.splat("i8x16", wanted)
    equal = let(f"icmp eq <16 x i8> {let(f'bitcast {sixteen} to <16 x i8>')}, {spread}")
    return let(f"bitcast <16 x i1> {equal} to i16")


def _prefetch(writer: Writer, operation: Operation) -> None:
    address = writer.listed(operation.operands)
    writer.do(writer.intrinsic("prefetch", None, address, "i32 0", "i32 3", "i32 1"))


def _same_address(writer: Writer, operation: Operation) -> str:
    return writer.value(operation.operands[0])


EMITTERS: dict[str, Callable[[Writer, Operation], str | None]] = {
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
