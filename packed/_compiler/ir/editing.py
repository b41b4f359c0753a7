"""Ways to change the IR that several passes share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Operation, Variable


def jumping_to(edge: Edge, operations: Iterable[Operation] = ()) -> Block:
    return Block([], [*operations, Operation("jump", (), ())], [edge])


def renamed(atoms: Sequence[Atom], names: Mapping[Atom, Atom]) -> tuple[Atom, ...]:
    return tuple(map(names.get, atoms, atoms))


def rename_uses(blocks: Iterable[Block], names: Mapping[Atom, Atom]) -> None:
    is_unaffected = names.keys().isdisjoint
    for block in blocks:
        for operation in block.operations:
            if not is_unaffected(operation.operands):
                operation.operands = renamed(operation.operands, names)
        for edge in block.edges:
            if not is_unaffected(edge.arguments):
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
            results = each.results and tuple(fresh(each.results, names))
            twin = Operation(each.opcode, results, each.operands, each.detail, handler, each.place)
            copy.operations.append(twin)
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
                edge.arguments = tuple(atom for to, atom in edge.bindings() if to not in unwanted)
    for block in blocks[1:]:
        if block.parameters:
            block.parameters = [each for each in block.parameters if each not in unwanted]
