"""The operators on numbers, bools and enums, each of one known type."""

import operator
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import FALSE, Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.numbers import enums, integers, reals
from packed._jit.ops.numbers.division import divide
from packed._jit.types.base import Blend, each_case, unite
from packed._jit.types.invocables import call_numba
from packed._jit.types.members import is_flag, is_member
from packed._jit.types.wholes import Whole, is_whole, whole

SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_BITWISE = ("and", "or", "xor")
_DIVISIONS = ("truediv", "floordiv", "mod", "divmod")
_ON_FLOATS = ("add", "sub", "mul", "pow", *_DIVISIONS)
_INT_OR_FLOAT = unite((types.int64, types.float64))


def is_scalar(kind: Any) -> bool:
    return is_whole(kind) or isinstance(kind, types.Float)


def _lacking(name: str, *values: Value) -> Missing:
    names = " and ".join(str(types.unliteral(each.type)) for each in values)
    return Missing(TypeError, f"there is no __{name}__ for {names}")


def _whole_and_rounded(code: Code, value: Value) -> tuple[Whole, Any]:
    if value.type == _INT_OR_FLOAT:  # its integer is zero while it holds a float
        value, rounded = (
            code.part(value, value.type.name_of(k)) for k in (types.int64, types.float64)
        )
        return whole(code, value), rounded.ll
    return whole(code, value), reals.real(code, value)


def compare(code: Code, name: str, left: Value, right: Value) -> Value:
    symbol, are_real = SYMBOLS[name], [isinstance(v.type, types.Float) for v in (left, right)]
    if all(are_real) or (any(are_real) and code.options.mode.float32):
        kind = reals.real_kind(code, left.type, right.type)
        answer = reals.test(
            code, reals.real(code, left, kind), symbol, reals.real(code, right, kind)
        )
    elif are_real[0]:
        return compare(code, MIRRORS[name], right, left)
    elif are_real[1]:
        number, rounded = _whole_and_rounded(code, left)
        answer = reals.compare_whole(code, symbol, number, rounded, reals.real(code, right))
    else:
        answer = integers.compare(code, symbol, whole(code, left), whole(code, right))
    return Value(types.boolean, answer)


def _whole_power(code: Code, left: Value, right: Value) -> Value:
    builder, base, exponent = code.builder, whole(code, left), whole(code, right)
    if not exponent.is_signed:
        return integers.power(code, base, exponent)
    as_float = Value(reals.real_kind(code), reals.real(code, left))
    if exponent.literal is not None:
        return reals.power(code, as_float, right)
    if code.options.exact:
        sign = code.make(types.Optional(types.boolean), valid=exponent.negative)
        return each_case(
            code,
            sign,
            lambda case: (
                integers.power(code, base, exponent)
                if case.type == types.none
                else reals.power(code, as_float, right)
            ),
        )
    # The result stays an integer, so that it can be a size or an index.
    with code.unless(builder.not_(exponent.negative)):
        message = "zero cannot be raised to a negative power"
        code.require(code.compare(base.bits, "!=", 0), ZeroDivisionError, message)
        message = "an integer to a negative power is a float: write float(x) ** n"
        code.require(code.compare(base.magnitude(code), "==", 1), ValueError, message)
    return integers.power(code, base, exponent)


def _bitwise(code: Code, name: str, left: Value, right: Value) -> Value:
    if is_flag(left.type):
        return enums.combine_flag(code, name, left, right)
    if is_flag(right.type) and not isinstance(left.type, types.Boolean):
        # Python asks the flag first only if its class derives from the other's.
        def with_case(case: Value) -> Value:
            if is_member(case.type):
                return integers.combine(code, name, whole(code, case), whole(code, right))
            return enums.combine_flag(code, name, right, case)

        cases = enums.member_or_number(code, left) if is_member(left.type) else left
        return each_case(code, cases, with_case)
    result = integers.combine(code, name, whole(code, left), whole(code, right))
    if all(isinstance(each.type, types.Boolean) for each in (left, right)):
        return Value(types.boolean, code.compare(result.ll, "!=", 0))
    return result


def _as_numpy_has_it(code: Code, *values: Value) -> list[Value]:
    """NumPy's narrow unsigned integers give a u64 among themselves, as they do in Numba."""
    kinds = [value.type for value in values]
    if all(type(kind) is types.Integer and not kind.signed for kind in kinds):
        return [Value(types.uint64, code.cast(value, types.uint64)) for value in values]
    return list(values)


def binary(code: Code, name: str, left: Value, right: Value) -> Value:
    if name in SYMBOLS:
        return compare(code, name, left, right)
    left, right = _as_numpy_has_it(code, left, right)
    if name in _DIVISIONS:
        return divide(code, name, left, right)
    if not (is_whole(left.type) and is_whole(right.type)):
        if name not in _ON_FLOATS:
            raise _lacking(name, left, right)
        if name == "pow":
            return reals.power(code, left, right)
        kind = reals.real_kind(code, left.type, right.type)
        operands = reals.real(code, left, kind), reals.real(code, right, kind)
        return Value(kind, getattr(code.builder, f"f{name}")(*operands))
    if name == "pow":
        return _whole_power(code, left, right)
    if name in _BITWISE:
        return _bitwise(code, name, left, right)
    if name in ("lshift", "rshift"):
        (left,) = _as_numpy_has_it(code, left)
        return integers.shift(code, name, whole(code, left), whole(code, right))
    if name not in _ON_FLOATS:
        raise _lacking(name, left, right)
    return integers.combine(code, name, whole(code, left), whole(code, right))


def without_branching(code: Code, name: str, left: Value, right: Value) -> Value | None:
    """A blend with a float, if what it holds is of no matter. `total = 0` then costs nothing."""
    blend, other = (left, right) if isinstance(left.type, Blend) else (right, left)
    if not isinstance(blend.type, Blend) or not isinstance(other.type, types.Float):
        return None
    is_rough = code.options.mode.float32
    if name in SYMBOLS and blend.type == _INT_OR_FLOAT and not is_rough:
        return compare(code, name, left, right)
    if name not in (*_ON_FLOATS, *(SYMBOLS if is_rough else ())) or any(
        map(is_member, blend.type.cases)
    ):
        return None
    kind = reals.real_kind(code, *blend.type.cases)
    as_float = Value(kind, code.cast(blend, kind))
    return binary(code, name, *((as_float, other) if blend is left else (other, as_float)))


def unary(code: Code, name: str, value: Value) -> Value:
    """`name` is "neg", "pos", "invert", "abs", "int" or "float"."""
    if name == "float":
        kind = value.type if isinstance(value.type, types.Float) else reals.real_kind(code)
        return Value(kind, reals.real(code, value, kind))
    if isinstance(value.type, types.Float):
        if name == "int":
            return reals.to_integer(code, value.ll)
        if name == "neg":
            return Value(value.type, code.builder.fneg(value.ll))
        if name == "abs":
            return Value(value.type, reals.intrinsic(code, "fabs", value.ll))
        if name != "pos":
            raise _lacking(name, value)
        return value
    if name == "invert" and is_flag(value.type):
        return enums.invert_flag(code, value)
    number = whole(code, value)
    if name in ("neg", "invert"):
        return integers.combine(code, "sub", integers.literal(0 if name == "neg" else -1), number)
    if name == "abs":
        return integers.absolute(code, number)
    if name not in ("pos", "int"):
        raise _lacking(name, value)
    return integers.as_value(code, number)


def truth(code: Code, value: Value) -> Any:
    if isinstance(value.type, types.Float):
        return reals.test(code, value.ll, "!=", 0)
    return code.compare(whole(code, value).bits, "!=", 0)


def in_range(code: Code, steps: Value, number: Value) -> Value:
    """Numba would convert the number to the range's own type, and find 2.5 in `range(5)`."""
    if not is_scalar(number.type):
        return Value(types.boolean, FALSE)
    kind = steps.type.dtype
    if isinstance(number.type, types.Float):
        bits = reals.low_bits(code, number.ll)
    else:
        bits = whole(code, number).bits
    item = Value(kind, code.builder.trunc(bits, code.context.get_value_type(kind)))
    found = call_numba(code, operator.contains, steps, item).ll
    return Value(types.boolean, code.builder.and_(found, compare(code, "eq", item, number).ll))


def _family(kind: Any) -> Any:
    if is_member(kind):
        return kind.instance_class
    if isinstance(kind, types.Boolean):
        return bool
    return float if isinstance(kind, types.Float) else int


def identical(code: Code, left: Value, right: Value) -> Any:
    """`is`. Numbers have no identity here, so those of one class are the same if they are equal."""
    families = {_family(left.type), _family(right.type)}
    if code.options.exact and families in ({int}, {float}):
        raise Refusal("whether one number `is` another is an accident of the interpreter: use ==")
    if len(families) > 1 and families & {bool, float}:
        return FALSE
    same = compare(code, "eq", left, right).ll
    for member in (each for each in (left, right) if len(families) > 1 and is_member(each.type)):
        same = code.builder.and_(same, code.builder.not_(enums.is_named(code, member)))
    return same
