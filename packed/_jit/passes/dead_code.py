"""Keeps what Numba would delete as dead code, though it has an effect.

Numba deletes `x[i] = v` and `x += v` if `x` is not read again, since it cannot tell that `x` is a
view. It does so even before types are known, in any function that has a comprehension or closure.
"""

from collections.abc import Callable
from typing import Any

from numba.core import ir, types

from packed._jit.numba_compat import ir_utils
from packed._jit.passes.involvement import is_involved
from packed._jit.types.base import is_ours, mentions_ours
from packed._jit.types.invocables import current_flags, is_packed_jit

# On a record or container, these may raise or run the user's code.
_ACTIVE = ("getattr", "getitem", "static_getitem", "binop", "unary")


class KeptLoc(ir.Loc):
    """The place of an assignment within `try`, which a handler may read by an edge to come."""


def _keep_store(statement: Any, lives: set[str], reachable: set[str], *facts: Any) -> None:
    typemap, name = facts[-1], statement.target.name
    if typemap is None or is_ours(typemap.get(name)):
        reachable.add(name)


def _keep_expression(statement: Any, lives: set[str], *facts: Any) -> None:
    typemap, node = facts[-1], statement.value
    if isinstance(statement.loc, KeptLoc) and getattr(node, "op", None) != "make_function":
        lives.add(statement.target.name)
    if isinstance(node, ir.Expr) and node.op in ("inplace_binop", *_ACTIVE):
        if typemap is None:
            # Numba leaves this one behind as it turns `numpy.array([...])` into stores.
            is_leftover = node.op == "getattr" and node.attr == "append"
            is_active = is_packed_jit(current_flags()) and not is_leftover
            has_effect = node.op == "inplace_binop" or is_active
        else:
            has_effect = any(is_ours(typemap.get(each.name)) for each in node.list_vars())
        if has_effect:
            lives.add(statement.target.name)


def _keep_buffers(statement: Any, args: Any, typemap: Any, func_ir: Any, *found: Any) -> None:
    """A record may lie over an array, which is then as much in use as an argument is."""
    aliases, arguments = found
    if typemap is not None and mentions_ours(typemap.get(statement.target.name)):
        for variable in statement.list_vars():
            if isinstance(typemap.get(variable.name), types.Array):
                arguments.update({variable.name}, aliases.get(variable.name, ()))


def _add_hook(hooks: dict[type, Any], statement_class: type, ours: Callable[..., Any]) -> None:
    earlier = hooks.get(statement_class, lambda statement, *facts: statement)

    def hook(statement: Any, *facts: Any) -> Any:
        if any(isinstance(fact, ir.FunctionIR) and is_involved(fact) for fact in facts):
            ours(statement, *facts)
        return earlier(statement, *facts)

    hooks[statement_class] = hook


def install() -> None:
    _add_hook(ir_utils.alias_analysis_extensions, ir.Assign, _keep_buffers)
    _add_hook(ir_utils.remove_dead_extensions, ir.SetItem, _keep_store)
    _add_hook(ir_utils.remove_dead_extensions, ir.Assign, _keep_expression)
