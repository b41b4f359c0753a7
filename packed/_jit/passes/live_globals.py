"""Has a function read from slots the globals, cells and module attributes that keep changing."""

from types import ModuleType
from typing import Any

from numba.core import ir

from packed._jit.codegen import slots
from packed._jit.numba_compat import ir_utils, refresh_definitions
from packed._jit.ops.attributes import read_slot
from packed._jit.passes.statements import untyped_call
from packed._jit.types.invocables import Operation, current_options


def _names_in(func_ir: Any, variable: Any) -> dict[str, Any]:
    """Of the module that a variable always holds; otherwise none."""
    node = ir_utils.guard(ir_utils.get_definition, func_ir, variable)
    value = node.value if isinstance(node, ir.Global | ir.FreeVar) else None
    if isinstance(node, ir.Expr) and node.op == "getattr":
        value = _names_in(func_ir, node.value).get(node.attr)
    return vars(value) if isinstance(value, ModuleType) else {}


def _slot_for(func_ir: Any, node: Any) -> slots.Slot | None:
    function = func_ir.func_id.func
    if isinstance(node, ir.Global):
        return slots.slot_at(function.__globals__, node.name, node.value)
    if isinstance(node, ir.FreeVar):
        return slots.slot_at(function.__closure__[node.index], node.name, node.value)
    if isinstance(node, ir.Expr) and node.op == "getattr":
        names = _names_in(func_ir, node.value)
        return slots.slot_at(names, node.attr, names.get(node.attr))
    return None


def replace(func_ir: Any) -> None:
    """Straight after reading, before anything can take them for constants."""
    if not slots.changing or not current_options().is_packed:
        return
    for block in func_ir.blocks.values():
        body = []
        for statement in block.body:
            if isinstance(statement, ir.Assign) and (slot := _slot_for(func_ir, statement.value)):
                body += untyped_call(block.scope, statement.loc, Operation(read_slot, slot), [])
                # A nested function can share only a variable that has a name.
                statement.value = body[-1].target = block.scope.redefine("live$", statement.loc)
            body.append(statement)
        block.body = body
    refresh_definitions(func_ir)
