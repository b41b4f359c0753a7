"""`super().name`, which from Python 3.12 on is one instruction that Numba does not read."""

import copy
from typing import Any

from numba.core import ir

from packed._jit.numba_compat import add_opcode
from packed._jit.passes.involvement import is_compiling_ours


def _as_load_attr(instruction: Any) -> Any:
    """The name's index has two flags below it here, and only the lower one in LOAD_ATTR."""
    twin = copy.copy(instruction)
    twin.arg = (instruction.arg >> 2 << 1) | (instruction.arg & 1)
    return twin


def _trace(runner: Any, state: Any, instruction: Any) -> None:
    this, cls, function = state.pop(), state.pop(), state.pop()
    proxy = state.make_temp()
    state.append(instruction, call=(function, cls, this), res=proxy)
    state.push(proxy)
    runner.op_LOAD_ATTR(state, _as_load_attr(instruction))


def _interpret(reader: Any, instruction: Any, call: Any = None, **operands: Any) -> None:
    if call is None:
        reader.op_LOAD_ATTR(_as_load_attr(instruction), **operands)
        return
    function, *args = map(reader.get, call)
    reader.store(ir.Expr.call(function, args, (), loc=reader.loc), operands["res"])


def install() -> None:
    add_opcode("LOAD_SUPER_ATTR", _trace, _interpret, is_compiling_ours)
