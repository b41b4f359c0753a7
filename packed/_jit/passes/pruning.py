"""Numba's pruning of branches on `isinstance`, where a variable may be unassigned on some path."""

from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from packed._jit.numba_compat import typed_passes, untyped_passes


@register_pass(mutates_CFG=False, analysis_only=False)
class _PropagateLiterals(untyped_passes.PropagateLiterals):
    """Numba's own fails on a path that brings no variable. It does not take a literal through a
    merge of unlike types, so such a path is given an untyped variable meanwhile."""

    _name = "packed_propagate_literals"

    def run_pass(self, state: Any) -> bool:
        merges = [phi for block in state.func_ir.blocks.values() for phi in block.find_exprs("phi")]
        absent = ir.Var(None, "$absent", state.func_ir.loc)
        state.typemap[absent.name] = types.unknown

        def swap(old: Any, new: Any) -> None:
            for phi in merges:
                phi.incoming_values = [new if each is old else each for each in phi.incoming_values]

        swap(ir.UNDEFINED, absent)
        try:
            return bool(super().run_pass(state))
        finally:
            swap(absent, ir.UNDEFINED)


@register_pass(mutates_CFG=True, analysis_only=False)
class PruneTypeTests(FunctionPass):
    _name = "packed_prune_type_tests"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        nodes = (each.value for block in blocks for each in block.find_insts(ir.Assign))
        named = [node.value for node in nodes if isinstance(node, ir.Global | ir.FreeVar)]
        if not any(value is isinstance or value is hasattr for value in named):
            return False
        manager = PassManager("packed_pruning")
        manager.add_pass(typed_passes.PartialTypeInference)
        manager.add_pass(_PropagateLiterals)
        manager.add_pass(untyped_passes.RewriteSemanticConstants)
        manager.add_pass(untyped_passes.DeadBranchPrune)
        manager.finalize()
        manager.run(state)
        return True
