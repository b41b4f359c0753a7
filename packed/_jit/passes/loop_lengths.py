"""After type inference: marks each loop with what limits its number of passes.

polls.py decides from the marks where to look for signals.
"""

import enum
import math
import operator
from collections import defaultdict
from typing import Any

import numba
from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

from packed._jit.codegen.emit import Code, Value
from packed._jit.numba_compat import analysis, definitions, refresh_definitions
from packed._jit.ops.exceptions import begin_attempt
from packed._jit.passes.statements import call_statements, operation_called
from packed._jit.types.base import Iterated
from packed._jit.types.invocables import Operation, options_in
from packed._jit.types.views import Fixed

_FEW_PASSES = 64  # counting those of the loops within
_A_LENGTH = 1 << 24  # stands for any length of something in memory
_SUMS = (operator.add, operator.sub, operator.iadd, operator.isub)


class Passes(enum.Enum):
    FEW = enum.auto()  # LLVM may unroll it
    LIMITED = enum.auto()  # by the size of something in memory
    COUNTED = enum.auto()  # by a range of any length
    UNLIMITED = enum.auto()


def mark_loop(code: Code, passes: Passes) -> Value:
    return code.none()


def _op(node: Any) -> str | None:
    return node.op if isinstance(node, ir.Expr) else None


def step_of(header: Any) -> Any:
    """The assignment by which a `for` loop takes its next item, or None."""
    return next((s for s in header.find_insts(ir.Assign) if _op(s.value) == "iternext"), None)


def _length(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return len(kind)
    return kind.info.length if isinstance(kind, Fixed) else _A_LENGTH


def _has_end(iterator: Any) -> bool:
    if isinstance(iterator, types.EnumerateType):
        return _has_end(iterator.source_type)
    if isinstance(iterator, types.ZipType):
        return any(map(_has_end, iterator.source_types))
    return not isinstance(iterator, types.RangeIteratorType | types.Generator)


class _Survey:
    def __init__(self, state: Any) -> None:
        self.state, self.blocks, self.typemap = state, state.func_ir.blocks, state.typemap
        self.graph = analysis.compute_cfg_from_blocks(self.blocks)

    def source(self, node: Any) -> Any:
        """What a variable was made by, through copies; None if by one of several things."""
        seen = set()
        while isinstance(node, ir.Var) and node.name not in seen:
            seen.add(node.name)
            node, *others = definitions(self.state.func_ir).get(node.name) or [None]
            node = None if others else node
        return node

    def callee(self, node: Any) -> Any:
        kind = self.typemap[node.func.name] if _op(node) == "call" else None
        is_simple = kind is not None and not node.kws and not node.vararg
        return getattr(kind, "typing_key", None) if is_simple else None

    def size(self, variable: Any, depth: int = 0) -> float:
        """Roughly the most that a number can be from zero; infinite if there is no telling."""
        kind, node = self.typemap[variable.name], self.source(variable)
        if isinstance(kind, types.IntegerLiteral):
            return float(abs(kind.literal_value))
        operation, function = _op(node) if depth < 8 else None, self.callee(node)
        if operation == "call" and function is len:
            return _length(self.typemap[node.args[0].name])
        if operation == "call" and function in (min, max) and len(node.args) > 1:
            return float(function(self.size(each, depth + 1) for each in node.args))
        if operation == "binop" and node.fn in (*_SUMS, operator.floordiv):
            sides = [node.lhs] if node.fn is operator.floordiv else [node.lhs, node.rhs]
            return max(self.size(side, depth + 1) for side in sides)
        if operation in ("static_getitem", "exhaust_iter"):
            return self.size(node.value, depth + 1)
        if operation == "getattr" and isinstance(self.typemap[node.value.name], types.Array):
            return _A_LENGTH if node.attr in ("shape", "size") else math.inf
        return math.inf

    def iterable(self, loop: Any) -> Any:
        """The variable that a `for` loop steps through, if the loop has an iterator to itself."""
        step = step_of(self.blocks[loop.header])
        start = step and self.source(step.value.value)
        within = (node for label in loop.body for node in self.blocks[label].find_exprs("getiter"))
        return start.value if _op(start) == "getiter" and start not in within else None

    def most_passes(self, loop: Any) -> float:
        if (iterable := self.iterable(loop)) is None:
            return math.inf
        kind, node = self.typemap[iterable.name], self.source(iterable)
        if self.callee(node) in (range, numba.prange):
            return max(map(self.size, node.args[:2]))
        iterator = self.typemap[step_of(self.blocks[loop.header]).value.value.name]
        return _length(kind) if _has_end(iterator) else math.inf

    def _counters(self, assigned: dict[str, Any]) -> set[str]:
        """The variables to which each pass adds a constant."""
        found = set()
        for name, node in assigned.items():
            if _op(node) in ("binop", "inplace_binop") and node.fn in _SUMS:
                copies, node, amount = {name}, node.lhs, self.typemap[node.rhs.name]
                while isinstance(node, ir.Var) and node.name not in copies:
                    copies.add(node.name)
                    node = assigned.get(node.name)
                if getattr(amount, "literal_value", 0) and isinstance(node, ir.Var):
                    found |= copies if node.name == name else set()
        return found

    def walks_through_memory(self, loop: Any, is_range: bool) -> bool:
        """Whether every pass indexes something with a number that moves on at every pass."""
        latches = [to for to, _ in self.graph.predecessors(loop.header) if to in loop.body]
        certain = set.intersection(*(self.graph.dominators()[latch] for latch in latches))
        statements = [each for label in certain & loop.body for each in self.blocks[label].body]
        counts: dict[str, int] = defaultdict(int)
        for label in loop.body:
            for statement in self.blocks[label].find_insts(ir.Assign):
                counts[statement.target.name] += 1
        assignments = [each for each in statements if isinstance(each, ir.Assign)]
        assigned = {a.target.name: a.value for a in assignments if counts[a.target.name] == 1}
        moving = self._counters(assigned)
        if is_range:
            moving.add(step_of(self.blocks[loop.header]).target.name)

        def moves(node: Any) -> bool:
            if _op(node) == "binop" and node.fn not in (*_SUMS, operator.mul):
                return False
            follows = isinstance(node, ir.Var) or _op(node) in (
                "binop",
                "build_tuple",
                "pair_first",
            )
            operands = [node] if isinstance(node, ir.Var) else node.list_vars() if follows else []
            return any(operand.name in moving for operand in operands)

        while more := {name for name, node in assigned.items() if moves(node)} - moving:
            moving |= more
        uses = [(s.target, s.index) for s in statements if isinstance(s, ir.SetItem)]
        uses += [(a.value.value, a.value.index) for a in assignments if _op(a.value) == "getitem"]
        return any(
            index.name in moving and isinstance(self.typemap[of.name], types.Array | Iterated)
            for of, index in uses
        )

    def is_attempt(self, statement: Any) -> bool:
        return getattr(operation_called(self.state.func_ir, statement), "emit", 0) is begin_attempt

    def passes(self, loop: Any) -> Passes:
        most = self.most_passes(loop)
        nest = [each for each in self.graph.loops().values() if each.header in loop.body]
        if math.prod(max(1, self.most_passes(each)) for each in nest) <= _FEW_PASSES:
            return Passes.FEW
        if most <= _A_LENGTH:
            return Passes.LIMITED
        if any(self.is_attempt(each) for label in loop.body for each in self.blocks[label].body):
            return Passes.UNLIMITED
        iterable = self.iterable(loop)
        is_range = iterable is not None and isinstance(self.typemap[iterable.name], types.RangeType)
        if self.walks_through_memory(loop, is_range):
            return Passes.LIMITED
        return Passes.COUNTED if is_range else Passes.UNLIMITED

    def mark(self, loop: Any, passes: Passes) -> None:
        block, iterable = self.blocks[loop.header], self.iterable(loop)
        at = next((n + 1 for n, each in enumerate(block.body) if self.is_attempt(each)), 0)
        is_parallel = iterable is not None and self.callee(self.source(iterable)) is numba.prange
        if is_parallel and not at and isinstance(block.terminator, ir.Branch):
            block = self.blocks[block.terminator.truebr]  # Numba writes a new header
        marker = Operation(mark_loop, passes)
        block.body[at:at] = call_statements(self.state, block.scope, block.loc, marker, [])


@register_pass(mutates_CFG=False, analysis_only=False)
class MarkLoops(FunctionPass):
    _name = "packed_mark_loops"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        if not options_in(state.flags).is_packed:
            return False
        refresh_definitions(state.func_ir)
        survey = _Survey(state)
        for loop, passes in [(each, survey.passes(each)) for each in survey.graph.loops().values()]:
            survey.mark(loop, passes)
        refresh_definitions(state.func_ir)
        return True
