"""While a function is lowered: looks for signals in its loops, without slowing the fast ones.

A poll keeps a loop from being vectorised. So a loop whose passes are brief gets none if memory
limits their number, and one over a range is cut into strips, with a poll between them.
"""

import graphlib
import math
import re
from collections import defaultdict
from collections.abc import Container
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types

from packed._jit.codegen.emit import FALSE, TRUE, Code, Value
from packed._jit.numba_compat import analysis, linked_code
from packed._jit.ops.stopping import poll
from packed._jit.passes.loop_lengths import Passes, mark_loop, step_of
from packed._jit.passes.statements import operation_called

_STRIP = 1 << 14
# Calls that take no time to speak of. Beside any other, a poll costs nothing.
_BRIEF = re.compile(
    r"llvm\.|NRT_(inc|dec)ref|packed\.rarely\.poll|packed\.ratio"
    r"|packed_(locate|spares|info|permit|disturb|swap|swap_remove)$"
)
_answers: dict[str, bool] = {}


def _has_cycle(successors: dict[Any, Any]) -> bool:
    try:
        graphlib.TopologicalSorter(successors).prepare()
    except graphlib.CycleError:
        return True
    return False


def _is_brief_function(library: Any, name: str) -> bool:
    """Whether it has no long loop, and calls nothing that has."""
    if _BRIEF.match(name) or hasattr(math, name) or hasattr(math, name.removesuffix("f")):
        return True
    if name not in _answers:
        _answers[name] = False  # while it is being asked, as it is again by recursion
        if text := linked_code(library, name):
            text = re.sub(r"@packed_remove(\(.* 1\))", r"@packed_swap_remove\1", text)
            _, *parts = re.split(r'^("[^"]*"|[\w.$-]+):', text, flags=re.MULTILINE)
            targets = (re.findall(r'label %("[^"]*"|[\w.$-]+)', body) for body in parts[1::2])
            callees = re.findall(r'\bcall [^@\n]*?(?:@"?([^("]+)"?|%[\w.]+)\(', text)
            _answers[name] = not _has_cycle(dict(zip(parts[::2], targets, strict=True))) and all(
                _is_brief_function(library, callee) for callee in callees
            )
    return _answers[name]


def _callee(call: Any) -> str:
    name = call.callee.name if isinstance(call.callee, llvm.Function) else ""
    fills_from_end = name == "packed_remove" and getattr(call.args[-1], "constant", 0) == 1
    return "packed_swap_remove" if fills_from_end else name


def _successors(block: Any) -> list[Any]:
    last = block.terminator
    if isinstance(last, llvm.SwitchInstr):
        return [last.default, *(target for _, target in last.cases)]
    return [each for each in last.operands if isinstance(each, llvm.Block)]


class _Strips:
    """The way into a loop over a range, by which it gets one strip of the range at a time."""

    def __init__(self, lower: Any, loop: Any, iterator: str) -> None:
        self.lower, self.loop, self.iterator = lower, loop, iterator
        self.entry = self.start = self.rest = None

    def write_entry(self, code: Code) -> Any:
        if self.entry is not None:
            return self.entry
        builder, resume = code.builder, code.builder.block
        self.entry, self.start = (builder.append_basic_block(name) for name in ("strips", "strip"))
        builder.position_at_end(self.entry)
        iterator = Value(self.lower.typeof(self.iterator), self.lower.loadvar(self.iterator))
        count = code.get(iterator, "count")
        self.rest = cgutils.alloca_once_value(builder, builder.load(count))
        builder.branch(self.start)
        builder.position_at_end(self.start)
        rest = builder.load(self.rest)
        strip = builder.select(code.compare(rest, "<", _STRIP), rest, rest.type(_STRIP))
        builder.store(strip, count)
        builder.store(builder.sub(rest, strip), self.rest)
        builder.branch(self.lower.blkmap[self.loop.header])
        builder.position_at_end(resume)
        return self.entry

    def write_exit(self, code: Code, after: Any) -> Any:
        self.write_entry(code)
        builder, resume = code.builder, code.builder.block
        done, again = (builder.append_basic_block(name) for name in ("strip.done", "strip.again"))
        builder.position_at_end(done)
        builder.cbranch(code.compare(builder.load(self.rest), ">", 0), again, after)
        builder.position_at_end(again)
        poll(code)
        builder.branch(self.start)
        builder.position_at_end(resume)
        return done


class Polls:
    """Is told of each statement as it is lowered, and then `finish`es."""

    def __init__(self, lower: Any, attempted: Container[int]) -> None:
        self.attempted = attempted  # the ids of the statements whose failures a handler takes
        self.lower, self.blocks = lower, lower.func_ir.blocks
        self.marks: dict[int, tuple[Any, Passes]] = {}  # by the id of the statement
        self.strips: dict[int, _Strips] = {}  # by header
        self.returns: set[Any] = set()
        self.switches: dict[int, list[Any]] = defaultdict(list)
        self.written: dict[int, set[Any]] = {label: set() for label in self.blocks}
        self.labels = {id(s): label for label, block in self.blocks.items() for s in block.body}
        graph = analysis.compute_cfg_from_blocks(self.blocks)
        for label, block in self.blocks.items():
            for statement in block.body if (loops := graph.in_loops(label)) else ():
                if (
                    found := operation_called(lower.func_ir, statement)
                ) and found.emit is mark_loop:
                    self._note(statement, loops[0], found.settings[0])

    def _note(self, statement: Any, loop: Any, passes: Passes) -> None:
        header = self.blocks[loop.header]
        if passes is Passes.COUNTED:
            step, way_out = step_of(header), getattr(header.terminator, "falsebr", loop.header)
            iterator = step and step.value.value.name
            is_range = step and isinstance(self.lower.typeof(iterator), types.RangeIteratorType)
            # A generator would forget the rest of the range at each `yield`.
            if is_range and way_out not in loop.body and not self.lower.generator_info:
                self.strips[loop.header] = _Strips(self.lower, loop, iterator)
            else:
                passes = Passes.UNLIMITED
        self.marks[id(statement)] = (loop, passes)

    def _write_poll(self, code: Code, key: int) -> None:
        """It is switched off until the whole loop has been seen."""
        switched = code.builder.block
        with code.builder.if_then(FALSE):
            poll(code)
        self.switches[key].append(switched.terminator)

    def _write_way_back(self, code: Code, key: int, loop: Any) -> Any:
        """A poll in the header would keep LLVM from rotating the loop."""
        builder, resume = code.builder, code.builder.block
        builder.position_at_end(way := builder.append_basic_block("again"))
        self._write_poll(code, key)
        builder.branch(self.lower.blkmap[loop.header])
        builder.position_at_end(resume)
        return way

    def before(self, code: Code, statement: Any) -> dict[int, Any]:
        """Gives the LLVM blocks to which this statement jumps in place of the usual ones."""
        label, detours = self.labels.get(id(statement)), {}
        is_looping = any(label in loop.body for loop, _ in self.marks.values())
        code.builder.function.packed_is_looping = is_looping
        if id(statement) in self.marks and id(statement) in self.attempted:
            self._write_poll(code, id(statement))
        if label is not None and isinstance(statement, ir.Jump | ir.Branch):
            for key, (loop, _) in self.marks.items():
                goes_back = label in loop.body and loop.header in statement.get_targets()
                if goes_back and key not in self.attempted:
                    detours[loop.header] = self._write_way_back(code, key, loop)
            for target in self.strips.keys() & statement.get_targets():
                if label not in self.strips[target].loop.body:
                    detours[target] = self.strips[target].write_entry(code)
            if label in self.strips:
                after = detours.get(statement.falsebr, self.lower.blkmap[statement.falsebr])
                detours[statement.falsebr] = self.strips[label].write_exit(code, after)
        return detours

    def after(self, statement: Any, written: list[Any]) -> None:
        self.written.get(self.labels.get(id(statement), -1), set()).update(written)
        self.returns.update(written if isinstance(statement, ir.Return) else ())

    def _is_brief(self, labels: Any, ends: set[Any], strips: _Strips | None = None) -> bool:
        """Whether the code that can lead to one of `ends` takes no time to speak of."""
        blocks = set().union(*(self.written[label] for label in labels))
        blocks -= {strips.entry, strips.start} if strips else set()
        successors = {block: set(_successors(block)) for block in blocks}
        leading = set(ends)
        while more := {b for b, targets in successors.items() if targets & leading} - leading:
            leading |= more
        starts = self.lower.blkmap
        unrolled = {starts[each.header] for each, kind in self.marks.values() if kind is Passes.FEW}
        if _has_cycle({block: successors[block] - unrolled - ends for block in leading}):
            return False
        calls = (
            i for block in leading for i in block.instructions if isinstance(i, llvm.CallInstr)
        )
        return all(_is_brief_function(self.lower.library, _callee(call)) for call in calls)

    def finish(self) -> None:
        for key, (loop, passes) in self.marks.items():
            ends, strips = {self.lower.blkmap[loop.header]}, self.strips.get(loop.header)
            if passes is Passes.UNLIMITED or not self._is_brief(loop.body, ends, strips):
                for switch in self.switches[key]:
                    switch.operands = [TRUE, *switch.operands[1:]]
        if any(passes is Passes.FEW for _, passes in self.marks.values()):
            # Its text will have a loop, until a caller unrolls that.
            _answers[self.lower.builder.function.name] = self._is_brief(self.blocks, self.returns)
