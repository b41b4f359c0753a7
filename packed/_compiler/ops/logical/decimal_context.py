"""When arithmetic on decimals can be native: while the thread's context would round none of it.

A watch tests the context when a call starts. Code that plainly changes it leaves its arithmetic to
CPython, and other code tests it again after each call of Python, and before the call returns.
"""

from __future__ import annotations

import decimal
from functools import partial
from typing import NoReturn

from packed import _core
from packed._compiler import ir
from packed._compiler.infer import Context, Value, rule, ty
from packed._compiler.infer.calls import after_python

EXACT_DIGITS = ir.from_runtime("EXACT_DIGITS")
_BITS = (10**EXACT_DIGITS).bit_length() - 1  # a power of two takes fewer instructions to test
EXACT = ty.Int(-(2**_BITS), 2**_BITS - 1)

_keeps_exact = partial(_core.runtime["keeps_decimals_exact"], decimal.getcontext)
_SETTINGS = ("prec", "rounding", "Emin", "Emax", "clamp", None)  # None is a computed name
_MOST_CHANGES = 8  # of context between calls, each of which costs a compilation


def note_field(c: Context) -> None:
    """Code that reads no field with a `Scale` has only objects, which CPython computes with."""
    c.assumptions.refute("no decimal fields")


def is_exact(c: Context) -> bool:
    """Whether the present operation may take it that results within EXACT are not rounded."""
    claims = c.assumptions
    if c.options.bigint or claims.holds("no decimal fields"):
        return False
    is_steady = all(claims.holds("not stored", None, name) for name in _SETTINGS)
    turns = map(str, range(_MOST_CHANGES))
    turn = next((each for each in turns if claims.holds("kept", id(_keeps_exact), each)), None)
    if turn is None or not (is_steady and claims.holds("one decimal context")):
        return False
    answer: bool = _keeps_exact()
    claims.watch("answer", _keeps_exact, turn, answer)
    if answer:
        claims.refute("no decimal arithmetic")
    return answer


@rule(decimal.localcontext, ..., keywords=True)
@rule(decimal.setcontext, ...)
def note_new_context(c: Context, *given: Value, **settings: Value) -> None:
    c.assumptions.refute("one decimal context")


@rule(after_python)
def check_again(c: Context) -> None:
    if not c.assumptions.holds("no decimal arithmetic") and is_exact(c):
        c.check(c.compare("eq", c.invoke(_keeps_exact), ir.address_of(True)), _has_changed)


def _has_changed() -> NoReturn:
    raise RuntimeError(
        "the decimal context has changed during a compiled call: set it before the call, or "
        "use packed.jit(bigint=True), which leaves decimal arithmetic to Python"
    )
