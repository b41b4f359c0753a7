"""Python's rules for numbers in place of Numba's, while the types of one function are inferred.

For each statement this chooses our operation, or Numba's with the arguments converted to types that
it knows, or Numba's as it stands. operation_calls.py then carries out those plans.
"""

import enum
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba import prange
from numba.core import errors, ir, types

from packed._jit.codegen.errors import unsupported_call
from packed._jit.numba_compat import Signature, definitions, infer_with, refresh_definitions
from packed._jit.ops.attributes import get_attribute
from packed._jit.ops.numbers.conversions import plain, with_items
from packed._jit.ops.numbers.enums import member_of
from packed._jit.ops.primitives import applies
from packed._jit.ops.takeover import is_numeric, operation_for
from packed._jit.passes.origins import Accumulators, is_from_numpy
from packed._jit.types.base import WIDE, Blend, Either, Merging, alternatives, is_number, unite
from packed._jit.types.invocables import Invocable, Operation, options_in
from packed._jit.types.members import Member, is_flag, is_member, member_type

Kinds = tuple[Any, ...]

_COLLECTIONS = types.List | types.Set | types.DictType | types.ListType
_SUBSCRIPTS = (operator.getitem, operator.setitem, operator.delitem)
_OPENS_ITS_FIRST = (*_SUBSCRIPTS, "static_getitem", "getiter", len, operator.contains)
_WRAPS_IN_NUMPY = (operator.sub, operator.isub, operator.neg, operator.invert)
# These take a value of any type as it is.
_INDIFFERENT = (print, isinstance, hasattr, getattr, type, "static_getitem")
_CALLEES_OF_ANY_TYPE = Invocable | types.Dispatcher | types.RecursiveCall | types.NamedTupleClass


class Plan(NamedTuple):
    """An operation to call in a statement's place, or else the types to convert its operands to."""

    node: Any
    operation: Operation | None = None
    kinds: Kinds = ()
    wraps: bool = False
    is_reduction: bool = False


def _integer_in(kind: Any) -> Any:
    """The type of the integers that one of Numba's collections holds or is keyed by, or None."""
    held = getattr(kind, "key_type", None) or getattr(kind, "dtype", None)
    is_collection = isinstance(kind, _COLLECTIONS | types.Array)
    return held if is_collection and isinstance(held, types.Integer) else None


def _as_index(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return with_items(kind, list(map(_as_index, kind)))
    is_open = isinstance(kind, types.Optional | Either) and is_numeric(kind)
    return types.int64 if is_open else plain(kind)


def _opened(kind: Any) -> Any:
    return kind.type if isinstance(kind, types.Optional) else kind


def _uniform(kind: Any) -> Any:
    """A loop needs a tuple's items to have one type."""
    is_mixed = isinstance(kind, types.Tuple) and len(kind) > 1 and all(map(is_number, kind))
    return types.UniTuple(types.unliteral(unite(kind)), len(kind)) if is_mixed else kind


class Rules(Merging):
    def __init__(self, state: Any, inferer: Any) -> None:
        super().__init__(state.typingctx.numba)
        self.state, self.inferer = state, inferer
        self.plans: dict[int, Plan] = {}
        self.is_exact = options_in(state.flags).exact
        refresh_definitions(state.func_ir)
        self.accumulators = Accumulators(state.func_ir, state.flags.auto_parallel.enabled)

    @property
    def node(self) -> Any:
        return self.statement.value if isinstance(self.statement, ir.Assign) else self.statement

    def _plan(self, *details: Any, **named: Any) -> None:
        self.plans[id(self.node)] = Plan(self.node, *details, **named)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        kind = super().unify_pairs(first, second)
        if first == second or kind is None:
            return kind
        if self.accumulators.is_assigned_by(self.statement):
            return plain(kind)
        return self.as_held(kind)

    def as_held(self, kind: Any) -> Any:
        """One of Numba's collections, with items that all of its functions take."""
        if isinstance(kind, types.List) and plain(kind.dtype, True) != kind.dtype:
            return types.List(plain(kind.dtype, True), kind.reflected)
        if isinstance(kind, types.Set) and plain(kind.dtype) != kind.dtype:
            return types.Set(plain(kind.dtype), kind.reflected)
        if isinstance(kind, types.DictType):
            held = plain(kind.key_type, True), plain(kind.value_type, True)
            return kind if held == (kind.key_type, kind.value_type) else types.DictType(*held)
        return kind

    def resolve_value_type(self, value: Any) -> Any:
        if isinstance(value, enum.IntFlag):
            return member_type(type(value))
        return self.numba.resolve_value_type(value)

    def resolve_getattr(self, kind: Any, name: str) -> Any:
        if any(isinstance(case, types.EnumMember) for case in alternatives(kind)):
            return self._ours(Operation(get_attribute, name), (kind,)).return_type
        if isinstance(kind, Blend) or kind == WIDE:
            kind = plain(kind)
            self._plan(kinds=(kind,))
        return self.numba.resolve_getattr(kind, name)

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        self.plans.pop(id(self.node), None)
        kind = value if applies(operator.getitem, (value,)) else _opened(value)
        signature = self.numba.resolve_static_getitem(kind, index)
        if kind != value:
            self._plan(kinds=(kind,))
        return signature

    def resolve_static_setitem(self, target: Any, index: Any, value: Any) -> Any:
        if _opened(target) != target or plain(value) != value or value == types.uint64:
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
            except (AssertionError, NotImplementedError) as error:  # these would end inference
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
            operation = operation_for(function, args, self.is_exact)
            if operation is not None and not self._wraps_in_numpy(function, args):
                return self._ours(operation, args)
        return self._resolve(function, getattr(callee, "this", None), args, resolve)

    def _ours(self, operation: Operation, args: Kinds) -> Any:
        result = operation.get_call_type(self.numba, args, {}).return_type
        self._plan(operation)
        return Signature(result, args, None)

    def _reduced(self, function: Any, args: Kinds) -> Kinds:
        """The one type in which a reduction is done, for each operand; nothing if there is none."""
        args = tuple(map(_opened, args))
        if not all(map(is_number, args)):
            return ()
        kind = types.unliteral(plain(unite(args)))
        if function in (operator.truediv, operator.itruediv) and not isinstance(kind, types.Float):
            kind = types.float64
        return (
            types.int64 if kind == types.boolean and function not in (min, max) else kind,
        ) * len(args)

    def _is_from_numpy(self) -> bool:
        assigned, variables = definitions(self.state.func_ir), self.inferer.typevars
        return is_from_numpy(assigned, lambda name: variables[name].type, self.statement)

    def _wraps_in_numpy(self, function: Any, args: Kinds) -> bool:
        """NumPy's `~` negates a bool, and its unsigned integers are never negative."""
        is_unsigned = all(type(kind) is types.Integer and not kind.signed for kind in args)
        is_logical = function is operator.invert and args == (types.boolean,)
        return (
            is_logical or (is_unsigned and function in _WRAPS_IN_NUMPY)
        ) and self._is_from_numpy()

    def _resolve(
        self, function: Any, receiver: Any, args: Kinds, resolve: Callable[[Kinds], Any]
    ) -> Any:
        """Numba's own function, with the first of the candidate types that it takes."""
        self.plans.pop(id(self.node), None)
        if applies(function, args) and not self._is_plain_beside_numbas(function, args):
            return resolve(args)
        failure = None
        for kinds in dict.fromkeys(self._candidates(function, receiver, args)):
            try:
                signature = resolve(kinds)
            except errors.TypingError as error:
                failure = failure or error
                continue
            if signature is not None:
                if kinds != args:
                    self._plan(kinds=kinds, wraps=self._wraps(function, receiver, args))
                return signature
        if failure is not None:
            raise failure
        return None

    def _is_plain_beside_numbas(self, function: Any, args: Kinds) -> bool:
        """As in `array * total`, which stays an array expression."""
        others = [kind for kind in args if plain(kind) == kind]
        foreign = types.ArrayCompatible | types.Complex | _COLLECTIONS
        return any(isinstance(k, foreign) for k in others) and not applies(
            function, plain_all(args)
        )

    def _wraps(self, function: Any, receiver: Any, args: Kinds) -> bool:
        """An array's element wraps as a field does. A key that wraps is still found again."""
        if isinstance(function, types.NumberClass):
            return not self.is_exact
        owner = receiver if receiver is not None else _opened(args[0])
        is_store = function is operator.setitem and isinstance(owner, types.Array)
        return (is_store or isinstance(owner, types.DictType | types.Set)) and not self.is_exact

    def _candidates(self, function: Any, receiver: Any, args: Kinds) -> Iterator[Kinds]:
        if function in _INDIFFERENT:
            yield args
            return
        if function in _OPENS_ITS_FIRST:
            args = (_opened(args[0]), *args[1:])
        if function in (range, prange, slice):
            yield self._bounds(function, args)
            return
        owner = receiver if receiver is not None else args[0] if args else None
        if isinstance(function, types.NumberClass) and len(args) == 1 and is_numeric(args[0]):
            is_ours = plain(args[0]) != args[0] or isinstance(args[0], Either | types.Optional)
            yield (function.instance_type,) if is_ours else args
        elif function in _SUBSCRIPTS and not isinstance(owner, types.DictType):
            stored = (self._stored(owner, kind) for kind in args[2:])
            yield (owner, _as_index(args[1]), *stored)
            yield (_uniform(owner), _as_index(args[1]), *args[2:])
        elif isinstance(owner, _COLLECTIONS) and (receiver is not None or function in _SUBSCRIPTS):
            yield tuple(self._stored(owner, kind) for kind in args)
        else:
            integers = [kind for kind in map(_integer_in, args) if kind is not None]
            simple = tuple(self._beside(integers, kind) for kind in args)
            yield tuple(
                a if isinstance(a, types.BaseTuple) else s
                for a, s in zip(args, simple, strict=True)
            )
            if function in ("getiter", enumerate, zip, iter, sum):
                yield tuple(map(_uniform, args))
            yield simple
            yield tuple(plain(_uniform(_opened(kind))) for kind in args)

    def _bounds(self, function: Any, args: Kinds) -> Kinds:
        kinds = tuple(map(_as_index, args)) if function is not slice else plain_all(args)
        if function is not slice and all(kind == types.uint64 for kind in kinds):
            return kinds
        is_natural = all(getattr(k, "literal_value", -1) >= 0 or k == types.uint64 for k in kinds)
        if function is range and is_natural and types.uint64 in kinds:
            return (types.uint64,) * len(kinds)
        return tuple(types.int64 if kind == types.uint64 else kind for kind in kinds)

    def _beside(self, integers: list[Any], kind: Any) -> Any:
        """Python's integer takes the sign of the arrays that it is used with, as in NumPy."""
        if integers and kind in (WIDE, types.uint64):
            return types.int64 if integers[0].signed else types.uint64
        return plain(kind)

    def _stored(self, owner: Any, kind: Any) -> Any:
        """The type in which a value goes into one of Numba's collections, or is looked up there."""
        if isinstance(owner, types.Array):
            is_direct = plain(kind) != kind and is_numeric(kind) and is_number(owner.dtype)
            return owner.dtype if is_direct else plain(kind)
        held = [getattr(owner, name, None) for name in ("key_type", "value_type", "dtype")]
        if is_member(kind):
            same = [k for k in held if getattr(k, "instance_class", None) is kind.instance_class]
            keeps = isinstance(owner, types.List | types.DictType) and not owner.is_precise()
            return (
                same[0]
                if same
                else kind
                if keeps and not (is_flag(kind) and not isinstance(kind, Member))
                else kind.dtype
            )
        if kind in (WIDE, types.uint64):
            integers = {each for each in held if isinstance(each, types.Integer)}
            if integers and types.uint64 not in integers:
                return types.int64
            return types.uint64 if integers == {types.uint64} else plain(kind)
        return plain(kind, True)


def plain_all(kinds: Kinds) -> Kinds:
    return tuple(map(plain, kinds))


def adopt(state: Any) -> None:
    """Has the function's types inferred by our rules."""

    def make(inferer: Any) -> Rules:
        rules = state.metadata["packed_rules"] = Rules(state, inferer)
        return rules

    infer_with(state, make)


def take_plans(state: Any) -> dict[int, Plan] | None:
    """By the id of each expression or statement; None if the function was not adopted."""
    rules = getattr(state, "metadata", {}).pop("packed_rules", None)
    if rules is None:
        return None
    state.typingctx = rules.numba
    plans: dict[int, Plan] = rules.plans
    return plans
