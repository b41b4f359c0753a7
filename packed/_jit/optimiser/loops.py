"""Finds a function's innermost loops, and the values in them that move by a constant step."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packed._jit.optimiser.ir_text import Block, Function, Instruction, Module

_SIZES = {"half": 2, "float": 4, "double": 8, "ptr": 8}


def size_of(kind: str) -> int | None:
    """In bytes, where that does not depend on the platform's rules."""
    if found := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
        return int(found[1]) * (size_of(found[2]) or 0) or None
    return int(kind[1:]) // 8 if kind in ("i8", "i16", "i32", "i64") else _SIZES.get(kind)


def constant(value: str) -> int | None:
    return int(value) if re.fullmatch(r"-?\d+", value) else None


class Stepping(NamedTuple):
    """An i64 or a pointer that is `start + step * n` in iteration n, wrapping as they do."""

    start: str
    step: int


class Access(NamedTuple):
    instruction: Instruction
    pointer: str
    kind: str

    @classmethod
    def of(cls, instruction: Instruction) -> "Access":
        kind = instruction.operands[0]
        if instruction.opcode == "store":
            kind = kind.removesuffix(instruction.values[0]).strip()
        return cls(instruction, instruction.values[1], kind)


class Loop:
    """A loop with no other inside it. Its `labels` are in an order that an iteration can take."""

    def __init__(self, function: Function, labels: list[str], before: str) -> None:
        self.function, self.labels, self.before = function, labels, before
        self.header, self.latch = labels[0], labels[-1]
        self.instructions = [each for label in labels for each in function.blocks[label]]
        self.defined = {each.name: each for each in self.instructions if each.name}
        self.phis = [each for each in function.blocks[self.header] if each.opcode == "phi"]

    def without_rare_paths(self, module: Module) -> "Loop":
        """The same loop, where a rare detour that comes back counts as a way out."""
        usual = {self.header}
        for label in self.labels:
            if label in usual:
                end = self.function.blocks[label][-1]
                usual |= set(end.targets) - module.rare_targets(end)
        labels = [label for label in self.labels if label in usual]
        can_stay = all(set(self.function.successors(label)) & set(labels) for label in labels)
        return (
            Loop(self.function, labels, self.before) if can_stay and self.latch in usual else self
        )

    def ways_out(self, end: Instruction) -> list[str]:
        return [label for label in end.targets if label not in self.labels]

    def having(self, *opcodes: str) -> list[Instruction]:
        return [each for each in self.instructions if each.opcode in opcodes]

    def users(self, name: str) -> list[Instruction]:
        return [each for each in self.instructions if name in each.uses]

    def sources(self, values: Iterable[str]) -> dict[str, Instruction]:
        """The loop's instructions that these values are computed from, themselves included."""
        found: dict[str, Instruction] = {}
        pending = list(values)
        while pending:
            if (name := pending.pop()) in self.defined and name not in found:
                found[name] = self.defined[name]
                pending += found[name].uses
        return found


def innermost_loops(function: Function) -> Iterator[Loop]:
    """Those with one way in and one way round, as LLVM's loop-simplify pass leaves nearly all."""
    order = _reverse_postorder(function)
    rank = {label: number for number, label in enumerate(order)}
    predecessors: dict[str, list[str]] = {label: [] for label in order}
    for label in order:
        for successor in function.successors(label):
            predecessors[successor].append(label)
    latches = {
        label: found
        for label in order
        if (found := [other for other in predecessors[label] if rank[other] >= rank[label]])
    }
    for header, (latch, *others) in latches.items():
        members, pending = {header}, [latch]
        while pending:
            if (label := pending.pop()) not in members:
                members.add(label)
                pending += predecessors[label]
        labels = sorted(members, key=rank.__getitem__)
        is_simple = not others and len(predecessors[header]) == 2 and labels[0] == header
        if is_simple and members & latches.keys() == {header}:
            (before,) = set(predecessors[header]) - {latch}
            yield Loop(function, labels, before)


def _reverse_postorder(function: Function) -> list[str]:
    entry = next(iter(function.blocks))
    finished, seen, stack = [], {entry}, [(entry, iter(function.successors(entry)))]
    while stack:
        label = next((each for each in stack[-1][1] if each not in seen), None)
        if label is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(label)
            stack.append((label, iter(function.successors(label))))
    return finished[::-1]


class Steps:
    """Works out `Stepping`s, and writes the code for their starts into a block before the loop.

    An index that may count from the end is `i < 0 ? i + length : i`. Such an `i` is taken not to
    be negative, and is noted in `signs` for the caller to make sure of.
    """

    def __init__(self, loop: Loop, block: Block) -> None:
        self.loop, self.block = loop, block
        self.signs: list[Stepping] = []
        self.settled: dict[str, str] = {}  # values, given that none of `signs` is negative
        self._known: dict[str, Stepping | None] = {}
        for each in loop.instructions:  # in order, so that this never recurses
            if each.name:
                self._known[each.name] = self._work_out(each)

    def get(self, value: str) -> Stepping | None:
        if value in self.loop.defined:
            return self._known.get(value)
        return Stepping(value, 0) if value.startswith("%") or constant(value) is not None else None

    def _work_out(self, instruction: Instruction) -> Stepping | None:
        opcode = instruction.opcode
        if opcode == "phi":
            return self._counter(instruction) if instruction in self.loop.phis else None
        if opcode == "getelementptr":
            return self._address(instruction)
        if opcode == "select":
            return self._from_the_end(instruction)
        if not re.match(
            r"(add|sub|mul|shl|or disjoint|freeze|ashr|and)( \w+)* i64 ", instruction.text
        ):
            return None
        first, second = (self.get(value) for value in (instruction.values * 2)[:2])
        if opcode == "freeze" or first is None or second is None:
            return first if opcode == "freeze" else None
        factor = constant(second.start) if second.step == 0 else None
        if opcode == "ashr" and factor == 63 and first.step:
            return self._settle(instruction, first, "0")
        if opcode in ("add", "or", "sub"):
            step = first.step + (-second.step if opcode == "sub" else second.step)
        elif first.step == second.step == 0:
            step = 0
        elif opcode in ("mul", "shl") and factor is not None:
            step = first.step * factor if opcode == "mul" else first.step << factor % 64
        else:
            return None
        opcode = "add" if opcode == "or" else opcode
        start = self.block.value(f"{opcode} i64 {first.start}, {second.start}")
        return Stepping(start, step) if abs(step) < 1 << 31 else None

    def _counter(self, instruction: Instruction) -> Stepping | None:
        incoming = instruction.incoming
        following = self.loop.defined.get(incoming[self.loop.latch])
        if instruction.phi_type != "i64" or following is None or following.opcode != "add":
            return None
        name, step = following.values[0], constant(following.values[1])
        if name != instruction.name or step is None or abs(step) >= 1 << 31:
            return None
        return Stepping(incoming[self.loop.before], step)

    def _address(self, instruction: Instruction) -> Stepping | None:
        kind, *parts = instruction.operands
        size = size_of(kind)
        if size is None or len(parts) != 2 or not parts[1].startswith("i64 "):
            return None
        base, index = map(self.get, instruction.values[1:])
        if base is None or index is None:
            return None
        start = self.block.value(f"getelementptr {kind}, ptr {base.start}, i64 {index.start}")
        return Stepping(start, base.step + size * index.step)

    def _from_the_end(self, instruction: Instruction) -> Stepping | None:
        condition, negative, natural = instruction.values
        test = self.loop.defined.get(condition)
        if test is None or test.opcode != "icmp" or not instruction.operands[1].startswith("i64 "):
            return None
        index, comparison = (
            self.get(test.values[0]),
            (*test.operands[0].split()[:2], test.values[1]),
        )
        if comparison == ("sgt", "i64", "-1"):
            natural = negative
        elif comparison != ("slt", "i64", "0"):
            return None
        if index is None or natural not in ("0", test.values[0]):
            return None
        return self._settle(instruction, index, natural)

    def _settle(self, instruction: Instruction, index: Stepping, value: str) -> Stepping | None:
        self.signs.append(index)
        self.settled[instruction.name] = value
        return self.get(value)
