"""What a call of a function may do, from the operations within it."""

from __future__ import annotations

from packed._compiler import ir


def infer_effects(function: ir.Function) -> None:
    """Narrows `function.effects`. Counts must be written out, since a decref runs Python."""
    assert function.uncounted is not None
    flow, effects = ir.Flow(function), ir.Effect.NONE
    for block in flow.blocks:
        for operation in block.operations:
            if operation.opcode == "leave":
                return
            if block in flow.returning:
                effects |= operation.effects & ~ir.Effect.FAILS
                if operation.opcode == "store" and operation.access.region is ir.Region.SHAPE:
                    effects |= ir.Effect.RESHAPES
            elif operation.opcode != "check" and function.uncounted & set(operation.operands):
                # Raising runs Python, so the caller must hold on to what is used meanwhile.
                effects |= ir.Effect.RUNS_PYTHON
    if any(block.terminator.opcode == "unwind" for block in flow.blocks):
        effects |= ir.Effect.FAILS
    function.effects = effects


def drop_needless_handlers(function: ir.Function) -> None:
    """Removes `on_error` from calls of functions that have turned out never to fail."""
    for operation in function.operations():
        if operation.opcode == "call" and ir.Effect.FAILS not in operation.effects:
            operation.on_error = None
