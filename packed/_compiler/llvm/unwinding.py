"""Leaves a function with an exception, through one call that all of its errors share.

A function has a frame on the stack and a table with a row for each `unwind`. An error writes the
number of its row in the frame's first word. The row gives the lines for the traceback, and the
words of the frame that hold references to release. So a failure path costs LLVM no block.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from packed._compiler import ir
from packed._compiler.llvm.writer import Writer

_LABEL = "unwinding"
_MOST_STORES = 2  # a reference that more errors would each store is stored once, where it is made


class Unwinder:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.tag = writer, writer.tag("frame")
        ways = (
            each.on_error.operations[0] if each.on_error else each
            for block in writer.flow.blocks
            for each in block.operations
            if each.on_error or each is not block.operations[0]
        )
        uses = Counter(atom for each in ways if each.opcode == "unwind" for atom in each.operands)
        common = (a for a, count in uses.items() if count > _MOST_STORES and type(a) is ir.Variable)
        self.homes: dict[ir.Atom, int] = {atom: 1 + i for i, atom in enumerate(common)}
        self.size = 1 + len(self.homes)
        self.rows: dict[tuple[object, ...], int] = {}  # each with its number

    def save(self, variables: Iterable[ir.Variable]) -> None:
        """Is given each variable once it has its value."""
        for variable in variables:
            if variable in self.homes:
                self._store(self.writer.typed(variable), self.homes[variable])

    def prepare(self, unwind: ir.Operation) -> str:
        """Writes what must come before a jump to the label that this gives."""
        words, spare = [], 1 + len(self.homes)
        for atom in unwind.operands:
            if atom not in self.homes:
                self._store(self.writer.typed(atom), spare)
                spare += 1
            words.append(self.homes.get(atom, spare - 1))
        self.size = max(self.size, spare)
        row = tuple(map(self.writer.module.frame_at, unwind.places)), tuple(words)
        self._store(f"i64 {self.rows.setdefault(row, len(self.rows))}", 0)
        return _LABEL

    def _store(self, value: str, word: int) -> None:
        self.writer.do(f"store {value}, ptr %frame.{word}{self.tag}")

    def start(self) -> None:
        """Declares the frame, and starts the shared block with its call."""
        writer = self.writer
        writer.slots.append(f"%frame.0 = alloca [{self.size} x ptr]")
        writer.slots += (
            f"%frame.{word} = getelementptr inbounds ptr, ptr %frame.0, i64 {word}"
            for word in range(1, self.size)
        )
        table = ir.ObjectAddress("ref", tuple(self.rows))
        writer.start(_LABEL)
        writer.call("unwind_frame", writer.typed(table), "ptr %frame.0", attributes="cold")
