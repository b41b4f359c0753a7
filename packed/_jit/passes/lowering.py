"""Numba's lowering, with every failure sent to its handler, or out without a leak.

Whoever writes the code for a statement, it fails by returning a status. Each such return is
redirected here, to a block that first lets go of what the function's variables hold.
"""

import contextlib
import functools
import random
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.compiler_machinery import register_pass

from packed._jit.codegen import slots
from packed._jit.codegen.emit import INT, NULL, Code, Entry
from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import (
    Lower,
    Parfor,
    ParforLower,
    keep_variables_in_memory,
    lowering_parallel_bodies_by,
    refresh_definitions,
    typed_passes,
)
from packed._jit.ops.exceptions import Unpacking, begin_attempt, has_failed, note_failure
from packed._jit.ops.stopping import guard_recursion
from packed._jit.passes.polls import Polls
from packed._jit.passes.statements import operation_called
from packed._jit.types.copies import Copied
from packed._jit.types.invocables import current_flags, current_options, is_packed_jit


@functools.cache
def _unpacking(context: type) -> type:
    return type(context.__name__, (context,), {"call_conv": property(Unpacking)})


class _Lowering(Lower):
    blkmap: dict[int, Any]

    def init(self) -> None:
        super().init()
        refresh_definitions(self.func_ir)
        self._is_counting = True
        self._statements = [each for block in self.blocks.values() for each in block.body]
        self._checks = self._find_checks()
        self._landings: dict[int, Any] = {}
        # A generator moves its variables in and out of its state by rules of its own.
        counted = set() if self.generator_info else self._find_counted()
        self._borrowed = self._find_borrowed(counted)
        self._held = self._find_held(counted - self._borrowed)
        self._polls = Polls(self, self._checks)
        self._note_module_constants()
        if current_options().is_packed:
            self._share_arrays()
        if self._checks:
            keep_variables_in_memory(self)

    def _share_arrays(self) -> None:
        """Numba would compile in a copy of a global array. The context is this function's own."""

        def make(builder: Any, kind: Any, array: Any) -> Any:
            slot = slots.shared.get(id(array))
            if (
                slot is None
                or slot.kind != kind.copy(readonly=True)
                or builder.module is not self.module
            ):
                return copy(builder, kind, array)
            # The slot keeps it for ever, and nothing expects a constant to be counted.
            code = Code(self.context, builder, current_options())
            return code.change(slot.read(code), meminfo=NULL).ll

        copy, self.context.make_constant_array = self.context.make_constant_array, make

    def _note_module_constants(self) -> None:
        """Of a module that was passed around, so that only its type shows which it is."""
        for node in (
            each for block in self.blocks.values() for each in block.find_exprs("getattr")
        ):
            if isinstance(owner := self.typeof(node.value.name), types.Module):
                slots.note_constant(node.attr, vars(owner.pymod).get(node.attr))
                if owner.pymod is random and current_options().entry not in (
                    Entry.NJIT,
                    Entry.NOGIL,
                ):
                    reason = "the `random` module cannot be a default: pass it as an argument"
                    raise Refusal(reason).at(node.loc)

    def _emit_of(self, statement: Any) -> Any:
        return getattr(operation_called(self.func_ir, statement), "emit", None)

    def _find_checks(self) -> dict[int, Any]:
        """By the id of each statement within an attempt: the `has_failed` that ends the attempt."""
        checks = {}
        for block in self.blocks.values():
            for at in (n for n, s in enumerate(block.body) if self._emit_of(s) is begin_attempt):
                pending, seen, within = [block.body[at:]], set[int](), []
                while pending:
                    for statement in pending.pop():
                        if self._emit_of(statement) is has_failed:
                            check = statement
                            break
                        within.append(statement)
                    else:
                        targets = set(statement.get_targets()) - seen
                        seen |= targets
                        pending += [self.blocks[target].body for target in targets]
                checks.update(dict.fromkeys(map(id, [*within, check]), check))
        return checks

    def _find_counted(self) -> set[str]:
        names = {each.target.name for each in self._statements if isinstance(each, ir.Assign)}
        models = self.context.data_model_manager
        return {name for name in names if models[self.typeof(name)].contains_nrt_meminfo()}

    def _find_borrowed(self, counted: set[str]) -> set[str]:
        """The variables that only ever hold an argument, which the caller keeps alive."""
        borrowed = set(counted)
        assignments = [each for each in self._statements if isinstance(each, ir.Assign)]
        for statement in self._statements:
            if isinstance(statement, ir.Return | Parfor):
                borrowed -= {variable.name for variable in statement.list_vars()}
        while owners := borrowed & {
            each.target.name
            for each in assignments
            if not isinstance(each.value, ir.Arg)
            and not (isinstance(each.value, ir.Var) and each.value.name in borrowed)
        }:
            borrowed -= owners
        return borrowed

    def _find_held(self, owners: set[str]) -> dict[int, frozenset[str]]:
        """By the id of each statement: the variables that may hold a reference as it starts."""
        held, on_entry, pending = {}, {self.firstblk: frozenset[str]()}, [self.firstblk]
        while pending:
            block, names = self.blocks[pending[-1]], on_entry[pending.pop()]
            for statement in block.body:
                held[id(statement)] = names
                if isinstance(statement, ir.Del):
                    names -= {statement.value}
                elif isinstance(statement, ir.Assign) and statement.target.name in owners:
                    names |= {statement.target.name}
            for target in block.terminator.get_targets():
                if target not in on_entry or not names <= on_entry[target]:
                    on_entry[target] = names | on_entry.get(target, names)
                    pending.append(target)
        return held

    def _if_counted(self, kind: Any, value: Any) -> Any:
        """Text seldom has a block, and a call to find that out would double a short loop's time."""
        if not (isinstance(kind, Copied) and kind.info.holds_blobs):
            return contextlib.nullcontext()
        keeper = self.context.make_helper(self.builder, kind, value).keeper
        return cgutils.if_unlikely(self.builder, cgutils.is_not_null(self.builder, keeper))

    def incref(self, kind: Any, value: Any) -> None:
        if self._is_counting:
            with self._if_counted(kind, value):
                super().incref(kind, value)

    def decref(self, kind: Any, value: Any) -> None:
        if self._is_counting:
            with self._if_counted(kind, value):
                super().decref(kind, value)

    def _landing(self, check: Any) -> Any:
        if id(check) not in self._landings:
            self._landings[id(check)] = self.builder.append_basic_block("attempted")
        return self._landings[id(check)]

    def lower_inst(self, statement: Any) -> None:
        builder, check = self.builder, self._checks.get(id(statement))
        if check is statement:
            self._polls.after(statement, [builder.block])
            builder.branch(self._landing(check))
            builder.position_at_end(self._landing(check))
        first, block_count = builder.block, len(builder.function.blocks)
        value = statement.value if isinstance(statement, ir.Assign) else None
        code = Code(self.context, builder, current_options(), statement.loc)
        starts, detours = self.blkmap, self._polls.before(code, statement)
        is_call = isinstance(value, ir.Expr) and value.op == "call"
        if is_call and isinstance(self.typeof(statement.value.func.name), types.RecursiveCall):
            guard_recursion(code)
        self.blkmap = starts | detours if detours else starts
        name = statement.value if isinstance(statement, ir.Del) else None
        name = statement.target.name if isinstance(statement, ir.Assign) else name
        self._is_counting = name not in self._borrowed
        if isinstance(statement, Parfor):
            with lowering_parallel_bodies_by(_parallel_lowering):
                super().lower_inst(statement)
        else:
            super().lower_inst(statement)
        self._is_counting, self.blkmap = True, starts
        if not isinstance(statement, ir.Return) and not isinstance(value, ir.Yield):
            blocks = [first, *builder.function.blocks[block_count:]]
            if failures := [each for each in blocks if isinstance(each.terminator, llvm.Ret)]:
                self._redirect(failures, self._held.get(id(statement), frozenset()), check)
        self._polls.after(statement, [first, *builder.function.blocks[block_count:]])

    def post_lower(self) -> None:
        if self.blkmap:  # not for the function that only makes a generator
            self._polls.finish()
        super().post_lower()

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        context_class: Any = self.context.__class__
        self.context.__class__ = _unpacking(context_class)
        super().create_cpython_wrapper(release_gil)

    def _redirect(self, failures: list[Any], held: frozenset[str], check: Any) -> None:
        if check is None and not held:
            return
        builder, resume = self.builder, self.builder.block
        builder.position_at_end(builder.append_basic_block("failed"))
        status = builder.phi(INT)
        for block in failures:
            status.add_incoming(block.instructions.pop().return_value, block)
            block.terminator = None
            llvm.IRBuilder(block).branch(builder.block)
        if check is None:
            for name in sorted(held):
                self.decref(self.typeof(name), self.loadvar(name))
            builder.ret(status)
        else:
            for name in sorted(held - self._held[id(check)]):
                self.delvar(name)
            note_failure(Code(self.context, builder, current_options()), status)
            builder.branch(self._landing(check))
        builder.position_at_end(resume)


class _ParallelLowering(_Lowering, ParforLower):
    pass


def _parallel_lowering(*args: Any, **named: Any) -> Any:
    return (_ParallelLowering if is_packed_jit(current_flags()) else ParforLower)(*args, **named)


@register_pass(mutates_CFG=True, analysis_only=False)
class LowerWithHandlers(typed_passes.BaseNativeLowering):
    _name = "packed_lower_with_handlers"

    @property
    def lowering_class(self) -> type:
        return _ParallelLowering if current_flags().auto_parallel.enabled else _Lowering
