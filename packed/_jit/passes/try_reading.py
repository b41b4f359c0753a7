"""Reads `try` and `raise` from bytecode, by CPython's own table of handlers.

Numba guesses at handlers from the order of blocks, and misses loops, nesting and `finally`. Here
the IR only gets a mark wherever the handler changes. Code can then be inlined freely, and
handlers.py adds the edges for failures afterwards.
"""

import bisect
import dis
from typing import Any

from numba.core import ir, types

from packed._jit.codegen.emit import FALSE, Code, Value
from packed._jit.numba_compat import (
    BytecodeReader,
    add_edge_to_handler,
    byteflow,
    interpret_without_handlers,
    refresh_definitions,
)
from packed._jit.ops.exceptions import caught, matches, throw, throw_callers
from packed._jit.passes.dead_code import KeptLoc
from packed._jit.passes.statements import untyped_call
from packed._jit.types.invocables import Operation

NEVER_REACHED = ("a raise statement came back",)


def enter_try(code: Code, function: object) -> Value:
    """Its block ends in a branch on it, whose true side is the function's handler from here on."""
    return Value(types.boolean, FALSE)


def leave_try(code: Code, function: object) -> Value:
    return code.none()


class Deleted(ir.Const):
    """What the name in `except ... as name` holds after its block."""


class _Table:
    def __init__(self, code: Any) -> None:
        self.code = code
        listing: Any = dis.Bytecode(code.func_id.code)
        self.entries = list(map(code.fixup_eh, listing.exception_entries))
        self.targets = {entry.target for entry in self.entries}

    def _covering(self, offset: int) -> Any:
        return next((each for each in self.entries if each.start <= offset < each.end), None)

    def handler(self, offset: int) -> Any:
        """The entry that matters at an instruction. Some only tidy the interpreter's own state."""
        name = self.code[offset].opname
        if name == "YIELD_VALUE":
            return None
        entry = self._covering(offset - 2 * (name == "NOT_TAKEN"))
        while entry is not None:
            first = self.code[entry.target]
            if first.opname == "PUSH_EXC_INFO":
                if self.code[first.next].opname != "WITH_EXCEPT_START":
                    break
            elif first.opname == "SWAP" and self.handler(entry.target):
                break  # restores a variable that a comprehension has hidden
            entry = self._covering(entry.target)
        return entry

    def target(self, offset: int) -> int | None:
        entry = self.handler(offset)
        return int(entry.target) if entry else None

    def slot_of_handled(self, offset: int) -> int | None:
        """Where on the stack the innermost `except` or `finally` here keeps its exception."""
        entry = self._covering(offset)
        while entry is not None and self.code[entry.target].opname != "COPY":
            if self.code[entry.target].opname == "PUSH_EXC_INFO":  # of a `try` that has not failed
                entry = self._covering(entry.target)
            entry = self._covering(entry.target)
        return int(entry.depth) - 1 if entry else None


class _Tracer(byteflow.TraceRunner):
    def __init__(self, table: _Table) -> None:
        super().__init__(table.code.func_id.filename)
        self.table = table

    def dispatch(self, state: Any) -> None:
        if (offset := state.get_inst().offset) == state.pc_initial:
            if entry := self.table.handler(offset):
                add_edge_to_handler(state, entry.target, entry.depth)
            if offset in self.table.targets:
                exception = state.make_temp("caught")
                state.append(state.get_inst(), exception=exception)
                state.push(exception)
        super().dispatch(state)

    def op_PUSH_EXC_INFO(self, state: Any, instruction: Any) -> None:
        """The interpreter keeps the previous exception here; a bare `raise` needs the present."""
        state.push(state.get_tos())

    def op_RAISE_VARARGS(self, state: Any, instruction: Any) -> None:
        operands = [state.pop() for _ in range(instruction.arg)][::-1]
        if not operands and (slot := self.table.slot_of_handled(instruction.offset)) is not None:
            operands = [state.peek(state.stack_depth - slot)]
        state.append(instruction, operands=operands)
        state.terminate()


class _Reader(BytecodeReader):
    def __init__(self, identity: Any, table: _Table) -> None:
        super().__init__(identity)
        self.table = table

    def init_first_block(self) -> None:
        # Numba renames variables in the order of the bytecode, where handlers may come last.
        if any(self.table.handler(entry.start) for entry in self.table.entries):
            self.cfa.backbone.clear()
        super().init_first_block()

    def _call(self, emit: Any, operands: list[str], result: str) -> None:
        args = list(map(self.get, operands))
        function, call = untyped_call(self.current_scope, self.loc, Operation(emit), args)
        self.current_block.append(function)
        self.store(call.value, result)

    def op_PUSH_EXC_INFO(self, instruction: Any, exception: str) -> None:
        self._call(caught, [], exception)

    op_SWAP = op_PUSH_EXC_INFO

    def op_CHECK_EXC_MATCH(self, instruction: Any, pred: str, tos: str, tos1: str) -> None:
        self._call(matches, [tos1, tos], pred)

    def op_RAISE_VARARGS(self, instruction: Any, operands: list[str]) -> None:
        self._call(throw if operands else throw_callers, operands, f"$raised{instruction.offset}")
        self.current_block.append(ir.StaticRaise(AssertionError, NEVER_REACHED, self.loc))

    def op_RERAISE(self, instruction: Any, exc: str) -> None:
        self.op_RAISE_VARARGS(instruction, [exc])

    def op_DELETE_FAST(self, instruction: Any) -> None:
        """`except ... as name` ends by assigning None to the name and deleting it."""
        before = self.table.code.table.get(instruction.offset - 2)
        if before is None or (before.opname, before.arg) != ("STORE_FAST", instruction.arg):
            super().op_DELETE_FAST(instruction)
        else:
            self.current_block.body[-1].value = Deleted(None, self.loc)


def _mark(func_ir: Any, table: _Table, starts: list[int]) -> None:
    blocks, function = func_ir.blocks, object()
    # Numba cuts some blocks up, and gives the pieces the next labels.
    handlers = {label: table.target(starts[bisect.bisect(starts, label) - 1]) for label in blocks}
    changing = table.targets & blocks.keys()
    for label, block in blocks.items():
        changing |= {to for to in block.terminator.get_targets() if handlers[to] != handlers[label]}
        for statement in block.find_insts(ir.Assign) if handlers[label] else ():
            if not statement.target.is_temp:
                statement.loc = KeptLoc(statement.loc.filename, statement.loc.line)
    for label in sorted(changing):
        block, loc = blocks[label], blocks[label].loc
        if handlers[label] is None:
            block.body[:0] = untyped_call(block.scope, loc, Operation(leave_try, function), [])
            continue
        rest, new_label = ir.Block(block.scope, loc), max(blocks) + 1
        mark = untyped_call(block.scope, loc, Operation(enter_try, function), [])
        branch = ir.Branch(mark[-1].target, handlers[label], new_label, loc)
        rest.body, block.body = block.body, [*mark, branch]
        blocks[new_label] = rest


def interpret(identity: Any, code: Any) -> Any:
    """The IR for Numba's `ByteCode` of a function."""
    table = _Table(code)
    reader = _Reader(identity, table)
    func_ir = interpret_without_handlers(reader, _Tracer(table), code, table.target)
    _mark(func_ir, table, sorted(reader.cfa.blocks))
    refresh_definitions(func_ir)
    return func_ir
