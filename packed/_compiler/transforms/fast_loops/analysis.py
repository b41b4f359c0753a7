"""How each value on a loop's path changes from pass to pass, and what that settles in advance."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.usual_path import Path, Unsuitable, require
from packed._compiler.transforms.ranges import Ranges

STRIP = 1 << 16  # the most passes between one prelude and the next
# A total cannot overflow in a strip if it starts small, and has few terms, each of them small.
SMALL_TOTAL, MOST_TERMS, SMALL_TERM = 1 << 61, 8, 1 << 42

_FEW_PASSES = 16  # LLVM unrolls such a loop, and then sees through its checks
_WORTH_LEAVING = 5  # tests saved in each pass, to repay the wrong prediction on each way out
_MAY_MISBEHAVE = ("sdiv", "srem", "udiv", "urem", "shl", "ashr", "lshr")  # if run unchecked
_ADDING = ("add", "sub", "fadd", "fsub")


class Total(NamedTuple):
    """A value that is a parameter or a cell, plus at most some number of terms."""

    parameter: ir.Atom
    terms: int


class Analysis:
    def __init__(self, path: Path) -> None:
        self.path, self.definitions = path, path.own.definitions
        self.ranges = Ranges(ChainMap(self.definitions, path.flow.definitions))
        self.varying: set[ir.Atom] = set()
        # Values that are linear in the number of the pass, each with its step if that is constant.
        self.steps: dict[ir.Atom, int | None] = {}
        self.same_as: dict[ir.Atom, ir.Atom] = {}  # indexes, taken not to count from the end
        # Floats that each pass loads from one address, with the store that replaces them there.
        self.cells: dict[ir.Atom, ir.Operation] = {}
        self.totals: dict[ir.Atom, Total] = {}
        # Results that are the least or greatest of a parameter, which nothing else reads, and this.
        self.extremes: dict[ir.Atom, ir.Atom] = {}
        self.limits: dict[ir.Atom, ir.Operation] = {}  # comparisons of a counter that end the loop
        self.settled: list[ir.Condition] = []  # what the prelude tests, in order, with the limits
        self.remaining: list[ir.Condition] = []
        self.ends_early = False  # whether it may, on what it reads
        self.may_stop = path.skips_an_arm  # the same, if only by a `raise` or in a slow arm
        self._classify_parameters()
        self._classify_operations()
        # All the stores, and the loads that the prelude does not make.
        accesses = (each for each in path.operations if each.opcode in ("load", "store"))
        self.accesses = [each for each in accesses if self.varying.issuperset(each.results)]
        self._find_cells()
        self._find_totals()
        self._find_extremes()
        self._classify_conditions()

    def is_invariant(self, atom: ir.Atom) -> bool:
        return atom not in self.varying

    def is_linear(self, atom: ir.Atom) -> bool:
        return atom in self.steps or atom not in self.varying

    def step(self, atom: ir.Atom) -> int | None:
        return self.steps.get(atom) if atom in self.varying else 0

    def stride(self, access: ir.Operation) -> int:
        """The step of its address. Raises Unsuitable unless that is a constant."""
        if (step := self.step(access.operands[0])) is None:
            raise Unsuitable
        return step

    def work(self) -> list[ir.Operation]:
        """The operations whose results are not linear."""
        return [each for each in self.path.operations if not all(map(self.is_linear, each.results))]

    def _classify_parameters(self) -> None:
        for parameter, result in self.path.results.items():
            if result is not parameter:
                self.varying.add(parameter)
                step = ir.step_of(result, parameter, self.definitions)
                if step and parameter.kind == "i64" and abs(step) <= SMALL_TERM:
                    self.steps[parameter] = step

    def _classify_operations(self) -> None:
        written = ir.written_by(self.path.operations)
        has_tested_invariant = False  # which may have been a test of what a value is
        for block in self.path.own.blocks:
            is_certain = self.path.always_runs(block)
            has_tested_invariant &= not is_certain
            self.varying.update(block.parameters if block is not self.path.entry else ())
            for each in block.operations:
                can_move = each.opcode in ir.VALUES or each.opcode == "borrow"
                if each.opcode in _MAY_MISBEHAVE:
                    can_move = is_certain or (ir.integer_in(each.operands[1]) or 0) > 0
                elif each.opcode == "load" and not ir.may_overlap(each.access, written):
                    is_header = each.access.region in (ir.Region.FIXED, ir.Region.SHAPE)
                    can_move = is_certain or (is_header and not has_tested_invariant)
                elif each.opcode == "look_up":
                    can_move = not ir.may_overlap(each.access, written)
                elif each.opcode == "branch":
                    parts = ir.reachable(each.operands, self._parts_of)
                    has_tested_invariant |= any(map(self.is_invariant, parts))
                if each.results and not (can_move and self.varying.isdisjoint(each.operands)):
                    self.varying.update(each.results)
                    self._find_step(each)

    def _parts_of(self, condition: ir.Atom) -> list[ir.Atom]:
        match self.definitions.get(condition):
            case ir.Operation("and" | "or" | "xor" | "select", _, operands):
                return [each for each in operands if not isinstance(each, ir.Literal)]
        return []

    def _find_step(self, operation: ir.Operation) -> None:
        result, operands = operation.result, operation.operands
        if operation.opcode == "select" and (index := operands[2]) in self.steps:
            match self.definitions.get(operands[0]):
                case ir.Operation("icmp", _, (tested, ir.Literal(_, 0)), "slt") if tested is index:
                    self.steps[result], self.same_as[result] = self.steps[index], index
        if result.kind not in ("i64", "ptr") or not all(map(self.is_linear, operands)):
            return
        if operation.opcode in ("add", "sub", "offset"):
            a, b = map(self.step, operands)
            sign = -1 if operation.opcode == "sub" else 1
            if operation.opcode != "offset" or operands[0].kind == "ptr" or a == 0:
                self.steps[result] = None if a is None or b is None else a + sign * b
        elif operation.opcode == "mul" and any(map(self.is_invariant, operands)):
            factor, value = operands if self.is_invariant(operands[0]) else operands[::-1]
            step, times = self.step(value), ir.integer_in(factor)
            self.steps[result] = None if step is None or times is None else step * times

    def _find_cells(self) -> None:
        uses = defaultdict[ir.Atom, list[ir.Operation]](list)
        for each in self.path.operations:
            if each.opcode in ("load", "store") and self.is_invariant(each.operands[0]):
                uses[each.operands[0]].append(each)
        for accesses in uses.values():
            match accesses:
                case [ir.Operation("load", (value,)), ir.Operation("store") as store]:
                    if value.kind[0] == "f" and self.path.certain.issuperset(accesses):
                        self.cells[value] = store

    def _find_totals(self) -> None:
        """A total starts each pass as a parameter or a cell, and that is where it ends."""
        results = self.path.results | {cell: to.operands[1] for cell, to in self.cells.items()}
        self.totals = {start: Total(start, 0) for start in results if not self.is_linear(start)}

        def join(result: ir.Atom, atoms: list[ir.Atom], terms: int = 0) -> None:
            found = [self.totals[atom] for atom in atoms if atom in self.totals]
            if len(found) == len(atoms) and len({each.parameter for each in found}) == 1:
                most = max(each.terms for each in found)
                self.totals[result] = Total(found[0].parameter, most + terms)

        for block in self.path.own.blocks:
            for parameter in block.parameters if block is not self.path.entry else ():
                join(parameter, self.path.own.inputs[parameter])
            for each in block.operations:
                if each.opcode == "select":
                    join(each.result, list(each.operands[1:]))
                elif each.opcode in _ADDING and (parts := self.total_and_term(each)):
                    join(each.result, [parts[0]], 1)
        ends = [(start, self.totals.get(result)) for start, result in results.items()]
        whole = {p for p, end in ends if end and end.parameter is p and end.terms <= MOST_TERMS}
        self.totals = {atom: each for atom, each in self.totals.items() if each.parameter in whole}
        self.cells = {cell: store for cell, store in self.cells.items() if cell in whole}

    def _find_extremes(self) -> None:
        uses = Counter(atom for block in self.path.own.blocks for atom in block.used())
        for parameter, result in self.path.results.items():
            operation = self.definitions.get(result)
            if operation and operation.name in ("smin", "smax"):
                others = [each for each in operation.operands if each is not parameter]
                if len(others) == uses[parameter] == uses[result] == 1:
                    self.extremes[result] = others[0]

    def saved_tests(self) -> int:
        settled = sum(atom not in self.limits for atom, _ in self.settled)
        return self.path.has_poll + max(settled - self.path.added_tests, 0)

    def wants_batches(self) -> bool:
        """Whether LLVM alone would not vectorise the loop, or only in needlessly wide lanes."""
        terms = map(self.ranges.of, self.extremes.values())
        if self.remaining or any(each.magnitude <= 2**31 for each in terms):
            return True
        stores = (each for each in self.accesses if each.opcode == "store")
        return any(ir.is_interleaved(self.step(o.operands[0]) or 0, o.size) for o in stores)

    @cached_property
    def needs_no_strips(self) -> bool:
        """Whether one prelude can vouch for the whole loop, or else is of no use to any of it.

        So it is where all that varies in the checks is a counter used as an index.
        """
        others = [c for c in self.settled if c.atom in self.varying and c.atom not in self.limits]
        if self.remaining or not all(self._bounds_a_counter(atom) for atom, _ in others):
            return False
        if self.path.pinned:  # which only comes to hold after some passes
            return False
        if not self.path.has_poll:
            return True
        # A loop that indexes by its counter is as brief as one over a length.
        checks = (each.operands[0] for each in self.path.certain if each.opcode == "check")
        tested = {condition for atom in checks for condition in self.split(atom)}
        is_bounded = any(map(self._is_within_length, tested.intersection(others)))
        return is_bounded and not any(o.opcode in ("call", "routine") for o in self.path.operations)

    def _bounds_a_counter(self, atom: ir.Atom) -> bool:
        test = self.definitions[atom]
        index = self.same_as.get(test.operands[0], test.operands[0])
        is_counter = any(index is limit.operands[0] for limit in self.limits.values())
        return test.opcode == "icmp" and is_counter and self.is_invariant(test.operands[1])

    def _is_within_length(self, condition: ir.Condition) -> bool:
        source = self.ranges.definitions.get(self.definitions[condition.atom].operands[1])
        is_length = source is not None and source.opcode == "load" and bool(source.access.bounds)
        return is_length and self.is_length_test(condition)

    def is_length_test(self, condition: ir.Condition) -> bool:
        """Whether it is that an index lies from 0 up to an invariant, which is not negative."""
        match self.definitions.get(condition.atom):
            case ir.Operation("icmp", _, (_, length), "ult") if condition.truth:
                return self.is_invariant(length) and self.ranges.of(length).low >= 0
        return False

    def tests_terms_of(self, parameter: ir.Atom) -> bool:
        """Whether it is a total that has a check on overflow which the prelude cannot settle."""
        if parameter.kind == "i128":
            return parameter in self.totals
        tests = filter(None, (self.definitions.get(atom) for atom, _ in self.remaining))
        totals = (self.totals.get(atom) for test in tests for atom in test.operands)
        return parameter.kind == "i64" and any(t and t.parameter is parameter for t in totals)

    def far_bound(self, operation: ir.Operation) -> int | None:
        """If it compares a total of two words with a constant that is far from zero, how far."""
        match operation:
            case ir.Operation("icmp", _, (total, ir.Literal("i128") as limit), "sge" | "sle"):
                distance = abs(ir.integer_in(limit) or 0)
                return distance if total in self.totals and distance >= 2 * SMALL_TOTAL else None
        return None

    def room_of(self, parameter: ir.Atom) -> int:
        """How large a total may be at the start of a batch, for none of its checks to fail."""
        bounds = filter(None, map(self.far_bound, self.path.operations))
        return SMALL_TOTAL if parameter.kind == "i64" else min(bounds, default=2**126) // 2

    def total_and_term(self, operation: ir.Operation) -> tuple[ir.Atom, ir.Atom] | None:
        """The operands of an addition to a total or a subtraction from it, or of a test of one."""
        first, second = operation.operands
        if "add" in operation.opcode and second in self.totals:
            first, second = second, first
        is_sum = first in self.totals and second not in self.totals
        return (first, second) if is_sum and "mul" not in operation.opcode else None

    def terms_of(self, parameter: ir.Atom) -> list[ir.Atom]:
        sums = (o for o in self.path.operations if o.opcode.removesuffix("_overflows") in _ADDING)
        parts = filter(None, map(self.total_and_term, sums))
        return [term for total, term in parts if self.totals[total].parameter is parameter]

    def split(self, condition: ir.Atom) -> Iterator[ir.Condition]:
        """The simplest conditions that must hold for it to be true. An invariant stays whole."""
        return ir.Condition(condition, True).necessary(
            lambda atom: self.definitions.get(atom) if atom in self.varying else None
        )

    def _classify_conditions(self) -> None:
        path = self.path
        for each in path.operations:
            if each.results and each.result in self.same_as:
                self.settled.append(ir.Condition(each.operands[0], False))
            for condition in self.split(each.operands[0]) if each.opcode == "check" else ():
                if each in path.exits and each in path.certain and self._is_limit(condition):
                    self.limits[condition.atom] = self.definitions[condition.atom]
                    self.settled.append(condition)
                    continue
                if each in path.breaks and not self.is_invariant(condition.atom):
                    self.ends_early, self.may_stop = self.ends_early or path.breaks[each], True
                is_settled = self.is_invariant(condition.atom) or self._is_foreseen(condition)
                (self.settled if is_settled else self.remaining).append(condition)

    def require_gain(self) -> None:
        """Raises Unsuitable unless a fast loop is possible, and is likely to repay its prelude."""
        require(self.limits)
        for limit in self.limits.values():
            stop = self.ranges.of(limit.operands[1])
            require(self.path.has_poll or not 0 <= stop.low <= stop.high <= _FEW_PASSES)
        require(self.saved_tests() or self.wants_batches())
        require(not self.path.skips_an_arm or self.saved_tests() >= _WORTH_LEAVING)
        require(len(set(self.settled)) == len(dict(self.settled)))  # none is wanted both ways

    def _is_limit(self, condition: ir.Condition) -> bool:
        match self.definitions.get(condition.atom):
            case ir.Operation("icmp", _, (counter, stop), "slt" | "ult") if condition.truth:
                # A `while` loop may test at its end, once it has added to the counter.
                is_counter = counter.kind == "i64" and self.step(counter) == 1
                is_counter &= counter in (*self.path.results, *self.path.results.values())
                return is_counter and self.is_invariant(stop)
        return False

    def _is_foreseen(self, condition: ir.Condition) -> bool:
        """Whether it holds throughout a strip if it does at both ends, or by the rule of totals."""
        operation = self.definitions.get(condition.atom)
        if operation is None or any(operand.kind != "i64" for operand in operation.operands):
            return False
        is_linear = all(map(self.is_linear, operation.operands))
        if operation.opcode == "icmp":
            return is_linear and operation.detail != ("ne" if condition.truth else "eq")
        if not operation.opcode.endswith("_overflows") or condition.truth:
            return False
        if is_linear:
            has_fixed_factor = any(map(self.is_invariant, operation.operands))
            return operation.opcode != "mul_overflows" or has_fixed_factor
        parts = self.total_and_term(operation)
        return parts is not None and all(
            self.is_linear(term) or self.ranges.of(term).magnitude <= SMALL_TERM
            for term in self.terms_of(self.totals[parts[0]].parameter)
        )
