"""Just before variables are numbered: the edges by which failures reach their handlers.

Code within `try` is cut into attempts. Each runs from `begin_attempt` to a branch on `has_failed`,
and assigns nothing that the handler reads, so the handler sees the same whichever statement fails.
"""

from typing import Any, NamedTuple

from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.codegen.errors import Refusal
from packed._jit.numba_compat import analysis, ir_utils, refresh_definitions, unused_label
from packed._jit.ops.atomics import enter_block, exit_block
from packed._jit.ops.exceptions import begin_attempt, caught, has_failed, new_exception, throw
from packed._jit.passes.global_names import evaluate, used_names
from packed._jit.passes.statements import operation_called, read_by, untyped_call
from packed._jit.passes.try_reading import NEVER_REACHED, Deleted, enter_try, leave_try
from packed._jit.types.invocables import Operation


class _Surroundings(NamedTuple):
    """The `try` and `with` blocks around a statement, outermost first."""

    handlers: tuple[tuple[object, int, int], ...] = ()  # function, label, number of locks held
    locks: tuple[tuple[object, Any], ...] = ()  # block, variable


def _make_exceptions(func_ir: Any) -> None:
    """Numba's own call of an exception class gives nothing that could be raised later."""
    used = used_names(func_ir)
    for block in func_ir.blocks.values():
        body = []
        for statement in block.body:
            node: Any = getattr(statement, "value", None)
            if getattr(node, "op", None) == "call" and statement.target.name in used:
                cls = evaluate(func_ir, node.func)
                if isinstance(cls, type) and issubclass(cls, BaseException):
                    maker = Operation(new_exception, cls)
                    body += untyped_call(block.scope, node.loc, maker, [])[:1]
                    node.func = body[-1].target
            body.append(statement)
        block.body = body


def _replace_raise(block: Any) -> None:
    """Inlined code that Numba read has its kind of `raise`, after which nothing can follow."""
    last, scope = block.terminator, block.scope
    if not isinstance(last, ir.StaticRaise | ir.DynamicRaise) or last.exc_args == NEVER_REACHED:
        return
    body, loc, args = block.body[:-1], last.loc, []
    for argument in last.exc_args or ():
        value = argument if isinstance(argument, ir.Var) else ir.Const(argument, loc)
        args.append(scope.make_temp(loc))
        body.append(ir.Assign(value, args[-1], loc))
    body += untyped_call(scope, loc, Operation(new_exception, last.exc_class or RuntimeError), args)
    body += untyped_call(scope, loc, Operation(throw), [body[-1].target])
    block.body = [*body, ir.StaticRaise(AssertionError, NEVER_REACHED, loc)]


def _read_after_except(statement: Any) -> Refusal:
    name = statement.target.unversioned_name
    reason = f"{name} is read after its `except` block, where Python deletes it: use another name"
    return Refusal(reason).at(statement.loc)


def _can_fail(statement: Any) -> bool:
    if isinstance(statement, ir.Assign):
        return isinstance(statement.value, ir.Expr)
    return not statement.is_terminator


class _Cutter:
    def __init__(self, func_ir: Any) -> None:
        self.func_ir, self.blocks = func_ir, func_ir.blocks
        self.around: dict[int, _Surroundings] = {}  # by the id of each statement
        self._survey()
        self.live = self._live_on_entry()

    def _emit_of(self, statement: Any) -> Any:
        return getattr(operation_called(self.func_ir, statement), "emit", None)

    def _survey(self) -> None:
        pending, locks_at = {min(self.blocks): _Surroundings()}, dict[int, int]()
        seen = set(pending)
        while pending:
            label, around = pending.popitem()
            block, starts = self.blocks[label], {}
            for statement in block.body:
                self.around[id(statement)] = around
                emit, operation = (
                    self._emit_of(statement),
                    operation_called(self.func_ir, statement),
                )
                if emit is enter_block:
                    lock = (*operation.settings, *statement.value.args)
                    around = around._replace(locks=(*around.locks, lock))
                elif emit is exit_block:
                    around = self.around[id(statement)] = around._replace(locks=around.locks[:-1])
                elif emit in (enter_try, leave_try):
                    (function,) = operation.settings
                    handlers = tuple(each for each in around.handlers if each[0] is not function)
                    if emit is enter_try:
                        handler = block.terminator.truebr
                        count = locks_at.setdefault(handler, len(around.locks))
                        starts[handler] = _Surroundings(handlers, around.locks[:count])
                        handlers += ((function, handler, count),)
                    around = around._replace(handlers=handlers)
            for target in set(block.terminator.get_targets()) - seen:
                seen.add(target)
                pending[target] = starts.get(target, around)

    def _handler_of(self, statement: Any) -> int | None:
        handlers = self.around.get(id(statement), _Surroundings()).handlers
        return handlers[-1][1] if handlers else None

    def _live_on_entry(self) -> dict[int, set[str]]:
        live: dict[int, set[str]] = {label: set() for label in self.blocks}
        changed = True
        while changed:
            changed = False
            for label, block in reversed(self.blocks.items()):
                names = set[str]().union(*map(live.__getitem__, block.terminator.get_targets()))
                for statement in reversed(block.body):
                    if isinstance(statement, ir.Assign):
                        if isinstance(statement.value, Deleted) and statement.target.name in names:
                            raise _read_after_except(statement)
                        names.discard(statement.target.name)
                    names.update(variable.name for variable in read_by(statement))
                    if (handler := self._handler_of(statement)) is not None:
                        names |= live[handler]
                changed |= names != live[label]
                live[label] = names
        return live

    def _new_block(self, like: Any) -> tuple[int, Any]:
        label = unused_label(self.blocks)
        self.blocks[label] = ir.Block(like.scope, like.loc)
        return label, self.blocks[label]

    def _end_attempt(self, block: Any, around: _Surroundings) -> Any:
        """Gives the block in which things go on if all is well."""
        scope, loc = block.scope, block.body[-1].loc
        _, handler, count = around.handlers[-1]
        for key, lock in around.locks[count:]:
            label, unlocking = self._new_block(block)
            unlocking.body = untyped_call(scope, loc, Operation(exit_block, key), [lock])
            unlocking.append(ir.Jump(handler, loc))
            handler = label
        label, rest = self._new_block(block)
        block.body += untyped_call(scope, loc, Operation(has_failed), [])
        block.append(ir.Branch(block.body[-1].target, handler, label, loc))
        return rest

    def cut(self, block: Any, is_loop_header: bool) -> None:
        statements, block.body = block.body, []
        attempt: _Surroundings | None = None

        def move_to(wanted: _Surroundings | None, loc: Any) -> None:
            nonlocal attempt, block
            if attempt is not None and attempt != wanted:
                block, attempt = self._end_attempt(block, attempt), None
            if attempt is None and wanted is not None and wanted.handlers:
                block.body += untyped_call(block.scope, loc, Operation(begin_attempt), [])
                attempt = wanted

        if is_loop_header:  # for the poll that will be put here
            move_to(self.around.get(id(statements[0])), block.loc)
        for statement in statements:
            around, emit, loc = self.around.get(id(statement)), self._emit_of(statement), block.loc
            if emit is enter_try:
                # An attempt of nothing keeps the handler in the graph.
                move_to(self.around[id(statements[-1])], loc)
                move_to(None, loc)
                block.append(ir.Jump(statements[-1].falsebr, loc))
                return
            if emit is leave_try:
                continue
            if statement.is_terminator or emit is caught:
                move_to(None, loc)
            elif _can_fail(statement):
                move_to(around, statement.loc)
            if attempt is not None and isinstance(statement, ir.Assign):
                target = statement.target
                if target.name in self.live[attempt.handlers[-1][1]]:
                    if _can_fail(statement):
                        statement.target = block.scope.make_temp(statement.loc)
                        block.append(statement)
                        statement = ir.Assign(statement.target, target, statement.loc)
                    move_to(None, loc)
            block.append(statement)


@register_pass(mutates_CFG=True, analysis_only=False)
class ConnectHandlers(FunctionPass):
    _name = "packed_connect_handlers"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        func_ir, blocks = state.func_ir, state.func_ir.blocks
        refresh_definitions(func_ir)
        _make_exceptions(func_ir)
        refresh_definitions(func_ir)
        operations = (operation_called(func_ir, s) for b in blocks.values() for s in b.body)
        if any(operation and operation.emit is enter_try for operation in operations):
            for block in blocks.values():
                _replace_raise(block)
            cutter, headers = _Cutter(func_ir), analysis.compute_cfg_from_blocks(blocks).loops()
            for label, block in list(blocks.items()):
                cutter.cut(block, label in headers)
            func_ir.blocks = ir_utils.rename_labels(blocks)  # types are inferred in this order
            refresh_definitions(func_ir)
        return True
