"""The built-in and `math` functions of numbers, on whatever an optional or a variant holds."""

import math
import operator
from collections.abc import Callable
from typing import Any

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.ops.numbers import functions
from packed._jit.ops.operators import binary, truth
from packed._jit.types.base import Merging, each_case
from packed._jit.types.copies import retained
from packed._jit.types.invocables import Emitter


def _each_combination(code: Code, values: list[Value], handle: Callable[..., Value]) -> Value:
    if not values:
        return handle()

    def with_first(first: Value) -> Value:
        return _each_combination(code, values[1:], lambda *rest: handle(first, *rest))

    return each_case(code, values[0], with_first)


def number_function(code: Code, function: Any, *args: Value) -> Value:
    if function is math.log and len(args) == 2:
        return binary(code, operator.truediv, *(number_function(code, function, x) for x in args))
    return _each_combination(
        code, list(args), lambda *cases: functions.call_function(code, function, *cases)
    )


def of_two(code: Code, function: Any, *args: Value) -> Value:
    if len(args) != 2:
        raise Refusal(f"{function.__name__}() compiles only with two arguments")
    return binary(code, function, *args)


def extreme(code: Code, beats: Any, *args: Value) -> Value:
    """`min` or `max`: the first of the arguments that no later one beats, in its own type."""
    if len(args) < 2:
        raise Missing(TypeError, "a number is not iterable")
    best = args[0]
    for rival in args[1:]:
        wins = truth(code, binary(code, beats, rival, best)).ll
        # The comparison has raised if either is None.
        pair = [
            code.part(each, "data") if isinstance(each.type, types.Optional) else each
            for each in (rival, best)
        ]
        kind = Merging(code.context.typing_context).unify_types(*(each.type for each in pair))
        kind = types.unliteral(kind)
        best = Value(kind, code.builder.select(wins, *(code.cast(each, kind) for each in pair)))
    return retained(code, best)


NUMBER_FUNCTIONS: dict[Any, tuple[Emitter, tuple[Any, ...]]] = {
    min: (extreme, (operator.lt,)),
    max: (extreme, (operator.gt,)),
    divmod: (of_two, (divmod,)),
    pow: (of_two, (operator.pow,)),
    **{function: (number_function, (function,)) for function in functions.FUNCTIONS},
}
