"""`leave`, which writes its variables in a buffer, and goes on in a function's general form.

The buffer's first word is for the address of that form, and its second has the exit's number.
"""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.llvm.writer import Writer

_LABEL, _BUFFER = "leaving", "ptr %passed"


class Exits:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.words = writer, 0

    def leave(self, operation: ir.Operation) -> None:
        writer, (general, *passed), letters = self.writer, operation.operands, "."
        for atom, letter in zip(passed, str(operation.detail)[1:], strict=True):
            address = writer.let(f"getelementptr inbounds i64, {_BUFFER}, i64 {len(letters)}")
            writer.do(f"store {writer.typed(atom)}, ptr {address}, align 8")
            letters += letter if atom.kind == "ref" else "." * ir.words_in(atom.kind)
        self.words = max(self.words, len(letters))
        arguments = f"{writer.typed(general)}, ptr {writer.module.string(letters)}, {_BUFFER}"
        status = writer.let(writer.call("prepare_exit", arguments, "cold"))
        has_failed = writer.let(f"icmp slt i32 {status}, 0")
        writer.branch(has_failed, writer.handler(operation.on_error), _LABEL, False)

    def start(self) -> None:
        """Declares the buffer, and starts the block that all the exits share."""
        self.writer.slots.append(f"%passed = alloca [{self.words} x i64]")
        self.writer.start(_LABEL)

    def call(self, result_type: str) -> str:
        address = self.writer.let(f"load ptr, {_BUFFER}")
        return self.writer.let(f"call fastcc {result_type} {address}({_BUFFER})")
