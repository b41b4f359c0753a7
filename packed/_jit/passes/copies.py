"""Two rewrites that spare compiled code work on the objects that it is given."""

import operator
from typing import Any

from numba.core import ir, types

from packed._jit.ops.attributes import field_named, get_unchecked
from packed._jit.ops.references import Constant, pinned_constant
from packed._jit.passes.statements import call_statements, read_by, untyped_call
from packed._jit.types.base import alternatives
from packed._jit.types.invocables import Known, Operation, outcome
from packed._jit.types.pointers import Reference
from packed._jit.types.tables import Table
from packed._jit.types.views import Store, View


def pin_global_containers(func_ir: Any) -> None:
    """Once, as the function starts, and not wherever the name is read."""
    entry, pins = func_ir.blocks[min(func_ir.blocks)], dict[int, list[Any]]()
    for block in func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            known = (
                statement.value.value
                if isinstance(statement.value, ir.Global | ir.FreeVar)
                else None
            )
            if isinstance(known, Known) and isinstance(known._numba_type_, Store | Table):
                operation = Operation(
                    pinned_constant, known._numba_type_, Constant(known._constant_)
                )
                fresh = untyped_call(entry.scope, statement.loc, operation, [])
                statement.value = pins.setdefault(id(known._constant_), fresh)[-1].target
    entry.body[:0] = [statement for pin in pins.values() for statement in pin]


def _is_reference_field(kind: Any, name: str) -> bool:
    cases = [each for each in alternatives(kind) if each != types.none]
    fields = [field_named(each.info, name) if isinstance(each, View) else None for each in cases]
    return bool(fields) and all(field and field.info.kind == "ref" for field in fields)


def _only_copies(state: Any, use: Any, name: str) -> bool:
    if isinstance(use, ir.SetAttr):
        return use.target.name != name and _is_reference_field(
            state.typemap[use.target.name], use.attr
        )
    node: Any = getattr(use, "value", None)
    is_test = getattr(node, "op", None) == "binop" and node.fn in (operator.is_, operator.is_not)
    others = [state.typemap[each.name] for each in read_by(use) if each.name != name]
    cases = (case for kind in others for case in alternatives(kind))
    return is_test and all(isinstance(case, Reference | types.NoneType) for case in cases)


def read_unchecked(state: Any) -> None:
    """A reference that is only copied to another, or compared by `is`, may hold anything."""
    blocks, uses = state.func_ir.blocks.values(), dict[str, list[Any]]()
    for statement in (each for block in blocks for each in block.body):
        for variable in read_by(statement):
            uses.setdefault(variable.name, []).append(statement)
    for block in blocks:
        body = []
        for statement in block.body:
            node = statement.value if isinstance(statement, ir.Assign) else None
            if (
                isinstance(node, ir.Expr)
                and node.op == "getattr"
                and statement.target.is_temp
                and _is_reference_field(owner := state.typemap[node.value.name], node.attr)
                and all(
                    _only_copies(state, use, statement.target.name)
                    for use in uses.get(statement.target.name, ())
                )
            ):
                del state.typemap[statement.target.name]
                state.typemap[statement.target.name] = outcome(
                    get_unchecked, (node.attr,), (owner,)
                ).type
                where, operation = (
                    (state, block.scope, statement.loc),
                    Operation(get_unchecked, node.attr),
                )
                body += call_statements(*where, operation, [node.value], statement.target)
            else:
                body.append(statement)
        block.body = body
