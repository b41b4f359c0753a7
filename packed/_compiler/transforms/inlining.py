"""Replaces calls with copies of the functions that they call, within a budget."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache

from packed._compiler import ir
from packed._compiler.transforms.escapes import class_made

# Sizes are in operations. Each limit is a constant, so that all the copying takes linear time.
_TINY = 12  # no larger than the call
_MODEST = 40  # worth a copy though it calls CPython, beside which one more call costs little
_SMALL = 150  # worth a copy where it runs often
_LARGE = 500  # worth moving to its one caller, or copying if a record can then stay on the stack
_GROWTH = 2000  # what one function may gain by copies that are not tiny
_TOTAL_GROWTH = 3000  # and the whole program, by copies of functions that have several callers
_DEEPEST = 12  # levels of copies within copies, each of which is simplified again
_FREE = ("offset", "keep", "jump", "return", "borrow", "doubt")


class Inliner:
    """Is given each function after those that it calls."""

    def __init__(self, functions: list[ir.Function], kept: Iterable[ir.Function] = ()) -> None:
        self.recursive = {*ir.recursive_functions(functions), *kept}  # never inlined
        self.call_counts: Counter[ir.Function] = Counter()
        self.hot = set(self.recursive)  # functions that may run many times in one call of the entry
        self.hot_calls: set[ir.Operation] = set()
        self.new_records: set[ir.Atom] = set()
        self.depths: Counter[ir.Function] = Counter()
        # What the entry has tested of an array stays known in a callee that it takes in.
        operations = functions[0].operations()
        has_arrays = any(getattr(each.detail, "lane", None) == ir.STEADY for each in operations)
        self.checked_calls = set(operations if has_arrays else ())
        self.size, self.is_slow = cache(_size), cache(_is_slow)
        self.spare = _TOTAL_GROWTH
        for function in functions:
            self.survey(function)

    def survey(self, function: ir.Function) -> None:
        flow = ir.Flow(function)
        looping = {block for loop in flow.loops.values() for block in loop.blocks}
        for block in flow.blocks:
            self.new_records.update(each.result for each in block.operations if class_made(each))
            for call in (each for each in block.operations if each.opcode == "call"):
                self.call_counts[call.callee] += 1
                if block in flow.usual and (block in looping or function in self.hot):
                    self.hot.add(call.callee)
                    self.hot_calls.add(call)

    def inline_calls(self, function: ir.Function) -> None:
        budget = _GROWTH
        for block in function.blocks():
            for operation in block.take_operations():
                if operation.opcode == "call" and self.is_worthwhile(operation, budget):
                    size = self.size(operation.callee)
                    if size > _TINY:
                        budget -= size
                        self.spare -= size * (self.call_counts[operation.callee] > 1)
                    depth = self.depths[operation.callee] + 1
                    self.depths[function] = max(self.depths[function], depth)
                    block = _splice(block, operation)
                else:
                    block.operations.append(operation)

    def is_worthwhile(self, call: ir.Operation, budget: int) -> bool:
        callee, is_only = call.callee, self.call_counts[call.callee] == 1
        if callee in self.recursive or self.depths[callee] >= _DEEPEST:
            return False
        if call in self.checked_calls and is_only:
            return True
        size, is_hot = self.size(callee), call in self.hot_calls
        if size <= _TINY or size > min(_LARGE, budget) or not (is_hot or is_only):
            return size <= _TINY
        if is_hot and self.passes_new_record(call):
            return True
        if is_only:
            return size <= _SMALL or not self.is_slow(callee)
        return size <= _MODEST or (size <= min(_SMALL, self.spare) and not self.is_slow(callee))

    def passes_new_record(self, call: ir.Operation) -> bool:
        gives_one = "ref" in call.callee.results and any(map(class_made, call.callee.operations()))
        return gives_one or not self.new_records.isdisjoint(call.operands)


def _size(function: ir.Function) -> int:
    ordinary = ir.reachable([function.entry], lambda block: [edge.block for edge in block.edges])
    whole = main = ir.operations_in(ordinary)  # which no error leads to
    if any(each.opcode == "doubt" for each in whole):
        main = ir.operations_in(ir.Flow(function).usual)
    # What follows a wrong guess is copied too, but is seldom compiled.
    return sum(each.opcode not in _FREE for each in main + main + whole) // 3


def _is_slow(function: ir.Function) -> bool:
    """Whether every call that returns has called CPython on its way."""
    quick = {b for b in ir.Flow(function).usual if not any(map(_calls_python, b.operations))}
    reached = ir.reachable([function.entry], lambda b: [e.block for e in b.edges if b in quick])
    return not any(block in quick and not block.edges for block in reached)


def _calls_python(operation: ir.Operation) -> bool:
    return operation.opcode in ("invoke", "routine") and operation.effects == ir.Effect.ANY


def _splice(block: ir.Block, call: ir.Operation) -> ir.Block:
    """Ends the block with a copy of the callee, and gives the block that goes on after it."""
    held = [operand for operand in call.operands if operand.kind == "ref"]
    after = ir.Block([*call.results], [ir.statement("keep", *held)] if held else [], block.edges)
    copies = ir.copy_blocks(call.callee.blocks(), {})
    for copy in copies.values():
        last = copy.terminator
        if target := {"return": after, "unwind": call.on_error}.get(last.opcode):
            copy.operations[-1:] = [ir.statement("trace", detail=place) for place in last.places]
            ir.Emitter(copy).jump(target, *last.operands)
    ir.Emitter(block).jump(copies[call.callee.entry], *call.operands)
    return after
