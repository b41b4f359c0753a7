"""After type inference: turns each statement about a record or container into a call.

A call keeps its arguments' own types, where an assignment would cast a float into an integer
field, and Numba's parallel passes neither hoist nor delete it. This runs under plain njit too.
"""

import operator
from typing import Any

from numba.core import ir, types
from numba.core.rewrites import register_rewrite

from packed._jit.numba_compat import ir_utils, refresh_definitions
from packed._jit.ops.attributes import call_record, get_attribute, is_callable_record, set_attribute
from packed._jit.ops.primitives import OPERATIONS, applies
from packed._jit.passes import (
    array_views,
    copies,
    holding,
    iterators,
    post_lowering,
    refusals,
    temporaries,
    unbound,
)
from packed._jit.passes.global_names import WholeFunctionRewrite
from packed._jit.passes.number_plans import Planner
from packed._jit.passes.statements import call_statements
from packed._jit.passes.typing_rules import take_plans
from packed._jit.types.base import is_ours, mentions_ours
from packed._jit.types.invocables import Invocable, Operation, invoke, is_packed_jit

Call = tuple[Operation, list[Any]]


def _operator_call(state: Any, function: Any, args: list[Any]) -> Call | None:
    kinds = tuple(state.typemap[arg.name] for arg in args)
    if not applies(function, kinds):
        return None
    emit, settings, _ = OPERATIONS[function]
    return Operation(emit, *settings), args


def _expression_call(state: Any, node: Any) -> Call | None:
    if node.op == "getattr" and is_ours(state.typemap[node.value.name]):
        return Operation(get_attribute, node.attr), [node.value]
    if node.op in ("binop", "inplace_binop"):
        return _operator_call(state, node.fn, [node.lhs, node.rhs])
    if node.op == "unary":
        return _operator_call(state, node.fn, [node.value])
    if node.op == "getitem":
        return _operator_call(state, operator.getitem, [node.value, node.index])
    if node.op == "static_getitem" and node.index_var is not None:
        return _operator_call(state, operator.getitem, [node.value, node.index_var])
    if node.op != "call":
        return None
    callee = state.typemap[node.func.name]
    if isinstance(callee, Invocable) or is_callable_record(callee):
        named = dict(node.kws)
        args = [node.func, *node.args, *[node.vararg] * bool(node.vararg), *named.values()]
        emit = invoke if isinstance(callee, Invocable) else call_record
        return Operation(emit, tuple(named), bool(node.vararg)), args
    if isinstance(callee, types.Function) and not node.kws and not node.vararg:
        return _operator_call(state, callee.typing_key, list(node.args))
    return None


def statement_call(state: Any, statement: Any) -> Call | None:
    if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
        return _expression_call(state, statement.value)
    if isinstance(statement, ir.SetAttr) and is_ours(state.typemap[statement.target.name]):
        return Operation(set_attribute, statement.attr), [statement.target, statement.value]
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
        return _operator_call(state, operator.setitem, [statement.target, index, statement.value])
    if isinstance(statement, ir.DelItem):
        return _operator_call(state, operator.delitem, [statement.target, statement.index])
    return None


@register_rewrite("after-inference")
class _CallOperations(WholeFunctionRewrite):
    def rewrite(self, state: Any) -> None:
        kinds = set(state.typemap.values())
        has_ours = any(mentions_ours(kind) or isinstance(kind, Operation) for kind in kinds)
        plans = take_plans(state)
        if not has_ours and plans is None:
            return
        ir_utils.remove_dels(state.func_ir.blocks)
        refusals.check(state)
        array_views.check_uses(state)
        copies.read_unchecked(state)
        planner = Planner(state, plans) if plans is not None else None
        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                planned, is_replaced = (
                    planner.statements(block.scope, statement) if planner else ([], False)
                )
                body += planned
                if is_replaced:
                    continue
                if (call := statement_call(state, statement)) is None:
                    body.append(statement)
                    continue
                target = statement.target if isinstance(statement, ir.Assign) else None
                body += call_statements(state, block.scope, statement.loc, *call, target)
            block.body = body
        unbound.insert_checks(state)
        iterators.separate(state)
        if has_ours:
            temporaries.insert(state)
            temporaries.borrow_arrays(state)
        if any(map(mentions_ours, kinds)):
            # Fusion would interleave two loops, unaware that they touch the same records.
            state.flags.auto_parallel.fusion = False
        if has_ours or is_packed_jit(state.flags):
            post_lowering.arrange(state)
        refresh_definitions(state.func_ir)
        if holding.insert(state):
            post_lowering.arrange(state)
        refresh_definitions(state.func_ir)
