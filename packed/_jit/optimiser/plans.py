"""Decides whether a loop gains from a fast copy, and writes the code for how far it may go."""

import itertools
import re
from collections.abc import Iterator

from packed._jit.optimiser import bounds, ordered_sums, vector_maths
from packed._jit.optimiser.ir_text import Instruction, Module
from packed._jit.optimiser.loops import Access, Loop, Stepping, Steps, size_of
from packed._jit.optimiser.narrow_extremes import Extreme

_MOST_INSTRUCTIONS = 600
_MOST_PAIRS = 64
_WIDEST_NARROW_ROW = 9  # as in the column of an optional f64

_VECTORISABLE = re.compile(
    r"(f?(add|sub|mul)|fdiv|[su](div|rem)|fneg|and|or|xor|shl|[al]shr|[if]cmp|select|phi|freeze"
    r"|(fp)?trunc|(s|z|fp)ext|[su]itofp|fpto[su]i|bitcast|getelementptr|extractvalue|br|switch"
    r"|(load|store)(?! atomic| volatile)) "
)
_VECTORISABLE_CALLS = re.compile(
    r"llvm\.(sqrt|f?abs|fma|fmuladd|floor|ceil|trunc|rint|nearbyint|round\w*|copysign|[su]?min\w*"
    r"|[su]?max\w*|bswap|ctpop|fsh[lr]|is\.fpclass|\w+\.sat|\w+\.with\.overflow|assume"
    r"|experimental\.noalias)\b"
)
_REDUCING = re.compile(r"(f?(add|sub|mul)|and|or|xor|phi|select) |.*@llvm\.[su]?m(in|ax)")


def can_vectorise(loop: Loop) -> bool:
    return len(loop.instructions) <= _MOST_INSTRUCTIONS and all(
        _VECTORISABLE_CALLS.match(each.callee) or vector_maths.covers(each)
        if each.opcode == "call"
        else _VECTORISABLE.match(each.text)
        for each in loop.instructions
    )


def _is_of_a_field(access: Access) -> bool:
    """A record's field claims no alignment. Unlike a NumPy array's item, its index is checked."""
    return re.search(r", align 1\b", access.instruction.text) is not None


def _terms(loop: Loop, condition: str, wanted: bool) -> Iterator[tuple[str, bool]]:
    """Simpler conditions, each with the value that it must have for this one to be `wanted`."""
    each = loop.defined.get(condition)
    values = each.values if each and each.opcode in ("and", "or", "select", "xor") else []
    if each and each.opcode == ("and" if wanted else "or"):
        parts = values
    elif each and each.opcode == "select" and values[1 + wanted] == str(not wanted).lower():
        parts = [values[0], values[2 - wanted]]
    elif each and each.opcode == "xor" and values[1] == "true":
        parts, wanted = values[:1], not wanted
    else:
        yield condition, wanted
        return
    for part in parts:
        yield from _terms(loop, part, wanted)


class Plan:
    """`count` is the number of iterations for the copy. Its code is in the new block `setup`."""

    def __init__(self, module: Module, loop: Loop) -> None:
        self.module, self.loop = module, loop
        self.setup = loop.function.new_block("setup")
        self.steps = Steps(loop, self.setup)
        self.count = str(bounds.MOST_ITERATIONS)
        self.is_counted = False
        self.exits = [end for end in loop.having("br", "switch") if loop.ways_out(end)]
        self.data_checks = [end for end in self.exits if not self._bound_by(end)]
        self.choices = [e for e in loop.having("br") if e.targets[1:] and e not in self.exits]
        self.accesses = list(map(Access.of, loop.having("load", "store")))
        stores = [each for each in self.accesses if each.instruction.opcode == "store"]
        # What is stored again and again at one address is kept in a register meanwhile.
        self.cells = {each.pointer: each.kind for each in stores if self._step(each) == 0}
        self.stores = [each for each in stores if each.pointer not in self.cells]
        self.sums = ordered_sums.sums_in(loop, self.cells)
        # So is a field at one address that is read under an `if`, which LLVM dares not read early.
        later = loop.instructions[len(loop.function.blocks[loop.header]) :] * bool(self.choices)
        for each in self.accesses:
            if each.instruction in later and self._step(each) == 0 and _is_of_a_field(each):
                self.cells.setdefault(each.pointer, each.kind)
        self.extremes = {v.name: found for v in loop.phis if (found := Extreme.of(loop, v))}
        # LLVM would work out the addresses within rows in a vector, and take it apart again.
        self.row_pointers = {
            each.pointer: extent[0]
            for each in self.accesses
            if (extent := self._extent(each)) and abs(extent[0].step) > extent[1]
        }
        steps = [abs(address.step) for address in self.row_pointers.values()]
        self.has_wide_rows = max(steps, default=0) > _WIDEST_NARROW_ROW
        # By a variable, which traps at zero and has no vector form.
        divisions = loop.having("sdiv", "udiv", "srem", "urem")
        self.divides_integers = any(each.values[1].startswith("%") for each in divisions)

    def _extent(self, access: Access) -> bounds.Extent | None:
        address, size = self.steps.get(access.pointer), size_of(access.kind)
        return (address, size) if address and size else None

    def _step(self, access: Access) -> int | None:
        extent = self._extent(access)
        return extent[0].step if extent else None

    def _require(self, condition: str) -> None:
        self.count = self.setup.value(f"select i1 {condition}, i64 {self.count}, i64 0")

    def _terms_to_stay(self, end: Instruction) -> list[tuple[str, bool]]:
        return list(_terms(self.loop, end.values[0], end.targets[0] in self.loop.labels))

    def _bound_by(self, end: Instruction) -> bool:
        """Limits the count by what it can of an exit's condition, and tells if that was all."""
        if end.opcode != "br":
            return False
        results = [self._bound_by_term(*term) for term in self._terms_to_stay(end)]
        return all(results)

    def _bound_by_term(self, condition: str, wanted: bool) -> bool:
        test, truth = self.loop.defined.get(condition), str(wanted).lower()
        if test is None:
            frozen = self.setup.value(f"freeze i1 {condition}")
            self._require(self.setup.value(f"icmp eq i1 {frozen}, {truth}"))
            return True
        if test.opcode != "icmp" or test.operands[0].split()[1] != "i64":
            return False
        predicate, (left, right) = test.operands[0].split()[0], map(self.steps.get, test.values)
        if not wanted:
            predicate = predicate[:-2] + bounds.NEGATIONS[predicate[-2:]]
        count = left and right and bounds.count_while(self.setup, predicate, left, right)
        if not (left and right and count):
            return False
        self.count = self.setup.least(self.count, count)
        self.is_counted |= bool(left.step or right.step)
        self.steps.settled[condition] = truth
        return True

    def _only_accumulates(self, variable: Instruction) -> bool:
        seen, pending = set(), [variable]
        while pending:
            if (each := pending.pop()).name not in seen:
                if not _REDUCING.match(each.text):
                    return False
                seen.add(each.name)
                pending += self.loop.users(each.name)
        return True

    def _keep_apart(self, firsts: list[Access], seconds: list[Access]) -> bool:
        """Requires at run time that no pair meets, but for a first that precedes its second."""
        order = self.loop.instructions.index
        if len(firsts) * len(seconds) > _MOST_PAIRS:
            return False
        for first, second in itertools.product(firsts, seconds):
            one, other = self._extent(first), self._extent(second)
            if not one or not other:
                return False
            if first.pointer != second.pointer or first.pointer not in self.cells:
                precedes = order(first.instruction) < order(second.instruction)
                self._require(bounds.never_meet(self.setup, one, other, self.count, precedes))
        return True

    def _can_test_first(self) -> bool:
        """No store may change what a later check reads."""
        loop = self.loop
        if not all(self.steps.get(v.name) or self._only_accumulates(v) for v in loop.phis):
            return False
        deciding = loop.sources(end.values[0] for end in loop.having("br", "switch"))
        loads = [each for each in self.accesses if each.instruction.name in deciding]
        return not self.divides_integers and self._keep_apart(loads, self.stores)

    def _varies(self, condition: str) -> bool:
        """Whether every part of it can differ from one iteration to the next."""
        each = self.loop.defined.get(condition)
        if each and each.opcode in ("and", "or", "xor", "select"):
            return all(map(self._varies, each.uses))
        return any(source in self.loop.phis for source in self.loop.sources([condition]).values())

    def _can_keep_cells(self) -> bool:
        """A cell is read before the loop, so no `if` of the user's may be what makes that safe."""
        loop = self.loop
        uses = [each for each in self.accesses if each.pointer in self.cells]
        if any(each.kind != self.cells[each.pointer] or each.kind[0] in "[<p" for each in uses):
            return False
        if self.choices or loop.having("switch"):
            are_fields = all(map(_is_of_a_field, uses))
            if not are_fields or not all(self._varies(end.values[0]) for end in self.choices):
                return False
        stores = {each.pointer: each for each in uses if each.instruction.opcode == "store"}
        reads = {each.pointer: each for each in uses if each.pointer not in stores}
        return self._keep_apart(self.accesses, [*stores.values()]) and self._keep_apart(
            [*reads.values()], self.stores
        )

    def suits_vectors(self) -> bool:
        """Picking fields out of wide rows costs more than vectors save, unless much is done."""
        calls = self.loop.having("call")
        if not self.has_wide_rows or any(map(vector_maths.covers, calls)):
            return True
        if self.stores and self.data_checks:  # vectors would spare it mispredicted branches
            return bool(self.choices)
        roots = [each for each in calls if each.callee.startswith("llvm.sqrt")]
        return bool(roots or self.loop.having("fdiv"))

    def is_worthwhile(self) -> bool:
        obstacles = self.data_checks, self.sums, self.extremes, self.row_pointers, self.cells
        if not self.is_counted or not (self.exits[1:] or any(obstacles)):
            return False
        for index in self.steps.signs:
            natural = bounds.count_while(self.setup, "sge", index, Stepping("0", 0))
            self.count = self.setup.least(self.count, natural)
        for end in self.data_checks:  # a `break` could waste most of each batch
            if not set(self.loop.ways_out(end)) <= self.module.rare_targets(end):
                return False
        if self.cells and not self._can_keep_cells():
            return False
        return not (self.data_checks and self.stores) or self._can_test_first()

    def is_safe_to_pass(self, check: Instruction) -> bool:
        """Whether an iteration that fails this can run on, which saves masking the rest of it."""
        if check.opcode != "br" or self.divides_integers:
            return False
        tests = [self.loop.defined.get(term) for term, _ in self._terms_to_stay(check)]
        on_floats = all(test and test.opcode == "fcmp" for test in tests)
        return on_floats and all(map(self._extent, self.accesses))
