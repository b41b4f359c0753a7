"""Jump threading: an edge whose constants decide the next branch goes straight to its target.

This undoes the join, and the test of a tag, between code that makes a union and code that uses it.
"""

from __future__ import annotations

from itertools import takewhile

from packed._compiler import ir
from packed._compiler.transforms.folding import fold

_LONGEST_TEST = 8  # operations


def thread_jumps(function: ir.Function) -> bool:
    """Tells whether it changed anything. Counts must not have been written out."""
    flow = ir.Flow(function)
    if _keep_in_arms(flow):
        flow = ir.Flow(function)
    if not any(_decide(edge) for block in flow.blocks for edge in block.edges):
        return False
    dominators, loops, has_changed = flow.dominators, flow.loops, False  # before edges change
    for block in flow.blocks:
        decided = [edge for edge in flow.incoming[block] if _decide(edge)]
        if decided and block not in loops and _pass_on_variables(block, flow, dominators):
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
        sources = flow.predecessors[block]
        if len(sources) < 2 or block.operations[0].opcode != "keep":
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
