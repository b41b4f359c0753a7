"""NumPy's ufuncs on single numbers. Outside its domain one gives NaN, as in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from packed._compiler import ir
from packed._compiler.infer import Context, Value, boolean, rule, ty
from packed._compiler.ops.arrays.numpy_scalars import as_operand, from_float
from packed._compiler.ops.numbers.floats import as_float, compute, is_finite, negative

Number = ty.Float | ty.Single | ty.Int
Formula = Callable[..., ir.Atom]


def _from_libm(name: str) -> Formula:
    return lambda c, *operands: c.math(name, *operands, flags=c.options.fastmath)


def _instruction(opcode: str) -> Formula:
    return lambda c, x, y: compute(c, opcode, x, y)


def _scaled(factor: float) -> Formula:
    return lambda c, x: c.binary("fmul", x, ir.Literal(x.kind, factor))


def _extreme(predicate: str) -> Formula:
    return lambda c, x, y: c.select(
        c.any_of(c.compare(predicate, x, y), c.compare("uno", x, x)), x, y
    )


def _sign(c: Context, x: ir.Atom) -> ir.Atom:
    unit, zero = c.math("copysign", ir.Literal(x.kind, 1.0), x), ir.Literal(x.kind, 0.0)
    return c.select(c.compare("one", x, zero), unit, c.binary("fadd", x, zero))


_LIBM = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "fabs", "hypot"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "copysign", "rint"),
)
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
# These make floats of ints.
_FORMULAS: dict[str, Formula] = {
    **{name: _from_libm(name) for name in _LIBM},
    **{f"arc{name}": _from_libm(f"a{name}") for name in _INVERSES},
    **dict.fromkeys(("degrees", "rad2deg"), _scaled(180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), _scaled(math.pi / 180)),
    "divide": _instruction("fdiv"),
    "isnan": lambda c, x: c.compare("uno", x, x),
    "isinf": lambda c, x: c.compare("oeq", c.math("fabs", x), math.inf),
    "isfinite": is_finite,
}
# Each of these has a formula for floats, and perhaps a function that is compiled for ints.
_BY_TYPE: dict[str, tuple[Formula, object]] = {
    **{name: (_from_libm(name), None) for name in ("floor", "ceil", "trunc", "fmod")},
    "power": (_from_libm("pow"), None),
    "absolute": (_from_libm("fabs"), abs),
    "negative": (negative, operator.neg),
    "add": (_instruction("fadd"), operator.add),
    "subtract": (_instruction("fsub"), operator.sub),
    "multiply": (_instruction("fmul"), operator.mul),
    "minimum": (_extreme("olt"), min),
    "maximum": (_extreme("ogt"), max),
    "sign": (_sign, None),
}


@rule.for_each([vars(np)[name] for name in (*_FORMULAS, *_BY_TYPE)], Number, ...)
def on_numbers(ufunc: np.ufunc, c: Context, *given: Value) -> Value | None:
    name = ufunc.__name__
    if len(given) != ufunc.nin or not isinstance(given[-1].type, Number):
        return None
    formula, for_ints = _BY_TYPE.get(name) or (_FORMULAS[name], None)
    if name in _BY_TYPE and all(isinstance(each.type, ty.Int) for each in given):
        return None if for_ints is None else c.apply(for_ints, *given)
    operands = [as_operand(c, each) for each in given]
    types = [each.type for each in operands]
    width = ty.F32_FIELD if ty.F32_FIELD in types and ty.F64_FIELD not in types else ty.F64_FIELD
    result = formula(c, *(as_float(c, each, width).atom for each in operands))
    return from_float(c, boolean(result) if result.kind == "i1" else Value(width, result))


rule(np.square, Number)(lambda c, x: c.apply(np.multiply, x, x))
rule(np.sign, ty.Int)(lambda c, x: c.apply(max, -1, c.apply(min, x, 1)))
rule(np.clip, Number, Number, Number)(
    lambda c, x, low, high: c.apply(np.minimum, c.apply(np.maximum, x, low), high)
)
