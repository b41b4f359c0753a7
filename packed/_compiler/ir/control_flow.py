"""Walks over blocks and functions, and what they show: dominators, loops and usual paths.

None recurses, since a function may be of any length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from packed._compiler.ir.definitions import step_of
from packed._compiler.ir.effects import Access
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Operation, Variable

Node = TypeVar("Node")


def postorder(start: Node, following: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """What can be reached from `start`. Cycles apart, each node comes after those it leads to."""
    order, seen = [], {start}
    stack = [(start, iter(following(start)))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(following(node))))
                break
        else:
            order.append(stack.pop()[0])
    return order


def reachable(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """`starts` and all that they lead to, the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for each in following(node):
            if each not in seen:
                seen.add(each)
                found.append(each)
    return found


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    """With one entry for each edge, those of errors included."""
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for edge in block.edges:
            found[edge.block].append(block)
        for operation in block.operations:
            if operation.on_error:
                found[operation.on_error].append(block)
    return found


def operations_in(blocks: Iterable[Block]) -> list[Operation]:
    return [operation for block in blocks for operation in block.operations]


def written_by(operations: Iterable[Operation]) -> frozenset[Access]:
    return frozenset().union(*[each.written for each in operations])


def reachable_functions(entry: Function) -> list[Function]:
    """`entry` comes first and, recursion apart, a caller comes before what it calls."""
    return postorder(entry, Function.callees)[::-1]


def recursive_functions(functions: list[Function]) -> set[Function]:
    """At least one of each cycle of calls, given what `reachable_functions` gave."""
    positions = {function: i for i, function in enumerate(functions)}
    return {to for each in functions for to in each.callees() if positions[to] <= positions[each]}


class Dominators:
    """Which blocks lie on every path to which, by the algorithm of Cooper, Harvey and Kennedy.

    Each block is two nodes, a start and an end, and an error leaves from the start.
    """

    def __init__(self, blocks: list[Block]) -> None:
        starts = self._starts = {block: 2 * i for i, block in enumerate(blocks)}
        sources = defaultdict[int, list[int]](list)
        # Later sources come first, so that the walk up the tree is made once for all of them.
        for block, start in reversed(starts.items()):
            for edge in block.edges:
                sources[starts[edge.block]].append(start + 1)
            for operation in block.operations:
                if operation.on_error:
                    sources[starts[operation.on_error]].append(start)
        # What leads to a block from no earlier in the order: in a natural loop, its latches.
        self.ways_back = {
            blocks[node // 2]: {blocks[source // 2] for source in each if source >= node}
            for node, each in sources.items()
            if each[0] >= node
        }
        parents = _immediate_dominators(len(blocks), sources, bool(self.ways_back))
        # A node's subtree takes a run of numbers that begins with its own.
        sizes, numbers, next_free = [1] * len(parents), [0] * len(parents), [1] * len(parents)
        for node in range(len(parents) - 1, 0, -1):
            sizes[parents[node]] += sizes[node]
        for node in range(1, len(parents)):
            number = numbers[node] = next_free[parent := parents[node]]
            next_free[parent], next_free[node] = number + sizes[node], number + 1
        self._sizes, self._numbers = sizes, numbers

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` enters `first`. A block dominates itself."""
        return self._covers(self._starts[first], second)

    def completes_before(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` runs the whole of `first`."""
        return self._covers(self._starts[first] + 1, second)

    def is_reducible(self) -> bool:
        """Whether each cycle has one entry."""
        return all(self.dominates(to, it) for to, ways in self.ways_back.items() for it in ways)

    def _covers(self, node: int, block: Block) -> bool:
        return 0 <= self._numbers[self._starts[block]] - self._numbers[node] < self._sizes[node]


def _immediate_dominators(count: int, sources: dict[int, list[int]], has_cycle: bool) -> list[int]:
    parents = [0, *range(2 * count - 1)]  # which is right for the ends
    sources.pop(0, None)
    for node, each in sources.items():
        parents[node] = each[0]
    joins = sorted(node for node, each in sources.items() if len(each) > 1)
    has_changed, is_first = True, True
    while has_changed:
        has_changed = is_first and has_cycle
        for node in joins:
            found = -1
            for source in sources[node]:
                if is_first and source >= node:
                    continue
                while found >= 0 and found != source:
                    if found > source:
                        found = parents[found]
                    else:
                        source = parents[source]
                found = source
            has_changed |= not is_first and parents[node] != found
            parents[node] = found
        is_first = False
    return parents


@dataclass(eq=False, repr=False)
class Loop:
    """A natural loop. A cycle that can be entered at two places is not one."""

    header: Block
    blocks: dict[Block, None]  # in reverse postorder
    latches: list[Block]  # those that lead back to the header
    is_innermost: bool

    @property
    def poll(self) -> Operation | None:
        """The one that its header starts with."""
        first = self.header.operations[0]
        return first if first.opcode == "poll" else None

    @property
    def catches(self) -> bool:
        """Whether it goes on after an error, whose raising may have changed anything."""
        return any(each.on_error in self.blocks for each in self.operations())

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


class Flow:
    """The analyses of one function's control flow, each made when it is first wanted."""

    def __init__(self, function: Function, blocks: list[Block] | None = None) -> None:
        """A pass that knows the blocks, in an order like that of `blocks()`, can save the walk."""
        self.blocks = blocks or function.blocks()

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
        """What each block parameter is given, in the order of the blocks."""
        found: dict[Atom, list[Atom]] = {p: [] for each in self.blocks[1:] for p in each.parameters}
        for block in self.blocks:
            for edge in block.edges:
                if edge.arguments:
                    for parameter, argument in edge.bindings():
                        found[parameter].append(argument)
        return found

    @cached_property
    def takers(self) -> dict[Atom, list[Atom]]:
        """The block parameters that any atom is given to."""
        found = defaultdict[Atom, list[Atom]](list)
        for parameter, arguments in self.inputs.items():
            for argument in arguments:
                found[argument].append(parameter)
        return found

    @cached_property
    def returning(self) -> set[Block]:
        """The blocks that may lead to a `return`, or that loop. The others are bound to raise."""
        ends = [block for block in self.blocks if block.terminator.opcode == "return"]
        return set(reachable([*ends, *self.loops], self.predecessors.__getitem__))

    @cached_property
    def usual(self) -> set[Block]:
        """The blocks that can be reached with no error and no unlikely turn, and may return."""
        innermost = {block: loop for loop in reversed(self.loops.values()) for block in loop.blocks}

        def following(block: Block) -> list[Block]:
            likelier, targets = block.operations[-1].detail, [edge.block for edge in block.edges]
            loop = innermost.get(block)  # leaving it is unlikely on each pass, but does happen
            if isinstance(likelier, bool) and (not loop or targets[likelier] in loop.blocks):
                del targets[likelier]
            return [target for target in targets if target in self.returning]

        return set(reachable(self.blocks[:1], following))

    @cached_property
    def loops(self) -> dict[Block, Loop]:
        """By header. A loop comes before those around it."""
        positions = {block: i for i, block in enumerate(self.blocks)}
        found: dict[Block, Loop] = {}
        for header, sources in reversed(self.predecessors.items()):
            # Predecessors come in the order of the blocks, so any latch is at the end.
            if not sources or positions[sources[-1]] < (start := positions[header]):
                continue
            latches = [each for each in dict.fromkeys(sources) if positions[each] >= start]
            members = self._leading_to(latches, start, positions)
            if members[0] is not header:  # there is another way in, so not all are latches
                latches = [each for each in latches if self.dominators.dominates(header, each)]
                members = self._leading_to(latches, start, positions)
            if latches:
                is_innermost = found.keys().isdisjoint(members)
                found[header] = Loop(header, dict.fromkeys(members), latches, is_innermost)
        return found

    def _leading_to(
        self, ends: list[Block], start: int, positions: dict[Block, int]
    ) -> list[Block]:
        """In order, the blocks met on the way back from these, as far as a position."""
        found = reachable(ends, lambda it: self.predecessors[it] if positions[it] > start else ())
        return sorted(found, key=positions.__getitem__)

    def block_of(self, operation: Operation) -> Block:
        return next(block for block in self.blocks if operation in block.operations)

    def test_of(self, block: Block) -> Operation | None:
        """What makes the condition, if the block ends in a branch."""
        last = block.terminator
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
