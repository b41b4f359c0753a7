"""What would type-check, but could outlive its storage or give a wrong answer."""

from typing import Any

from numba.core import ir, types

from packed._jit.codegen.errors import Refusal, combined
from packed._jit.numba_compat import resolve_hasattr
from packed._jit.ops import calls
from packed._jit.ops.attributes import set_attribute
from packed._jit.ops.closures import Closure
from packed._jit.types.base import Cursor, alternatives, held_types, is_ours, parts_of
from packed._jit.types.invocables import outcome
from packed._jit.types.lifetimes import anchors


def _keeps_a_view(kind: Any) -> bool:
    return any(anchors(held) or _keeps_a_view(held) for held in held_types(kind))


def _holds(cls: type, kind: Any) -> bool:
    return isinstance(kind, cls) or any(_holds(cls, part) for part in parts_of(kind))


def _passed_to_python(state: Any, statement: Any) -> list[Any]:
    if isinstance(statement, ir.Print | ir.DynamicRaise | ir.DynamicTryRaise):
        return list(statement.list_vars())
    node: Any = getattr(statement, "value", None)
    if getattr(node, "op", None) == "call" and isinstance(
        state.typemap[node.func.name], types.ObjModeDispatcher
    ):
        return [*node.args, statement.target]
    return []


def _call_in(state: Any, node: Any) -> tuple[Any, list[Any]]:
    """The Python function that a node calls, or None, and the types of its arguments."""
    if getattr(node, "op", None) != "call":
        return None, []
    function = getattr(state.typemap[node.func.name], "typing_key", None)
    return function, [state.typemap[arg.name] for arg in node.args]


def _probes_a_variant(state: Any, node: Any) -> bool:
    """Numba folds `hasattr` to one answer for all members; only its own body shows the call."""
    function, kinds = _call_in(state, node)
    return function is resolve_hasattr and is_ours(kinds[0]) and len(alternatives(kinds[0])) > 1


def _indexes_flat(state: Any, statement: Any) -> bool:
    """Numba neither checks such an index, nor counts a negative one from the end."""
    node = statement.value if isinstance(statement, ir.Assign) else statement
    is_read = getattr(node, "op", None) in ("getitem", "static_getitem")
    if not is_read and not isinstance(node, ir.SetItem | ir.StaticSetItem):
        return False
    indexed = node.value if is_read else node.target
    return isinstance(state.typemap[indexed.name], types.NumpyFlatType)


def _reason(state: Any, statement: Any) -> str | None:
    for variable in _passed_to_python(state, statement):
        if anchors(kind := state.typemap[variable.name]):
            return f"{kind} cannot go to print, objmode or an exception here: pass its fields"
    if isinstance(statement, ir.Return) and _holds(Cursor, state.typemap[statement.value.name]):
        return "an iterator over a container cannot be returned: return the container"
    if isinstance(statement, ir.Return) and _holds(Closure, state.typemap[statement.value.name]):
        return "a lambda or nested function cannot be returned: call it where it is made"
    if state.flags.boundscheck and _indexes_flat(state, statement):
        return "an index into `flat` cannot be checked: index the array, or its `reshape(-1)`"
    if not isinstance(statement, ir.Assign):
        return None
    kind = state.typemap[statement.target.name]
    if _keeps_a_view(kind):
        return f"{kind} would keep a view for too long: use an Array, a tuple or indices"
    if state.func_ir.func_id.is_generator and anchors(kind):
        return f"a generator cannot hold {kind}, which lasts only for one call: use a loop"
    if _probes_a_variant(state, statement.value):
        return "hasattr() cannot tell the members of a variant apart: use isinstance()"
    return None


def _check_recursion(state: Any) -> None:
    """A function that calls its own caller is compiled first, to the result known by then."""
    identity = state.func_id
    for node, signature in state.calltypes.items():
        callee = state.typemap.get(node.func.name) if getattr(node, "op", None) == "call" else None
        if isinstance(callee, types.RecursiveCall):
            function = callee.dispatcher_type.dispatcher.py_func
            if frame := state.typingctx.callstack.match(function, signature.args):
                calls.expect(frame.func_id, identity.func_qualname, signature.return_type)
    result = types.unliteral(state.return_type)
    for caller, expected in calls.expected.get(identity.unique_id, ()):
        if expected != result:
            raise Refusal(
                f"{identity.func_qualname} and {caller} call each other, and return different "
                f"kinds of value ({expected} and {result}): return one type of number, or "
                "records from one place, such as copies"
            ).at(state.func_ir.loc)
    calls.expected.pop(identity.unique_id, None)


def found_in(state: Any) -> list[Refusal]:
    """The first for each reason. Where inference has failed, some statements have no types."""
    found: dict[str, Refusal] = {}
    for block in state.func_ir.blocks.values():
        for statement in block.body:
            is_typed = all(each.name in state.typemap for each in statement.list_vars())
            if is_typed and (reason := _reason(state, statement)) and reason not in found:
                found[reason] = Refusal(reason).at(statement.loc)
    return [*found.values(), *_of_stores(state)]


def _of_stores(state: Any) -> list[Refusal]:
    """Inference lets any store to a field pass. These are the ones that would fail later."""
    found = []
    for block in state.func_ir.blocks.values():
        for store in block.find_insts(ir.SetAttr):
            kinds = tuple(state.typemap.get(each.name) for each in (store.target, store.value))
            if None not in kinds and is_ours(kinds[0]):
                try:
                    outcome(set_attribute, (store.attr,), kinds)
                except Refusal as refusal:
                    found.append(refusal.at(store.loc))
    return found


def check(state: Any) -> None:
    _check_recursion(state)
    if refusals := found_in(state):
        raise combined(refusals)
