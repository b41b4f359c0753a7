"""Keeps the arrays that `numpy.asarray` lays over fields from outliving their bytes.

Each use of such an array, or of one that may share its memory, checks that the field is still
there, which also keeps its record alive. A use that the check could not follow is refused.
"""

from typing import Any

import numpy
from numba.core import ir, types

from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import refresh_definitions
from packed._jit.ops.array_views import require_in_place, viewed_array
from packed._jit.passes.flow import live_after, reached
from packed._jit.passes.global_names import evaluate
from packed._jit.passes.involvement import reaches_ours
from packed._jit.passes.statements import call_statements, new_variable, read_by
from packed._jit.types.base import held_types, mentions_ours, parts_of
from packed._jit.types.invocables import Operation

_MAKE_NEW = (numpy.array, numpy.copy, numpy.cross, numpy.dot, numpy.outer, numpy.zeros_like)
_METHODS_THAT_MAKE_NEW = ("astype", "copy", "cumsum", "dot", "flatten", "sum")


def _holds_array(kind: Any) -> bool:
    inner = [*parts_of(kind), *held_types(kind), *filter(None, [getattr(kind, "this", None)])]
    return isinstance(kind, types.Array | types.Generator | types.NumpyFlatType) or any(
        map(_holds_array, inner)
    )


def _may_share(state: Any, statement: Any) -> bool:
    node = statement.value
    operation = getattr(node, "op", None)
    if operation == "call":
        function = evaluate(state.func_ir, node.func)
        if isinstance(function, numpy.ufunc) and len(node.args) == function.nin and not node.kws:
            return False
        if any(function is each for each in _MAKE_NEW) and len(node.args) < 3 and not node.kws:
            return False
        key = getattr(state.typemap[node.func.name], "typing_key", None)
        name = key[-1] if isinstance(key, tuple) else str(key).rpartition(".")[2]
        if name in _METHODS_THAT_MAKE_NEW:
            return False
    kind = state.typemap[statement.target.name]
    is_sum = operation in ("binop", "unary", "arrayexpr") and isinstance(kind, types.Array)
    return not is_sum and _holds_array(kind)


def _escapes(state: Any, statement: Any, views: set[str]) -> bool:
    if isinstance(statement, ir.Return) or isinstance(getattr(statement, "value", None), ir.Yield):
        return True
    kinds = [state.typemap[each.name] for each in statement.list_vars()]
    kinds += [kind.this for kind in kinds if isinstance(kind, types.BoundFunction)]
    if any(_holds_array(held) for kind in kinds for held in held_types(kind)):
        return True
    if getattr(node := statement.value, "op", None) != "call":
        return False
    callee = state.typemap[node.func.name]
    if isinstance(callee, types.Dispatcher) and reaches_ours(callee.dispatcher.py_func):
        return True
    return any(map(mentions_ours, kinds))


def check_uses(state: Any) -> None:
    refresh_definitions(state.func_ir)
    blocks = state.func_ir.blocks
    assignments = [each for block in blocks.values() for each in block.find_insts(ir.Assign)]
    calls = [each for each in assignments if getattr(each.value, "op", None) == "call"]
    makers = [each for each in calls if evaluate(state.func_ir, each.value.func) is viewed_array]
    if not makers:
        return
    sharing, live = [each for each in assignments if _may_share(state, each)], live_after(blocks)
    for maker in makers:
        views = reached(sharing, maker.target.name)
        if views & live[id(maker)]:
            raise _too_long().at(maker.loc)
        originals = (maker.value.args[0], maker.target)
        scope = maker.target.scope
        kept = [new_variable(state, scope, maker.loc, state.typemap[v.name]) for v in originals]
        for block in blocks.values():
            body = []
            for statement in block.body:
                loc = statement.loc
                if statement is maker:
                    body += [ir.Assign(originals[0], kept[0], loc), statement]
                    body.append(ir.Assign(originals[1], kept[1], loc))
                    continue
                is_use = any(each.name in views for each in read_by(statement))
                if not is_use or (
                    isinstance(getattr(statement, "value", None), ir.Var)
                    and isinstance(statement, ir.Assign)
                ):
                    body.append(statement)
                    continue
                if _escapes(state, statement, views):
                    raise _too_long().at(loc)
                where = (state, scope, loc, Operation(require_in_place), kept)
                body += [*call_statements(*where), statement]
                body += [] if statement.is_terminator else call_statements(*where)
            block.body = body


def _too_long() -> Refusal:
    return Refusal(
        "an array that views a field cannot be kept, returned or given to code with records: "
        "use numpy.array(...), which copies"
    )
