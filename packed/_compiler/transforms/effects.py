"""What calls and loops may do, from the operations within them."""

from __future__ import annotations

from collections.abc import Iterable

from packed._compiler import ir

_DATA, _OBJECT, _SHAPE = (
    ir.Access(ir.Region.DATA),
    ir.Access(ir.Region.OBJECT),
    ir.Access(ir.Region.SHAPE),
)
_WRITTEN = {
    ir.Effect.WRITES: (_DATA, _OBJECT),
    ir.Effect.RESHAPES: (_SHAPE,),
    ir.Effect.RUNS_PYTHON: (_DATA, _OBJECT, _SHAPE),
}
_written_by_effects: dict[ir.Effect, frozenset[ir.Access]] = {}


def written_by(operation: ir.Operation) -> frozenset[ir.Access]:
    """The memory that the operation may change if it does not fail."""
    if operation.opcode == "store":
        return frozenset([operation.access])
    if operation.opcode in ("copy", "zero"):
        return frozenset([_DATA])
    effects = operation.effects
    if effects not in _written_by_effects:
        parts = (accesses for effect, accesses in _WRITTEN.items() if effect in effects)
        _written_by_effects[effects] = frozenset().union(*parts)
    return _written_by_effects[effects]


def written_by_all(operations: Iterable[ir.Operation]) -> frozenset[ir.Access]:
    return frozenset().union(*map(written_by, operations))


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
    if any(block.operations[-1].opcode == "unwind" for block in flow.blocks):
        effects |= ir.Effect.FAILS
    function.effects = effects


def drop_needless_handlers(function: ir.Function) -> None:
    """Removes `on_error` from calls of functions that have turned out never to fail."""
    for operation in function.operations():
        if operation.opcode == "call" and ir.Effect.FAILS not in operation.effects:
            operation.on_error = None
