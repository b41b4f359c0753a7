"""`with record.lock:`, which Numba would otherwise refuse as an unknown context manager."""

from typing import Any

from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import ir_utils, refresh_definitions
from packed._jit.ops.atomics import enter_block, exit_block
from packed._jit.passes.global_names import UNKNOWN, evaluate, used_names
from packed._jit.passes.statements import operation_called, untyped_call
from packed._jit.passes.try_reading import enter_try
from packed._jit.types.invocables import Emitter, Operation


def _is_numbas(func_ir: Any, manager: Any) -> bool:
    """Numba's own context managers are globals, or calls of globals."""
    node = ir_utils.guard(ir_utils.get_definition, func_ir, manager)
    is_call = getattr(node, "op", None) == "call"
    return evaluate(func_ir, node.func if is_call else node) is not UNKNOWN


def _is_exit(statements: list[Any], used: set[str]) -> bool:
    """Numba drops each `__exit__(None, None, None)`, but leaves its arguments to mark the spot."""
    return len(statements) == 3 and all(
        isinstance(statement, ir.Assign)
        and isinstance(statement.value, ir.Const)
        and statement.value.value is None
        and statement.target.is_temp
        and statement.target.name not in used
        for statement in statements
    )


def _call(scope: Any, loc: Any, step: Emitter, entry: Any) -> list[Any]:
    return untyped_call(scope, loc, Operation(step, entry.begin), [entry.contextmanager])


def _refuse_try(func_ir: Any, block: Any) -> None:
    """Numba takes its own `with` blocks out of the function, and runs no handler within them."""
    emit = getattr(operation_called(func_ir, block.body[min(1, len(block.body) - 1)]), "emit", None)
    if emit is enter_try:
        raise Refusal(
            "a `try` within one of Numba's `with` blocks would catch nothing: put it outside, "
            "or in a function that the block calls"
        ).at(block.loc)


@register_pass(mutates_CFG=True, analysis_only=False)
class ExpandLockBlocks(FunctionPass):
    """An exception that leaves the block is left to handlers.py and post_lowering.py."""

    _name = "packed_expand_lock_blocks"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        func_ir = state.func_ir
        pending: dict[int, tuple[Any, ...]] = {min(func_ir.blocks): ()}
        seen, used = set(pending), used_names(func_ir)
        while pending:
            label, entered = pending.popitem()
            block, body = func_ir.blocks[label], []
            if None in entered:
                _refuse_try(func_ir, block)
            for index, statement in enumerate(block.body):
                where = (block.scope, statement.loc)
                if isinstance(statement, ir.EnterWith):
                    is_lock = not _is_numbas(func_ir, statement.contextmanager)
                    entered = (*entered, statement if is_lock else None)
                    body += _call(*where, enter_block, statement) if is_lock else [statement]
                    continue
                if entered and _is_exit(block.body[index : index + 3], used):
                    body += _call(*where, exit_block, entered[-1]) if entered[-1] else []
                    entered = entered[:-1]
                if not (isinstance(statement, ir.PopBlock) and entered and entered[-1]):
                    body.append(statement)
            block.body = body
            pending |= dict.fromkeys(set(block.terminator.get_targets()) - seen, entered)
            seen |= pending.keys()
        func_ir.blocks = {label: block for label, block in func_ir.blocks.items() if label in seen}
        refresh_definitions(func_ir)
        return True
