"""`with record.lock:`, which Numba would otherwise refuse as an unknown context manager."""

from typing import Any

from numba.core import ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.atomics import enter_block, exit_block
from packed._jit.constants import UNKNOWN, evaluate
from packed._jit.operations import Known, Operation


def _is_numbas(func_ir: Any, manager: Any) -> bool:
    """Numba's own context managers are globals, or calls of globals."""
    node = ir_utils.guard(ir_utils.get_definition, func_ir, manager)
    is_call = getattr(node, "op", None) == "call"
    return evaluate(func_ir, node.func if is_call else node) is not UNKNOWN


def _call(scope: Any, loc: Any, operation: Operation, lock: Any) -> list[Any]:
    function, result = scope.redefine("$packed", loc), scope.redefine("$packed", loc)
    return [
        ir.Assign(ir.Global(operation.name, Known(operation), loc), function, loc),
        ir.Assign(ir.Expr.call(function, [lock], (), loc), result, loc),
    ]


@register_pass(mutates_CFG=False, analysis_only=False)
class ExpandLockBlocks(FunctionPass):
    """A path that leaves the function from inside the block is left to finishing.py."""

    _name = "packed_expand_lock_blocks"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        func_ir = state.func_ir
        pending: list[tuple[int, tuple[Any, ...]]] = [(min(func_ir.blocks), ())]
        seen = set()
        while pending:
            label, entered = pending.pop()
            if label in seen:
                continue
            seen.add(label)
            block, body = func_ir.blocks[label], []
            for statement in block.body:
                operation = entry = None
                if isinstance(statement, ir.EnterWith):
                    entry = None if _is_numbas(func_ir, statement.contextmanager) else statement
                    entered, operation = (*entered, entry), enter_block
                elif isinstance(statement, ir.PopBlock) and entered:
                    entered, entry, operation = entered[:-1], entered[-1], exit_block
                if entry is None or operation is None:
                    body.append(statement)
                else:
                    step = Operation(operation, entry.begin)
                    body += _call(block.scope, statement.loc, step, entry.contextmanager)
            block.body = body
            pending += [(target, entered) for target in block.terminator.get_targets()]
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        return True
