"""Puts a fast loop in front of each innermost counted loop that has checks or a poll.

    top:       a prelude tests, for a whole strip of passes, all the checks that it can
               a fast loop runs the strip without them, in batches if some checks remain
    header:    the loop as it was, which goes back to `top`

The fast loop only ever advances the header's parameters by whole passes. Whatever it cannot vouch
for, it leaves to the loop as it was: the last pass, a signal, and any pass that might fail. So
errors, and what has been written before them, are those of the original. Where one prelude can
vouch for every pass there are no strips, and the original does not go back to `top`.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from packed._compiler import ir
from packed._compiler.transforms.fast_loops import batches, single
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.fast_loops.usual_path import Path, State, Unsuitable, require

# The passes that the original makes before the fast loop is tried again.
_PATIENCE = batches.MOST_PASSES
_SOON = 8  # passes
_MOST_LOOPS = 64  # in one function, since LLVM takes quadratic time over many


def add_fast_loops(function: ir.Function) -> None:
    """Counts must be written out, so that all that may run Python is in sight."""
    flow = ir.Flow(function)
    plans: list[tuple[ir.Loop, list[ir.Edge], ir.Block, int]] = []
    for loop in reversed(flow.loops.values()):
        if loop.is_innermost and len(plans) < _MOST_LOOPS and (entries := flow.entries(loop)):
            with suppress(Unsuitable):
                plans.append((loop, entries, *_build(function, loop, flow)))
    for loop, entries, top, at_first in plans:
        if len(top.parameters) > len(loop.header.parameters):  # it counts the passes to wait
            _count_down(function, loop, top)
            for edge in entries:
                edge.arguments += (ir.Literal("i32", at_first),)
        loop.header.hint = "disable_nonforced"  # it is left only a few passes at a time
        for edge in entries:
            edge.block = top


def _count_down(function: ir.Function, loop: ir.Loop, top: ir.Block) -> None:
    """Gives the original a count of the passes to make, after which it goes back to `top`."""
    state, wait = ir.parameters_like(loop.header, function), ir.Variable("i32")
    code = ir.Emitter(ir.Block(state))
    for edge in loop.back_edges():
        edge.block = code.block
    loop.header.parameters.append(wait)
    again = ir.Edge(loop.header, (*state, code.binary("sub", wait, 1)))
    code.end(code.compare("eq", wait, 0), ir.Edge(top, (*state, ir.Literal("i32", 0))), again, None)


def _build(function: ir.Function, loop: ir.Loop, flow: ir.Flow) -> tuple[ir.Block, int]:
    """The block `top` with what follows it, and the passes that the original makes first.

    The loop itself is not changed yet.
    """
    path = Path(function, loop, flow)
    if path.assume_no_new_extreme():
        with suppress(Unsuitable):
            return _in_batches(function, Analysis(path))
        path = Path(function, loop, flow)
    analysis = Analysis(path)
    with suppress(Unsuitable):
        return _in_batches(function, analysis)
    return _build_with(function, analysis, None), 0


def _in_batches(function: ir.Function, analysis: Analysis) -> tuple[ir.Block, int]:
    require(analysis.wants_batches())
    top = _build_with(function, analysis, batches.size_for(analysis))
    return top, _PATIENCE * analysis.ends_early  # most searches end too soon to repay a prelude


def _build_with(function: ir.Function, analysis: Analysis, size: batches.Size | None) -> ir.Block:
    analysis.require_gain()
    at_once = size.lanes * size.groups if size else single.passes_for(analysis)
    loop, is_whole = analysis.path.loop, at_once == 1 and analysis.needs_no_strips

    def resume(state: State, wait: ir.Atom | int = 0) -> ir.Block:
        wait = ir.Literal("i32", wait) if isinstance(wait, int) else wait
        return ir.jumping_to(ir.Edge(loop.header, (*state, wait) if not is_whole else tuple(state)))

    given, state, end = (ir.parameters_like(loop.header, function) for _ in range(3))
    start: State = given
    wait, done = ir.Variable("i32"), ir.Variable("i64")
    top, body, finish = ir.Block([*given]), ir.Block([done, *state]), ir.Block(end)

    code = ir.Appender(top)
    if not is_whole:
        top.parameters.append(wait)
        # Or LLVM may pair a least value with a greatest, at a great cost to each pass that waits.
        start = [single.hidden(code, each) for each in start]
        waiting, ready = resume(start, code.binary("sub", wait, 1)), ir.Block()
        code.end(code.compare("eq", wait, 0), ir.Edge(ready), ir.Edge(waiting), None)
        code.block = ready
    prelude = Prelude(analysis, code, start, resume(start, _PATIENCE), at_once)

    inner = ir.Appender(body)
    if size:
        batch = batches.Batch(prelude, size, inner)
        after, last = batch.write(state, done, partial(resume, wait=_PATIENCE))
    else:
        body.hint = "isvectorized" * batches.scatters_cheap_work(analysis)
        # An arm that is taken again at once is likely to be a common one.
        is_common = inner.compare("slt", done, _SOON) if analysis.path.skips_an_arm else ir.FALSE
        restart = partial(resume, wait=inner.select(is_common, ir.Literal("i32", _PATIENCE), 0))
        after = last = single.write_passes(prelude, inner, state, restart)
    more = inner.binary("add", done, at_once, "nsw")
    goes_on = inner.compare("slt", more, prelude.passes)
    inner.end(goes_on, ir.Edge(body, (more, *after)), ir.Edge(finish, tuple(last)), None)
    code.jump(body, ir.word(0), *start, *batch.at_first if size else ())

    code = ir.Appender(finish)
    if is_whole:
        code.jump(loop.header, *end)
        return top
    code.go_on_if(prelude.is_last, False, resume(end, _PATIENCE))
    again = ir.Edge(top, (*end, ir.Literal("i32", 0)))
    code.end(code.emit("signalled", "i1"), ir.Edge(resume(end)), again, False)
    return top
