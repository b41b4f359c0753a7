"""Makes each iterator an object with a position of its own, as in Python.

An iterator keeps its position on the stack, in a place that belongs to the line that made it. So
where a line runs again while its last iterator is alive, the new position moves to a free slot.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, ir, types
from numba.core.rewrites import register_rewrite

from packed._jit.codegen.emit import NULL, POINTER, WORD, Code, Value
from packed._jit.numba_compat import refresh_definitions
from packed._jit.ops.steps import shared
from packed._jit.passes.flow import live_after, reached
from packed._jit.passes.global_names import WholeFunctionRewrite, evaluate
from packed._jit.passes.involvement import is_involved
from packed._jit.passes.statements import call_statements, new_variable, read_by
from packed._jit.types.base import Cursor, parts_of
from packed._jit.types.invocables import Operation
from packed._jit.types.lifetimes import first_free, is_among


def _is_position(owner: Any, index: int, kind: Any) -> bool:
    if isinstance(owner, Cursor):
        return list(owner.members())[index] == "next"
    return isinstance(kind, types.EphemeralPointer)


def _has_position(kind: Any) -> bool:
    parts = enumerate(parts_of(kind))
    return any(_is_position(kind, index, part) or _has_position(part) for index, part in parts)


def _map_positions(code: Code, value: Value, visit: Callable[[Any], Any]) -> Value:
    builder, struct = code.builder, value.ll
    for index, kind in enumerate(parts_of(value.type)):
        part = builder.extract_value(struct, index)
        if _is_position(value.type, index, kind):
            struct = builder.insert_value(struct, visit(part), index)
        elif _has_position(kind):
            part = _map_positions(code, Value(kind, part), visit).ll
            struct = builder.insert_value(struct, part, index)
    return value._replace(ll=struct)


def _positions(code: Code, values: tuple[Value, ...]) -> list[Any]:
    found = []

    def note(pointer: Any) -> Any:
        found.append(code.builder.bitcast(pointer, POINTER))
        return pointer

    for value in values:
        _map_positions(code, value, note)
    return found


def _move_positions(code: Code, input_count: int, iterator: Value, *others: Value) -> Value:
    """`others` are what the iterator was made from, whose positions it shares, then its rivals."""
    builder = code.builder
    inherited, taken = _positions(code, others[:input_count]), _positions(code, others)

    def move(pointer: Any) -> Any:
        old = builder.bitcast(pointer, POINTER)
        number = WORD if pointer.type == POINTER else pointer.type.pointee
        slots = [code.scratch(8) for _ in range(len(taken) + 1)]
        slot = first_free(code, slots, slots, taken)
        stays = is_among(code, old, [NULL, *inherited])
        with cgutils.if_likely(builder, builder.not_(stays)):
            code.store(slot, code.load(old, number))
        return builder.bitcast(builder.select(stays, old, slot), pointer.type)

    return shared(code, _map_positions(code, iterator, move))


def separate(state: Any) -> None:
    blocks = state.func_ir.blocks
    assignments = [
        statement
        for block in blocks.values()
        for statement in block.find_insts(ir.Assign)
        if _has_position(state.typemap[statement.target.name])
    ]
    makers = [each for each in assignments if getattr(each.value, "op", None) == "call"]
    variables = {each.target.name: each.target for each in assignments}
    live = live_after(blocks) if makers else {}
    for maker in makers:
        rivals = sorted(reached(assignments, maker.target.name) & live[id(maker)])
        if rivals:
            block = next(b for b in blocks.values() if any(each is maker for each in b.body))
            where, target = (state, block.scope, maker.loc), maker.target
            inputs = [each for each in read_by(maker) if each.name in variables]
            maker.target = new_variable(*where, state.typemap[target.name])
            arguments = [maker.target, *inputs, *map(variables.get, rivals)]
            at = 1 + next(index for index, each in enumerate(block.body) if each is maker)
            operation = Operation(_move_positions, len(inputs))
            block.body[at:at] = call_statements(*where, operation, arguments, target)


def _uses(statements: list[Any], name: str) -> list[Any]:
    copies = [s for s in statements if isinstance(s, ir.Assign) and isinstance(s.value, ir.Var)]
    names = reached(copies, name)
    others = [s for s in statements if not any(s is copy for copy in copies)]
    return [s for s in others if any(v.name in names for v in read_by(s))]


def _is_used_as_slice(func_ir: Any, use: Any) -> bool:
    node = use.value if isinstance(use, ir.Assign) else None
    if getattr(node, "op", None) == "call":
        return evaluate(func_ir, node.func) in (len, reversed)  # type: ignore[union-attr]
    return getattr(node, "op", None) not in ("getiter", "exhaust_iter", "build_tuple")


@register_rewrite("before-inference")
class _IterateReversed(WholeFunctionRewrite):
    """`reversed` of a container is a slice, which would start again in each loop. It stays one only
    where it is looped over at once, or used in a way that only a slice can be."""

    def rewrite(self, state: Any) -> None:
        func_ir = state.func_ir
        if not is_involved(func_ir):
            return
        refresh_definitions(func_ir)
        statements = [each for block in func_ir.blocks.values() for each in block.body]
        for block in func_ir.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                node, loc = statement.value, statement.loc
                if (
                    getattr(node, "op", None) != "call"
                    or evaluate(func_ir, node.func) is not reversed
                ):
                    continue
                if any(
                    _is_used_as_slice(func_ir, use)
                    for use in _uses(statements, statement.target.name)
                ):
                    continue
                function, backwards = (block.scope.redefine("$packed", loc) for _ in range(2))
                at = next(index for index, each in enumerate(block.body) if each is statement)
                block.body[at:at] = [
                    ir.Assign(node, backwards, loc),
                    ir.Assign(ir.Global("iter", iter, loc), function, loc),
                ]
                statement.value = ir.Expr.call(function, [backwards], (), loc)
        refresh_definitions(func_ir)
