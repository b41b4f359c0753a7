"""The `parallel` operation. The pool's threads find its operands on the caller's stack."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.llvm.module import type_of
from packed._compiler.llvm.writer import Writer


def run_chunks(writer: Writer, operation: ir.Operation, name: str, can_fail: bool) -> None:
    """`name` is that of the function for a chunk, which is given a wrapper that C can call."""
    count, chunks, *shared = operation.operands
    types = [type_of(each.kind) for each in shared]
    struct, context = f"{{{', '.join(types)}}}", writer.name("%v")
    writer.slots.append(f"{context} = alloca {struct}")
    wrapper = f"{name}.chunk"
    lines = [f"define internal i32 {wrapper}(ptr %c, i64 %n, i64 %start, i64 %stop) nounwind {{"]
    for index, each in enumerate(shared):
        member = writer.let(f"getelementptr {struct}, ptr {context}, i32 0, i32 {index}")
        writer.do(f"store {writer.typed(each)}, ptr {member}")
        lines.append(f"%p{index} = getelementptr {struct}, ptr %c, i32 0, i32 {index}")
        lines.append(f"%a{index} = load {types[index]}, ptr %p{index}")
    passed = "".join(f", {each} %a{index}" for index, each in enumerate(types))
    result = "{i1}" if can_fail else "{}"
    lines.append(f"%r = call fastcc {result} {name}(i64 %n, i64 %start, i64 %stop{passed})")
    if can_fail:
        lines += ["%failed = extractvalue {i1} %r, 0", "%status = sext i1 %failed to i32"]
    lines += [f"ret i32 {'%status' if can_fail else 0}", "}"]
    writer.module.declare(wrapper, "\n".join(lines))
    arguments = f"ptr {wrapper}, ptr {context}, {writer.listed([count, chunks])}"
    status = writer.let(writer.call("parallel_for", arguments))
    writer.leave_if(writer.let(f"icmp slt i32 {status}, 0"), writer.handler(operation.on_error))
