"""Addresses, loads, stores and reference counts as LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable

from packed import _core
from packed._compiler.ir.nodes import (
    VOLATILE,
    Access,
    Atom,
    Effect,
    ObjectAddress,
    Operation,
    Region,
    Routine,
)
from packed._compiler.llvm.module import COUNTS, alias_class, type_of
from packed._compiler.llvm.writer import Writer

_RETAIN = Routine("retain_object", None, ("ref",), Effect.NEEDS_GIL)
_RELEASE = Routine("release_object", None, ("ref",), Effect.ANY & ~Effect.FAILS)
_FREE = Routine("free_object", None, ("ref",), Effect.ANY & ~Effect.FAILS)
_COUNT_BITS = _core.runtime["INLINE_COUNT_BITS"]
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


def _count(writer: Writer, operation: Operation) -> None:
    """An incref or a decref. It is a call in cold code, where size matters more than speed."""
    target, is_decref = writer.typed(operation.operands[0]), operation.opcode == "decref"
    word, tag = f"i{_COUNT_BITS}", writer.module.alias_tag(COUNTS)
    if writer.is_cold or not _COUNT_BITS:
        writer.do(
            writer.call(_RELEASE, target) if is_decref else writer.call(_RETAIN, target) + tag
        )
        return
    start, end = writer.label, writer.name("l")
    if _may_be_null(writer, operation.operands[0]):
        writer.leave_if(writer.let(f"icmp eq {target}, null"), end, None)
    count = writer.let(f"load {word}, {target}{tag}")
    if _COUNT_BITS == 32:  # an immortal object's count is negative
        writer.leave_if(writer.let(f"icmp slt {word} {count}, 0"), end, None)
    changed = writer.let(f"add {word} {count}, {-1 if is_decref else 1}")
    writer.do(f"store {word} {changed}, {target}{tag}")
    if is_decref:
        with writer.aside() as last:
            writer.do(writer.call(_FREE, target))
            writer.do(f"br label %{end}")
        writer.branch(writer.let(f"icmp eq {word} {changed}, 0"), last, end, False)
        writer.start(end)
    elif writer.label != start:
        writer.do(f"br label %{end}")
        writer.start(end)


def _may_be_null(writer: Writer, reference: Atom) -> bool:
    source = writer.flow.definitions.get(reference)
    is_tested = source is not None and source.on_error is not None and source.opcode != "call"
    return not (is_tested or isinstance(reference, ObjectAddress))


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
    **dict.fromkeys(("incref", "decref"), _count),
}
