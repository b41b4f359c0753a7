"""Natural loops. A cycle that can be entered at two places is not one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from packed._compiler.ir.control_flow import blocks_of, postorder, predecessors
from packed._compiler.ir.dominators import Dominators
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Operation


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: dict[Block, None]  # in reverse postorder
    latches: list[Block]  # those that lead back to the header
    is_innermost: bool

    def operations(self) -> Iterator[Operation]:
        for block in self.blocks:
            yield from block.operations

    def back_edges(self) -> list[Edge]:
        return [edge for block in self.latches for edge in block.edges if edge.block is self.header]

    def variables(self) -> set[Atom]:
        """Those that are defined within it."""
        found: set[Atom] = {each for block in self.blocks for each in block.parameters}
        return found.union(*(operation.results for operation in self.operations()))


class Flow:
    """The analyses of one function's control flow, each made when it is first wanted."""

    def __init__(self, function: Function) -> None:
        self.blocks = blocks_of(function)

    @cached_property
    def predecessors(self) -> dict[Block, list[Block]]:
        return predecessors(self.blocks)

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.blocks)

    @cached_property
    def definitions(self) -> dict[Atom, Operation]:
        operations = (operation for block in self.blocks for operation in block.operations)
        return {result: operation for operation in operations for result in operation.results}

    @cached_property
    def returning(self) -> set[Block]:
        """The blocks that may lead to a `return`, or that loop. The others are bound to raise."""
        ends = [block for block in self.blocks if block.operations[-1].opcode == "return"]
        ends += self.loops
        start = Block()
        return set(postorder(start, lambda block: self.predecessors.get(block, ends))) - {start}

    @cached_property
    def usual(self) -> set[Block]:
        """The blocks that can be reached with no error and no unlikely turn, and may return."""
        innermost = {block: loop for loop in reversed(self.loops.values()) for block in loop.blocks}

        def following(block: Block) -> list[Block]:
            likelier, targets = block.operations[-1].detail, [edge.block for edge in block.edges]
            # Leaving a loop is unlikely on each pass, but it does happen.
            if likelier is not None and (
                block not in innermost or targets[bool(likelier)] in innermost[block].blocks
            ):
                del targets[bool(likelier)]
            return [target for target in targets if target in self.returning]

        return set(postorder(self.blocks[0], following))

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
                members, pending = {header}, latches.copy()
                while pending:
                    if (block := pending.pop()) not in members:
                        members.add(block)
                        pending += self.predecessors[block]
                blocks = dict.fromkeys(sorted(members, key=positions.__getitem__))
                found[header] = Loop(header, blocks, latches, found.keys().isdisjoint(members))
        return found

    def entries(self, loop: Loop) -> list[Edge]:
        """The edges into the loop from outside. There are none if an error leads to its header."""
        sources = self.predecessors[loop.header]
        edges = [
            (block, edge)
            for block in dict.fromkeys(sources)
            for edge in block.edges
            if edge.block is loop.header
        ]
        is_plain = len(edges) == len(sources)
        return [edge for block, edge in edges if block not in loop.blocks and is_plain]

    def runs_each_pass(self, block: Block, loop: Loop) -> bool:
        return all(self.dominators.dominates(block, latch) for latch in loop.latches)
