"""Writing calls to operations into a function's IR, and finding them again."""

from typing import Any

from numba.core import ir

from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import definitions
from packed._jit.types.invocables import Known, Operation, invoke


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


def untyped_call(scope: Any, loc: Any, operation: Operation, args: list[Any]) -> list[Any]:
    """As `call_statements`, before there are types."""
    function, result = scope.redefine("$packed", loc), scope.redefine("$packed", loc)
    return [
        ir.Assign(ir.Global(operation.name, Known(operation), loc), function, loc),
        ir.Assign(ir.Expr.call(function, args, (), loc), result, loc),
    ]


def _operation_in(func_ir: Any, variable: Any) -> Any:
    node, *others = definitions(func_ir).get(variable.name) or [None]
    known = node.value if isinstance(node, ir.Global) and not others else None
    kind = known._numba_type_ if isinstance(known, Known) else None
    return kind if isinstance(kind, Operation) else None


def operation_called(func_ir: Any, statement: Any) -> Any:
    """The Operation that a statement calls, itself or through `invoke`; or None."""
    if not isinstance(statement, ir.Assign) or getattr(statement.value, "op", None) != "call":
        return None
    found = _operation_in(func_ir, statement.value.func)
    is_indirect = found is not None and found.emit is invoke
    return _operation_in(func_ir, statement.value.args[0]) if is_indirect else found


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
