"""Every use of Numba's private internals, so that a new Numba is met in one file.

Other modules import only what Numba documents for extensions; a test holds them to that. Importing
this one changes nothing, and fails if Numba lacks something that we need.
"""

import contextlib
import copy
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numba import _dispatcher
from numba.core import (
    analysis,
    bytecode,
    byteflow,
    caching,
    callconv,
    codegen,
    compiler,
    config,
    datamodel,
    errors,
    imputils,
    interpreter,
    ir,
    ir_utils,
    sigutils,
    targetconfig,
    typed_passes,
    typeinfer,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import models
from numba.core.dispatcher import OmittedArg
from numba.core.funcdesc import qualifying_prefix
from numba.core.imputils import RefType, iternext_impl, lower_builtin, lower_cast, lower_constant
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.rewrites import rewrite_registry
from numba.core.serialize import runtime_build_excinfo_struct as fill_in_arguments
from numba.core.targetconfig import Option
from numba.core.typeconv import Conversion
from numba.core.typing.context import BaseContext
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    Signature,
    fold_arguments,
    infer_getattr,
    infer_global,
)
from numba.core.typing.typeof import Purpose
from numba.core.unsafe import eh
from numba.cpython import slicing
from numba.cpython.builtins import resolve_hasattr
from numba.np.arrayobj import populate_array
from numba.parfors.parfor import Parfor, parfor_defs
from numba.parfors.parfor_lowering import ParforLower

# Part of the name of the function that Numba makes from the body of a prange loop.
PARALLEL_BODY = "__numba_parfor_gufunc"
# Numba does not cache code that has a variable whose name starts so.
UNCACHEABLE = "numba.dynamic.globals"


def definitions(func_ir: Any) -> dict[str, list[Any]]:
    """What is assigned to each variable, as of the last `refresh_definitions`."""
    found: dict[str, list[Any]] = func_ir._definitions
    return found


def refresh_definitions(func_ir: Any) -> None:
    func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)


def python_signature(dispatcher: Any) -> inspect.Signature:
    signature: inspect.Signature = dispatcher._compiler.pysig
    return signature


def dispatcher_of_ufunc(ufunc: Any) -> Any:
    """What `numba.vectorize` compiles with; None for anything else."""
    return getattr(ufunc, "_dispatcher", None)


def has_own_typing(typing_context: Any, function: object) -> bool:
    """Whether Numba, or an `overload`, already knows this global."""
    return typing_context._lookup_global(function) is not None


def is_plainly_jitable(typing_context: Any, function: object) -> bool:
    """Whether all that Numba knows of this global is from `register_jitable`, without options."""
    templates = getattr(typing_context._lookup_global(function), "templates", [None])
    return all(
        hasattr(each, "_overload_func")
        and each._overload_func.__code__.co_qualname.startswith("register_jitable.")
        and each._jit_options.keys() <= {"nopython", "no_cpython_wrapper"}
        for each in templates
    )


def forget_failed_calls(callstack: Any) -> None:
    callstack._fail_cache.clear()


def struct_value(proxy: Any) -> Any:
    return proxy._getvalue()


def handler_block(builder: Any) -> Any:
    """Where an exception goes if the code being written is within `try`; otherwise None."""
    handler = getattr(builder, "_in_try_block", None)
    return handler["target"] if handler else None


@contextlib.contextmanager
def handled_by(builder: Any, block: Any) -> Iterator[None]:
    """Code written meanwhile branches to `block` when it raises."""
    outer = getattr(builder, "_in_try_block", None)
    builder._in_try_block = {"target": block}
    try:
        yield
    finally:
        builder._in_try_block = outer


def _with_globals(function: FunctionType, **names: object) -> FunctionType:
    return FunctionType(function.__code__, function.__globals__ | names)


class BytecodeReader(interpreter.Interpreter):
    """Numba makes one statement of `t = value; name = t`, even if `t` is read again, as it is in
    `(name := value) > 0`. Before it does, it asks `_var_used_in_binop`."""

    def _remove_unused_temporaries(self) -> None:
        body = self.current_block.body
        self.assignments = {id(each.value): each for each in body if isinstance(each, ir.Assign)}
        self.mentions = Counter(each.name for statement in body for each in statement.list_vars())
        self.mentions.update(self.dfainfo.outgoing_phis.values())
        super()._remove_unused_temporaries()

    def _var_used_in_binop(self, name: str, value: Any) -> bool:
        made = self.assignments.get(id(value))
        is_read_again = made is not None and self.mentions[made.target.name] > 2
        return is_read_again or super()._var_used_in_binop(name, value)


def interpret_without_handlers(
    reader: Any, tracer: Any, code: Any, handler_at: Callable[[int], object]
) -> Any:
    """The IR of some bytecode. Of `try`, Numba only starts a block where the handler changes."""

    class Flow(byteflow.Flow):
        run = _with_globals(byteflow.Flow.run, TraceRunner=lambda debug_filename: tracer)

        def _run_handle_exception(self, runner: Any, state: Any) -> bool:
            state.advance_pc()
            if changes := handler_at(state.get_inst().offset) != handler_at(state.pc_initial):
                state.split_new_block()
            return changes

    return _with_globals(interpreter.Interpreter.interpret, Flow=Flow)(reader, code)


def add_edge_to_handler(state: Any, target: int, depth: int) -> None:
    stack = tuple(state._stack[:depth])
    state._outedges.append(byteflow.Edge(pc=target, stack=stack, npush=0, blockstack=()))


def unused_label(blocks: dict[int, Any]) -> int:
    """One that Numba will not give to a later block either."""
    ir_utils._the_max_label.update(max(blocks))
    label: int = ir_utils.next_label()
    return label


def linked_code(library: Any, name: str) -> str | None:
    """The optimised LLVM text of a function that a library is going to link to."""
    for other in library._linking_libraries:
        with contextlib.suppress(NameError):
            function = other._get_module_for_linking().get_function(name)
            if not function.is_declaration:
                return str(function)
    return None


def keep_variables_in_memory(lower: Any) -> None:
    """For jumping into the middle of a block, past assignments."""
    lower._singly_assigned_vars.clear()


@contextlib.contextmanager
def lowering_parallel_bodies_by(make: Callable[..., Any]) -> Iterator[None]:
    """Numba compiles them with a pipeline of its own. The compiler lock keeps other threads out."""
    outer, typed_passes.ParforLower = typed_passes.ParforLower, make
    try:
        yield
    finally:
        typed_passes.ParforLower = outer


class _Guest:
    """A method that exists only while `is_wanted()`. Otherwise the class has what it had before."""

    def __init__(self, method: Any, earlier: Any, is_wanted: Callable[[], bool]) -> None:
        self.method, self.earlier, self.is_wanted = method, earlier, is_wanted

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        chosen = self.method if self.is_wanted() else self.earlier
        if chosen is None:
            raise AttributeError("Numba does not read this instruction")
        return chosen.__get__(instance, owner)


def register_first_rewrite(stage: str, rewrite: type) -> None:
    rewrite_registry.rewrites[stage].insert(0, rewrite)


def add_opcode(name: str, trace: Any, interpret: Any, is_wanted: Callable[[], bool]) -> None:
    """Has Numba read an instruction in our way, in those compilations for which `is_wanted()`."""
    for cls, method in ((byteflow.TraceRunner, trace), (interpreter.Interpreter, interpret)):
        setattr(cls, f"op_{name}", _Guest(method, vars(cls).get(f"op_{name}"), is_wanted))


class TypingProxy:
    """Stands for Numba's typing context, so that a subclass can answer some questions itself."""

    # The statement whose type is being inferred, if `infer_with` made this.
    statement: Any = None

    def __init__(self, context: Any) -> None:
        self.numba = getattr(context, "numba", context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.numba, name)

    def unify_pairs(self, first: Any, second: Any) -> Any:
        return BaseContext.unify_pairs(self, first, second)

    def unify_types(self, *kinds: Any) -> Any:
        return BaseContext.unify_types(self, *kinds)

    def as_held(self, kind: Any) -> Any:
        """The type that a variable takes for a value of this one."""
        return kind


class _Constraint:
    """One of Numba's, which first tells the context what statement it is for."""

    def __init__(self, constraint: Any, statement: Any) -> None:
        self.constraint, self.statement, self.loc = constraint, statement, constraint.loc

    def __call__(self, inferer: Any) -> None:
        outer, inferer.context.statement = inferer.context.statement, self.statement
        try:
            self.constraint(inferer)
        finally:
            inferer.context.statement = outer


class _Inferer(typeinfer.TypeInferer):
    def constrain_statement(self, statement: Any) -> None:
        made = self.constraints.constraints
        count = len(made)
        super().constrain_statement(statement)
        made[count:] = [_Constraint(each, statement) for each in made[count:]]

    def add_type(self, name: str, kind: Any, loc: Any, unless_locked: bool = False) -> None:
        super().add_type(name, self.context.as_held(kind), loc, unless_locked)

    def copy(self, skip_recursion: bool = False) -> Any:
        clone = super().copy(skip_recursion)
        clone.__class__ = _Inferer
        return clone


class _Adopter(TypingProxy):
    """Is its own call stack too, since an inference registers there before it starts."""

    def __init__(self, state: Any, make: Callable[[Any], TypingProxy]) -> None:
        super().__init__(state.typingctx)
        self.identity, self.make = state.func_id, make

    @property
    def callstack(self) -> Any:
        stack = copy.copy(self.numba.callstack)  # shares the frames
        stack.register = self._register
        return stack

    def _register(self, target: Any, inferer: Any, identity: Any, args: Any) -> Any:
        context = self.numba
        if identity is self.identity:
            inferer.__class__, context = _Inferer, self.make(inferer)
        inferer.context = context
        inferer.typevars.set_context(context)
        return self.numba.callstack.register(target, inferer, identity, args)


def infer_with(state: Any, make: Callable[[Any], TypingProxy]) -> None:
    """Each inference of this function's types will use the context that `make` gives for it."""
    state.typingctx = _Adopter(state, make)


@contextlib.contextmanager
def trial_inference(
    state: Any, manner: Any
) -> Iterator[tuple[dict[str, Any], list[tuple[Any, Exception]]]]:
    """The types that can be inferred, imprecise ones too, and each statement that fails.

    `manner` is a context manager, which is entered once the function is on the call stack.
    """
    context, func_ir = state.typingctx, state.func_ir
    inferer = typeinfer.TypeInferer(context, func_ir, errors.WarningsFixer(errors.NumbaWarning))
    frame = context.callstack.register(state.targetctx.target, inferer, state.func_id, state.args)
    with frame, manner:
        failures = []
        for index, (name, kind) in enumerate(zip(func_ir.arg_names, state.args, strict=True)):
            inferer.seed_argument(name, index, kind)
        with contextlib.suppress(errors.TypingError):
            inferer.build_constraint()
        has_failed = inferer.propagate(raise_errors=False)
        for constraint in inferer.constraints.constraints if has_failed else ():
            try:
                constraint(inferer)
            except (errors.TypingError, errors.ForceLiteralArg) as error:
                failures.append((constraint.statement, error))
        yield {name: each.type for name, each in inferer.typevars.items()}, failures


class _KeepingFacts(caching.CompileResultCacheImpl):
    """Numba drops a function's metadata, in which its callers find what it does."""

    def reduce(self, compiled: Any) -> Any:
        facts = {name: compiled.metadata.get(name) for name in ("packed_effects", "packed_origin")}
        return super().reduce(compiled), {name: v for name, v in facts.items() if v is not None}

    def rebuild(self, context: Any, payload: Any) -> Any:
        return super().rebuild(context, payload[0])._replace(metadata=payload[1])


class FunctionCache(caching.FunctionCache):
    """Numba's cache on disk, with a key that a subclass adds to."""

    _impl_class = _KeepingFacts

    def extra_key(self, signature: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def provided_symbols(self) -> set[str]:
        """The `UNCACHEABLE` variables that are sure to exist whenever this key is looked up."""
        raise NotImplementedError

    def save_overload(self, signature: Any, compiled: Any) -> None:
        library = compiled.library
        names = library._dynamic_globals
        library._dynamic_globals = sorted(set(names) - self.provided_symbols())
        try:
            super().save_overload(signature, compiled)
        finally:
            library._dynamic_globals = names

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return signature, codegen.magic_tuple(), *self.extra_key(signature)


class DispatcherBase(CPUDispatcher):
    """Gives names of our own to the parts of a dispatcher that a subclass needs."""

    @property
    def can_compile(self) -> bool:
        return bool(self._can_compile)

    def use_cache(self, cache: FunctionCache) -> None:
        self._cache = cache

    def keep_type_during_call(self, kind: Any) -> None:
        self._types_active_call.add(kind)

    def forget_failures(self) -> None:
        self._compiler._failed_cache.clear()

    def start_afresh(self, results: list[Any]) -> None:
        """Has only this compiled code from now on, and reads the function's parameters again."""
        self._reset_overloads()
        self.forget_failures()
        function = self.py_func
        signature = self._compiler.pysig = inspect.signature(function, follow_wrapped=False)
        self.func_code = self.__code__ = function.__code__
        self.__defaults__ = function.__defaults__
        kinds = [parameter.kind for parameter in signature.parameters.values()]
        _dispatcher.Dispatcher.__init__(
            self,
            self._tm.get_pointer(),
            len(kinds),
            self._fold_args,
            tuple(signature.parameters),
            tuple(map(OmittedArg, function.__defaults__ or ())),
            not self.targetoptions.get("nopython"),
            kinds[-1:] == [inspect.Parameter.VAR_POSITIONAL],
            False,
        )
        for result in results:
            self.add_overload(result)

    def compile_only(self, signatures: list[Any]) -> None:
        """Compiles these, and no others later."""
        self._can_compile = True
        try:
            with typeinfer.register_dispatcher(self):
                for signature in signatures:
                    self.compile(signature)
        finally:
            self._can_compile = False

    def forget_entries(self) -> None:
        """Called when Numba drops the compiled code."""
        raise NotImplementedError

    def entry_for(self, args: tuple[Any, ...]) -> Any:
        """The code for arguments that match none so far, with `OmittedArg` for each default."""
        # Numba loads extensions before it locks, and another thread would find them half loaded.
        with global_compiler_lock:
            return super()._compile_for_args(*args)

    def _compile_for_args(self, *args: Any) -> Any:
        return self.entry_for(args)

    def _reset_overloads(self) -> None:
        self.forget_entries()
        super()._reset_overloads()

    @classmethod
    def _rebuild(
        cls,
        uuid: str,
        py_func: Any,
        locals: dict[str, Any],
        targetoptions: dict[str, Any],
        can_compile: bool,
        sigs: list[Any],
        **extra: Any,
    ) -> Any:
        """Opens the pickles of formats 1 and 2, which Numba wrote."""
        if uuid in cls._memo:
            return cls._memo[uuid]
        self = cls(py_func, locals, targetoptions, **extra)
        self._set_uuid(uuid)
        for signature in sigs:
            self.compile(signature)
        self._can_compile = can_compile
        return self


class LibraryBase(codegen.JITCodeLibrary):
    """A function's LLVM code, which a subclass optimises, and may leave without machine code."""

    _final_module: Any
    _has_machine_code = True

    @classmethod
    def take_over(cls, library: Any) -> Any:
        """Before any code has been added to it."""
        library.__class__ = cls
        library.own_functions = set()
        return library

    def optimised(self, module: Any) -> tuple[Any, bool]:
        """The linked module or its replacement, and whether to make machine code from it."""
        raise NotImplementedError

    @property
    def target_machine(self) -> Any:
        return self._codegen._tm

    @property
    def features(self) -> str:
        return str(self._codegen.magic_tuple()[2])

    @property
    def codegen(self) -> Any:
        return self._codegen if self._has_machine_code else _WithoutEnvironment(self._codegen)

    @staticmethod
    def add_pruning(passes: Any) -> None:
        """Numba's own pass, which removes needless counting of references."""
        passes.add_refprune_pass(codegen._parse_refprune_flags())

    @staticmethod
    def needs_machine_code(module: Any) -> bool:
        """Whether it recurses or uses Python objects: Numba fills those in by address."""
        return (
            re.search(r'load ptr, ptr @"?(\.numba\.unresolved|_ZN08NumbaEnv)', str(module))
            is not None
        )

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self.own_functions.update(f.name for f in module.functions if not f.is_declaration)

    def _optimize_final_module(self) -> None:
        name = self._final_module.name
        self._final_module, self._has_machine_code = self.optimised(self._final_module)
        self._final_module.name = name

    def _finalize_final_module(self) -> None:
        if self._has_machine_code:
            super()._finalize_final_module()
        else:
            self._finalize_dynamic_globals()
            self._finalized = True


class _WithoutEnvironment:
    """Numba stores each function's Python objects in its machine code. Here there is neither."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass
