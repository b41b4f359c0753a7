"""The body of a fast loop that makes one pass at a time, and that LLVM may go on to vectorise."""

from __future__ import annotations

from packed._compiler.ir.editing import Appender, rename_uses
from packed._compiler.ir.nodes import Atom, Block, Edge, Function, Literal, Operation, Variable
from packed._compiler.transforms.fast_loops.analysis import Condition
from packed._compiler.transforms.fast_loops.paths import require
from packed._compiler.transforms.fast_loops.prelude import Prelude

_WORTH = 20  # operations that are worth copying to save one test


def write_pass(
    function: Function,
    prelude: Prelude,
    code: Appender,
    state: list[Variable],
    restart: Block,
) -> tuple[Atom, ...]:
    """Moves the path into the loop, and gives the next state.

    A check that fails before any store goes to `restart`, for the original to make that pass.
    """
    analysis, path = prelude.analysis, prelude.analysis.path
    # With checks left it cannot be vectorised, and so has only the others to gain.
    require(
        analysis.saved_tests() * (_WORTH if analysis.remaining else len(path.operations))
        >= len(path.operations)
    )
    names: dict[Atom, Atom] = {
        a: prelude.first(a) for a in path.own.definitions if analysis.is_invariant(a)
    }
    names |= {atom: Literal("i1", truth) for atom, truth in analysis.settled}
    rename_uses(path.own.blocks, names)
    path.simplify()
    analysis.definitions = path.own.definitions
    rename_uses(path.own.blocks, dict(zip(path.entry.parameters, state, strict=True)))
    assert function.uncounted is not None and path.function.uncounted is not None
    function.uncounted |= path.function.uncounted
    results = path.last.operations.pop().operands
    path.entry.parameters = []
    code.block.operations.append(Operation("jump", (), ()))
    code.block.edges = [Edge(path.entry)]

    after_stores: set[Block] = set()
    for block in path.own.blocks:  # of which the last is the one that returned
        operations, edges, has_stored = block.operations, block.edges, block in after_stores
        code.block, block.operations = block, []
        for each in operations:
            has_stored |= each.opcode == "store"
            if each.opcode == "check" and not has_stored:
                code.leave_unless(*analysis.sufficient(Condition(each.operands[0], True)), restart)
                continue
            if each.opcode == "check":
                require(each in path.handlers)
                each.on_error = path.handlers[each]
            code.block.operations.append(each)
        code.block.edges = edges
        after_stores.update(edge.block for edge in edges if has_stored)
    return results
