"""Python's rules for numbers in place of Numba's, while the types of one function are inferred.

For each statement this chooses our operation, or Numba's with the arguments converted to types that
it knows, or Numba's as it stands. operation_calls.py then carries out those plans.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import errors, ir, types

from packed._jit.codegen.errors import unsupported_call
from packed._jit.numba_compat import Signature, definitions, infer_with, refresh_definitions
from packed._jit.ops.attributes import get_attribute
from packed._jit.ops.numbers.conversions import plain
from packed._jit.ops.numbers.enums import member_of
from packed._jit.ops.primitives import applies
from packed._jit.ops.takeover import operation_for
from packed._jit.passes import handover
from packed._jit.passes.handover import Kinds, opened
from packed._jit.passes.origins import Accumulators, is_from_numpy
from packed._jit.types.base import WIDE, Blend, Merging, alternatives, is_number, unite
from packed._jit.types.invocables import Invocable, Operation, options_in
from packed._jit.types.members import with_flags
from packed._jit.types.weak_floats import WEAK, weakened

_WRAPS_IN_NUMPY = (operator.sub, operator.isub, operator.neg, operator.invert)
_CALLEES_OF_ANY_TYPE = Invocable | types.Dispatcher | types.RecursiveCall | types.NamedTupleClass


class Plan(NamedTuple):
    """An operation to call in a statement's place, or else the types to convert its operands to."""

    node: Any
    operation: Operation | None = None
    kinds: Kinds = ()
    wraps: bool = False
    is_reduction: bool = False


class Rules(Merging):
    def __init__(self, state: Any, inferer: Any) -> None:
        super().__init__(state.typingctx.numba)
        self.state, self.inferer = state, inferer
        self.plans: dict[int, Plan] = {}
        self.options = options_in(state.flags)
        self.mode = self.options.mode
        refresh_definitions(state.func_ir)
        self.accumulators = Accumulators(state.func_ir, state.flags.auto_parallel.enabled)

    @property
    def node(self) -> Any:
        return self.statement.value if isinstance(self.statement, ir.Assign) else self.statement

    def _plan(self, *details: Any, **named: Any) -> None:
        self.plans[id(self.node)] = Plan(self.node, *details, **named)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        if self.options.fastmath or self.mode.float32:
            # Keeping track of whether a sum is still `0` would stop it from vectorising.
            for one, other in ((first, second), (second, first)):
                if isinstance(one, types.IntegerLiteral) and isinstance(other, types.Float):
                    first = second = other
        kind = super().unify_pairs(first, second)
        if first == second or kind is None:
            return kind
        if self.accumulators.is_assigned_by(self.statement):
            return plain(kind)
        return handover.held(kind, self.mode.exact)

    def as_held(self, kind: Any) -> Any:
        if isinstance(self.node, ir.Arg):  # a helper's arguments are already as they should be
            return self._constant(kind) if not getattr(self.state.flags, "is_helper", 0) else kind
        is_built = isinstance(self.node, ir.Expr) and self.node.op.startswith("build_")
        return handover.held(kind, self.mode.exact) if is_built else kind

    def _constant(self, kind: Any) -> Any:
        return weakened(kind) if self.mode.float32 else kind

    def resolve_value_type(self, value: Any) -> Any:
        return self._constant(with_flags(self.numba.resolve_value_type(value), value))

    def resolve_value_type_prefer_literal(self, value: Any) -> Any:
        return types.maybe_literal(value) or self.resolve_value_type(value)

    def resolve_getattr(self, kind: Any, name: str) -> Any:
        if any(isinstance(case, types.EnumMember) for case in alternatives(kind)):
            return self._ours(Operation(get_attribute, name), (kind,)).return_type
        if isinstance(kind, Blend) or kind in (WIDE, WEAK):
            kind = plain(kind)
            self._plan(kinds=(kind,))
        found = self.numba.resolve_getattr(kind, name)
        return self._constant(found) if isinstance(kind, types.Module) else found

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        self.plans.pop(id(self.node), None)
        kind = value if applies(operator.getitem, (value,)) else opened(value)
        signature = self.numba.resolve_static_getitem(kind, index)
        if kind != value:
            self._plan(kinds=(kind,))
        return signature

    def resolve_static_setitem(self, target: Any, index: Any, value: Any) -> Any:
        if opened(target) != target or handover.stored(target, value, self.mode.exact) != value:
            return None  # Numba then asks `resolve_setitem`
        return self.numba.resolve_static_setitem(target, index, value)

    def resolve_setitem(self, *args: Any) -> Any:
        return self._resolve(operator.setitem, None, args, lambda k: self.numba.resolve_setitem(*k))

    def resolve_delitem(self, *args: Any) -> Any:
        return self._resolve(operator.delitem, None, args, lambda k: self.numba.resolve_delitem(*k))

    def resolve_function_type(self, callee: Any, args: Kinds, named: Any) -> Any:
        function = callee.typing_key if isinstance(callee, types.Function) else callee
        names, args = list(named), (*args, *dict(named).values())

        def resolve(kinds: Kinds, callee: Any = callee) -> Any:
            count = len(kinds) - len(names)
            given = dict(zip(names, kinds[count:], strict=True))
            try:
                return self.numba.resolve_function_type(callee, kinds[:count], given)
            except (AssertionError, NotImplementedError, TypeError) as error:  # they end inference
                if isinstance(error, errors.NumbaError):
                    raise
                raise unsupported_call(callee, kinds) from error

        self.plans.pop(id(self.node), None)
        if isinstance(callee, _CALLEES_OF_ANY_TYPE):
            return resolve(args)
        if isinstance(callee, types.EnumClass) and issubclass(callee.instance_class, int):
            return self._ours(Operation(member_of, callee.instance_class), args)
        if self.accumulators.is_reduction(self.statement, function) and (
            kinds := self._reduced(function, args)
        ):
            self._plan(kinds=kinds, wraps=function not in (min, max), is_reduction=True)
            return resolve(kinds)
        if not names or (function, names) == (round, ["ndigits"]):
            operation = operation_for(function, args, self.options)
            if operation is not None and not self._wraps_in_numpy(function, args):
                return self._ours(operation, args)
        receiver = getattr(callee, "this", None)
        if not names and (started := handover.started_dict(callee, args)):
            if not self.state.setdefault("starts_dicts", False):
                return None  # a store may yet show what it holds; if not, inference.py asks again
            callee = self.numba.resolve_getattr(started, callee.typing_key[1])
            return self.resolve_function_type(callee, args, {})
        if getattr(callee, "typing_key", None) in ("list.append", "list.insert") and args:
            receiver = handover.grown(self.numba, receiver, args[-1], self.mode.exact)
            if is_number(args[-1]) and is_number(receiver.dtype):
                kinds = (*map(plain, args[:-1]), receiver.dtype)
                self._plan(kinds=kinds)
                return resolve(kinds, callee.copy(this=receiver))
        return self._resolve(function, receiver, args, resolve)

    def _ours(self, operation: Operation, args: Kinds) -> Any:
        result = operation.get_call_type(self.numba, args, {}).return_type
        self._plan(operation)
        return Signature(result, args, None)

    def _reduced(self, function: Any, args: Kinds) -> Kinds:
        """The one type in which a reduction is done, for each operand; nothing if there is none."""
        args = tuple(map(opened, args))
        if not all(map(is_number, args)):
            return ()
        kind = types.unliteral(plain(unite(args)))
        if function in (operator.truediv, operator.itruediv) and not isinstance(kind, types.Float):
            kind = types.float64
        if kind == types.boolean and function not in (min, max):
            kind = types.int64
        return (kind,) * len(args)

    def _wraps_in_numpy(self, function: Any, args: Kinds) -> bool:
        """NumPy's `~` negates a bool, and its unsigned integers are never negative."""
        is_unsigned = all(type(kind) is types.Integer and not kind.signed for kind in args)
        is_logical = function is operator.invert and args == (types.boolean,)
        if not is_logical and not (is_unsigned and function in _WRAPS_IN_NUMPY):
            return False
        assigned, variables = definitions(self.state.func_ir), self.inferer.typevars
        return is_from_numpy(assigned, lambda name: variables[name].type, self.statement)

    def _resolve(
        self, function: Any, receiver: Any, args: Kinds, resolve: Callable[[Kinds], Any]
    ) -> Any:
        """Numba's own function, with the first of the candidate types that it takes."""
        self.plans.pop(id(self.node), None)
        if applies(function, args) and not _stays_numbas(function, args):
            return resolve(args)
        failure = None
        for kinds in dict.fromkeys(handover.candidates(function, receiver, args, self.mode.exact)):
            try:
                signature = resolve(kinds)
            except errors.TypingError as error:
                failure = failure or error
                continue
            if signature is not None:
                if kinds != args:
                    wraps = not self.mode.exact and handover.wraps(function, receiver, args)
                    self._plan(kinds=kinds, wraps=wraps)
                return signature
        if failure is not None:
            raise failure
        return None


def _stays_numbas(function: Any, args: Kinds) -> bool:
    """As `array * total` does, which is an array expression whatever kind of number `total` is."""
    foreign = types.ArrayCompatible | types.Complex | handover.COLLECTIONS
    has_foreign = any(isinstance(kind, foreign) for kind in args)
    return has_foreign and not applies(function, tuple(map(plain, args)))


def adopt(state: Any) -> None:
    """Has the function's types inferred by our rules."""

    def make(inferer: Any) -> Rules:
        rules = state.metadata["packed_rules"] = Rules(state, inferer)
        return rules

    infer_with(state, make)


def plans_of(state: Any) -> dict[int, Plan]:
    return getattr(getattr(state, "metadata", {}).get("packed_rules"), "plans", {})


def take_plans(state: Any) -> dict[int, Plan] | None:
    """By the id of each expression or statement; None if the function was not adopted."""
    rules = getattr(state, "metadata", {}).pop("packed_rules", None)
    if rules is None:
        return None
    state.typingctx = rules.numba
    plans: dict[int, Plan] = rules.plans
    return plans
