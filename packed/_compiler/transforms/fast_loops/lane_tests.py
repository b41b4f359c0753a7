"""What must hold in every lane of a batch, gathered so that few instructions can tell."""

from __future__ import annotations

from packed._compiler import ir


class LaneTests:
    def __init__(self, code: ir.Appender, restart: ir.Block) -> None:
        self.code, self.restart = code, restart
        self.masks: list[ir.Atom] = []
        self.unions: dict[
            tuple[ir.Kind, int], ir.Atom
        ] = {}  # of the values that must lack some bits
        self.guards_loads = False  # whether one of them may be of an index

    def expect(self, mask: ir.Atom) -> None:
        self.masks.append(mask)

    def expect_clear(self, value: ir.Atom, bits: int) -> None:
        key = value.kind, bits
        known = self.unions.get(key)
        self.unions[key] = value if known is None else self.code.binary("or", known, value)

    def make(self) -> None:
        """Restarts unless all holds that has been expected since the last time."""
        code = self.code
        for (_, bits), union in self.unions.items():
            self.expect(code.compare("eq", code.binary("and", union, bits), 0))
        if self.masks:
            every = ir.Literal("i1", 1), code.combine("and", self.masks)
            code.go_on_if(
                code.emit("reduce", "i1", *every, detail=("and", None)), True, self.restart
            )
        self.masks, self.unions, self.guards_loads = [], {}, False
