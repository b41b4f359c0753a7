"""Raises if integer arithmetic would give another answer in NumPy than in Python.

Each check first makes a quick test that is sufficient, and works with Python's integers only where
that fails. None of them writes anything.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from packed._columns.checked.integer_ranges import (
    DType,
    Values,
    described,
    is_integer,
    is_within,
    limits,
    magnitude,
    native,
    root,
    vectors,
)
from packed._core import all_within, any_overflows, exact_dot, exact_sum, multiply_into

_HUGE = 1 << 65  # stands for any greater magnitude, so that a long product stays cheap
_NATIVE = frozenset(map(np.dtype, np.typecodes["AllInteger"]))
_CHUNK = 1 << 14


def _capped(number: int) -> int:
    return max(-_HUGE, min(number, _HUGE))


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("integers have no negative powers here: use astype(float)")
    return _capped(base ** min(exponent, 66 + exponent % 2))


def _reciprocal(number: int) -> int:
    if 1 % number:
        raise TypeError(f"the reciprocal of {number} is not a whole number: use astype(float)")
    return 1 // number


# The ufuncs that can go wrong on integers, each with a function that has the true result's range.
EXACT: dict[np.ufunc, Callable[..., int]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: lambda a, b: _capped(a * b),
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda a: a * a,
    np.power: _power,
    np.left_shift: lambda a, b: _capped(a << min(b, 66)),
    np.right_shift: operator.rshift,
    np.floor_divide: operator.floordiv,
    np.divmod: operator.floordiv,
    np.remainder: operator.mod,
    np.fmod: lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    np.reciprocal: _reciprocal,
    np.gcd: math.gcd,
    np.lcm: lambda a, b: _capped(math.lcm(a, b)),
}
_SIGNS: dict[np.ufunc, str] = {np.add: "+", np.subtract: "-", np.multiply: "*"}
_COMPARISONS = frozenset(
    (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
)
_IN_FLOATS = frozenset((*_SIGNS, np.divide, *_COMPARISONS))
_DOUBLE = np.dtype(float)


def overflow(what: str, dtype: DType) -> OverflowError:
    wider = "float" if dtype.itemsize == 8 else '"int64"'
    return OverflowError(f"{what} does not fit {described(dtype)}: use astype({wider}) first")


@functools.lru_cache(256)
def _operand_range(sign: str, number: int, is_left: bool, dtype: DType) -> tuple[int, int]:
    """What the other operand may be, where one is a single number."""
    least, most = limits(dtype)
    if sign == "+":
        low, high = least - number, most - number
    elif sign == "-":
        low, high = (number - most, number - least) if is_left else (least + number, most + number)
    else:
        low, high = (least, most) if number >= 0 else (most, least)
        low, high = -(-low // (number or 1)), high // (number or 1)
    return max(low, least), min(high, most)


def is_plainly_safe(ufunc: np.ufunc, a: Any, b: object) -> bool:
    """The usual case, quickly: a vector beside a like one or an `int`, and nothing wraps."""
    sign = _SIGNS.get(ufunc)
    if not (sign and _is_native_vector(a)):
        return False
    if type(b) is int:
        low, high = _operand_range(sign, b, False, a.dtype)
        return low <= high and all_within(a, low, high)
    return _is_like(b, a) and not any_overflows(a, sign, b)


def _is_native_vector(values: Any) -> bool:
    return type(values) is np.ndarray and values.ndim == 1 and values.dtype in _NATIVE


def _is_like(values: Any, vector: Any) -> bool:
    is_array = type(values) is np.ndarray
    return is_array and values.dtype == vector.dtype and values.shape == vector.shape


def plain_product(a: Any, b: object) -> Values | None:
    """The product of two like vectors, checked as it is made. None if it is not so, or wraps."""
    if not (_is_native_vector(a) and _is_like(b, a)):
        return None
    product = np.empty(len(a), a.dtype)
    return product if multiply_into(product, a, b) else None


def needs_no_check(ufunc: np.ufunc, a: object, b: object) -> bool:
    """Whether it compares integers, or works in `float64`."""
    if ufunc not in _IN_FLOATS or type(a) is not np.ndarray or (kind := a.dtype.kind) not in "iuf":
        return False
    if type(b) is np.ndarray:
        return b.dtype.kind in "iuf" and _DOUBLE in (a.dtype, b.dtype)
    return kind != "f" and (type(b) is float or (type(b) is int and ufunc in _COMPARISONS))


def surely_fits(ufunc: np.ufunc, operands: Sequence[Values], dtype: DType) -> bool:
    a, b = operands[0], operands[-1]
    if sign := _SIGNS.get(ufunc):
        if a.ndim and b.ndim:
            return not any(any_overflows(x, sign, y) for x, y in vectors(dtype, a, b))
        number, other = (b, a) if a.ndim else (a, b)
        return is_within(other, *_operand_range(sign, number.item(), not a.ndim, dtype))
    least, most = limits(dtype)
    if ufunc is np.negative:
        return is_within(a, -most, -least)
    if ufunc is np.absolute or ufunc is np.gcd:
        return all(is_within(each, -most, most) for each in operands)
    if ufunc is np.square or ufunc is np.lcm:
        return all(is_within(each, -math.isqrt(most), math.isqrt(most)) for each in operands)
    if ufunc is np.reciprocal:
        return False
    if ufunc not in (np.power, np.left_shift, np.right_shift):  # a division
        return is_within(b, 1, most) or (bool(b.all()) and is_within(a, -most, most))
    if not is_within(b, 0, most):
        return False
    greatest = 0 if ufunc is np.right_shift else int(b.max(initial=0))
    if ufunc is np.power:
        return greatest < 2 or is_within(a, -root(most, greatest), root(most, greatest))
    return is_within(a, -(-least >> greatest), most >> greatest)


def check_elementwise(
    ufunc: np.ufunc, operands: Sequence[Values], dtype: DType, where: object = True
) -> None:
    """Raises if any result of an elementwise call would wrap.

    For a ufunc of `EXACT` that is to compute in `dtype`, which holds the operands.
    """
    if surely_fits(ufunc, operands, dtype):
        return
    least, most = limits(dtype)
    arrays = np.broadcast_arrays(np.asarray(where, bool), *operands)
    chosen, *columns = (array.reshape(-1) for array in arrays)
    for start in range(0, len(chosen), _CHUNK):
        indices = np.flatnonzero(chosen[start : start + _CHUNK]) + start
        parts = [column[indices] for column in columns]
        if surely_fits(ufunc, parts, dtype):
            continue
        for index, *numbers in zip(indices.tolist(), *(p.tolist() for p in parts), strict=True):
            if not least <= EXACT[ufunc](*numbers) <= most:
                place = f", at index {index}," if arrays[0].ndim == 1 else ""
                raise overflow(f"{ufunc.__name__}({', '.join(map(str, numbers))}){place}", dtype)


def total(values: Values) -> int:
    """The sum of integers of 64 bits."""
    sums = (exact_sum(run) for (run,) in vectors(native(values.dtype), values))
    return sum((high << 64) + low for high, low in sums)


def require_range(exact: object, dtype: DType, what: str) -> None:
    least, most = limits(dtype)
    values = np.asarray(exact, None if isinstance(exact, np.ndarray) else object)
    if values.size and not least <= int(values.min()) <= int(values.max()) <= most:
        raise overflow(what, dtype)


def in_python(ufunc: np.ufunc) -> np.ufunc:
    """A ufunc of Python integers that has the range of the true result."""
    if ufunc is np.add or ufunc is np.subtract:
        return ufunc
    identity = {} if ufunc.identity is None else {"identity": ufunc.identity}
    made: np.ufunc = np.frompyfunc(EXACT[ufunc], ufunc.nin, 1, **identity)
    return made


def check_reduction(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], dtype: DType, options: Mapping[str, Any]
) -> None:
    """Raises if `reduce`, `accumulate` or `reduceat` of a ufunc of `EXACT` would wrap."""
    values, (least, most) = inputs[0], limits(dtype)
    kept = {name: options[name] for name in ("axis", "where", "initial") if name in options}
    if kept.get("initial") is not None:
        kept["initial"] = int(kept["initial"])
    elif not values.size:
        return
    elif ufunc is np.add:
        axis = options.get("axis", 0)
        terms = values.shape[axis] if type(axis) is int and axis < values.ndim else values.size
        if is_within(values, -(-least // terms), most // terms):
            return
    elif ufunc is np.multiply and is_within(values, -1, 1):
        return
    if kept.get("where", True) is not True and ufunc.identity is not None:
        kept.setdefault("initial", ufunc.identity)
    if ufunc is np.multiply:
        with np.errstate(all="ignore"):  # NaN is zero times a huge number
            estimate = getattr(ufunc, method)(*inputs, **kept, dtype=float)
        if not ((estimate > most * 0.99) | (estimate < least * 0.99)).any():
            return
    is_small = ufunc is np.add and "initial" not in kept and values.size * magnitude(values) < 2**63
    wide = values.astype(np.int64 if is_small else object)
    exact = getattr(in_python(ufunc), method)(wide, *inputs[1:], **kept)
    require_range(exact, dtype, f"the result of {ufunc.__name__}.{method}")


def check_at(ufunc: np.ufunc, target: Values, indices: Any, operands: Sequence[Values]) -> None:
    """Raises if `ufunc.at` of `EXACT` would wrap. An element may be chosen many times."""
    least, most = limits(target.dtype)
    # To scan some values in a row takes less time than to gather one.
    is_long = (
        isinstance(indices, np.ndarray) and indices.size * 8 > target.size and target.ndim == 1
    )
    touched = target if is_long else np.asarray(target[indices])
    repeats = indices.size if is_long else touched.size
    is_small = False
    if ufunc is np.add or ufunc is np.subtract:
        # Half of the type's range for the elements, and half for all that is added to one.
        step = most // 2 // max(repeats, 1)
        reach = (least // 2, most // 2)
        is_up = least < 0 or ufunc is np.add
        if (
            is_up
            and is_within(operands[0], -step if least else 0, step)
            and is_within(touched, *reach)
        ):
            return
        ends = [repeats * int(end(initial=0)) for end in (operands[0].min, operands[0].max)]
        low, high = ends if ufunc is np.add else (-ends[1], -ends[0])
        if is_within(touched, least - low, most - high):
            return
        is_small = magnitude(target) + max(-low, high) < 2**63
    wide, *others = (each.astype(np.int64 if is_small else object) for each in (target, *operands))
    in_python(ufunc).at(wide, indices, *others)
    require_range(wide, target.dtype, f"the result of {ufunc.__name__}.at")


def _are_narrow_vectors(a: object, b: object) -> bool:
    """Whether they are alike, and so narrow that the sum of their products fits 64 bits."""
    if not (type(a) is np.ndarray and type(b) is np.ndarray and a.dtype == b.dtype):
        return False
    return (
        a.dtype in _NATIVE and a.itemsize <= 2 and a.shape == b.shape == (min(a.size, 2**31 - 1),)
    )


def sum_of_products(
    name: str, function: Callable[..., Any], factors: Sequence[object], subtracts: bool = False
) -> Any:
    """Calls a function such as `dot`, in whose result each term is one value from each factor."""
    if name in ("dot", "inner", "vdot") and _are_narrow_vectors(*factors):
        first: Any = factors[0]
        exact = exact_dot(*factors)
        require_range(exact, first.dtype, f"the result of {name}")
        return first.dtype.type(exact)
    result = function(*factors)
    dtype = np.asarray(result).dtype
    if not is_integer(dtype):
        return result
    arrays = [np.asarray(factor) for factor in factors]
    sizes = [array.size for array in arrays]
    terms = max(math.prod(sizes) if name == "einsum" else min(sizes), 1)
    most = 0 if subtracts and dtype.kind == "u" else limits(dtype)[1]
    bound = root(most // terms, len(arrays))
    if all(is_within(array, -bound, bound) for array in arrays):
        return result
    if (greatest := terms * math.prod(map(magnitude, arrays))) > most:
        wide = [array.astype(np.int64 if greatest < 2**63 else object) for array in arrays]
        require_range(function(*wide), dtype, f"the result of {name}")
    return result


def rounded(values: Values, decimals: int) -> Values:
    """Rounds integers exactly to a multiple of ten or more, which NumPy does in floats."""
    least, most = limits(values.dtype)
    step = 10**-decimals
    if is_within(values, least and max(least, -(2**48)) + step, min(most, 2**48) - step):
        return values.round(decimals)
    exact = np.frompyfunc(lambda number: round(number, decimals), 1, 1)(values)
    require_range(exact, values.dtype, "the rounded value")
    return np.asarray(exact, values.dtype)
