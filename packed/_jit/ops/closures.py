"""A lambda or nested function that is passed to a method or helper."""

from types import FunctionType
from typing import Any

from numba.core import types

from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import Code, Value
from packed._jit.ops.calls import call
from packed._jit.ops.steps import shared
from packed._jit.types.base import StructType
from packed._jit.types.invocables import Invocable


class Closure(StructType, Invocable):
    """`function` takes the tuple of `captured` values, unless that is None, then the arguments."""

    function: FunctionType
    captured: Any

    def describe(self) -> str:
        return f"the function {self.function.__qualname__}"

    def members(self) -> dict[str, Any]:
        return {"captured": self.captured}

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        digest = fingerprints.Digest()
        digest.add(self.function)
        return f"Closure_{digest.hexdigest()[:12]}", (self.captured,)

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        captured = [] if self.captured == types.none else [code.part(this, "captured")]
        return call(code, self.function, *captured, *args, **named)


def make_closure(code: Code, function: FunctionType, captured: Value | None = None) -> Value:
    captured = captured or code.none()
    return shared(code, code.make(Closure(function, captured.type), captured=captured))
