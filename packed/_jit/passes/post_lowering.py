"""What is done to a function's LLVM code once all of its body has been written."""

import functools
import re
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from packed._jit.codegen import fingerprints
from packed._jit.codegen.emit import BRIDGE, INT, NULL, WORD, Code, Options, Value, alias_tag
from packed._jit.numba_compat import PARALLEL_BODY, callconv, handled_by
from packed._jit.optimiser.library import Library
from packed._jit.optimiser.recursion import inline_once
from packed._jit.passes.holding import Entering
from packed._jit.passes.parallel import record_fault
from packed._jit.types.base import mentions_ours, parts_of
from packed._jit.types.invocables import is_packed_jit
from packed._jit.types.lifetimes import Frame, release
from packed._jit.types.objects import layouts_in
from packed._jit.types.pointers import release_all
from packed._jit.types.positions import address
from packed._jit.types.views import Slice, Store, position_of

_MOST_INSTRUCTIONS_INLINED = 20_000
_MATHS = re.compile(r"(sqrt|exp|log|sin|cos|floor|ceil|trunc|fabs)f?")


def _ignore_errno(function: Any) -> None:
    """Nothing reads it, and a call that may set it can be neither vectorised nor moved."""
    for call in (each for block in function.blocks for each in block.instructions):
        if isinstance(call, ir.CallInstr) and (found := _MATHS.fullmatch(call.callee.name)):
            call.replace_callee(function.module.declare_intrinsic(f"llvm.{found[1]}", [call.type]))


def _tag_stores(function: Any) -> None:
    """Only this package's code changes headers, so every other store is of data."""
    for block in function.blocks:
        for instruction in block.instructions:
            if isinstance(instruction, ir.StoreInstr) and "tbaa" not in instruction.metadata:
                instruction.set_metadata("tbaa", alias_tag(function.module, "data"))


def _release_lock(code: Code, held: Any, saved: Value) -> None:
    """The lock may have moved, so it is found again; a stale one needs nothing."""
    builder = code.builder
    exception = builder.load(builder.function.args[1])
    find, done = builder.append_basic_block("unlock"), builder.append_basic_block("unlocked")
    builder.cbranch(code.compare(builder.load(held), "!=", NULL), find, done)
    builder.position_at_end(find)
    lock = saved._replace(ll=builder.load(saved.ll))
    with handled_by(builder, done):
        code.call("unlock", WORD, address(code, position_of(code, lock)))
    builder.branch(done)
    builder.position_at_end(done)
    builder.store(exception, builder.function.args[1])


def _write_exit(context: Any, function: Any, frame: Frame) -> None:
    """Sends every return, by exception too, through one block that does the frame's duties."""
    returning = [block for block in function.blocks if isinstance(block.terminator, ir.Ret)]
    builder = ir.IRBuilder(function.append_basic_block("exit"))
    code, status = Code(context, builder, Options()), builder.phi(INT)
    for block in returning:
        status.add_incoming(block.instructions.pop().return_value, block)
        block.terminator = None
        ir.IRBuilder(block).branch(builder.block)
    for held, saved in reversed(frame.locks.values()):
        _release_lock(code, held, saved)
    release_all(code, [builder.load(slot) for slots in frame.references.values() for slot in slots])
    for slot in frame.keepers:
        release(code, builder.load(slot))
    if frame.faults is not None:
        record_fault(code, builder.load(frame.faults), status)
        status = callconv.RETCODE_OK
    builder.ret(status)


@functools.cache
def _finishing(base: type) -> type:
    def post_lowering(context: Any, module: Any, library: Any) -> None:
        for function in [each for each in module.functions if each.blocks]:
            frame = getattr(function, "packed_frame", None)
            if frame is not None and (
                frame.keepers or frame.references or frame.locks or frame.faults is not None
            ):
                _write_exit(context, function, frame)
            _tag_stores(function)
            _ignore_errno(function)
            if function.name == context.fndesc.mangled_name:
                _prepare_for_callers(context, function)
                _avoid_scatters(context, function)
                if getattr(context, "packed_counts", False):
                    inline_once(function)
        # Numba's own routines pass through here too, and other people's code shares those.
        if context.fndesc.unique_name == context.packed_function:
            Library.take_over(library).is_helper = context.packed_is_helper
        elif PARALLEL_BODY in context.fndesc.unique_name:
            Library.take_over(library)
        base.post_lowering(context, module, library)  # type: ignore[attr-defined]

    def create_cpython_wrapper(context: Any, library: Any, *args: Any, **named: Any) -> None:
        if getattr(context, "packed_has_pointers", False):
            library = Entering(context, library)
        base.create_cpython_wrapper(context, library, *args, **named)  # type: ignore[attr-defined]

    methods = {each.__name__: each for each in (post_lowering, create_cpython_wrapper)}
    return type(base.__name__, (base,), {**methods, "finishes_packed": True})


def _mark_stores(function: Any, name: str, kind: Any) -> None:
    """Lets LLVM hoist a column's address out of a loop that may not reach it in every pass."""
    if isinstance(kind, Slice):
        _mark_stores(function, f"{name}.0", kind.parent)
    elif isinstance(kind, Store):
        member = f"{name}.{list(kind.members()).index('store')}"
        for argument in function.args:
            if argument.name == member:
                argument.attributes.dereferenceable = kind.header_size
                argument.attributes.align = BRIDGE["pointer.size"]


def _avoid_scatters(context: Any, function: Any) -> None:
    """With AVX-512, LLVM reaches rows by gather and scatter, at half the speed of plain moves."""
    features = context.codegen().magic_tuple()[2]
    if "+avx512f" in features.split(","):
        # llvmlite's own `add` admits no attribute that has a value.
        set.add(
            function.attributes,
            f'"target-features"="{features},+prefer-no-scatter,+prefer-no-gather"',
        )


def _prepare_for_callers(context: Any, function: Any) -> None:
    """Views are several words and a few checks, all of which vanish once a call is inlined."""
    descriptor = context.fndesc
    for name, kind in zip(descriptor.args, descriptor.argtypes, strict=True):
        _mark_stores(function, f"arg.{name}", kind)
    size = sum(len(block.instructions) for block in function.blocks)
    passes_ours = any(map(mentions_ours, (descriptor.restype, *descriptor.argtypes)))
    if passes_ours and size <= _MOST_INSTRUCTIONS_INLINED and "noinline" not in function.attributes:
        function.attributes.add("alwaysinline")
    if getattr(context, "packed_uncacheable", False):
        marker = cgutils.add_global_variable(function.module, WORD, "numba.dynamic.globals.packed")
        marker.linkage, marker.initializer = "weak", WORD(0)


def classes_within(kind: Any) -> list[type]:
    digest = fingerprints.Digest()
    for info in layouts_in(kind):
        digest.add_layout(info)
    return digest.classes + [cls for part in parts_of(kind) for cls in classes_within(part)]


def arrange(state: Any) -> None:
    """The target context is this compilation's own copy, and is handed on to prange bodies."""
    context = state.targetctx
    if not hasattr(context, "finishes_packed"):
        context.__class__ = _finishing(context.__class__)
    context.packed_function = state.func_id.unique_name
    # A function's call to itself, with other types, goes by address.
    is_called_by_itself = state.typingctx.callstack.findfirst(state.func_id.func) is not None
    context.packed_is_helper = getattr(state.flags, "is_helper", False) and not is_called_by_itself
    named = state.metadata.get("packed_globals", ())
    if named and not is_packed_jit(state.flags):
        # Plain njit keys its cache on argument types alone, and would miss a change to the rest.
        covered = [cls for kind in state.args for cls in classes_within(kind)]
        context.packed_uncacheable = any(
            info.kind in ("record", "variant") and fingerprints.declared_class(info) not in covered
            for info in named
        )
