"""Writing calls to operations into a function's typed IR."""

from typing import Any

from numba.core import ir

from packed._jit.codegen.errors import Refusal
from packed._jit.types.invocables import Known, Operation


def call_statements(
    state: Any, scope: Any, loc: Any, operation: Operation, args: list[Any], target: Any = None
) -> list[Any]:
    """The last statement assigns the result: to `target`, or else to a new variable."""
    kinds = tuple(state.typemap[arg.name] for arg in args)
    try:
        signature = operation.get_call_type(state.typingctx, kinds, {})
    except Refusal as refusal:
        raise refusal.at(loc) from None
    function = new_variable(state, scope, loc, operation)
    call = ir.Expr.call(function, args, (), loc)
    state.calltypes[call] = signature
    return [
        ir.Assign(ir.Global(operation.name, Known(operation), loc), function, loc),
        ir.Assign(call, target or new_variable(state, scope, loc, signature.return_type), loc),
    ]


def new_variable(state: Any, scope: Any, loc: Any, kind: Any) -> Any:
    variable = scope.redefine("$packed", loc)
    while variable.name in state.typemap:  # inlined code brings scopes of its own
        variable = scope.redefine("$packed", loc)
    state.typemap[variable.name] = kind
    return variable


def read_by(statement: Any) -> list[Any]:
    node = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(node, ir.Var):
        return [node]
    return list(node.list_vars()) if isinstance(node, ir.Inst) else []
