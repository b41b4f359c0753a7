"""Addresses, loads and stores as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed._compiler.ir.nodes import (
    VOLATILE,
    Access,
    Operation,
    Region,
)
from packed._compiler.llvm.module import alias_class, type_of
from packed._compiler.llvm.writer import Writer

_DATA = alias_class(Access(Region.DATA))


def _offset(writer: Writer, operation: Operation) -> str:
    return writer.let(f"getelementptr inbounds i8, {writer.listed(operation.operands)}")


def _slot(writer: Writer, operation: Operation) -> str:
    assert isinstance(operation.detail, int)
    return writer.slot(operation.detail)


def _load(writer: Writer, operation: Operation) -> str:
    access, kind, module = operation.detail, operation.results[0].kind, writer.module
    assert isinstance(access, Access)
    tags = module.alias_tag(alias_class(access)) + module.range_tag(kind, access.bounds)
    return writer.let(f"load {type_of(kind)}, {writer.listed(operation.operands)}, align 1{tags}")


def _store(writer: Writer, operation: Operation) -> None:
    assert isinstance(operation.detail, Access)
    tag = writer.module.alias_tag(alias_class(operation.detail))
    store = "store volatile" if operation.detail.lane == VOLATILE else "store"
    writer.do(f"{store} {writer.listed(operation.operands[::-1])}, align 1{tag}")


def _copy(writer: Writer, operation: Operation) -> None:
    name = f"@llvm.{'memmove' if operation.detail else 'memcpy'}.p0.p0.i64"
    writer.module.function(name, "void", ["ptr", "ptr", "i64", "i1"])
    arguments = f"{writer.listed(operation.operands)}, i1 false"
    writer.do(f"call void {name}({arguments}){writer.module.alias_tag(_DATA)}")


def _zero(writer: Writer, operation: Operation) -> None:
    name = writer.module.function("@llvm.memset.p0.i64", "void", ["ptr", "i8", "i64", "i1"])
    start, size = map(writer.typed, operation.operands)
    writer.do(f"call void {name}({start}, i8 0, {size}, i1 false){writer.module.alias_tag(_DATA)}")


def _equal_bytes(writer: Writer, operation: Operation) -> str:
    let, (sixteen, wanted) = writer.let, map(writer.typed, operation.operands)
    one = let(f"insertelement <16 x i8> poison, {wanted}, i32 0")
    spread = let(f"shufflevector <16 x i8> {one}, <16 x i8> poison, <16 x i32> zeroinitializer")
    equal = let(f"icmp eq <16 x i8> {let(f'bitcast {sixteen} to <16 x i8>')}, {spread}")
    return let(f"bitcast <16 x i1> {equal} to i16")


def _prefetch(writer: Writer, operation: Operation) -> None:
    name = writer.module.function("@llvm.prefetch.p0", "void", ["ptr", "i32", "i32", "i32"])
    writer.do(f"call void {name}({writer.listed(operation.operands)}, i32 0, i32 3, i32 1)")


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
    **dict.fromkeys(("borrow", "give", "adopt"), _same_address),
}
