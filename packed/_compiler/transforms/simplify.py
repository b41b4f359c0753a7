"""Simplification: the passes that only take away, and their order."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from packed._compiler import ir
from packed._compiler.transforms.folding import fold
from packed._compiler.transforms.numbering import Numbering

_REMOVABLE = ir.VALUES | {"load", "look_up", "slot", "borrow", "ensure_serial"}
_LONGEST_TEST = 8  # operations in a block that jump threading bypasses


def simplify(function: ir.Function) -> None:
    """Jumps are threaded once the doubts have gone, since most joins go with them."""
    flow, has_doubts = _take_away(function)
    if function.uncounted is None and not has_doubts and _thread_jumps(function, flow):
        _take_away(function)


def _take_away(function: ir.Function) -> tuple[ir.Flow, bool]:
    """Gives the flow that is left, and whether it has doubts."""
    flow = ir.Flow(function)
    _remove_redundant_parameters(flow)
    numbering = Numbering(function, flow)
    reached = list(filter(numbering.visit, flow.blocks))
    # A cycle with two entries is taken to be reached, though it may have lost both.
    is_sure = flow.dominators.is_reducible()
    flow = ir.Flow(function, reached if is_sure else None)
    remove_dead_code(function, flow)
    _bypass_blocks(function, flow.blocks)
    return ir.Flow(function, _join_blocks(function.blocks())), numbering.has_doubts


def _remove_redundant_parameters(flow: ir.Flow) -> None:
    """Replaces each block parameter that is only ever given one value, or itself."""
    blocks, inputs, takers = flow.blocks, flow.inputs, flow.takers
    names: dict[ir.Atom, ir.Atom] = {}

    def resolve(atom: ir.Atom) -> ir.Atom:
        if atom not in names:
            return atom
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
        values = {ir.identity(atom): atom for atom in map(resolve, inputs[parameter])}
        values.pop(parameter, None)
        if len(values) == 1:
            (names[parameter],) = values.values()
            pending += takers[parameter]
            if names[parameter] in inputs:
                takers[names[parameter]] += takers[parameter]
    if names:
        ir.remove_parameters(blocks, set(names))
        ir.rename_uses(blocks, {parameter: resolve(parameter) for parameter in list(names)})


def remove_dead_code(function: ir.Function, flow: ir.Flow | None = None) -> None:
    """Removes the operations and block parameters that nothing with an effect depends on."""
    flow = flow or ir.Flow(function)
    sources: dict[ir.Atom, Sequence[ir.Atom]] = dict(flow.inputs)
    pending: list[ir.Atom] = []
    if function.uncounted is not None:  # a count that an edge hands over must be taken
        pending += [p for p in sources if p.kind == "ref" and p not in function.uncounted]
    homes: dict[ir.Atom, ir.Block] = {}
    for block in flow.blocks:
        for operation in block.operations:
            if operation.opcode in _REMOVABLE:
                sources[operation.results[0]] = operation.operands
                homes[operation.results[0]] = block
            elif operation.opcode == "keep" and _is_idle(operation, function):
                block.discard([operation])
            else:
                pending += operation.operands
    while pending:
        pending += sources.pop(pending.pop(), ())
    dead = set(sources)
    if parameters := dead - homes.keys():
        ir.remove_parameters(flow.blocks, parameters)
    for block in {homes[result] for result in dead - parameters}:
        block.operations = [o for o in block.operations if dead.isdisjoint(o.results)]


def _is_idle(keep: ir.Operation, function: ir.Function) -> bool:
    is_constant = not any(isinstance(operand, ir.Variable) for operand in keep.operands)
    return is_constant or function.uncounted is not None


def _passages(blocks: list[ir.Block]) -> set[ir.Block]:
    """Those whose only way on is to a join, beyond which nothing can use their parameters."""
    seen, ways_in = set(), defaultdict[ir.Block, list[ir.Block]](list)
    for block in blocks:
        seen.add(block)
        for edge in block.edges:
            if edge.block not in seen:
                ways_in[edge.block].append(block)
    sources = (block for each in ways_in.values() if len(each) > 1 for block in each)
    return {block for block in sources if len(block.edges) == 1}


def _fold_into_unwind(block: ir.Block) -> None:
    """Has an `unwind` do the work of the traces that lead straight to it."""
    operations = block.operations
    if len(operations) < 2 or operations[-2].opcode != "trace":
        return
    last = operations[-1]
    if last.opcode == "jump" and not block.edges[0].arguments:
        last = block.edges[0].block.operations[0]
    if last.opcode == "unwind":
        places = last.places
        operations.pop()
        while operations and operations[-1].opcode == "trace":
            places = operations.pop().places + places
        operations.append(ir.statement("unwind", *last.operands, detail=places))
        block.edges = []


def _bypass_blocks(function: ir.Function, blocks: list[ir.Block]) -> None:
    """Bypasses blocks that only jump, and those that only trace on the way to an `unwind`."""
    passages = _passages(blocks) if function.uncounted is None else set()
    for block in reversed(blocks):
        for edge in block.edges:
            target = edge.block
            only_jumps = len(target.operations) == len(target.edges) == 1
            if only_jumps and (not target.parameters or target in passages):
                (onward,), names = target.edges, dict[ir.Atom, ir.Atom](edge.bindings())
                edge.block, edge.arguments = onward.block, ir.renamed(onward.arguments, names)
        if len(block.edges) == 2:
            yes, no = block.edges
            if yes.block is no.block and yes.arguments == no.arguments:
                block.goto(yes)
        _fold_into_unwind(block)


def _join_blocks(blocks: list[ir.Block]) -> list[ir.Block]:
    """Joins those that always run one after the other, and gives those that are left."""
    ways_in = Counter([edge.block for block in blocks for edge in block.edges])
    handlers = {each.on_error for block in blocks for each in block.operations}
    for block in blocks:
        while len(block.edges) == 1:
            target = block.edges[0].block
            if ways_in[target] > 1 or target.parameters or target in handlers:
                break
            block.operations[-1:] = target.take_operations()
            block.edges, target.edges = target.edges, []
    return [block for block in blocks if block.operations]


def _thread_jumps(function: ir.Function, flow: ir.Flow) -> bool:
    """Jump threading: an edge whose constants decide the next branch goes straight to its target.

    This undoes the join, and the test of a tag, between code that makes a union and code that uses
    it. Tells whether it changed anything. Counts must not have been written out.
    """
    if _keep_in_arms(flow):
        flow = ir.Flow(function)
    if not any(e.arguments and _decide(e) for block in flow.blocks for e in block.edges):
        return False
    dominators, headers, has_changed = flow.dominators, flow.loops, False  # before edges change
    for block in (each for each in flow.blocks if each.parameters and len(each.edges) == 2):
        decided = [edge for edge in flow.incoming[block] if _decide(edge)]
        if decided and block not in headers and _pass_on_variables(block, flow, dominators):
            has_changed = True
            for edge in decided:
                decision = _decide(edge)
                assert decision is not None
                onward, kept = decision
                edge.block, edge.arguments = ir.jumping_to(onward, kept), ()
                flow.incoming[onward.block][onward] = block
                flow.predecessors[onward.block].append(block)
    return has_changed


def _keep_in_arms(flow: ir.Flow) -> bool:
    """Moves a `keep` of a union's members from the start of a join to the ways in.

    It is often their only use after the arms have met, and so all that stops the threading.
    """
    has_changed, members = False, {each for block in flow.blocks[1:] for each in block.parameters}
    for block in reversed(flow.blocks):
        if block.operations[0].opcode != "keep" or len(sources := flow.predecessors[block]) < 2:
            continue
        kept = list(takewhile(lambda each: each.opcode == "keep", block.operations))
        atoms = [*dict.fromkeys(atom for each in kept for atom in each.operands)]
        if members.isdisjoint(atoms) or len(flow.incoming[block]) < len(sources):
            continue
        del block.operations[: len(kept)]
        has_changed = True
        for edge, source in flow.incoming[block].items():
            keep = ir.statement("keep", *ir.renamed(atoms, dict(edge.bindings())))
            if len(source.edges) == 1:
                source.operations.insert(-1, keep)
            else:
                edge.insert([keep])
    return has_changed


def _decide(edge: ir.Edge) -> tuple[ir.Edge, list[ir.Operation]] | None:
    """Where the edge is bound to go next, if its block only chooses, and its `keep` operations."""
    block = edge.block
    if not edge.arguments or len(block.edges) != 2 or len(block.operations) > _LONGEST_TEST:
        return None
    *steps, branch = block.operations
    names: dict[ir.Atom, ir.Atom] = dict(edge.bindings())
    kept = [ir.renamed(each.operands, names) for each in steps if each.opcode == "keep"]
    for step in (each for each in steps if each.opcode != "keep"):
        found = fold(step, ir.renamed(step.operands, names)) if step.opcode in ir.VALUES else None
        if found is None:
            return None
        names[step.result] = found
    (condition,) = ir.renamed(branch.operands, names)
    if not isinstance(condition, ir.Literal):
        return None
    taken = block.edges[0 if condition.value else 1]
    onward = ir.Edge(taken.block, ir.renamed(taken.arguments, names))
    return onward, [ir.statement("keep", *atoms) for atoms in kept]


def _pass_on_variables(block: ir.Block, flow: ir.Flow, dominators: ir.Dominators) -> bool:
    """Has the block's successors take its variables as parameters, so that it can be bypassed.

    That is impossible, and nothing is changed, if one is used after the two ways have met again.
    """
    if any(edge.block not in flow.predecessors for edge in block.edges):
        return False  # an edge back into a cycle with two entries has been threaded already
    defined, users = block.defined(), flow.users
    own = (edge for edge in block.edges if len(flow.predecessors[edge.block]) == 1)
    regions = {edge: dict[ir.Operation | ir.Edge, ir.Block]() for edge in own}
    for user, where in (use for each in defined for use in users[each].items()):
        if edge := next((e for e in regions if dominators.dominates(e.block, where)), None):
            regions[edge][user] = where
        elif where is not block:
            return False
    for edge, region in regions.items():
        used = [each for each in defined if not region.keys().isdisjoint(users[each])]
        names: dict[ir.Atom, ir.Atom] = {}
        edge.block.parameters += ir.fresh(used, names)
        edge.arguments += tuple(used)
        ir.rename_uses(set(region.values()), names)
        users.update(dict.fromkeys(names.values(), region))
    return True
