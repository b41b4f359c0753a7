"""Our steps in Numba's pipeline: reading, expansion, and what follows a failure to infer types.

How a loop steps through a record, or which generator a method is, depends on a type. So when
inference fails, the types that it did find give hints, and the function is read again with those.
When there are no more hints, every statement that failed is reported.
"""

import contextlib
import functools
import inspect
import operator
from typing import Any

import numpy
from numba.core import errors, ir, types
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from packed._jit.codegen.errors import Refusal, combined, is_consequence, shorten, unusable_global
from packed._jit.numba_compat import definitions, refresh_definitions, typed_passes, untyped_passes
from packed._jit.ops import protocols, recipes
from packed._jit.ops.array_views import copied_array, viewed_array
from packed._jit.ops.attributes import ContainerClass
from packed._jit.ops.steps import rounding, uniform
from packed._jit.passes import refusals
from packed._jit.passes.expansion import Expansion, Hint
from packed._jit.passes.global_names import evaluate
from packed._jit.passes.inlining import Callee, op_of, site_of
from packed._jit.passes.origins import is_from_numpy
from packed._jit.passes.reading import read
from packed._jit.types.base import alternatives
from packed._jit.types.views import Sequence

_TAKE_ITERABLES = (enumerate, iter, zip)


class _Pass(FunctionPass):
    def __init__(self) -> None:
        FunctionPass.__init__(self)


@register_pass(mutates_CFG=True, analysis_only=False)
class Read(_Pass):
    _name = "packed_read"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = read(state.func_id)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class Expand(_Pass):
    _name = "packed_expand"

    def run_pass(self, state: Any) -> bool:
        expansion = Expansion(state.func_ir, state.get("hints", {}))
        expansion.run()
        return expansion.is_changed


def _wrap(function: Any, operand: str | int, graph: Expansion, statement: Any) -> None:
    """Passes one operand through a function."""
    node = statement.value
    if isinstance(operand, str):
        setattr(node, operand, graph.wrapped(statement, function, getattr(node, operand)))
    else:
        node.args = list(node.args)
        node.args[operand] = graph.wrapped(statement, function, node.args[operand])


def _call_instead(function: Any, is_method: bool, graph: Expansion, statement: Any) -> None:
    call = statement.value
    receiver = [graph.receiver(call)] if is_method else []
    if is_method:
        graph.wrapped(statement, protocols.same_method(function), *receiver)
    graph.replace(statement, Callee(function), *receiver, *call.args, **dict(call.kws))


def _iterate(function: Any, operand: str | int, graph: Expansion, statement: Any) -> None:
    node = statement.value
    source = getattr(node, operand) if isinstance(operand, str) else node.args[operand]
    graph.wrapped(statement, protocols.same_method(function), source)
    _wrap(Callee(function), operand, graph, statement)


def _iterables(node: Any, typemap: dict[str, Any]) -> dict[str | int, Any]:
    """The operands that an expression steps through."""
    if node.op in ("getiter", "exhaust_iter"):
        return {"value": node.value}
    if node.op == "binop" and node.fn is operator.contains:
        is_searched = protocols.method_of(typemap.get(node.lhs.name), "__contains__") is None
        return {"lhs": node.lhs} if is_searched else {}
    callee = typemap.get(node.func.name) if node.op == "call" else None
    takes_one = isinstance(callee, ContainerClass) or getattr(callee, "attribute", "") == "extend"
    if takes_one or getattr(callee, "typing_key", None) in _TAKE_ITERABLES:
        return dict(enumerate(node.args))
    return {}


def _hint(node: Any, typemap: dict[str, Any]) -> Hint | None:
    for operand, variable in _iterables(node, typemap).items():
        kind = typemap.get(variable.name)
        if function := protocols.iteration_of(kind):
            return functools.partial(_iterate, function, operand)
        if node.op == "getiter" and isinstance(kind, types.Tuple) and len(kind) > 0:
            return functools.partial(_wrap, uniform, operand)
        if node.op == "binop" and isinstance(kind, types.IteratorType):
            return lambda graph, each: graph.replace(
                each, recipes.contains, each.value.lhs, each.value.rhs
            )
    if node.op != "call":
        return None
    callee = typemap.get(node.func.name)
    function = protocols.method_of(
        getattr(callee, "receiver", None), getattr(callee, "attribute", "")
    )
    if inspect.isgeneratorfunction(function):
        return functools.partial(_call_instead, function, True)
    key = getattr(callee, "typing_key", None)
    kind = typemap.get(node.args[0].name) if len(node.args) == 1 and not node.kws else None
    if (key is numpy.asarray or key is numpy.array) and isinstance(kind, Sequence):
        operation = viewed_array if key is numpy.asarray else copied_array
        return lambda graph, each: graph.replace(each, operation, *each.value.args)
    if key is reversed:
        if function := protocols.method_of(kind, "__reversed__"):
            return functools.partial(_call_instead, function, False)
        if isinstance(kind, types.RangeType):
            return functools.partial(_call_instead, recipes.reversed_range, False)
        if kind is not None and all(map(protocols.is_indexed, alternatives(kind))):
            return functools.partial(_call_instead, recipes.backwards, False)
    return None


def _new_hints(state: Any, typemap: dict[str, Any]) -> dict[Any, Hint]:
    known = state.get("hints", {})
    nodes = (node for block in state.func_ir.blocks.values() for node in block.find_exprs())
    found = ((site_of(node), _hint(node, typemap)) for node in nodes if site_of(node) not in known)
    return {site: hint for site, hint in found if site is not None and hint is not None}


def _untyped_globals(state: Any) -> list[Refusal]:
    """Numba stops at the first of these. Each is taken out, so that inference can go on."""
    found = []
    for block in state.func_ir.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            if isinstance(node := statement.value, ir.Global | ir.FreeVar):
                try:
                    state.typingctx.resolve_value_type(node.value)
                except (ValueError, errors.TypingError) as error:
                    is_ours = isinstance(error, Refusal)
                    refusal = shorten(error) if is_ours else unusable_global(node.name, node.value)
                    found.append(refusal.at(statement.loc))
                    block.body = [each for each in block.body if each is not statement]
    return found


def _partly_typed(state: Any) -> Any:
    """A copy of the state, with the types that can be found and the errors for the rest."""
    trial = type(state)(state)
    trial.typemap, trial.typing_errors = {}, None
    with contextlib.suppress(errors.TypingError):
        typed_passes.PartialTypeInference().run_pass(trial)
    trial.typemap = {name: kind for name, kind in trial.typemap.items() if kind != types.unknown}
    return trial


def _drop_compensation(state: Any) -> None:
    """`sum` makes up for the rounding of Python's own floats, but not of NumPy's."""
    refresh_definitions(state.func_ir)
    for block in state.func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            node = statement.value
            is_rounding = op_of(node) == "call" and evaluate(state.func_ir, node.func) is rounding
            if is_rounding and is_from_numpy(
                definitions(state.func_ir), state.typemap.get, statement
            ):
                statement.value = ir.Const(0.0, node.loc)


def _manager(steps: list[Any]) -> Any:
    manager = PassManager("packed_again")
    manager.passes = steps
    manager.finalize()
    return manager


@register_pass(mutates_CFG=True, analysis_only=False)
class InferTypes(_Pass):
    _name = "packed_infer_types"

    def run_pass(self, state: Any) -> bool:
        *earlier, (inference, _) = state.steps_to_types
        while True:
            try:
                inference().run_pass(state)
                _drop_compensation(state)
                return True
            except errors.TypingError as error:
                found = _untyped_globals(state)
                trial = _partly_typed(state)
                hints = _new_hints(state, trial.typemap) if state.bc is not None else {}
                if not hints:
                    failures = trial.typing_errors or ()
                    found += [shorten(each) for each in failures if not is_consequence(each)]
                    found = (found or [shorten(error)]) + refusals.found_in(trial)
                    raise combined(found) from error
            state.hints = {**state.get("hints", {}), **hints}
            _manager(earlier).run(state)


def arrange(state: Any, passes: Any) -> None:
    """Puts these steps into a pipeline that is otherwise complete."""
    steps = passes.passes
    classes = [cls for cls, _ in steps]
    if untyped_passes.TranslateByteCode in classes:
        steps[classes.index(untyped_passes.TranslateByteCode)] = (Read, "read bytecode")
    steps.insert(classes.index(untyped_passes.InlineClosureLikes), (Expand, "expand"))
    at = next(
        n for n, (cls, _) in enumerate(steps) if issubclass(cls, typed_passes.NopythonTypeInference)
    )
    state.steps_to_types = steps[: at + 1]
    steps[at] = (InferTypes, "infer types")
