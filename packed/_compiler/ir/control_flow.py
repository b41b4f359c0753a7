"""Walks over blocks and functions. None recurses, since a function may be of any length."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from packed._compiler.ir.effects import Access
from packed._compiler.ir.nodes import Atom, Block, Function, Literal, Operation, integer_in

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


def ordinary_blocks(function: Function) -> set[Block]:
    """Those that can be reached with no error on the way."""
    return set(postorder(function.entry, lambda block: [edge.block for edge in block.edges]))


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


def parameter_inputs(blocks: list[Block]) -> dict[Atom, list[Atom]]:
    """What each block parameter is given, in the order of the blocks."""
    found: dict[Atom, list[Atom]] = {each: [] for block in blocks[1:] for each in block.parameters}
    for block in blocks:
        for edge in block.edges:
            if edge.arguments:
                for parameter, argument in edge.bindings():
                    found[parameter].append(argument)
    return found


def operations_in(blocks: Iterable[Block]) -> list[Operation]:
    return [operation for block in blocks for operation in block.operations]


def written_by(operations: Iterable[Operation]) -> frozenset[Access]:
    return frozenset().union(*[each.written for each in operations])


class Derivation(NamedTuple):
    """An address, as the `offset` operations that lead to it from a base, in that order."""

    base: Atom
    steps: list[Operation]

    @property
    def distance(self) -> int:
        """The sum of the steps that are constants."""
        return sum(integer_in(step.operands[1]) or 0 for step in self.steps)


def derivation(
    address: Atom, definitions: Mapping[Atom, Operation], *, fixed: bool = False
) -> Derivation:
    """Walks back through the `offset` operations, or only through those by a `fixed` distance."""
    steps = []
    while (step := definitions.get(address)) and step.opcode == "offset":
        if fixed and not isinstance(step.operands[1], Literal):
            break
        steps.append(step)
        address = step.operands[0]
    return Derivation(address, steps[::-1])


def reachable_functions(entry: Function) -> list[Function]:
    """`entry` comes first and, recursion apart, a caller comes before what it calls."""
    return postorder(entry, Function.callees)[::-1]


def recursive_functions(functions: list[Function]) -> set[Function]:
    """At least one of each cycle of calls, given what `reachable_functions` gave."""
    positions = {function: i for i, function in enumerate(functions)}
    return {
        callee
        for function in functions
        for callee in function.callees()
        if positions[callee] <= positions[function]
    }
