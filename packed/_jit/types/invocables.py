"""Operations: Python functions that write code, which Numba sees as callable values.

An operation takes a Code and Values and gives a Value. Its result type is found by running it on a
throwaway function, so typing and lowering cannot disagree.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import errors, types

from packed._jit.codegen.emit import Code, Effect, Entry, Options, Origin, Value, effects_in
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.codegen.modes import Mode
from packed._jit.numba_compat import (
    Signature,
    cpu_target,
    datamodel,
    lower_builtin,
    models,
    targetconfig,
)

Emitter = Callable[..., Value]

# Handed down by `register`: see copies.py.
as_lent: Emitter = NotImplemented
as_owned: Emitter = NotImplemented


class Outcome(NamedTuple):
    type: Any
    origin: Origin
    effects: Effect


class _NoLibrary:
    def add_linking_library(self, library: Any) -> None:
        pass


outcomes: dict[tuple[Any, ...], Outcome] = {}
# Grows whenever a type rests on a recursive call's provisional result, which must not be kept.
guesses: list[None] = []
# The code that is switching on a variant's members, innermost last.
switching: list[Code] = []


def current_flags() -> Any:
    """Of the function being compiled, if there is one."""
    return targetconfig.ConfigStack.top_or_none()


def current_options() -> Options:
    flags = current_flags()
    return Options() if flags is None else options_in(flags)


def is_packed_jit(flags: Any) -> bool:
    """Whether these are the flags of `packed.jit`, rather than of plain njit."""
    return hasattr(flags, "mode")


def options_in(flags: Any) -> Options:
    fastmath = frozenset(flags.fastmath.flags if flags.fastmath else ())
    mode = getattr(flags, "mode", Mode())
    error_model = getattr(flags, "own_error_model", flags.error_model)
    entry = getattr(flags, "entry", Entry.NJIT)
    return Options(mode, fastmath, error_model, bool(flags.boundscheck), entry)


def outcome(emit: Emitter, settings: tuple[Any, ...], kinds: tuple[Any, ...]) -> Outcome:
    """What `emit(code, *settings, *values)` gives for values of these types."""
    if getattr(current_flags(), "no_rewrites", False):
        # Numba first tries a loop that it lifted from object mode so, and then falls back.
        raise Refusal("records and containers do not compile in object mode: use packed.jit")
    options = current_options()
    key = (emit, settings, kinds, options)
    if key in outcomes:
        return outcomes[key]
    context = cpu_target.target_context.subtarget(enable_nrt=True)
    signature = context.call_conv.get_function_type(types.none, ())
    function = ir.Function(ir.Module(), signature, "dry")
    builder = ir.IRBuilder(function.append_basic_block())
    code = Code(context, builder, options, dry=True)
    guess_count = len(guesses)
    with context.push_code_library(_NoLibrary()):
        result = emit(code, *settings, *map(code.zero, kinds))
    found = Outcome(result.type, result.origin, effects_in(function))
    if len(guesses) == guess_count:
        outcomes[key] = found
    return found


class _Signature(Signature):
    __slots__ = ("callee", "effects", "origin")


class Invocable(types.Callable):
    """A type whose values can be called. operation_calls.py turns each call into an Operation's."""

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        raise NotImplementedError

    def get_call_type(self, context: Any, args: Any, named: Any) -> Any:
        named = dict(named)
        found = outcome(invoke, (tuple(named), False), (self, *args, *named.values()))
        signature = _Signature(found.type, (*args, *named.values()), None)
        signature.callee, signature.origin, signature.effects = self, found.origin, found.effects
        return signature

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, signature: Any) -> Any:
        return Operation


def invoke(code: Code, names: tuple[str, ...], starred: bool, this: Value, *args: Value) -> Value:
    """The last of `args` are given by name; if `starred`, the one before those is a tuple."""
    count = len(args) - len(names)
    positional = [*args[: count - 1], *code.items(args[count - 1])] if starred else args[:count]
    named = dict(zip(names, args[count:], strict=True))
    result: Value = this.type.invoke(code, this, *positional, **named)
    return result


def call_checked(name: str, emit: Emitter, *args: Any, **named: Value) -> Value:
    """Calls an operation with arguments that the user's code chose."""
    try:
        inspect.signature(emit).bind(*args, **named)
    except TypeError as error:
        raise Refusal(f"{name}() in compiled code: {error}") from None
    return emit(*args, **named)


class Operation(Invocable, types.Dummy):
    """`emit`, with its first arguments fixed at compile time."""

    def __init__(self, emit: Emitter, *settings: Any) -> None:
        self.emit = emit
        self.settings = settings
        super().__init__(emit.__name__)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.emit, self.settings

    def invoke(self, code: Code, this: Value, /, *args: Value, **named: Value) -> Value:
        return call_checked(self.name, self.emit, code, *self.settings, *args, **named)


datamodel.register_default(Operation)(models.OpaqueModel)


@lower_builtin(Operation, types.VarArg(types.Any))
def _lower(context: Any, builder: Any, signature: Any, args: Any, loc: Any = None) -> Any:
    operation = signature.callee
    code = Code(context, builder, current_options(), loc)
    values = [as_lent(code, value) for value in map(Value, signature.args, args)]
    result = as_owned(code, operation.emit(code, *operation.settings, *values))
    return code.cast(result, signature.return_type)


class Known:
    """Stands in Numba's IR for a global that Numba could not find the type of."""

    def __init__(self, kind: Any, constant: object = None) -> None:
        self._numba_type_ = kind
        self._constant_ = constant


def call_numba(code: Code, function: Any, *args: Value) -> Value:
    """Calls a function or operator that Numba itself implements."""
    typing = code.context.typing_context
    callee = typing.resolve_value_type(function)
    kinds = tuple(arg.type for arg in args)
    try:
        signature = typing.resolve_function_type(callee, kinds, {})
    except errors.TypingError:
        signature = None
    if signature is None:
        raise Missing(TypeError, f"{function.__name__} does not take {', '.join(map(str, kinds))}")
    if code.dry:
        return code.zero(signature.return_type)
    values = [code.cast(arg, kind) for arg, kind in zip(args, signature.args, strict=True)]
    result = code.context.get_function(callee, signature)(code.builder, values)
    return Value(signature.return_type, result)
