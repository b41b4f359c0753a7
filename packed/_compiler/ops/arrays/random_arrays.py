"""`numpy.random`. NumPy makes each draw, whose type is guessed from one by a spare generator."""

from __future__ import annotations

from functools import partial
from types import FunctionType

from numpy.random import PCG64, Generator, RandomState, default_rng

from packed._compiler.infer import Context, Value, constant, need, rule, ty
from packed._compiler.ops.arrays.numpy_results import call_numpy, predict

_DRAWS = {
    *("beta", "choice", "exponential", "gamma", "integers", "lognormal", "normal", "permutation"),
    *("poisson", "rand", "randint", "randn", "random", "random_sample", "standard_normal"),
    "uniform",
}
_OWNERS = {vars(cls)[n]: cls for cls in (Generator, RandomState) for n in _DRAWS & vars(cls).keys()}

ty.class_classifier(lambda cls: ty.Object(cls) if cls is Generator else None)
ty.folder(lambda value: Value(ty.Known(value)) if value is default_rng else None)


@rule(default_rng, ...)
def make_generator(c: Context, *seed: Value) -> Value:
    return c.guess(c.interpret(default_rng, *seed), ty.Object(Generator))


@rule(getattr, lambda given: given.cls is Generator, str)
def method(c: Context, generator: Value, name: str) -> Value:
    need(name in _DRAWS & vars(Generator).keys())
    return ty.Method.of([constant(vars(Generator)[name]), generator])


@rule.for_each(_OWNERS, ty.Type, ..., keywords=True)
def draw(function: FunctionType, c: Context, *given: Value, **named: Value) -> Value:
    likely, _ = predict(c, partial(function, _OWNERS[function](PCG64(0))), given[1:], named)
    return c.guess(call_numpy(c, function, given, named), likely)
