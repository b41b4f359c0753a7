"""`not not x`, which from Python 3.13 on is one instruction that Numba reads as `x`."""

import dis
import operator
from typing import Any

from numba.core import ir

from packed._jit.numba_compat import add_opcode
from packed._jit.passes.involvement import is_compiling_ours


def _trace(runner: Any, state: Any, instruction: Any) -> None:
    value, opposite, result = state.pop(), state.make_temp(), state.make_temp()
    state.append(instruction, value=value, opposite=opposite, result=result)
    state.push(result)


def _interpret(reader: Any, instruction: Any, value: str, opposite: str, result: str) -> None:
    following = reader.bytecode[instruction.next].opname
    if following.startswith(("POP_JUMP_IF", "UNARY_NOT")):  # which test the value themselves
        reader.store(reader.get(value), result)
        return
    for source, target in ((value, opposite), (opposite, result)):
        reader.store(ir.Expr.unary(operator.not_, reader.get(source), reader.loc), target)


def install() -> None:
    if "TO_BOOL" in dis.opmap:
        add_opcode("TO_BOOL", _trace, _interpret, is_compiling_ours)
