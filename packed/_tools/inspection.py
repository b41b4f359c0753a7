"""Takes typed IR through the later stages, and reports on its loops and on where its time goes."""

from __future__ import annotations

import re
import threading
from array import array
from collections.abc import Callable, Iterator
from typing import NamedTuple

from packed import _core
from packed._compiler import ir, transforms
from packed._compiler.llvm.machine_code import optimised_text
from packed._compiler.options import Options
from packed._tools.line_marks import Marks
from packed._tools.obstacles import NO_GAIN, obstacle_in

_sampling = threading.RLock()


class Verdict(NamedTuple):
    """What has become of the loop at a line."""

    place: ir.Place
    text: str
    is_gain: bool


class Inspection:
    """Transforms `entry`, whose operations must have their places."""

    def __init__(self, entry: ir.Function, options: Options) -> None:
        self.entry, self.verdicts, self._marks = entry, list[Verdict](), Marks()
        self._places: dict[ir.Block, ir.Place] = {}  # of the program's own loops, by header
        self._obstacles: dict[ir.Block, str] = {}  # of those that are innermost
        self._vector_blocks: set[ir.Block] = set()
        transforms.run(entry, options, self._observe, self._note_serial)
        self._judge_loops()

    def _observe(self, stage: str, function: ir.Function) -> None:
        if stage == "drop_needless_handlers":  # after which a loop may lose its poll
            for header in ir.Flow(function).loops:
                first = header.operations[0]
                if first.opcode == "poll" and first.place:
                    self._places[header] = first.place
        elif stage == "simplify" and function.uncounted is not None:
            flow = ir.Flow(function)
            for header, loop in flow.loops.items():
                if loop.is_innermost and header in self._places:
                    self._obstacles[header] = obstacle_in(function, loop, flow)

    def _say(self, place: ir.Place, text: str, is_gain: bool) -> None:
        self.verdicts.append(Verdict(place, text, is_gain))

    def _note_serial(self, place: ir.Place, why: str) -> None:
        self._say(place, f"on one thread, because {why}", False)

    def _judge_loops(self) -> None:
        copies: list[tuple[ir.Block, ir.Loop, range]] = []
        for function in ir.reachable_functions(self.entry):
            for each in function.operations():
                if each.opcode == "parallel" and each.place:
                    self._say(each.place, "split across threads", True)
            flow = ir.Flow(function)
            found = [
                (self._original(loop), loop) for loop in flow.loops.values() if loop.is_innermost
            ]
            for header, loop in found:
                if header in self._obstacles:
                    numbers = self._marks.before_loop(loop, flow, self._places[header])
                    copies.append((header, loop, numbers))
        widened = set(_marks_before_vector_loops(optimised_text(self.entry)) if copies else ())
        vectorised = set()
        for header, loop, numbers in copies:
            if widened.intersection(numbers) or _has_vectors(loop):
                vectorised.add(header)
                self._vector_blocks.update(loop.blocks)
        for header, why in self._obstacles.items():
            place = self._places[header]
            if header in vectorised:
                self._say(place, "vectorised", True)
            elif why != NO_GAIN or place not in map(self._places.get, vectorised):
                self._say(place, f"not vectorised, because {why}", False)

    def _original(self, loop: ir.Loop) -> ir.Block | None:
        """The header of the program's loop that this is, or that it is a fast copy of."""
        for block in ir.reachable([loop.header], ir.Block.successors):
            if block in self._places:
                is_copy = any(each.place == self._places[block] for each in loop.operations())
                return block if is_copy or block is loop.header or _has_vectors(loop) else None
        return None

    def mark_lines(self) -> None:
        """A vector loop is left whole, so all its time counts for its first line."""
        for function in ir.reachable_functions(self.entry):
            self._marks.at_each_line(function, self._vector_blocks)

    def sample(self, call: Callable[[], object]) -> list[tuple[ir.Place, int]]:
        """Makes a call of the marked code. Gives how often each line was found running."""
        counts = array("q", [0]) * len(self._marks.places)
        with _sampling:
            _core.runtime["call_with_samples"](call, counts)
        pairs = zip(self._marks.places, counts, strict=True)
        return [(place, count) for place, count in pairs if place and count]


def _has_vectors(loop: ir.Loop) -> bool:
    return any("x" in variable.kind for variable in loop.variables())


def _marks_before_vector_loops(llvm: str) -> Iterator[int]:
    """The last mark on the way to each loop that LLVM has vectorised."""
    for function in llvm.split("\ndefine ")[1:]:
        blocks = dict(re.findall(r"(?ms)^([\w.]+):(.*?)(?=^$|^})", function))
        sources = {k: re.findall(r"%([\w.]+)", v.partition("\n")[0]) for k, v in blocks.items()}
        for label, text in blocks.items():
            if label.startswith("vector.body") and re.search(r"<\d+ x ", text):
                for earlier in ir.reachable([label], sources.__getitem__):
                    if marks := re.findall(r"store volatile i32 (\d+),", blocks[earlier]):
                        yield int(marks[-1])
                        break
