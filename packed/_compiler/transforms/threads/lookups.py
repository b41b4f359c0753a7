"""Looks up, before a parallel loop, the globals, cells and reference fields that it reads.

Nothing in the loop can change them, and finding them needs the GIL. The tests of their types move
out with them, so the loop is left with only its likely paths.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import product

from packed._compiler import ir
from packed._compiler.transforms.simplify import simplify
from packed._compiler.transforms.threads.gil import needs_gil

_LOOKUPS = ("look_up", "load_global", "load_cell")
_TAG = "i32"  # the kind that says which member a union holds
_MOST_ROUNDS = 12  # each follows one more reference, or settles one more operand's type
_HARMLESS = ir.VALUES - {"sdiv", "srem", "udiv", "urem"} | {"borrow"}

_Results = dict[Hashable, tuple[ir.Variable, ...]]  # of each operation in a prologue


def hoist_lookups(call: ir.Operation) -> tuple[list[ir.Operation], ir.Operation]:
    """Gives a prologue, and a call of a copy of the body that takes what the prologue has found.

    A `branch` in the prologue stands for a test, which must go the way that its detail says.
    """
    original = call.callee
    body = ir.Function(original.name, ir.copy_blocks(original.blocks(), {})[original.entry])
    body.results = original.results
    prologue: list[ir.Operation] = []
    arguments, known = list(call.operands), _Results()
    for _ in range(_MOST_ROUNDS):
        has_moved = _hoist(body, arguments, prologue, known)
        _prune_by_tags(body)
        simplify(body)
        if not has_moved:
            break
    _drop_null_results(body)
    results = tuple(map(ir.Variable, body.results))
    return prologue, ir.Operation("call", results, tuple(arguments), body)


def _drop_null_results(body: ir.Function) -> None:
    """They held what a wrong guess would have given."""
    ends = [each for each in body.operations() if each.opcode == "return"]
    if all(isinstance(a, ir.Literal) for each in ends for a in each.operands if a.kind == "ref"):
        body.results = tuple(kind for kind in body.results if kind != "ref")
        for each in ends:
            each.operands = tuple(atom for atom in each.operands if atom.kind != "ref")


def _prune_by_tags(body: ir.Function) -> None:
    """Drops the paths for members that a union can only come to hold along those same paths."""
    flow = ir.Flow(body)
    tagged = (each for block in flow.blocks[1:] for each in block.parameters if each.kind == _TAG)
    tags: dict[ir.Atom, set[float | None]] = {each: set() for each in tagged}  # None is any number

    def values_of(atom: ir.Atom) -> set[float | None]:
        if isinstance(atom, ir.Literal):
            return {atom.value}
        return tags.get(atom, {None})

    def truths_of(condition: ir.Atom) -> set[bool]:
        match flow.definitions.get(condition):
            case ir.Operation("icmp", _, (tag, ir.Literal(_, value)), "eq" | "ne" as test):
                if None not in values_of(tag):
                    return {(each == value) == (test == "eq") for each in values_of(tag)}
            case ir.Operation("and", _, (first, second)):
                return {a and b for a, b in product(truths_of(first), truths_of(second))}
        return {True, False}

    def possible_edges(block: ir.Block) -> list[ir.Edge]:
        if len(block.edges) != 2:
            return block.edges
        truths = truths_of(block.terminator.operands[0])
        return [e for e, way in zip(block.edges, (True, False), strict=True) if way in truths]

    reached, size = {body.entry}, -1
    while size < (size := len(reached) + sum(map(len, tags.values()))):
        for block in filter(reached.__contains__, flow.blocks):
            reached.update(block.handlers())
            for edge in possible_edges(block):
                reached.add(edge.block)
                for parameter, argument in edge.bindings():
                    if parameter in tags:
                        tags[parameter] |= values_of(argument)
    for block in reached:
        if len(edges := possible_edges(block)) == 1:
            block.goto(edges[0])


def _hoist(
    body: ir.Function, arguments: list[ir.Atom], prologue: list[ir.Operation], known: _Results
) -> bool:
    flow = ir.Flow(body)
    outer: dict[ir.Atom, ir.Atom] = dict(zip(body.entry.parameters, arguments, strict=True))
    origins: dict[ir.Atom, frozenset[ir.Operation]] = {}  # the lookups that a value comes from
    origins |= {each: frozenset() for each in body.entry.parameters if each.kind == _TAG}
    doubted: set[ir.Operation] = set()  # some test of theirs stays in the loop
    moved: dict[ir.Atom, ir.Atom] = {}
    reached, has_tested = {body.entry}, False

    def move(operation: ir.Operation, sources: frozenset[ir.Operation]) -> None:
        operands = ir.renamed(operation.operands, outer)
        kinds = [each.kind for each in operation.results]
        key = operation.opcode, *map(ir.identity, operands), operation.detail, *kinds
        if key not in known:
            known[key] = tuple(map(ir.Variable, kinds))
            prologue.append(replace(operation, results=known[key], operands=operands))
        outer.update(zip(operation.results, known[key], strict=True))
        origins.update(dict.fromkeys(operation.results, sources))

    for block in (each for each in flow.blocks if each in reached and each in flow.returning):
        for each in block.operations.copy():
            variables = [atom for atom in each.operands if isinstance(atom, ir.Variable)]
            sources = frozenset[ir.Operation]().union(*(origins.get(v, ()) for v in variables))
            is_found = bool(variables) and all(v in origins for v in variables)
            if steps := _lookup(each, block, flow):
                for step in steps:
                    move(step, frozenset([each]))
            elif is_found and not sources & doubted and _only_looks(each):
                move(each, sources)
            elif is_found and each.opcode == "branch" and each.detail is not None:
                if not sources & doubted:
                    move(each, sources)
                    block.goto(block.edges[not each.detail])
                    has_tested = True
            elif is_found and each.opcode in ("branch", "check"):
                doubted |= sources
            if each.results and each.result in origins and needs_gil(each):
                block.operations.remove(each)
                body.entry.parameters += ir.fresh(each.results, moved)
                arguments.append(outer[each.result])
        reached.update(edge.block for edge in block.edges)
    ir.rename_uses(flow.blocks, moved)
    return has_tested or bool(moved)


def _lookup(operation: ir.Operation, block: ir.Block, flow: ir.Flow) -> list[ir.Operation]:
    """The steps that find an object from what the body is given, if this is the last of them."""
    given = flow.blocks[0].parameters
    if operation.name in _LOOKUPS or operation.is_constant_borrow:
        is_given = all(
            each in given for each in operation.operands if isinstance(each, ir.Variable)
        )
        return [operation] if is_given else []
    if operation.opcode == "borrow" and (steps := _steps_to(operation.operands[0], flow)):
        # A field of a record that is sure to be there, since each pass reads it.
        around = [loop for loop in flow.loops.values() if block in loop.blocks]
        if len(around) == 1 and flow.runs_each_pass(block, around[0]):
            return [*steps, operation]
    return []


def _steps_to(held: ir.Atom, flow: ir.Flow) -> list[ir.Operation]:
    """For an object's address that is loaded at a fixed distance into a parameter."""
    steps: list[ir.Operation] = []
    step = flow.definitions.get(held)
    if step and step.opcode == "select":
        test, loaded = flow.definitions.get(step.operands[0]), step.operands[2]
        if test is None or test.opcode != "icmp" or test.operands[0] is not loaded:
            return []
        steps, step = [test, step], flow.definitions.get(loaded)
    if step is None or step.opcode != "load" or step.detail != ir.DATA:
        return []
    record, offsets = ir.derivation(step.operands[0], flow.definitions, fixed=True)
    is_given = record in flow.blocks[0].parameters and record.kind == "ref"
    return [*offsets, step, *steps] if is_given else []


def _only_looks(operation: ir.Operation) -> bool:
    if operation.opcode == "routine":
        return operation.effects | ir.Effect.READS == ir.Effect.READS | ir.Effect.NEEDS_GIL
    if operation.opcode == "load":
        return operation.access.region in (ir.Region.FIXED, ir.Region.SHAPE)
    return operation.opcode in _HARMLESS


def lay_out(
    prologue: list[ir.Operation], code: ir.Emitter, unexpected: ir.Block, failed: ir.Block
) -> None:
    """A test that goes the wrong way leads to `unexpected`, and an error, cleared, to `failed`."""
    for each in prologue:
        if each.opcode == "branch":
            code.go_on_if(each.operands[0], bool(each.detail), unexpected)
            continue
        if each.on_error:  # the loop will raise it again, if it gets that far
            catch = ir.Operation("catch", (ir.Variable("ref"),), ())
            each.on_error = ir.jumping_to(ir.Edge(failed), [catch])
        code.block.operations.append(each)
