"""The body of a fast loop that makes one pass after another. LLVM may go on to vectorise it."""

from __future__ import annotations

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.prefetching import Prefetcher
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.fast_loops.usual_path import Path, Resume, State, require

_WORTH = 20  # operations that are worth copying to save one test
_SHORT = 16  # operations, beside which counting the passes is a large cost
_UNROLLED = 4


def passes_for(analysis: Analysis) -> int:
    """How many to make at once. Raises Unsuitable if a fast loop would not pay."""
    require(not analysis.ends_early)
    if not analysis.remaining:
        require(analysis.saved_tests())
        return 1
    # LLVM neither vectorises nor unrolls a loop with checks.
    work = len(analysis.work())
    require(work <= max(_SHORT, analysis.saved_tests() * _WORTH))
    return _UNROLLED if work <= _SHORT else 1


def hidden(code: ir.Appender, value: ir.Atom) -> ir.Atom:
    """The same value. If it is a float, LLVM cannot see where it came from."""
    return code.math("arithmetic.fence", value) if value.kind[0] == "f" else value


def write_passes(prelude: Prelude, code: ir.Appender, state: State, resume: Resume) -> State:
    """Gives the next state."""
    analysis, path = prelude.analysis, prelude.analysis.path
    invariants = filter(analysis.is_invariant, path.own.definitions)
    # LLVM would turn `v + -9.81 * dt` into a subtraction, which has no place in a vector of sums.
    names = {each: hidden(prelude.code, prelude.first(each)) for each in invariants}
    names |= {atom: ir.Literal("i1", truth) for atom, truth in analysis.settled}
    ir.rename_uses(path.own.blocks, names)
    path.simplify()
    code.block = Prefetcher(prelude).write(code.block, state)
    for _ in range(prelude.at_once):
        state = _write_pass(path, code, state, resume(state))
    return state


def _write_pass(path: Path, code: ir.Appender, state: State, restart: ir.Block) -> State:
    """A check restarts the pass if nothing has been stored yet, and otherwise fails as it did."""
    names: dict[ir.Atom, ir.Atom] = {}
    copies = ir.copy_blocks(path.own.blocks, names)
    path.uncounted.update(each for copy in copies.values() for each in copy.parameters)
    code.jump(copies[path.entry], *state)
    after_stores: set[ir.Block] = set()
    for block, copy in copies.items():  # of which the last returns
        code.block, edges, has_stored = copy, copy.edges, block in after_stores
        for original, each in zip(block.operations, copy.take_operations(), strict=True):
            has_stored |= each.opcode == "store"
            if each.opcode == "check" and not has_stored:
                condition = ir.Condition(original.operands[0], True)
                atom, truth = condition.sufficient(path.own.definitions.get)
                code.go_on_if(names.get(atom, atom), truth, restart)
                continue
            if each.opcode == "check":
                require(original in path.handlers)
                each.on_error = path.handlers[original]
            code.block.operations.append(each)
        code.block.edges = edges
        after_stores.update(edge.block for edge in block.edges if has_stored)
    return code.block.operations.pop().operands
