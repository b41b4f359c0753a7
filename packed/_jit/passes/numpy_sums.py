"""From 3.12, `sum` compensates for rounding, but only over Python's own floats and not NumPy's.

Compiled code has one type for both, so this looks at where each item comes from.
"""

from typing import Any

from numba.core import ir, types

from packed._jit.numba_compat import definitions, refresh_definitions
from packed._jit.ops.steps import rounding
from packed._jit.passes.global_names import evaluate
from packed._jit.passes.inlining import op_of


def _inputs(state: Any, node: Any) -> list[Any] | None:
    """The variables that can make a result NumPy's; None if it is so anyway."""
    operation = op_of(node)
    if operation == "call":
        function = evaluate(state.func_ir, node.func)
        if (getattr(function, "__module__", None) or "").startswith("numpy"):
            return None
        return list(node.args) if function in (abs, enumerate, zip) else [node.func]
    if operation in ("getitem", "static_getitem"):
        return [node.value]
    if operation == "phi":
        return [each for each in node.incoming_values if isinstance(each, ir.Var)]
    return node.list_vars() if operation else [node] * isinstance(node, ir.Var)


def _is_numpys(state: Any, variable: Any) -> bool:
    pending, seen = [variable], set()
    while pending:
        name = pending.pop().name
        kind = state.typemap[name]
        if isinstance(kind, types.Array):
            return True
        if name not in seen and not isinstance(kind, types.Integer | types.Boolean):
            seen.add(name)
            for node in definitions(state.func_ir).get(name, ()):
                if (inputs := _inputs(state, node)) is None:
                    return True
                pending += inputs
    return False


def drop_compensation(state: Any) -> None:
    refresh_definitions(state.func_ir)
    for block in state.func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            node = statement.value
            is_rounding = op_of(node) == "call" and evaluate(state.func_ir, node.func) is rounding
            if is_rounding and any(_is_numpys(state, each) for each in node.args):
                statement.value = ir.Const(0.0, node.loc)
