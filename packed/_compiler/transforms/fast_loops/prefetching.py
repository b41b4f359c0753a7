"""Prefetches for a load that is two steps from the counter, as in `pool[handles[i]].x`.

Each step may miss the cache, and the second must wait for the first. A processor overlaps few such
chains by itself. So a pass first runs the start of two later ones, checks included: the farther for
the address of its first step, and the nearer for that of its second.
"""

from __future__ import annotations

from collections.abc import Sequence

from packed._compiler import ir
from packed._compiler.transforms.effects import written_by_all
from packed._compiler.transforms.fast_loops.prelude import Prelude

_NEAR, _FAR = 32, 64  # passes ahead
_LEAST_LENGTH = 1 << 17  # of what the first step indexes. A shorter one is likely to be in cache
_MOST_LOADS = 4


class Prefetcher:
    """The path's invariants and settled checks must have been replaced."""

    def __init__(self, prelude: Prelude) -> None:
        self.prelude, path = prelude, prelude.analysis.path
        self.definitions, self.written = dict(path.own.definitions), written_by_all(path.operations)
        self.parameters: list[ir.Atom] = [*path.entry.parameters]
        self.steps = [prelude.analysis.step(each) for each in self.parameters]
        self.unforeseen: set[ir.Atom] = {p for block in path.own.blocks for p in block.parameters}
        self.unforeseen -= {each for each in self.parameters if prelude.analysis.is_linear(each)}
        # What a pass in between may replace, and so is no safe index until it has been checked.
        self.unchecked: set[ir.Atom] = set()
        self.depths: dict[ir.Atom, int] = {}  # how many loads lead to each value, one after another
        self.guards: dict[ir.Operation, list[ir.Condition]] = {}  # on the way to each load
        self.length: ir.Atom | None = None
        ways: dict[ir.Block, list[ir.Condition]] = {path.entry: []}
        for block in path.own.blocks:
            conditions = self._scan(block, ways[block]) if block in ways else None
            if conditions is None:
                self.unforeseen.update(r for each in block.operations for r in each.results)
                continue
            for edge, truth in zip(block.edges, (True, False), strict=False):
                taken = [ir.Condition(each, truth) for each in block.operations[-1].operands]
                if len(path.own.predecessors[edge.block]) == 1:
                    ways[edge.block] = conditions + taken
            if block.edges and path.own.predecessors[block.edges[0].block] == [block, block]:
                ways[block.edges[0].block] = conditions
                self._note_choices(block, conditions)

    def _note_choices(self, block: ir.Block, conditions: list[ir.Condition]) -> None:
        """Of a branch whose edges lead to one block, as after reading `Handle | None`."""
        yes, no = block.edges
        for result, *choices in zip(yes.block.parameters, yes.arguments, no.arguments, strict=True):
            if self.unforeseen.isdisjoint(choices) and result.kind != "ref":
                choice = ir.Operation(
                    "select", (result,), (*block.operations[-1].operands, *choices)
                )
                self.definitions[result] = choice
                self.unforeseen.remove(result)
                self._note_value(choice, conditions)

    def _scan(self, block: ir.Block, conditions: list[ir.Condition]) -> list[ir.Condition] | None:
        """Gives the conditions for reaching its end, or None if they cannot all be foreseen."""
        for each in block.operations:
            is_foreseen = self.unforeseen.isdisjoint(each.operands)
            if each.opcode in ("check", "branch") and each.operands[0] in self.unforeseen:
                return None
            if each.opcode == "check":
                conditions = [*conditions, ir.Condition(each.operands[0], True)]
            elif is_foreseen and each.opcode in ir.VALUES:
                self._note_value(each, conditions)
            elif is_foreseen and each.opcode == "load":
                self._note_load(each, conditions)
            else:
                self.unforeseen.update(each.results)
        return conditions

    def _note_value(self, operation: ir.Operation, conditions: list[ir.Condition]) -> None:
        (result,), operands = operation.results, operation.operands
        self.depths[result] = max((self.depths.get(atom, 0) for atom in operands), default=0)
        if self.unchecked and self._any_unchecked(operands, conditions):
            self.unchecked.add(result)
        if operation.detail == "ult" and self.depths[result] == 1 and self._is_fixed(operands[1]):
            self.length = self.length or operands[1]

    def _note_load(self, load: ir.Operation, conditions: list[ir.Condition]) -> None:
        (result,), (address,) = load.results, load.operands
        self.depths[result], self.guards[load] = self.depths.get(address, 0) + 1, conditions
        if self.depths[result] > 2 or address in self.unchecked:
            self.unforeseen.add(result)
        elif ir.may_overlap(load.access, self.written):
            self.unchecked.add(result)

    def _any_unchecked(self, atoms: Sequence[ir.Atom], conditions: list[ir.Condition]) -> bool:
        parts = (part for each in conditions for part in each.necessary(self.definitions.get))
        tests = filter(None, (self.definitions.get(atom) for atom, truth in parts if truth))
        indexes = (test.operands[0] for test in tests if test.detail == "ult")
        return bool(self.unchecked.intersection(atoms).difference(indexes))

    def _is_fixed(self, atom: ir.Atom) -> bool:
        return atom.kind == "i64" and atom not in self.depths and atom not in self.parameters

    def _loads_at(self, depth: int) -> list[ir.Operation]:
        return [each for each in self.guards if self.depths[each.results[0]] == depth][:_MOST_LOADS]

    def write(self, block: ir.Block, state: Sequence[ir.Atom], count: int) -> ir.Block:
        """For `count` passes from `state`. It gives the block to go on in."""
        if self.length is None or not self._loads_at(3):
            return block
        code, after, at = (
            ir.Appender(block),
            ir.Block(),
            self.steps.index(1),
        )  # a limit's counter is one
        done = code.binary("sub", state[at], self.prelude.first(self.parameters[at]))
        code.go_on_if(code.compare("ugt", self.length, _LEAST_LENGTH), True, after)
        reach = code.binary("add", done, _FAR + count)
        code.go_on_if(code.compare("sle", reach, self.prelude.passes), True, after)
        for depth, distance in (2, _FAR), (3, _NEAR):
            for ahead in range(distance, distance + count):
                code.block = self._write_pass(code.block, state, ahead, self._loads_at(depth))
        code.jump(after)
        return after

    def _write_pass(
        self, block: ir.Block, state: Sequence[ir.Atom], ahead: int, loads: list[ir.Operation]
    ) -> ir.Block:
        code = ir.Appender(block)
        names: dict[ir.Atom, ir.Atom] = {
            parameter: code.binary("add", value, step * ahead) if step else value
            for parameter, value, step in zip(self.parameters, state, self.steps, strict=True)
        }

        def value_of(atom: ir.Atom) -> ir.Atom:
            if atom not in names and (each := self.definitions.get(atom)):
                names[atom] = code.repeat(each, *map(value_of, each.operands))
            return names.get(atom, atom)

        after, tested = ir.Block(), set[ir.Condition]()
        for load in loads:
            for each in self.guards[load]:
                if each not in tested:
                    tested.add(each)
                    code.go_on_if(value_of(each.atom), each.truth, after)
            code.do("prefetch", value_of(load.operands[0]))
        code.jump(after)
        return after
