"""Which of Python's operators and built-in functions are ours, and telling Numba so."""

import itertools
import operator
from typing import Any, ClassVar

from numba.core import types

from packed._jit.codegen.emit import Code, Value
from packed._jit.numba_compat import AbstractTemplate, Signature, infer_global, lower_builtin
from packed._jit.ops import containers, reshaping
from packed._jit.ops.formatting import formatted
from packed._jit.ops.hashing import hash_of
from packed._jit.ops.numbers.arithmetic import MIRRORS
from packed._jit.ops.operators import (
    ARITHMETIC,
    COMPARISONS,
    binary,
    contains,
    identical,
    negate,
    subscripting,
    truth,
    unary,
)
from packed._jit.ops.times import Time
from packed._jit.types.base import WIDE, Either, Visible, Wide, alternatives, is_ours
from packed._jit.types.invocables import (
    Emitter,
    current_options,
    outcome,
)
from packed._jit.types.text import Text
from packed._jit.types.views import Frozen

# For each function: its operation, that operation's settings, and how many leading arguments
# can make a call ours.
OPERATIONS: dict[Any, tuple[Emitter, tuple[Any, ...], int]] = {
    operator.getitem: (subscripting("getitem", containers.get_item), (), 1),
    operator.setitem: (subscripting("setitem", containers.set_item), (), 1),
    operator.delitem: (subscripting("delitem", reshaping.delete), (), 1),
    operator.contains: (contains, (), 2),
    operator.is_: (identical, (True,), 2),
    operator.is_not: (identical, (False,), 2),
    operator.not_: (negate, (), 1),
    operator.truth: (truth, (), 1),
    bool: (truth, (), 1),
    hash: (hash_of, (), 1),
}
for _function in (operator.neg, operator.pos, operator.invert, abs, len, float, int, reversed):
    OPERATIONS[_function] = (unary, (_function,), 1)
for _name in (*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), *MIRRORS):
    _function = getattr(operator, f"__{_name}__")
    OPERATIONS[_function] = (binary, (_function,), 2)


def applies(function: Any, kinds: tuple[Any, ...]) -> bool:
    """Whether an operand has a type of ours. takeover.py decides for Numba's own numbers."""
    deciding = kinds[: OPERATIONS[function][2]] if function in OPERATIONS else ()
    return any(is_ours(kind) or WIDE in alternatives(kind) for kind in deciding)


def _declare(function: Any) -> None:
    """Gives the result type; operation_calls.py puts the operation in the statement's place."""

    class Template(AbstractTemplate):
        key = function
        prefer_literal = True
        # Goes before Numba's generic templates, which would convert an `int | float` to a float.
        metadata: ClassVar = {"target": "cpu"}

        def generic(self, args: Any, named: Any) -> Any:
            if named or not applies(function, args):
                return None
            emit, settings, _ = OPERATIONS[function]
            return Signature(outcome(emit, settings, tuple(args)).type, tuple(args), None)

    infer_global(function, types.Function(Template))


def _lower_for_numba(function: Any, *kinds: Any) -> None:
    """Numba's tuples, sets and dicts call these on their items, with no statement to rewrite."""

    @lower_builtin(function, *kinds)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code, (emit, settings, _) = Code(context, builder, current_options()), OPERATIONS[function]
        result = emit(code, *settings, *map(Value, signature.args, args))
        return code.cast(result, signature.return_type)


for _function in OPERATIONS:
    _declare(_function)
for _kind in (Frozen, Text, Time):
    _lower_for_numba(hash, _kind)
for _comparison in COMPARISONS:
    for _kinds in (
        (Visible, Visible),
        (Text, types.Any),
        (types.Any, Text),
        (Text, Text),
        (Time, Time),
        (Wide, Wide),
        *itertools.permutations((Wide, types.Number)),
        *itertools.permutations((Either, types.Number)),
    ):
        _lower_for_numba(_comparison, *_kinds)


@infer_global(str)
class _AsString(AbstractTemplate):
    """For plain njit, where Numba would give the name of the type."""

    metadata: ClassVar = {"target": "cpu"}

    def generic(self, args: Any, named: Any) -> Any:
        is_ours = len(args) == 1 and any(isinstance(k, Text | Time) for k in alternatives(args[0]))
        return Signature(types.unicode_type, tuple(args), None) if is_ours else None


@lower_builtin(str, Visible)
@lower_builtin(str, types.Optional)
def _as_string(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    code = Code(context, builder, current_options())
    return formatted(
        code, Value(signature.args[0], args[0]), code.constant("s"), code.constant("")
    ).ll
