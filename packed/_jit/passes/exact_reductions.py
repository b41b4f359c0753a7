"""Under `exact=True`, checks the last step of a reduction, in which the threads' shares meet."""

import dataclasses
import operator
from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.numba_compat import Parfor
from packed._jit.ops.operators import binary
from packed._jit.passes.statements import call_statements
from packed._jit.types.invocables import Operation


def _checked(state: Any, scope: Any, name: str, reduction: Any) -> Any:
    """Numba combines the shares by running the reduction's statement, if it knows no operator."""
    first, *rest = reduction.reduce_nodes
    function = operator.mul if reduction.redop is operator.imul else operator.add
    share = ir.Var(scope, f"{name}#init", first.loc)
    state.typemap.setdefault(share.name, state.typemap[name])
    operands = [ir.Var(scope, name, first.loc), share]
    where = state, scope, first.loc
    *_, call = call_statements(*where, Operation(binary, function), operands, first.target)
    return dataclasses.replace(reduction, reduce_nodes=[call, *rest], redop=None)


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckReductions(FunctionPass):
    _name = "packed_check_reductions"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for loop in block.find_insts(Parfor):
                for name, reduction in loop.reddict.items():
                    if reduction.redop and isinstance(state.typemap[name], types.Integer):
                        loop.reddict[name] = _checked(state, block.scope, name, reduction)
        return True
