"""Jump threading: an edge whose constants decide the next branch goes straight to its target.

This undoes the join, and the test of a tag, between code that makes a union and code that uses it.
"""

from __future__ import annotations

from collections import defaultdict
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
    incoming: dict[ir.Block, list[ir.Edge]] = defaultdict(list)
    users: dict[ir.Atom, dict[ir.Block, None]] = defaultdict(dict)
    for block in flow.blocks:
        for edge in block.edges:
            incoming[edge.block].append(edge)
        for atom in block.used():
            users[atom][block] = None
    dominators, loops, has_changed = flow.dominators, flow.loops, False  # before edges change
    for block in flow.blocks:
        decided = [edge for edge in incoming[block] if _decide(edge)]
        if decided and block not in loops and _pass_on_variables(block, flow, dominators, users):
            has_changed = True
            for edge in decided:
                decision = _decide(edge)
                assert decision is not None
                onward, kept = decision
                edge.block, edge.arguments = ir.jumping_to(onward, kept), ()
                incoming[onward.block].append(onward)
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
        ways = [(b, e) for b in dict.fromkeys(sources) for e in b.edges if e.block is block]
        if members.isdisjoint(atoms) or len(ways) < len(sources):
            continue
        del block.operations[: len(kept)]
        has_changed = True
        for source, edge in ways:
            names = dict[ir.Atom, ir.Atom](edge.bindings())
            keep = ir.Operation("keep", (), ir.renamed(atoms, names))
            if len(source.edges) == 1:
                source.operations.insert(-1, keep)
            else:
                ir.insert_on(edge, [keep])
    return has_changed


def _decide(edge: ir.Edge) -> tuple[ir.Edge, list[ir.Operation]] | None:
    """Where the edge is bound to go next, if its block only chooses, and its `keep` operations."""
    block = edge.block
    if not edge.arguments or len(block.edges) != 2 or len(block.operations) > _LONGEST_TEST:
        return None
    *steps, branch = block.operations
    names: dict[ir.Atom, ir.Atom] = dict(edge.bindings())
    kept = [
        ir.Operation("keep", (), ir.renamed(o.operands, names)) for o in steps if o.opcode == "keep"
    ]
    for step in (each for each in steps if each.opcode != "keep"):
        found = fold(step, ir.renamed(step.operands, names)) if step.opcode in ir.VALUES else None
        if found is None:
            return None
        names[step.results[0]] = found
    (condition,) = ir.renamed(branch.operands, names)
    if not isinstance(condition, ir.Literal):
        return None
    taken = block.edges[0 if condition.value else 1]
    onward = ir.Edge(taken.block, ir.renamed(taken.arguments, names))
    return onward, kept


def _pass_on_variables(
    block: ir.Block,
    flow: ir.Flow,
    dominators: ir.Dominators,
    users: dict[ir.Atom, dict[ir.Block, None]],
) -> bool:
    """Has the block's successors take its variables as parameters, so that it can be bypassed.

    That is impossible, and nothing is changed, if one is used after the two ways have met again.
    """
    defined = block.defined()
    regions: dict[ir.Edge, dict[ir.Block, None]] = {
        edge: {} for edge in block.edges if len(flow.predecessors[edge.block]) == 1
    }
    for user in (user for variable in defined for user in users[variable] if user is not block):
        edge = next((e for e in regions if dominators.dominates(e.block, user)), None)
        if edge is None:
            return False
        regions[edge][user] = None
    for edge, region in regions.items():
        used = [each for each in defined if not region.keys().isdisjoint(users[each])]
        names: dict[ir.Atom, ir.Atom] = {}
        edge.block.parameters += ir.fresh(used, names)
        edge.arguments += tuple(used)
        ir.rename_uses(region, names)
        users.update(dict.fromkeys(names.values(), region))
    return True
