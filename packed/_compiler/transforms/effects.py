"""What a call of a function may do, from the operations within it."""

from __future__ import annotations

from functools import reduce
from operator import or_

from packed._compiler import ir


def infer_effects(function: ir.Function) -> None:
    """Narrows `function.effects`. Counts must be written out, since a decref runs Python."""
    assert function.uncounted is not None
    flow, effects = ir.Flow(function), set[ir.Effect]()
    for block in flow.blocks:
        for operation in block.operations:
            if operation.opcode == "leave":
                return
            if block in flow.returning:
                effects.add(operation.effects)
                if operation.opcode == "store" and operation.access.region is ir.Region.SHAPE:
                    effects.add(ir.Effect.RESHAPES)
            elif operation.opcode != "check" and function.uncounted & set(operation.operands):
                # Raising runs Python, so the caller must hold on to what is used meanwhile.
                effects.add(ir.Effect.RUNS_PYTHON)
    function.effects = reduce(or_, effects, ir.Effect.NONE) & ~ir.Effect.FAILS
    if any(block.terminator.opcode == "unwind" for block in flow.blocks):
        function.effects |= ir.Effect.FAILS


def drop_needless_handlers(function: ir.Function) -> None:
    """Removes `on_error` from calls of functions that have turned out never to fail."""
    for operation in function.operations():
        if operation.opcode == "call" and ir.Effect.FAILS not in operation.effects:
            operation.on_error = None
