"""What calls and loops may do, from the operations within them."""

from __future__ import annotations

from collections.abc import Iterable

from packed._compiler.ir.control_flow import operations_of
from packed._compiler.ir.loops import Flow
from packed._compiler.ir.nodes import Access, Effect, Function, Operation, Region
from packed._compiler.ir.opcodes import effects_of

_DATA, _OBJECT, _SHAPE = Access(Region.DATA), Access(Region.OBJECT), Access(Region.SHAPE)
_WRITTEN = {
    Effect.WRITES: (_DATA, _OBJECT),
    Effect.RESHAPES: (_SHAPE,),
    Effect.RUNS_PYTHON: (_DATA, _OBJECT, _SHAPE),
}
_written_by_effects: dict[Effect, frozenset[Access]] = {}


def access_of(operation: Operation) -> Access:
    assert isinstance(operation.detail, Access)
    return operation.detail


def written_by(operation: Operation) -> frozenset[Access]:
    """The memory that the operation may change if it does not fail."""
    if operation.opcode == "store":
        return frozenset([access_of(operation)])
    if operation.opcode in ("copy", "zero"):
        return frozenset([_DATA])
    effects = effects_of(operation)
    if effects not in _written_by_effects:
        parts = (accesses for effect, accesses in _WRITTEN.items() if effect in effects)
        _written_by_effects[effects] = frozenset().union(*parts)
    return _written_by_effects[effects]


def written_by_all(operations: Iterable[Operation]) -> frozenset[Access]:
    return frozenset().union(*map(written_by, operations))


def may_overlap(access: Access, others: Iterable[Access]) -> bool:
    return any(
        other.region is access.region
        and (other.lane is None or access.lane is None or other.lane == access.lane)
        for other in others
    )


def infer_effects(function: Function) -> None:
    """Narrows `function.effects`. Counts must be written out, since a decref runs Python."""
    assert function.uncounted is not None
    flow, effects = Flow(function), Effect.NONE
    for block in flow.blocks:
        for operation in block.operations:
            if operation.opcode == "leave":
                return
            if block in flow.returning:
                effects |= effects_of(operation) & ~Effect.FAILS
                if operation.opcode == "store" and access_of(operation).region is Region.SHAPE:
                    effects |= Effect.RESHAPES
            elif operation.opcode != "check" and function.uncounted & set(operation.operands):
                # Raising runs Python, so the caller must hold on to what is used meanwhile.
                effects |= Effect.RUNS_PYTHON
    if any(block.operations[-1].opcode == "unwind" for block in flow.blocks):
        effects |= Effect.FAILS
    function.effects = effects


def drop_needless_handlers(function: Function) -> None:
    """Removes `on_error` from calls of functions that have turned out never to fail."""
    for operation in operations_of(function):
        if operation.opcode == "call" and Effect.FAILS not in effects_of(operation):
            operation.on_error = None
