"""Finds the least or greatest of a small integer field in its own width, so more fit a vector."""

import re
from typing import NamedTuple

from packed._jit.optimiser.ir_text import Block, Instruction, Module
from packed._jit.optimiser.loops import Loop


class Extreme(NamedTuple):
    """`variable = max(variable, field)`, or `min`, where nothing else in the loop reads it."""

    which: str
    widening: Instruction

    @classmethod
    def of(cls, loop: Loop, variable: Instruction) -> "Extreme | None":
        update = loop.defined.get(variable.incoming[loop.latch])
        found = update and re.fullmatch(r"llvm\.s(min|max)\.i64", update.callee)
        if not update or not found or len(set(update.uses) - {variable.name}) != 1:
            return None
        (other,) = set(update.uses) - {variable.name}
        widening = loop.defined.get(other)
        if widening is None or not re.match(r"[sz]ext (nneg )?i(8|16|32) ", widening.text):
            return None
        is_private = loop.users(variable.name) == [update] and loop.users(update.name) == [variable]
        return cls(found[1], widening) if is_private else None

    def write(
        self, module: Module, blocks: tuple[Block, Block, Block], slot: str, names: dict[str, str]
    ) -> None:
        """The blocks come before the loop, in each of its iterations, and after it."""
        before, within, after = blocks
        kind, field = self.widening.renamed(names).operands[0].rpartition(" to ")[0].split(" ", 1)
        is_signed = self.widening.opcode == "sext"
        lowest = -(1 << int(kind[1:]) - 1) if is_signed else 0
        narrow = before.function.new_slot(kind)
        before.do(f"store {kind} {lowest if self.which == 'max' else ~lowest}, ptr {narrow}")
        choose = f"llvm.{'s' if is_signed else 'u'}{self.which}.{kind}"
        module.declare(kind, choose, f"{kind}, {kind}")
        best = within.value(f"load {kind}, ptr {narrow}")
        best = within.value(f"call {kind} @{choose}({kind} {best}, {kind} {field})")
        within.do(f"store {kind} {best}, ptr {narrow}")
        best = after.value(f"load {kind}, ptr {narrow}")
        wide = after.value(f"{self.widening.opcode} {kind} {best} to i64")
        earlier = after.value(f"load i64, ptr {slot}")
        best = after.value(f"call i64 @llvm.s{self.which}.i64(i64 {earlier}, i64 {wide})")
        after.do(f"store i64 {best}, ptr {slot}")
