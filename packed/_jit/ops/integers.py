"""Operators on a u64 and a signed integer, where Numba's own differ from Python's."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types

from packed._jit.codegen.emit import FALSE, WORD, Code, Value
from packed._jit.types.invocables import call_numba
from packed._jit.types.leaves import as_number

COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
DIVISIONS = (operator.floordiv, operator.ifloordiv, operator.mod, operator.imod)


def compare_numbers(code: Code, function: Any, left: Value, right: Value) -> Value:
    """Numba compares a u64 with a signed integer as floats, which is wrong above 2**53."""
    numbers = as_number(code, left), as_number(code, right)
    if not all(isinstance(number.type, types.Integer) for number in numbers):
        return call_numba(code, function, *numbers)
    wide = [
        (code.builder.sext if n.type.signed else code.builder.zext)(n.ll, ir.IntType(128))
        for n in numbers
    ]
    return Value(types.boolean, code.compare(wide[0], COMPARISONS[function], wide[1]))


def divide_mixed(code: Code, name: str, left: Value, right: Value) -> Value:
    """Numba would take a u64 for a negative number, if it has its top bit set."""
    builder, signs, sizes = code.builder, [], []
    for number in (left, right):
        whole = code.cast(number, types.int64 if number.type.signed else types.uint64)
        signs.append(code.compare(whole, "<", 0) if number.type.signed else FALSE)
        sizes.append(builder.select(signs[-1], builder.neg(whole), whole))
    is_zero = code.compare(sizes[1], "==", 0)
    if code.options.error_model == "python":
        code.require(builder.not_(is_zero), ZeroDivisionError, "integer division by zero")
    divisor = builder.select(is_zero, WORD(1), sizes[1])
    quotient, rest = builder.udiv(sizes[0], divisor), builder.urem(sizes[0], divisor)
    negative = builder.xor(*signs)
    rounded = builder.and_(negative, code.compare(rest, "!=", 0))
    if name == "mod":
        size = builder.select(rounded, builder.sub(divisor, rest), rest)
        negative = signs[1]
    else:
        size = builder.add(quotient, builder.zext(rounded, WORD))
    result = builder.select(negative, builder.neg(size), size)
    return Value(types.int64, builder.select(is_zero, WORD(0), result))
