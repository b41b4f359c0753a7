"""Our steps in Numba's pipeline: reading, expansion, and what follows a failure to infer types.

How a loop steps through a record, or which generator a method is, depends on a type. So when
inference fails, the types that it did find give hints, and the function is read again with those.
When there are no more hints, every statement that failed is reported.
"""

import contextlib
from typing import Any

from numba.core import errors, ir, types
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from packed._jit.codegen.errors import Refusal, combined, is_consequence, shorten, unusable_global
from packed._jit.numba_compat import definitions, refresh_definitions, typed_passes, untyped_passes
from packed._jit.ops.steps import rounding
from packed._jit.passes import refusals
from packed._jit.passes.escapes import has_type_test, meet_demands
from packed._jit.passes.expansion import Expansion
from packed._jit.passes.global_names import evaluate
from packed._jit.passes.hints import new_hints
from packed._jit.passes.inlining import op_of
from packed._jit.passes.origins import is_from_numpy
from packed._jit.passes.pruning import PruneTypeTests
from packed._jit.passes.reading import read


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
        declared = state.return_type
        while True:
            try:
                inference().run_pass(state)
                if meet_demands(state, state.typemap):
                    state.return_type = declared
                    continue
                _drop_compensation(state)
                return True
            except errors.TypingError as error:
                if meet_demands(state):
                    continue
                if state.get("starts_dicts") is False:
                    state.starts_dicts = True
                    continue
                found = _untyped_globals(state)
                known = state.get("hints", {})
                trial = _partly_typed(state)
                hints = (
                    new_hints(state.func_ir, trial.typemap, known) if state.bc is not None else {}
                )
                if not hints:
                    failures = trial.typing_errors or ()
                    found += [shorten(each) for each in failures if not is_consequence(each)]
                    found = (found or [shorten(error)]) + refusals.found_in(trial)
                    raise combined(found) from error
            state.hints = known | hints
            _manager(earlier).run(state)


@register_pass(mutates_CFG=False, analysis_only=False)
class SettleLists(_Pass):
    """Numba is about to prune branches on `isinstance`, which needs each list's final item type."""

    _name = "packed_settle_lists"

    def run_pass(self, state: Any) -> bool:
        while has_type_test(state) and meet_demands(state):
            pass
        return True


def arrange(state: Any, passes: Any) -> None:
    """Puts these steps into a pipeline that is otherwise complete."""
    steps = passes.passes
    classes = [cls for cls, _ in steps]
    if untyped_passes.TranslateByteCode in classes:
        steps[classes.index(untyped_passes.TranslateByteCode)] = (Read, "read bytecode")
    pruning = classes.index(untyped_passes.LiteralPropagationSubPipelinePass)
    steps[pruning : pruning + 1] = [(SettleLists, "settle lists"), (PruneTypeTests, "prune")]
    steps.insert(classes.index(untyped_passes.InlineClosureLikes), (Expand, "expand"))
    at = next(
        n for n, (cls, _) in enumerate(steps) if issubclass(cls, typed_passes.NopythonTypeInference)
    )
    state.steps_to_types = steps[: at + 1]
    steps[at] = (InferTypes, "infer types")
