"""Calling the user's methods and helper functions, which are compiled as they are needed."""

import contextlib
import dis
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from numba.core import cgutils, types

from packed._jit.codegen.emit import NO_EFFECT, Code, Effect, Options, Origin, Unreached, Value
from packed._jit.codegen.errors import Missing, Refusal
from packed._jit.numba_compat import (
    PARALLEL_BODY,
    Signature,
    fold_arguments,
    forget_failed_calls,
    python_signature,
    qualifying_prefix,
)
from packed._jit.ops.stopping import guard_recursion
from packed._jit.types import invocables
from packed._jit.types.pointers import holds_pointers, pointers_in, release_all, retain_all

NO_BASE_CASE = "must return without calling itself on some path"
# The pipeline state of each function that is being compiled, by dispatcher and argument types.
in_progress: dict[tuple[Any, ...], Any] = {}
_dispatchers: dict[tuple[FunctionType, Options], Any] = {}
# The functions whose provisional results are being found, and the call stack's depth at each.
_inferring: dict[tuple[Any, ...], int] = {}
# The globals and class attributes that are fixed in the helpers, and how to look each up again.
_relied_on: dict[tuple[int, str], tuple[Callable[[str], object], object]] = {}
# By function's id: the results that its callees, which call it in turn, were compiled to expect.
expected: dict[int, list[tuple[str, Any]]] = {}
# Counts the times that the helpers have been outdated.
generation = 0
# By function's id: the metadata of those that were compiled within it, and call it in turn.
_waiting: dict[int, list[dict[str, Any]]] = {}
# Handed down by `register`, since a dispatcher's pipeline calls these operations.
helper_dispatcher: Callable[[FunctionType, Options], Any] = NotImplemented


def rely_on(owner: object, name: str, find: Callable[[str], object]) -> None:
    _relied_on.setdefault((id(owner), name), (find, find(name)))


def forget_outdated() -> None:
    """Helpers are shared, but a function that is compiled now must see the globals of now."""
    changed = any(find(name) is not value for (_, name), (find, value) in _relied_on.items())
    if changed or expected:  # what is still expected is a function that failed to compile
        forget_helpers()


def forget_helpers() -> None:
    global generation
    generation += not expected
    expected.clear()
    _relied_on.clear()
    _dispatchers.clear()
    invocables.outcomes.clear()


def forget_failures(callstack: Any) -> None:
    forget_failed_calls(callstack)
    for dispatcher in _dispatchers.values():
        dispatcher.forget_failures()


def expect(identity: Any, caller: str, result: Any) -> None:
    expected.setdefault(identity.unique_id, []).append((caller, types.unliteral(result)))


def dispatcher_for(function: FunctionType, options: Options) -> Any:
    if (function, options) not in _dispatchers:
        _dispatchers[function, options] = helper_dispatcher(function, options)
    return _dispatchers[function, options]


def origin_of(compiled: Any) -> Origin:
    """A result that comes from Numba's cache has no metadata, and could be anything."""
    origin: Origin = (compiled.metadata or {}).get("packed_origin", ~Origin(0))
    return origin


def effects_of(compiled: Any) -> Effect:
    """Of somebody else's compiled function, nothing is known but that it uses no references."""
    metadata = getattr(compiled, "metadata", None) or {}
    effects: Effect = metadata.get("packed_effects", Effect.RUNS_PYTHON)
    return effects


def settle_effects(state: Any, effects: Effect) -> None:
    effects = state.metadata["packed_effects"] = effects & ~Effect.UNFINISHED
    for metadata in _waiting.pop(state.func_id.unique_id, ()):
        metadata["packed_effects"] = metadata.get("packed_effects", NO_EFFECT) | effects
        invocables.outcomes.clear()


def _note_recursion(code: Code, callee: Any, result: Any) -> None:
    states = list(in_progress.values())
    within = states[1 + next(at for at, each in enumerate(states) if each is callee) :]
    _waiting.setdefault(callee.func_id.unique_id, []).extend(each.metadata for each in within)
    code.note(Effect.UNFINISHED | Effect.RUNS_PYTHON)
    if holds_pointers(result):
        code.note(Effect.USES_REFERENCES)


@functools.cache
def _always_raises(bytecode: CodeType) -> bool:
    return not any(each.opname.startswith("RETURN") for each in dis.get_instructions(bytecode))


def _bind(
    code: Code, dispatcher: Any, args: tuple[Value, ...], named: dict[str, Value]
) -> list[Value]:
    def given(index: int, parameter: Any, value: Value) -> Value:
        kind = types.unliteral(value.type)
        return Value(kind, code.cast(value, kind))

    def default(index: int, parameter: Any, value: Any) -> Value:
        kind = types.Omitted(value)
        return Value(kind, code.context.get_constant_generic(code.builder, kind, value))

    def starred(index: int, parameter: Any, values: tuple[Value, ...]) -> Value:
        items = [given(index, parameter, value) for value in values]
        kind = types.StarArgTuple([item.type for item in items])
        return Value(kind, code.context.make_tuple(code.builder, kind, [item.ll for item in items]))

    signature = python_signature(dispatcher)
    try:
        signature.bind(*args, **named)
    except TypeError as error:
        raise Refusal(f"{dispatcher.__qualname__}(): {error}") from None
    return list(fold_arguments(signature, args, named, given, default, starred))


def _is_seeking_base_case(code: Code) -> bool:
    """A provisional result then comes from those members of a variant that do not recurse."""
    depth = len(code.context.typing_context.callstack)
    return code.dry and invocables.switching[-1:] == [code] and depth in _inferring.values()


def call(code: Code, function: Any, /, *args: Value, **named: Value) -> Value:
    return _call(code, function, args, named, [*args, *named.values()])


def call_with_operands(code: Code, function: Any, /, *args: Value, **named: Value) -> Value:
    """For arguments that are all operands of the statement, which keeps their objects alive."""
    return _call(code, function, args, named, [])


def _at_risk(code: Code, borrowed: list[Value]) -> list[Any]:
    """The objects to count during a call that may free some. See passes/holding.py."""
    counts = getattr(code.context, "packed_counts", False)
    if not counts or PARALLEL_BODY in code.builder.function.name:
        return []
    return [*code.kept, *(pointer for value in borrowed for pointer in pointers_in(code, value))]


def _call(
    code: Code,
    function: Any,
    args: tuple[Value, ...],
    named: dict[str, Value],
    borrowed: list[Value],
) -> Value:
    options = code.options.for_callee(function)
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise Refusal(f"{function!r} is not a Python function, so it cannot be compiled")
    dispatcher = dispatcher_for(function, options)
    values = _bind(code, dispatcher, args, named)
    kinds = tuple(value.type for value in values)
    state = in_progress.get((dispatcher.py_func, options, kinds))
    if _is_seeking_base_case(code) and (state or function.__name__ in function.__code__.co_names):
        invocables.guesses.append(None)
        raise Missing(RecursionError, f"{function.__qualname__} is no base case")
    if state is not None and state.flags.is_helper:
        return _call_recursively(code, state, values, _at_risk(code, borrowed))
    compiled = dispatcher.get_compile_result(Signature(None, kinds, None))
    result = compiled.signature.return_type
    code.note(effects := effects_of(compiled))
    if code.dry:
        value = code.zero(result)
    else:
        code.context.add_linking_libs([compiled.library])
        callee = code.context.declare_function(code.builder.module, compiled.fndesc)
        kept = _at_risk(code, borrowed) if Effect.RUNS_PYTHON in effects else []
        value = _finish_call(code, callee, result, values, kept)
    kind = Unreached if _always_raises(function.__code__) else Value
    return kind(value.type, value.ll, origin_of(compiled))


def _finish_call(code: Code, callee: Any, kind: Any, values: list[Value], kept: list[Any]) -> Value:
    builder, convention = code.builder, code.context.call_conv
    kinds, lowered = [value.type for value in values], [value.ll for value in values]
    retain_all(code, kept)
    status, result = convention.call_function(builder, callee, kind, kinds, lowered)
    release_all(code, kept)
    with cgutils.if_unlikely(builder, status.is_error):
        code.propagate(status.code, status.excinfoptr)
    if isinstance(kind, types.Optional):
        return code.make(kind, data=result, valid=builder.not_(status.is_none))
    return Value(kind, result)


@contextlib.contextmanager
def base_cases_only(callstack: Any, function: Any, kinds: tuple[Any, ...]) -> Iterator[None]:
    """While the function on top of the stack is typed, a switch skips its cases that recurse."""
    _inferring[function, kinds] = len(callstack)
    try:
        yield
    finally:
        del _inferring[function, kinds]
        forget_failed_calls(callstack)  # the trial failed at each recursive call, on purpose


def _provisional_result(code: Code, state: Any, kinds: tuple[Any, ...]) -> Any:
    """As Numba does for functions: the type that the paths without recursion return."""
    function = state.func_id.func
    callstack = code.context.typing_context.callstack
    frame = callstack.match(function, kinds)
    if frame is None:
        return state.return_type
    invocables.guesses.append(None)
    if (function, kinds) in _inferring:
        raise Refusal(f"{function.__qualname__} {NO_BASE_CASE}")
    with base_cases_only(callstack, function, kinds):
        return frame.typeinfer.return_types_from_partial()


def _call_recursively(code: Code, state: Any, values: list[Value], kept: list[Any]) -> Value:
    kinds = tuple(value.type for value in values)
    identity = state.func_id
    result = _provisional_result(code, state, kinds)
    if result is None:
        raise Refusal(f"{identity.func_qualname} {NO_BASE_CASE}")
    _note_recursion(code, state, result)
    if code.dry:
        return code.zero(result)._replace(origin=~Origin(0))
    guard_recursion(code)
    context = code.context
    if context.typing_context.callstack.match(identity.func, kinds):
        expect(identity, context.fndesc.qualname, result)
    name = context.mangler(
        qualifying_prefix(identity.modname, identity.func_qualname),
        kinds,
        abi_tags=[state.flags.get_mangle_string()],
        uid=identity.unique_id,
    )
    callee = code.builder.module.globals.get(name)
    if callee is None:
        signature = context.call_conv.get_function_type(result, kinds)
        callee = context.codegen().insert_unresolved_ref(code.builder, signature, name)
    return _finish_call(code, callee, result, values, kept)._replace(origin=~Origin(0))
