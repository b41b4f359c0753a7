"""Finds the statements that make records or containers, and adds what lifetimes.py needs there."""

from collections import defaultdict
from typing import Any

from numba.core import ir, types

from packed._jit.codegen.emit import Code, Origin, Value
from packed._jit.numba_compat import ir_utils
from packed._jit.ops.calls import origin_of
from packed._jit.passes import flow, sharing
from packed._jit.passes.statements import call_statements, new_variable, read_by
from packed._jit.types.copies import retained
from packed._jit.types.invocables import Emitter, Operation, is_packed_jit
from packed._jit.types.lifetimes import anchors, hand_over, settle

_CALLER = None  # in place of a statement, as the source of the arguments


def _origin(state: Any, statement: Any) -> Origin:
    node = statement.value
    if getattr(node, "op", None) != "call":
        return Origin.ARGUMENTS
    signature, callee = state.calltypes[node], state.typemap[node.func.name]
    if (
        isinstance(callee, types.Dispatcher)
        and tuple(signature.args) in callee.dispatcher.overloads
    ):
        return origin_of(callee.dispatcher.overloads[tuple(signature.args)])
    origin: Origin = getattr(signature, "origin", ~Origin(0))
    return origin


def _sources(state: Any, assignments: list[Any]) -> dict[str, set[int | None]]:
    """For each variable, the ids of the statements whose storage it may point into."""
    sources: dict[str, set[int | None]] = defaultdict(set)
    changed = True
    while changed:
        changed = False
        for statement in assignments:
            found, origin = sources[statement.target.name], _origin(state, statement)
            before = len(found)
            if isinstance(statement.value, ir.Arg):
                found.add(_CALLER)
            if Origin.FRESH in origin:
                found.add(id(statement))
            if Origin.ARGUMENTS in origin:
                for variable in read_by(statement):
                    found |= sources[variable.name]
            changed |= len(found) > before
    return sources


def _passed_on(code: Code, emit: Emitter, *values: Value) -> Value:
    """A tuple may hold Numba's arrays and lists too, and a call must give its own references."""
    return retained(code, emit(code, *values))


def insert(state: Any) -> None:
    blocks = state.func_ir.blocks
    assignments = [
        statement
        for block in blocks.values()
        for statement in block.find_insts(ir.Assign)
        if anchors(state.typemap[statement.target.name])
    ]
    variables = {statement.target.name: statement.target for statement in assignments}
    makers = {id(each) for each in assignments if Origin.FRESH in _origin(state, each)}
    sources, live_after = _sources(state, assignments), flow.live_after(blocks)
    sharing.check(state, sources, live_after)
    returned: set[int | None] = set()
    for block in blocks.values():
        body = []
        for statement in block.body:
            where = (state, block.scope, statement.loc)
            if id(statement) in makers:
                live = live_after[id(statement)]
                if Origin.ARGUMENTS in _origin(state, statement):
                    live |= {variable.name for variable in read_by(statement)}
                rivals = [
                    variables[name] for name in sorted(live) if id(statement) in sources[name]
                ]
                # Numba frees an array after its last use, and a new view may lie over it.
                buffers = [
                    each
                    for each in read_by(statement)
                    if isinstance(state.typemap[each.name], types.Buffer)
                ]
                target = statement.target
                statement.target = new_variable(*where, state.typemap[target.name])
                body.append(statement)
                body += call_statements(
                    *where,
                    Operation(_passed_on, settle),
                    [statement.target, *rivals, *buffers],
                    target,
                )
                continue
            if isinstance(statement, ir.Return) and anchors(state.typemap[statement.value.name]):
                returned |= sources[statement.value.name]
                body += call_statements(*where, Operation(_passed_on, hand_over), [statement.value])
                statement.value = body[-1].target
            body.append(statement)
        block.body = body
    state.metadata["packed_origin"] = (Origin.ARGUMENTS if _CALLER in returned else Origin(0)) | (
        Origin.FRESH if returned - {_CALLER} else Origin(0)
    )


def _forget(code: Code, array: Value) -> Value:
    code.context.nrt.decref(code.builder, array.type, array.ll)
    return code.none()


def _recall(code: Code, array: Value) -> Value:
    code.context.nrt.incref(code.builder, array.type, array.ll)
    return code.none()


def borrow_arrays(state: Any) -> None:
    """Leaves the caller alone to hold each array argument.

    Numba drops no references when a check fails. If the array were a column, its container would
    stay exported for ever. So the function's own reference is given up at once, and is taken back
    just before each `return` or `raise`, where Numba does drop it. This is for plain njit:
    `packed.jit` has lowering.py.
    """
    blocks = state.func_ir.blocks
    definitions, entry = ir_utils.build_definitions(blocks), blocks[min(blocks)]
    arguments = [each for each in entry.find_insts(ir.Assign) if isinstance(each.value, ir.Arg)]
    arrays = [
        each.target
        for each in arguments
        if isinstance(state.typemap[each.target.name], types.Array)
        and len(definitions[each.target.name]) == 1
    ]
    if not arrays or state.func_ir.func_id.is_generator or is_packed_jit(state.flags):
        return

    def calls(block: Any, emit: Emitter) -> list[Any]:
        where = (state, block.scope, block.loc, Operation(emit))
        return [statement for array in arrays for statement in call_statements(*where, [array])]

    start = 1 + max(at for at, each in enumerate(entry.body) if any(each is a for a in arguments))
    entry.body[start:start] = calls(entry, _forget)
    for block in blocks.values():
        if not block.terminator.get_targets():
            block.body[-1:-1] = calls(block, _recall)
