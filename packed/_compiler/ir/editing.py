"""Ways to change the IR that several passes share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce

from packed._compiler.ir.nodes import (
    Atom,
    Block,
    Edge,
    Function,
    Kind,
    Literal,
    Operation,
    Place,
    Variable,
    identity,
    with_element,
)


def jumping_to(edge: Edge, operations: Iterable[Operation] = ()) -> Block:
    return Block([], [*operations, Operation("jump", (), ())], [edge])


def places_of(operation: Operation) -> tuple[Place, ...]:
    """The lines that it adds to the traceback, from the innermost."""
    if operation.opcode == "unwind" and isinstance(operation.detail, tuple):
        return operation.detail
    return (operation.detail,) if isinstance(operation.detail, Place) else ()


def traces_of(unwind: Operation) -> list[Operation]:
    return [Operation("trace", (), (), place) for place in places_of(unwind)]


def renamed(atoms: Sequence[Atom], names: Mapping[Atom, Atom]) -> tuple[Atom, ...]:
    return tuple(map(names.get, atoms, atoms))


def rename_uses(blocks: Iterable[Block], names: Mapping[Atom, Atom]) -> None:
    for block in blocks:
        for operation in block.operations:
            operation.operands = renamed(operation.operands, names)
        for edge in block.edges:
            edge.arguments = renamed(edge.arguments, names)


def fresh(variables: Iterable[Variable], names: dict[Atom, Atom]) -> list[Variable]:
    """New variables of the same kinds, which are entered in `names`."""
    copies = []
    for variable in variables:
        names[variable] = copy = Variable(variable.kind)
        copies.append(copy)
    return copies


def copy_blocks(blocks: list[Block], names: dict[Atom, Atom]) -> dict[Block, Block]:
    """Copies with variables of their own. Edges that leave the blocks lead where they did."""
    copies = {block: Block(fresh(block.parameters, names)) for block in blocks}
    for block, copy in copies.items():
        for each in block.operations:
            handler = each.on_error and copies.get(each.on_error, each.on_error)
            results = tuple(fresh(each.results, names))
            copy.operations.append(
                Operation(each.opcode, results, each.operands, each.detail, handler, each.place)
            )
        copy.edges = [Edge(copies.get(e.block, e.block), e.arguments) for e in block.edges]
    rename_uses(copies.values(), names)
    return copies


def parameters_like(block: Block, function: Function) -> list[Variable]:
    """Parameters for a block that passes them on to this one, with any counts that they hold."""
    copies = fresh(block.parameters, {})
    if function.uncounted:
        pairs = zip(block.parameters, copies, strict=True)
        function.uncounted.update([copy for old, copy in pairs if old in function.uncounted])
    return copies


def remove_parameters(blocks: list[Block], unwanted: set[Atom]) -> None:
    for block in blocks:
        for edge in block.edges:
            if edge.arguments and not unwanted.isdisjoint(edge.block.parameters):
                pairs = zip(edge.block.parameters, edge.arguments, strict=True)
                edge.arguments = tuple(atom for to, atom in pairs if to not in unwanted)
    for block in blocks[1:]:
        if block.parameters:
            block.parameters = [each for each in block.parameters if each not in unwanted]


class Appender:
    """Appends to a run of blocks, each of which dominates the next, and makes no value twice."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._made: dict[Hashable, Variable] = {}

    def emit(self, opcode: str, kind: Kind, *operands: Atom, detail: object = None) -> Atom:
        key = opcode, kind, detail, *map(identity, operands)
        if key not in self._made:
            self._made[key] = Variable(kind)
            self.block.operations.append(Operation(opcode, (self._made[key],), operands, detail))
        return self._made[key]

    def binary(self, opcode: str, left: Atom, right: Atom | int) -> Atom:
        right = Literal(left.kind, right) if isinstance(right, int) else right
        return self.emit(opcode, left.kind, left, right)

    def combine(self, opcode: str, values: list[Atom], detail: object = None) -> Atom:
        return reduce(partial(self.emit, opcode, values[0].kind, detail=detail), values)

    def compare(self, predicate: str, left: Atom, right: Atom | int) -> Atom:
        right = Literal(left.kind, right) if isinstance(right, int) else right
        return self.emit("icmp", with_element(left.kind, "i1"), left, right, detail=predicate)

    def jump(self, block: Block, *arguments: Atom) -> None:
        self.block.operations.append(Operation("jump", (), ()))
        self.block.edges = [Edge(block, arguments)]

    def end(self, condition: Atom, if_true: Edge, if_false: Edge, likelier: bool | None) -> None:
        self.block.operations.append(Operation("branch", (), (condition,), likelier))
        self.block.edges = [if_true, if_false]

    def leave_unless(self, condition: Atom, truth: bool, otherwise: Block) -> None:
        """Goes on in a new block if the condition has this truth, as it mostly has."""
        following = Block()
        edges = Edge(following), Edge(otherwise)
        self.end(condition, edges[not truth], edges[truth], truth)
        self.block = following
