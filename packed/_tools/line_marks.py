"""Has code store a number for each line that it comes to. Only `explain` compiles with these."""

from __future__ import annotations

from collections.abc import Container

from packed._compiler import ir

WORD = ir.Symbol("sampled_line")


class Marks:
    """`places` has the line for each number. Zero is for none."""

    def __init__(self) -> None:
        self.places: list[ir.Place | None] = [None]

    def _mark(self, place: ir.Place) -> ir.Operation:
        self.places.append(place)
        number = ir.Literal("i32", len(self.places) - 1)
        return ir.Operation("store", (), (WORD, number), ir.Access(ir.Region.DATA, ir.VOLATILE))

    def before_loop(self, loop: ir.Loop, flow: ir.Flow, place: ir.Place) -> range:
        """Gives the numbers, one for each way in."""
        first = len(self.places)
        for edge in flow.entries(loop):
            edge.insert([self._mark(place)])
        return range(first, len(self.places))

    def at_each_line(self, function: ir.Function, spared: Container[ir.Block]) -> None:
        for block in ir.Flow(function).blocks:
            if block in spared:
                continue
            operations, block.operations, last = block.operations, [], None
            for each in operations:
                if each.place is not None and each.place != last:
                    block.operations.append(self._mark(each.place))
                    last = each.place
                block.operations.append(each)
                if each.opcode in ("call", "parallel") and last is not None:
                    block.operations.append(self._mark(last))
