"""Which operations on numbers, bools and enums are ours: all but those known to be right in Numba.

Those are left alone because Numba's passes know them, in reductions and in the sizes of arrays.
"""

import operator
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Options, Value
from packed._jit.codegen.errors import Refusal
from packed._jit.codegen.modes import Mode
from packed._jit.ops.builtin_numbers import NUMBER_FUNCTIONS
from packed._jit.ops.formatting import formatted
from packed._jit.ops.numbers.arithmetic import SYMBOLS, is_scalar
from packed._jit.ops.numbers.conversions import plain
from packed._jit.ops.numbers.reals import EXACT_LIMIT
from packed._jit.ops.operators import COMPARISONS, operator_name
from packed._jit.ops.primitives import OPERATIONS, applies
from packed._jit.ops.times import Time
from packed._jit.types.base import alternatives
from packed._jit.types.invocables import Operation
from packed._jit.types.text import Text

_IDENTITY = (operator.is_, operator.is_not)
_EQUALITY = (operator.eq, operator.ne, *_IDENTITY)
_TESTS = (bool, operator.truth, operator.not_)
_NOT_ON_NUMBERS = (operator.getitem, operator.setitem, operator.delitem, len, reversed)


def is_numeric(kind: Any) -> bool:
    """Whether a value of this type is a number, a bool or an enum, if it is not None."""
    cases = [case for case in alternatives(kind) if case != types.none]
    return bool(cases) and all(is_scalar(c) or isinstance(c, types.EnumMember) for c in cases)


def _has(kinds: tuple[Any, ...], cls: type) -> bool:
    return any(isinstance(kind, cls) for kind in kinds)


def _is_right_in_numba(function: Any, args: tuple[Any, ...], mode: Mode) -> bool:
    kinds = set(map(types.unliteral, args))
    if function in _IDENTITY:
        return types.none in kinds
    if kinds == {types.boolean}:
        return function in _TESTS or operator_name(function) in ("and", "or", "xor", *SYMBOLS)
    name = operator_name(function)
    if not all(type(kind) in (types.Integer, types.Float) for kind in kinds):
        return False
    if types.float32 in kinds and len(kinds) > 1 and mode.float32:
        return False
    has_float = any(isinstance(kind, types.Float) for kind in kinds)
    if name in SYMBOLS:
        small = [k for k in args if abs(getattr(k, "literal_value", 2**64)) <= EXACT_LIMIT]
        return len(kinds) == 1 or (has_float and bool(small))
    if name in ("add", "sub", "mul", "neg"):
        return has_float or not (mode.exact or types.uint64 in kinds)
    return name in ("and", "or", "xor") and not has_float and types.uint64 not in kinds


def _searches_numbers(values: Any, wanted: Any, mode: Mode) -> bool:
    if isinstance(values, types.Tuple) and any(map(is_numeric, values)):
        return True
    if isinstance(values, types.BaseTuple):
        return any(_compares(operator.eq, (item, wanted), mode) for item in values)
    if isinstance(values, types.List | types.ListType):
        return _is_ours(operator.eq, (values.dtype, wanted), mode)
    if isinstance(values, types.Set):  # by a search, since hashing would convert it first
        return (
            is_numeric(wanted)
            and any(isinstance(k, types.Float) for k in alternatives(wanted))
            and (is_numeric(values.dtype) and types.unliteral(wanted) != values.dtype)
        )
    if isinstance(values, types.RangeType):
        return is_numeric(wanted) and types.unliteral(wanted) != values.dtype
    return is_numeric(values)


def _compares(function: Any, pair: tuple[Any, ...], mode: Mode) -> bool:
    return applies(function, pair) or _is_ours(function, pair, mode)


def _is_ours(function: Any, args: tuple[Any, ...], mode: Mode) -> bool:
    if function is min or function is max:
        cases = tuple(case for arg in args for case in alternatives(arg))
        if len(args) > 1 and (_has(cases, Text) or _has(cases, Time)):
            return True
    if function is operator.contains:
        return _searches_numbers(args[0], args[1], mode)
    if function in COMPARISONS and all(isinstance(arg, types.BaseTuple) for arg in args):
        return any(_compares(function, pair, mode) for pair in zip(*args, strict=False))
    if not any(map(is_numeric, args)):
        return False
    if function in _EQUALITY and _has(args, types.Optional) and not _has(args, types.Array):
        return function not in _IDENTITY or types.none not in args
    if not all(is_numeric(arg) or arg == types.none for arg in args):
        return False
    return not _is_right_in_numba(function, args, mode)


def _as_text(code: Code, number: Value) -> Value:
    return formatted(code, number, code.constant("s"), code.constant(""))


def operation_for(function: Any, args: tuple[Any, ...], options: Options) -> Operation | None:
    if function is str and len(args) == 1 and is_numeric(args[0]) and plain(args[0]) != args[0]:
        return Operation(_as_text)
    entry = NUMBER_FUNCTIONS.get(function) or OPERATIONS.get(function)
    if entry is None or function in _NOT_ON_NUMBERS:
        return None
    if function in _EQUALITY and _has(args, types.NumberClass) and _has(args, types.Function):
        raise Refusal("the type of a number cannot be compared here: use isinstance()")
    if options.exact_floats and _has(args, types.Complex):
        raise Refusal(
            "compiled complex numbers can differ from Python's: pass exact=False, "
            "or use a record of two floats"
        )
    return Operation(entry[0], *entry[1]) if _is_ours(function, args, options.mode) else None
