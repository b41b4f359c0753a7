"""What `packed.jit` returns: a Numba dispatcher with its own pipeline, cache key and errors."""

import functools
import hashlib
import inspect
import os
from types import FunctionType
from typing import Any

from numba.core import errors, ir

from packed import _core
from packed._jit import register
from packed._jit.arguments import ObjectArguments
from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import Entry, Options
from packed._jit.codegen.errors import shorten
from packed._jit.codegen.modes import Mode
from packed._jit.freshness import FreshDispatcher
from packed._jit.numba_compat import (
    FunctionCache,
    Option,
    compiler,
    config,
    python_signature,
    sigutils,
    typed_passes,
    untyped_passes,
)
from packed._jit.ops import calls
from packed._jit.ops.generators import generator_type
from packed._jit.passes import inference
from packed._jit.passes.exact_reductions import CheckReductions
from packed._jit.passes.global_names import type_unknown_to_numba
from packed._jit.passes.handlers import ConnectHandlers
from packed._jit.passes.loop_lengths import MarkLoops
from packed._jit.passes.lowering import LowerWithHandlers
from packed._jit.passes.parallel import RaiseParallelFaults, RefuseLostAssignments
from packed._jit.passes.post_lowering import classes_within
from packed._jit.passes.with_blocks import ExpandLockBlocks
from packed._jit.pickling import FunctionPickling
from packed._jit.types.base import mentions_ours
from packed._jit.types.invocables import current_flags, is_packed_jit, options_in
from packed._jit.types.members import with_flags

_REQUIRED = object()
# Numba numbers functions anew in each process, and code from the caches of several meets in one.
_SALT = os.urandom(8)
# Numba's types, lowering and parallel passes raise the built-in ones.
_COMPILE_ERRORS = (
    errors.NumbaError,
    errors.UnsupportedBytecodeError,
    AssertionError,
    NotImplementedError,
    ValueError,
)


class _Flags(compiler.Flags):
    mode = Option(type=Mode._make, default=Mode(), doc="What arithmetic means")
    is_helper = Option(type=bool, default=False, doc="Called only from compiled code")
    entry = Option(type=Entry, default=Entry.NJIT, doc="What Python has called")
    generation = Option(type=int, default=0, doc="Outdates Numba's routines that call helpers")
    own_error_model = Option(type=str, default="python", doc="Numba changes its own within prange")

    def get_mangle_string(self) -> str:
        """A recursive call finds its callee by the caller's own tag, so helpers must share it."""
        options = options_in(self)
        text = repr(
            (sorted(options.fastmath), options._replace(fastmath=frozenset()), _SALT, os.getpid())
        )
        return f"packed{hashlib.sha256(text.encode()).hexdigest()[:8]}"


@functools.cache
def _pipeline(mode: Mode, helps: Entry | None) -> type:
    class Pipeline(compiler.CompilerBase):
        def __init__(self, *args: Any) -> None:
            super().__init__(*args)
            flags = self.state.flags = _Flags(self.state.flags)
            flags.mode, flags.is_helper = mode, helps is not None
            own = Entry.PARALLEL if flags.auto_parallel.enabled else Entry.PACKED
            flags.entry = helps or (Entry.NOGIL if flags.release_gil else own)
            flags.generation = calls.generation
            flags.own_error_model = flags.error_model
            # The wrapper lets a function be a value, but would hold a second, inlined copy of it.
            flags.no_cfunc_wrapper |= any(map(mentions_ours, self.state.args))

        def define_pipelines(self) -> list[Any]:
            passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(ExpandLockBlocks, untyped_passes.IRProcessing)
            passes.add_pass_after(ConnectHandlers, untyped_passes.LiteralUnroll)
            passes.add_pass_after(MarkLoops, typed_passes.InlineOverloads)
            passes.passes = [
                (LowerWithHandlers if issubclass(cls, typed_passes.BaseNativeLowering) else cls, n)
                for cls, n in passes.passes
            ]
            if self.state.flags.auto_parallel.enabled:
                passes.add_pass_after(RaiseParallelFaults, typed_passes.ParforFusionPass)
                passes.add_pass_after(RefuseLostAssignments, typed_passes.ParforPreLoweringPass)
                if mode.exact:
                    passes.add_pass_after(CheckReductions, RefuseLostAssignments)
            inference.arrange(self.state, passes)
            passes.finalize()
            return [passes]

        def compile_extra(self, function: FunctionType) -> Any:
            key = (function, options_in(self.state.flags), tuple(self.state.args))
            calls.in_progress[key] = self.state
            try:
                return super().compile_extra(function)
            except errors.ForceLiteralArg:
                raise
            except _COMPILE_ERRORS as error:
                refusal = shorten(error)
                if not refusal.lines:
                    refusal = refusal.at(ir.Loc.from_function_id(self.state.func_id))
                raise refusal from (error if config.FULL_TRACEBACKS else None)
            finally:
                calls.in_progress.pop(key, None)

    return Pipeline


def _argument_types(signature: Any) -> tuple[Any, ...]:
    return tuple(sigutils.normalize_signature(signature)[0])


class _Cache(FunctionCache):
    """Numba looks at the function's own file; this adds the code and layouts that it reaches."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        super().__init__(dispatcher.py_func)
        self._function = dispatcher.py_func
        self._dispatcher = dispatcher
        self._options = {**dispatcher.targetoptions, **dispatcher.mode._asdict()}

    def _slot_names(self) -> tuple[str, ...]:
        survey = self._dispatcher.survey
        return tuple(slot.name for slot in survey.slots) if survey else ()

    def provided_symbols(self) -> set[str]:
        return set(self._slot_names())

    def extra_key(self, signature: Any) -> tuple[Any, ...]:
        digest = fingerprints.Digest()
        digest.add((self._function, self._options))
        # A type's key is made once, and the globals that its methods read may have changed since.
        digest.add([cls for kind in _argument_types(signature) for cls in classes_within(kind)])
        infos = filter(None, map(_core.class_info, digest.classes))
        return (
            digest.hexdigest(),
            tuple(map(fingerprints.key_of, infos)),
            self._slot_names(),
        )


QuickCall: Any = _core.bridge["QuickCall"]


class Dispatcher(QuickCall, FunctionPickling, ObjectArguments, FreshDispatcher):
    def __init__(
        self,
        function: FunctionType,
        local_types: dict[str, Any],
        options: dict[str, Any],
        helps: Entry | None = None,
        **mode: bool,
    ) -> None:
        register()
        self._entries: dict[bytes, Any] = {}
        self._watches: Any = None
        self.mode = Mode(**mode)
        super().__init__(function, local_types, options, _pipeline(self.mode, helps))
        # This also finds a misspelt option, which Numba would not notice until the first call.
        flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), options)
        self.own_options = options_in(flags)._replace(mode=self.mode)
        if helps is None:
            self.start_following()

    def _add_entry(self, key: bytes, args: tuple[Any, ...]) -> Any:
        """For csrc/bridge/calls.c: the code for arguments like these, once there is some."""
        compiled = self.overloads.get(self.types_for(args))
        is_complete = len(args) == len(python_signature(self).parameters)
        if compiled is not None or not is_complete or not self.can_compile:
            self._entries[key] = compiled.entry_point if compiled and is_complete else None
        return self._entries.get(key)

    def forget_entries(self) -> None:
        self._entries.clear()
        if self._watches is not None:
            self._watches.forget_call()
        self.forget_argument_types()

    def enable_caching(self) -> None:
        self.use_cache(_Cache(self))

    def typeof_pyval(self, value: object) -> Any:
        kind = (
            generator_type(value)
            or type_unknown_to_numba(value)
            or with_flags(super().typeof_pyval(value), value)
        )
        self.keep_type_during_call(kind)
        return kind

    def get_function_type(self) -> Any:
        """Numba makes pointers of the functions in a tuple, if each has one such type."""
        takes_ours = any(mentions_ours(kind) for kinds in self.overloads for kind in kinds)
        return None if takes_ours else super().get_function_type()

    def settings(self) -> tuple[list[Any], dict[str, Any]]:
        """Without `cache`, which needs the source file, and a worker may have none."""
        options = {**self.targetoptions, **self.mode._asdict(), "locals": self.locals}
        if isinstance(inline := options.get("inline"), functools.partial):
            options["inline"] = inline.args[1]
        return [] if self.can_compile else self.nopython_signatures, options

    def arrive(self, signatures: list[Any]) -> None:
        functools.update_wrapper(self, self.py_func)
        self.start_afresh([])
        self.read_parameters()
        self.shares_code = True
        if signatures:
            self.compile_only(signatures)


def _as_helper(function: FunctionType) -> FunctionType:
    """A copy, since Numba will not compile one function twice at once. It cannot bind keyword-only
    parameters either, so these become ordinary ones."""
    code, defaults = function.__code__, function.__kwdefaults__ or {}
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        twin = FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin
    count = code.co_argcount + code.co_kwonlyargcount
    # A required one may follow a default. Leaving it out then fails, as this cannot be typed.
    added = [defaults.get(name, _REQUIRED) for name in code.co_varnames[code.co_argcount : count]]
    values = (*(function.__defaults__ or ()), *added)
    code = code.replace(co_argcount=count, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, None, values, function.__closure__)


def helper_dispatcher(function: FunctionType, options: Options) -> Dispatcher:
    settings = {
        "nopython": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "fastmath": set(options.fastmath) or False,
        "error_model": options.error_model,
        "boundscheck": options.boundscheck,
    }
    return Dispatcher(_as_helper(function), {}, settings, options.entry, **options.mode._asdict())


def _is_inlined(mode: Mode, wish: Any, *call: Any, boundscheck: bool = False) -> bool:
    """Inlined code takes its caller's mode, so it stays a call where it would lose its own."""
    flags = current_flags()
    keeps_mode = is_packed_jit(flags) and (flags.mode, bool(flags.boundscheck)) == (
        mode,
        boundscheck,
    )
    return keeps_mode and (wish == "always" or bool(wish(*call)))


def compile_function(function: FunctionType, signatures: list[Any], options: dict[str, Any]) -> Any:
    if config.DISABLE_JIT:
        return function
    options = {"nopython": True, **options}
    cache, mode = options.pop("cache", False), Mode.taken_from(options)
    if options.get("inline", "never") != "never":
        options["inline"] = functools.partial(
            _is_inlined, mode, options["inline"], boundscheck=options["boundscheck"]
        )
    dispatcher = Dispatcher(function, options.pop("locals", {}), options, **mode._asdict())
    if cache:
        dispatcher.enable_caching()
    if signatures:
        dispatcher.compile_only(signatures)
    return dispatcher
