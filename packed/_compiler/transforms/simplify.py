"""Simplification: the passes that only take away, and their order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

from packed._compiler.ir.control_flow import blocks_of, successors
from packed._compiler.ir.editing import remove_parameters, rename_uses
from packed._compiler.ir.nodes import Atom, Block, Function, Operation, Variable, identity
from packed._compiler.ir.opcodes import VALUES
from packed._compiler.transforms.numbering import number_values
from packed._compiler.transforms.threading import thread_jumps

_REMOVABLE = VALUES | {"load", "slot", "borrow"}


def simplify(function: Function) -> None:
    remove_redundant_parameters(function)
    number_values(function)
    remove_dead_code(function)
    merge_blocks(function)
    if function.uncounted is None and thread_jumps(function):
        remove_redundant_parameters(function)
        number_values(function)
        remove_dead_code(function)
        merge_blocks(function)


def parameter_inputs(blocks: list[Block]) -> dict[Atom, list[Atom]]:
    """What each block parameter is given, in the order of the blocks."""
    found: dict[Atom, list[Atom]] = {each: [] for block in blocks[1:] for each in block.parameters}
    for block in blocks:
        for edge in block.edges:
            for parameter, argument in zip(edge.block.parameters, edge.arguments, strict=True):
                found[parameter].append(argument)
    return found


def remove_redundant_parameters(function: Function) -> None:
    """Replaces each block parameter that is only ever given one value, or itself."""
    blocks = blocks_of(function)
    inputs = parameter_inputs(blocks)
    readers: dict[Atom, list[Atom]] = defaultdict(list)
    for parameter, atoms in inputs.items():
        for atom in atoms:
            readers[atom].append(parameter)
    names: dict[Atom, Atom] = {}

    def resolve(atom: Atom) -> Atom:
        path = []
        while atom in names:
            path.append(atom)
            atom = names[atom]
        names.update(dict.fromkeys(path, atom))
        return atom

    pending = list(reversed(inputs))
    while pending:
        if (parameter := pending.pop()) in names:
            continue
        values = {identity(atom): atom for atom in map(resolve, inputs[parameter])}
        values.pop(parameter, None)
        if len(values) == 1:
            (names[parameter],) = values.values()
            pending += readers[parameter]
            if names[parameter] in inputs:
                readers[names[parameter]] += readers[parameter]
    if names:
        remove_parameters(blocks, set(names))
        rename_uses(blocks, {parameter: resolve(parameter) for parameter in list(names)})


def remove_dead_code(function: Function) -> None:
    """Removes the operations and block parameters that nothing with an effect depends on."""
    blocks = blocks_of(function)
    sources: dict[Atom, tuple[Atom, ...] | list[Atom]] = dict(parameter_inputs(blocks))
    pending: list[Atom] = []
    if function.uncounted is not None:  # a count that an edge hands over must be taken
        pending += [p for p in sources if p.kind == "ref" and p not in function.uncounted]
    for block in blocks:
        block.operations = [each for each in block.operations if not _is_idle(each, function)]
        for operation in block.operations:
            if operation.opcode in _REMOVABLE:
                sources[operation.results[0]] = operation.operands
            else:
                pending += operation.operands
    while pending:
        pending += sources.pop(pending.pop(), ())
    remove_parameters(blocks, set(sources))
    for block in blocks:
        block.operations = [
            o for o in block.operations if not o.results or o.results[0] not in sources
        ]


def _is_idle(operation: Operation, function: Function) -> bool:
    if operation.opcode != "keep":
        return False
    is_constant = not any(isinstance(operand, Variable) for operand in operation.operands)
    return is_constant or function.uncounted is not None


def _content_of(block: Block) -> Hashable | None:
    """All that tells a block from another, if it only passes an exception on."""
    if block.parameters or any(edge.arguments for edge in block.edges):
        return None
    if block.operations[0].opcode not in ("trace", "unwind"):
        return None
    if any(each.opcode not in ("trace", "decref", "jump", "unwind") for each in block.operations):
        return None
    steps = ((each.opcode, each.operands, each.detail) for each in block.operations)
    return (*steps, *(edge.block for edge in block.edges))


def merge_blocks(function: Function) -> None:
    """Bypasses blocks that only jump, makes one of like handlers, and joins blocks in a row."""
    twins: dict[Block, Block] = {}
    by_content: dict[Hashable, Block] = {}
    for block in reversed(blocks_of(function)):
        for edge in block.edges:
            target = edge.block = twins.get(edge.block, edge.block)
            if len(target.operations) == len(target.edges) == 1 and not target.parameters:
                edge.block, edge.arguments = target.edges[0].block, target.edges[0].arguments
        for operation in block.operations:
            operation.on_error = operation.on_error and twins.get(
                operation.on_error, operation.on_error
            )
        if content := _content_of(block):
            twins[block] = by_content.setdefault(content, block)
    blocks = blocks_of(function)
    ways_in = Counter(successor for block in blocks for successor in successors(block))
    for block in blocks:
        while len(block.edges) == 1:
            target = block.edges[0].block
            if ways_in[target] > 1 or target.parameters:
                break
            block.operations[-1:] = target.operations
            block.edges, target.edges = target.edges, []
