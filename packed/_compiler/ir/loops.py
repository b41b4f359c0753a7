"""Natural loops. A cycle that can be entered at two places is not one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from packed._compiler.ir.control_flow import (
    operations_in,
    parameter_inputs,
    predecessors,
    reachable,
)
from packed._compiler.ir.dominators import Dominators
from packed._compiler.ir.kinds import signed
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Literal, Operation, Variable


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: dict[Block, None]  # in reverse postorder
    latches: list[Block]  # those that lead back to the header
    is_innermost: bool

    def operations(self) -> list[Operation]:
        return operations_in(self.blocks)

    def back_edges(self) -> list[Edge]:
        return [edge for block in self.latches for edge in block.edges if edge.block is self.header]

    def variables(self) -> set[Atom]:
        """Those that are defined within it."""
        return {each for block in self.blocks for each in block.defined()}


class Counter(NamedTuple):
    """A parameter of a header, which goes up by one, and ends the loop once it reaches `limit`."""

    variable: Variable
    starts: list[Atom]  # one for each way in
    limit: Atom
    test: Operation  # by "slt" or "ult"


def step_of(value: Atom, parameter: Atom, definitions: Mapping[Atom, Operation]) -> int | None:
    """The constant by which a value exceeds a parameter."""
    match definitions.get(value):
        case Operation("add", _, (first, Literal(kind, step))) if first is parameter:
            return signed(int(step), kind)
    return None


class Flow:
    """The analyses of one function's control flow, each made when it is first wanted."""

    def __init__(self, function: Function) -> None:
        self.blocks = function.blocks()

    @cached_property
    def predecessors(self) -> dict[Block, list[Block]]:
        return predecessors(self.blocks)

    @cached_property
    def incoming(self) -> dict[Block, dict[Edge, Block]]:
        """The edges into each block, each with the block that it leaves. Errors have no edges."""
        found: dict[Block, dict[Edge, Block]] = {block: {} for block in self.blocks}
        for block in self.blocks:
            for edge in block.edges:
                found[edge.block][edge] = block
        return found

    @cached_property
    def users(self) -> dict[Atom, dict[Operation | Edge, Block]]:
        """The operations and edges that use any atom, each with its block."""
        found = defaultdict[Atom, dict[Operation | Edge, Block]](dict)
        for block in self.blocks:
            for operation in block.operations:
                for atom in operation.operands:
                    found[atom][operation] = block
            for edge in block.edges:
                for atom in edge.arguments:
                    found[atom][edge] = block
        return found

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.blocks)

    @cached_property
    def definitions(self) -> dict[Atom, Operation]:
        return {result: each for each in operations_in(self.blocks) for result in each.results}

    @cached_property
    def inputs(self) -> dict[Atom, list[Atom]]:
        return parameter_inputs(self.blocks)

    @cached_property
    def returning(self) -> set[Block]:
        """The blocks that may lead to a `return`, or that loop. The others are bound to raise."""
        ends = [block for block in self.blocks if block.operations[-1].opcode == "return"]
        return set(reachable([*ends, *self.loops], self.predecessors.__getitem__))

    @cached_property
    def usual(self) -> set[Block]:
        """The blocks that can be reached with no error and no unlikely turn, and may return."""
        innermost = {block: loop for loop in reversed(self.loops.values()) for block in loop.blocks}

        def following(block: Block) -> list[Block]:
            likelier, targets = block.operations[-1].detail, [edge.block for edge in block.edges]
            # Leaving a loop is unlikely on each pass, but it does happen.
            if isinstance(likelier, bool) and (
                block not in innermost or targets[bool(likelier)] in innermost[block].blocks
            ):
                del targets[bool(likelier)]
            return [target for target in targets if target in self.returning]

        return set(reachable(self.blocks[:1], following))

    @cached_property
    def loops(self) -> dict[Block, Loop]:
        """By header. A loop comes before those around it."""
        positions = {block: i for i, block in enumerate(self.blocks)}
        found: dict[Block, Loop] = {}
        for header in reversed(self.blocks):
            # Predecessors come in the order of the blocks, so any latch is at the end.
            sources = self.predecessors[header]
            if not sources or positions[sources[-1]] < positions[header]:
                continue
            latches = [
                block
                for block in dict.fromkeys(sources)
                if positions[block] >= positions[header]
                and self.dominators.dominates(header, block)
            ]
            if latches:
                members = self._leading_to(latches, header)
                blocks = dict.fromkeys(sorted(members, key=positions.__getitem__))
                found[header] = Loop(header, blocks, latches, found.keys().isdisjoint(members))
        return found

    def _leading_to(self, latches: list[Block], header: Block) -> list[Block]:
        return reachable(latches, lambda block: () if block is header else self.predecessors[block])

    def block_of(self, operation: Operation) -> Block:
        return next(block for block in self.blocks if operation in block.operations)

    def test_of(self, block: Block) -> Operation | None:
        """What makes the condition, if the block ends in a branch."""
        last = block.operations[-1]
        return self.definitions.get(last.operands[0]) if last.opcode == "branch" else None

    def entries(self, loop: Loop) -> list[Edge]:
        """The edges into the loop from outside. There are none if an error leads to its header."""
        sources = self.predecessors[loop.header]
        ways = {e: block for block in sources for e in block.edges if e.block is loop.header}
        is_plain = len(ways) == len(sources)
        return [edge for edge, block in ways.items() if block not in loop.blocks and is_plain]

    def counter(self, loop: Loop) -> Counter | None:
        header, entries = loop.header, self.entries(loop)
        match self.test_of(header):
            case Operation("icmp", _, (Variable() as variable, limit), "slt" | "ult") as test if (
                entries and variable in header.parameters
            ):
                at = header.parameters.index(variable)
                nexts = (edge.arguments[at] for edge in loop.back_edges())
                steps = {step_of(each, variable, self.definitions) for each in nexts}
                if steps == {1} and header.edges[1].block not in loop.blocks:
                    return Counter(variable, [edge.arguments[at] for edge in entries], limit, test)
        return None

    def runs_each_pass(self, block: Block, loop: Loop) -> bool:
        return all(self.dominators.dominates(block, latch) for latch in loop.latches)
