"""Floats: powers, exact comparison with integers, and conversion to them."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from packed._jit.codegen.emit import WORD, Code, Value
from packed._jit.types.weak_floats import WEAK, widest
from packed._jit.types.wholes import Whole, is_whole, require_room, whole

DOUBLE = ir.DoubleType()
EXACT_LIMIT = 2**53  # every integer up to this is a float
_MOST_MULTIPLIED = 64


def real_kind(code: Code, *kinds: Any) -> Any:
    """The type of float in which numbers of these types meet."""
    floats = [kind for kind in kinds if isinstance(kind, types.Float)]
    if code.options.mode.float32:
        return widest([*floats, WEAK])
    # As in Numba, only NumPy's narrow integers leave a float32 as it is.
    is_narrow = all(kind in floats or getattr(kind, "bitwidth", 64) <= 16 for kind in kinds)
    return widest(floats) if floats and is_narrow else types.float64


def real(code: Code, value: Value, kind: Any = types.float64) -> Any:
    if is_whole(value.type):
        return whole(code, value).rounded(code, code.context.get_value_type(kind))
    return code.cast(value, kind)


def intrinsic(code: Code, name: str, *args: Any) -> Any:
    kind = args[0].type
    signature = ir.FunctionType(kind, [kind] * len(args))
    function = code.builder.module.declare_intrinsic(f"llvm.{name}", [kind], signature)
    return code.builder.call(function, args)


def test(code: Code, number: Any, symbol: str, other: Any) -> Any:
    """As in Python, only `!=` holds of a NaN."""
    other = number.type(other) if isinstance(other, int | float) else other
    compare = code.builder.fcmp_unordered if symbol == "!=" else code.builder.fcmp_ordered
    return compare(symbol, number, other)


def is_finite(code: Code, number: Any) -> Any:
    return test(code, intrinsic(code, "fabs", number), "<", math.inf)


def is_exact(code: Code, number: Whole) -> Any:
    """Whether an integer is small enough to be a float too. LLVM knows it of a narrow field."""
    if number.is_large:
        return code.builder.icmp_unsigned("<=", number.magnitude(code), WORD(EXACT_LIMIT))
    shifted = code.builder.add(number.bits, WORD(EXACT_LIMIT))
    return code.builder.icmp_unsigned("<=", shifted, WORD(2 * EXACT_LIMIT))


def compare_whole(code: Code, symbol: str, number: Whole, rounded: Any, other: Any) -> Any:
    """Compares an integer with a float. If they tie once it is `rounded`, what it lost decides."""
    builder = code.builder
    plain = test(code, rounded, symbol, other)
    if code.options.fastmath:
        return plain
    low = builder.and_(number.bits, WORD(0x7FF))
    high = number._replace(bits=builder.xor(number.bits, low)).rounded(code, DOUBLE)
    lost = builder.fadd(builder.fsub(high, rounded), builder.sitofp(low, DOUBLE))
    is_tied = builder.and_(builder.not_(is_exact(code, number)), test(code, rounded, "==", other))
    return builder.select(is_tied, test(code, lost, symbol, 0), plain)


def low_bits(code: Code, number: Any) -> Any:
    """Those of the whole part, if an i64 or a u64 could hold that; otherwise any."""
    builder = code.builder
    wrapped = builder.fsub(number, number.type(2.0**64))
    number = builder.select(test(code, number, ">=", 2.0**63), wrapped, number)
    # Out of range the result is poison, which could take an index past its check.
    frozen = ir.Instruction(builder.block, WORD, "freeze", [builder.fptosi(number, WORD)])
    builder.block.instructions.append(frozen)
    builder.position_at_end(builder.block)
    return frozen


def to_integer(code: Code, number: Any) -> Value:
    if not code.options.checked:
        return Value(types.int64, low_bits(code, number))
    code.require(test(code, number, "==", number), ValueError, "cannot convert NaN to integer")
    inside = test(code, number, ">=", -(2.0**63)), test(code, number, "<", 2.0**63)
    require_room(code, code.builder.and_(*inside))
    if code.options.fastmath:  # LLVM may have dropped the test for a NaN
        return Value(types.int64, low_bits(code, number))
    return Value(types.int64, code.builder.fptosi(number, WORD))


def library_power(code: Code, base: Any, exponent: Any) -> Any:
    """LLVM turns some powers into other operations, which may round the other way."""
    if not code.options.exact_floats or base.type != DOUBLE:
        return intrinsic(code, "pow", base, exponent)
    kind = ir.FunctionType(DOUBLE, [DOUBLE, DOUBLE])
    function = cgutils.get_or_insert_function(code.builder.module, kind, "pow")
    function.attributes.add("nobuiltin")
    return code.builder.call(function, [base, exponent])


def require_domain(code: Code, result: Any, args: list[Any], overflows: Any) -> None:
    """Raises where `math` does: for a NaN or an infinity that did not come from an argument."""
    builder = code.builder
    with code.unless(is_finite(code, result)):
        is_number = test(code, result, "==", result)
        excuses = [
            builder.select(is_number, builder.not_(is_finite(code, x)), test(code, x, "!=", x))
            for x in args
        ]
        excused = excuses[0] if len(args) == 1 else builder.or_(*excuses)
        is_range = builder.and_(is_number, overflows)
        code.require(builder.or_(excused, is_range), ValueError, "math domain error")
        code.require(excused, OverflowError, "math range error")


def _multiplied(code: Code, base: Any, count: int) -> Any:
    if count < 2:
        return base if count else base.type(1)
    half = _multiplied(code, code.builder.fmul(base, base), count // 2)
    return code.builder.fmul(half, base) if count % 2 else half


def power(code: Code, left: Value, right: Value) -> Value:
    builder, by_whole = code.builder, is_whole(right.type)
    kind = real_kind(code, left.type) if by_whole else real_kind(code, left.type, right.type)
    base, exponent = real(code, left, kind), real(code, right, kind)
    count = whole(code, right).literal if by_whole else None
    if code.options.error_model == "python" and (count is None or count < 0):
        is_negative = builder.and_(test(code, exponent, "<", 0), is_finite(code, exponent))
        is_pole = builder.and_(test(code, base, "==", 0), is_negative)
        message = "zero cannot be raised to a negative power"
        code.require(builder.not_(is_pole), ZeroDivisionError, message)
    if count is not None and abs(count) <= _MOST_MULTIPLIED and not code.options.exact_floats:
        product = _multiplied(code, base, abs(count))
        return Value(kind, builder.fdiv(base.type(1), product) if count < 0 else product)
    result = library_power(code, base, exponent)
    if code.options.exact_floats:
        require_domain(code, result, [base, exponent], test(code, base, "!=", 0))
    return Value(kind, result)


def call_python(code: Code, function: Any, *args: Value) -> Any:
    """The float that one of Python's own functions gives; infinity if it raises. This is slow."""
    if code.dry:
        return DOUBLE(0)
    builder, python = code.builder, code.context.get_python_api(code.builder)
    result, state = code.variable(DOUBLE(math.inf)), python.gil_ensure()
    callee = python.unserialize(python.serialize_object(function))
    objects = [python.from_native_value(arg.type, arg.ll) for arg in args]
    answer = python.call_function_objargs(callee, objects)
    with builder.if_else(cgutils.is_null(builder, answer)) as (raised, returned):
        with raised:
            python.err_clear()
        with returned:
            builder.store(python.float_as_double(answer), result)
    for each in (answer, callee, *objects):
        python.decref(each)
    python.gil_release(state)
    return builder.load(result)
