"""From bytecode to Numba's IR, with the instructions that Numba does not read.

Each of those becomes a call to a plain function, so that an `objmode` block can still run it.
expansion.py replaces the calls elsewhere. No source text is needed.
"""

import dis
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.core import ir

from packed._jit.numba_compat import add_opcode, bytecode, interpreter
from packed._jit.ops import recipes
from packed._jit.ops.formatting import format_value
from packed._jit.ops.steps import is_sequence, refuse
from packed._jit.passes import live_globals, try_reading

_CONVERSIONS = ("", "s", "r", "a")
_HAS_SPEC = 4
_BUILT_IN_TEST = ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE"]
_IMPORT = "`import` cannot be compiled: move it to the top of the module"
_GLOBAL = "compiled code cannot assign a global: return the value, or keep it in a record's field"
_MAPPING = "`match` on a mapping cannot be compiled: use `in` and indexing"
# The number of results of each instruction that is refused, and why.
_REFUSED = {
    "IMPORT_NAME": (1, _IMPORT),
    "IMPORT_FROM": (1, _IMPORT),
    "STORE_GLOBAL": (0, _GLOBAL),
    "DELETE_GLOBAL": (0, _GLOBAL),
    "MATCH_MAPPING": (1, _MAPPING),
    "MATCH_KEYS": (1, _MAPPING),
    "LOAD_BUILD_CLASS": (1, "a class cannot be defined in compiled code: move it to the module"),
    "DICT_MERGE": (0, "`**` in a call cannot be compiled: name each argument"),
    "UNPACK_EX": (0, "a starred target cannot be compiled: use indexing and slices"),
}
_reading: list[None] = []


def match_class(subject: Any, cls: type, count: int, names: tuple[str, ...]) -> Any:
    """Stands for a class pattern until patterns.py rewrites it."""
    raise TypeError("`match` on a class cannot run in an objmode block")


def _is_reading() -> bool:
    return bool(_reading)


def _add_call(name: str, operands: Callable[[Any, Any], tuple[Any, ...]]) -> None:
    """`operands(state, instruction)` gives a function and its arguments: the names of registers,
    or lists that each hold a constant."""

    def trace(runner: Any, state: Any, instruction: Any) -> None:
        function, *args = operands(state, instruction)
        result = state.make_temp()
        state.append(instruction, function=function, args=args, res=result)
        for _ in range(_stack_use(instruction)[1] if name in _REFUSED else 1):
            state.push(result)

    def interpret(reader: Any, instruction: Any, function: Any, args: Any, res: str) -> None:
        def variable(number: int, value: Any) -> Any:
            return reader.store(value, f"$operand{instruction.offset}_{number}")

        variables = [
            reader.get(each) if isinstance(each, str) else variable(n, ir.Const(*each, reader.loc))
            for n, each in enumerate(args, 1)
        ]
        callee = variable(0, ir.Global("function", function, reader.loc))
        reader.store(ir.Expr.call(callee, variables, (), reader.loc), res)

    add_opcode(name, trace, interpret, _is_reading)


def _stack_use(instruction: Any) -> tuple[int, int]:
    """How many values a refused instruction pops and pushes."""
    effect = dis.stack_effect(instruction.opcode, instruction.arg)
    pushes = effect + 1 if instruction.opname == "UNPACK_EX" else _REFUSED[instruction.opname][0]
    return pushes - effect, pushes


def _refused(state: Any, instruction: Any) -> tuple[Any, ...]:
    for _ in range(_stack_use(instruction)[0]):
        state.pop()
    return refuse, [_REFUSED[instruction.opname][1]]


def _formatted(state: Any, conversion: int, has_spec: bool) -> tuple[Any, ...]:
    spec = state.pop() if has_spec else [""]
    return format_value, state.pop(), [_CONVERSIONS[conversion]], spec


def _matched(state: Any, instruction: Any) -> tuple[Any, ...]:
    names, cls, subject = state.pop(), state.pop(), state.pop()
    return match_class, subject, cls, [instruction.arg], names


def _declare_cell(reader: Any, instruction: Any) -> None:
    """A closure may be made before a variable that it shares has been assigned."""
    code = reader.func_id.code
    names = list(dict.fromkeys(code.co_varnames + code.co_cellvars))
    reader.current_scope.get_or_define(names[instruction.arg], reader.loc)


def _trace_set_add(runner: Any, state: Any, instruction: Any) -> None:
    """Numba takes the set from the top of the stack, where a comprehension has its iterator."""
    value, temps = state.pop(), {"addvar": state.make_temp(), "res": state.make_temp()}
    state.append(instruction, value=value, target=state.peek(instruction.arg), **temps)


def install() -> None:
    add_opcode("SET_ADD", _trace_set_add, interpreter.Interpreter.op_SET_ADD, _is_reading)
    add_opcode("MAKE_CELL", lambda _, state, each: state.append(each), _declare_cell, _is_reading)
    for name in _REFUSED:
        _add_call(name, _refused)
    _add_call("FORMAT_VALUE", lambda state, i: _formatted(state, i.arg & 3, i.arg & _HAS_SPEC))
    _add_call("FORMAT_SIMPLE", lambda state, _: _formatted(state, 0, False))
    _add_call("FORMAT_WITH_SPEC", lambda state, _: _formatted(state, 0, True))
    _add_call("CONVERT_VALUE", lambda state, i: _formatted(state, i.arg, False))
    _add_call("MATCH_CLASS", _matched)
    _add_call("MATCH_SEQUENCE", lambda state, _: (is_sequence, state.get_tos()))
    _add_call("GET_LEN", lambda state, _: (len, state.get_tos()))
    _add_call("YIELD_FROM", lambda state, _: (recipes.yield_from, state.pop()))


def _change(instructions: list[Any], name: str) -> None:
    for instruction in instructions:
        instruction.opname, instruction.opcode = name, dis.opmap.get(name, dis.opmap["NOP"])


def _simplify(code: Any) -> None:
    """Undoes two idioms of CPython's compiler that take several instructions."""
    instructions = [each for each in code if each.opname not in ("CACHE", "EXTENDED_ARG")]
    names = [each.opname for each in instructions]
    for at, name in enumerate(names):
        # From 3.14, `any(generator)` and its like are written twice, the first time as a loop.
        if name == "LOAD_GLOBAL" and names[at + 1 : at + 5] == _BUILT_IN_TEST:
            if code.co_names[instructions[at].arg >> 1] in ("all", "any", "list", "set", "tuple"):
                _change(instructions[at + 1 : at + 4], "NOP")
                _change([instructions[at + 4]], "JUMP_FORWARD")
        elif name == "SEND" and names[at + 1] == "YIELD_VALUE":
            start = at - 2
            end = names.index("JUMP_BACKWARD_NO_INTERRUPT", at)
            end += names[end + 1] == "END_SEND"
            _change(instructions[start : end + 1], "NOP")
            _change([instructions[start]], "YIELD_FROM")
    throws = {each.offset for each in instructions if each.opname == "CLEANUP_THROW"}
    code.exception_entries = tuple(e for e in code.exception_entries if e.target not in throws)


def read(identity: Any) -> Any:
    """The IR of the function that a Numba `FunctionIdentity` names."""
    code = bytecode.ByteCode(identity)
    _simplify(code)
    _reading.append(None)
    try:
        func_ir = try_reading.interpret(identity, code)
    finally:
        _reading.pop()
    live_globals.replace(func_ir)
    return func_ir


def read_function(function: FunctionType) -> Any:
    return read(bytecode.FunctionIdentity.from_function(function))
