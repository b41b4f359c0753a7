"""Raising, after a prange loop, the first exception that any of its iterations raised."""

import operator
from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.codegen.emit import INT, NULL, POINTER, WORD, Code, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import Parfor, callconv, parfor_defs, refresh_definitions
from packed._jit.ops.stopping import begin_parallel, end_parallel
from packed._jit.passes.statements import call_statements
from packed._jit.types.invocables import Operation
from packed._jit.types.lifetimes import exit_slot, frame_of

# A fault is a status, and at this offset Numba's description of the exception.
_EXCEPTION = 8

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)


def _new_fault(code: Code) -> Value:
    begin_parallel(code)
    return Value(types.intp, code.builder.ptrtoint(code.scratch(16, zeroed=True), WORD))


def _watch(code: Code, fault: Value) -> Value:
    frame = frame_of(code)
    frame.faults = exit_slot(code, [])
    code.builder.store(code.builder.inttoptr(fault.ll, POINTER), frame.faults)
    return code.none()


def record_fault(code: Code, fault: Any, status: Any) -> None:
    builder = code.builder
    succeeded = builder.or_(
        code.compare(status, "==", callconv.RETCODE_OK),
        code.compare(status, "==", callconv.RETCODE_NONE),
    )
    with code.unless(builder.or_(succeeded, code.compare(fault, "==", NULL))):
        cell = builder.bitcast(fault, INT.as_pointer())
        with builder.if_then(
            builder.extract_value(builder.cmpxchg(cell, INT(0), status, "seq_cst"), 1)
        ):
            code.store(code.at(fault, _EXCEPTION), builder.load(builder.function.args[1]))


def _raise_fault(code: Code, fault: Value) -> Value:
    end_parallel(code)
    pointer = code.builder.inttoptr(fault.ll, POINTER)
    status = code.load(pointer, INT)
    with code.unless(code.compare(status, "==", 0)):
        code.propagate(status, code.load(code.at(pointer, _EXCEPTION), callconv.excinfo_ptr_t))
    return code.none()


def _require_divisor(code: Code, divisor: Value) -> Value:
    is_nonzero = code.context.is_true(code.builder, divisor.type, divisor.ll)
    code.require(is_nonzero, ZeroDivisionError, "division by zero")
    return code.none()


def _divisor(state: Any, statement: Any) -> Any:
    """The number that a statement divides by, if it does."""
    value = statement.value if isinstance(statement, ir.Assign) else None
    if not isinstance(value, ir.Expr) or value.op not in ("binop", "inplace_binop"):
        return None
    divides = (value.fn if value.op == "binop" else value.immutable_fn) in _DIVISIONS
    kinds = [state.typemap[operand.name] for operand in (value.lhs, value.rhs)]
    on_numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in kinds)
    return value.rhs if divides and on_numbers else None


def _is_users(loop: Parfor) -> bool:
    return any(pattern[:2] == ("prange", "user") for pattern in loop.patterns)


def _check_divisions(state: Any, loop: Parfor) -> None:
    """Numba divides as NumPy does within a parallel loop, which suits only array expressions."""
    if not _is_users(loop):
        return
    for block in loop.loop_body.values():
        body = []
        for statement in block.body:
            if isinstance(statement, Parfor):
                _check_divisions(state, statement)
            elif (divisor := _divisor(state, statement)) is not None:
                where = (state, block.scope, statement.loc)
                body += call_statements(*where, Operation(_require_divisor), [divisor])
            body.append(statement)
        block.body = body


@register_pass(mutates_CFG=False, analysis_only=False)
class RaiseParallelFaults(FunctionPass):
    _name = "packed_raise_parallel_faults"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        from packed._jit.passes.post_lowering import arrange

        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                if not isinstance(statement, Parfor):
                    body.append(statement)
                    continue
                if state.flags.error_model == "python":
                    _check_divisions(state, statement)
                where = (state, block.scope, statement.loc)
                body += call_statements(*where, Operation(_new_fault), [])
                fault = body[-1].target
                first = statement.loop_body[min(statement.loop_body)]
                first.body[:0] = call_statements(*where, Operation(_watch), [fault])
                body += [statement, *call_statements(*where, Operation(_raise_fault), [fault])]
            block.body = body
        arrange(state)
        refresh_definitions(state.func_ir)
        return True


def _assigned_in(loop: Parfor) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for statement in (each for block in loop.loop_body.values() for each in block.body):
        if isinstance(statement, Parfor):
            found |= _assigned_in(statement)
        elif isinstance(statement, ir.Assign):
            found[statement.target.name] = statement
    return found


def _needed(statements: list[Any]) -> set[str]:
    """The variables that these read, other than to copy them to one that is not needed."""
    needed, copies = set(), []
    for statement in statements:
        if isinstance(statement, Parfor):
            private = _assigned_in(statement).keys() - statement.redvars
            needed |= parfor_defs(statement).usemap - private
        elif not isinstance(statement, ir.Assign):
            needed |= {variable.name for variable in statement.list_vars()}
        elif isinstance(statement.value, ir.Var):
            copies.append((statement.target.name, statement.value.name))
        elif isinstance(statement.value, ir.Inst):
            needed |= {variable.name for variable in statement.value.list_vars()}
    while more := {source for target, source in copies if target in needed} - needed:
        needed |= more
    return needed


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseLostAssignments(FunctionPass):
    """Each thread has its own variables, and Numba brings back only the reductions."""

    _name = "packed_refuse_lost_assignments"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        statements = [each for block in state.func_ir.blocks.values() for each in block.body]
        for loop in [each for each in statements if isinstance(each, Parfor) and _is_users(each)]:
            needed = _needed([each for each in statements if each is not loop])
            for name, statement in _assigned_in(loop).items():
                if name in needed and name not in loop.redvars:
                    raise Refusal(
                        f"{name.partition('.')[0]} is assigned in a prange loop and read after "
                        "it, where the value would be lost: use +=, *=, min or max, or an array"
                    ).at(statement.loc)
        return False
