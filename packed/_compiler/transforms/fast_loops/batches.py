"""The body of a fast loop that computes several passes in vectors, tests them, and then stores.

A test need only be sufficient, since the original makes the passes of a batch that fails one.
A batch is a few groups, each with as many lanes as a register has. Branches become masks, and a
total gains the sum of its lanes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.lane_values import LaneTests, Vectors, lane_for
from packed._compiler.transforms.fast_loops.prelude import Prelude, is_small
from packed._compiler.transforms.fast_loops.usual_path import Resume, State, require

MOST_PASSES = 32  # in a batch

_REGISTER_BITS = 256
_OPERATIONS = 48  # for all the groups, so that the code stays small and its values in registers
_MOST_STORES = 4  # for all the groups, since each holds a register until the test
_DELAY = 2  # groups, which take about as long to add up as a division or a root does to arrive
_SLOW = ("fdiv", "sqrt", "exp", "log", "sin", "cos", "pow", "square", "fptosi")


def _is_slow(operation: ir.Operation) -> bool:
    match operation:
        case ir.Operation("fdiv", _, (_, ir.Literal(_, divisor))):
            return abs(math.frexp(divisor)[0]) != 0.5  # a power of two becomes a factor
    return operation.name in _SLOW


def scatters_cheap_work(analysis: Analysis) -> bool:
    """Whether vectors would save less than it costs to store their lanes one by one."""
    stores = (each for each in analysis.accesses if each.opcode == "store")
    scatters = any(abs(analysis.step(each.operands[0]) or 0) > each.size for each in stores)
    return scatters and not any(map(_is_slow, analysis.work()))


class Size(NamedTuple):
    lanes: int
    groups: int
    delay: int  # the groups by which a sum of floats lags behind its terms


def size_for(analysis: Analysis) -> Size:
    """Raises Unsuitable if batches would not pay."""
    accesses, work = analysis.accesses, analysis.work()
    cost = sum(each.opcode not in ("sext", "trunc", "icmp", "and", "xor") for each in work)
    slow = list(filter(_is_slow, work))
    is_dense, has_gaps = True, False
    for each in accesses:
        require(each.kind[0] in "if" and ir.width_of(each.kind) in (8, 16, 32, 64))
        step = analysis.stride(each)
        require(step or each.opcode == "load" or each in analysis.cells.values())
        if step not in (0, each.size):
            is_dense &= ir.is_interleaved(step, each.size)
            has_gaps |= step > each.size
            cost += 8
    # Gathering lanes one by one pays where it merges checks, but not for a search's single test.
    is_search = analysis.ends_early or analysis.path.skips_an_arm
    require(slow or is_dense or not (is_search or scatters_cheap_work(analysis)))
    loads = (each for each in analysis.path.operations if each.opcode == "load")
    require(not (analysis.may_stop and any(each.access.is_unchecked for each in loads)))
    kinds = [each.kind for each in accesses] + [total.kind for total in analysis.totals]
    kinds += [each.kind for each in slow or work if each.kind[0] == "f"]
    lanes = _REGISTER_BITS // min(max(map(ir.width_of, kinds), default=64), 64)
    stores = sum(each.opcode == "store" for each in accesses) - len(analysis.cells)
    room = _MOST_STORES // stores if stores else 8
    most = min(MOST_PASSES // lanes, _OPERATIONS // max(cost, 1), room)
    groups = 1 << max(most, 1).bit_length() - 1
    # Two groups become one of twice the width, which LLVM splits again if registers are narrow.
    # That leaves out libm's vector forms, which have only the processor's widths.
    may_widen = is_dense and not any(each.name in ir.APPROXIMATE_MATHS for each in work)
    delay = _DELAY if slow else 0
    if may_widen and 2 * lanes <= MOST_PASSES and (groups > 1 or slow or has_gaps):
        return Size(2 * lanes, max(groups // 2, 1), delay)
    return Size(lanes, groups, delay)


class Batch:
    """What it carries to the next are counters, totals and extremes.

    A total of floats may have vectors beside it, whose lanes have yet to be added to it. Under fast
    math there is one, in which each lane keeps a sum of its own. Otherwise floats are added in
    order, but `delay` groups late, so that the processor is not kept waiting for them. A few such
    totals lie side by side in a vector, `sums`, where one addition serves them all.
    """

    def __init__(self, prelude: Prelude, size: Size, code: ir.Appender) -> None:
        """The block that is being written gains a parameter for each such vector."""
        analysis, path = prelude.analysis, prelude.analysis.path
        _require_separate_totals(analysis)
        self.prelude, self.analysis, self.size, self.code = prelude, analysis, size, code
        self.groups: list[_Group] = []
        adds = [each for each in path.operations if each.opcode in ("fadd", "fsub")]
        flags = {each.detail for each in adds if each.result in analysis.totals}
        self.flags = flags.pop() if len(flags) == 1 else None
        self.reorders = isinstance(self.flags, frozenset) and bool(self.flags & {"fast", "reassoc"})
        self.waiting: dict[ir.Atom, Sequence[ir.Atom]] = {}
        for total in (p for p in path.results if p in analysis.totals and p.kind[0] == "f"):
            kinds = [f"{total.kind}x{size.lanes}"] * (1 if self.reorders else size.delay)
            self.waiting[total] = vectors = list(map(ir.Variable, kinds))
            code.block.parameters += vectors
        carried = chain(*self.waiting.values())
        self.at_first: list[ir.Atom] = [ir.Literal(each.kind, -0.0) for each in carried]
        self.sums: list[ir.Atom] = []  # one vector or none
        kinds = [total.kind for total in self.waiting]
        if not self.reorders and 2 <= len(kinds) <= 4 and len(set(kinds)) == 1:
            kind = f"{kinds[0]}x{size.lanes}"
            code.block.parameters.append(ir.Variable(kind))
            self.sums.append(code.block.parameters[-1])
            self.at_first.append(ir.Literal(kind, 0.0))
            for lane, total in enumerate(self.waiting):
                start = prelude.code.emit("splat", kind, prelude.first(total))
                self.at_first[-1] = _in_lane(prelude.code, lane, start, self.at_first[-1])

    def write(self, state: State, done: ir.Atom, resume: Resume) -> tuple[State, State]:
        """Gives what the next batch is to be given, and the state if there is none.

        `done` counts the passes of the strip so far.
        """
        analysis, code, (lanes, groups, _) = self.analysis, self.code, self.size
        tests = LaneTests(code, resume(self._whole(state)))
        values = dict(zip(analysis.path.results, state, strict=True))
        for total in filter(analysis.tests_terms_of, values):
            has_room = is_small(code, values[total], analysis.room_of(total))
            code.go_on_if(has_room, True, tests.restart)
        starts = (code.binary("add", done, index * lanes) for index in range(groups))
        self.groups = [_Group(self.prelude, tests, start, lanes) for start in starts]
        for group in self.groups:
            for block in analysis.path.own.blocks:
                group.write(block)
        tests.make()
        for group in self.groups:
            for first, step, access, mask, value in group.stores:
                code.do("store_lanes", *group.place(first, step, mask), value, detail=access)
        self.prelude.require_independence()
        for cell, store in analysis.cells.items():
            address = self.prelude.first(store.operands[0])
            before = code.load(cell.kind, address, 0, store.access)
            code.store(self._total(before, store.operands[1]), address, 0, store.access)
        if not self.reorders:
            self._add_in_order(values)
        after = [self._next(parameter, value) for parameter, value in values.items()]
        return [*after, *chain(*self.waiting.values()), *self.sums], self._whole(after)

    def _whole(self, state: State) -> State:
        """The state with what is waiting added in. LLVM moves that to the loop's ways out."""
        values = dict(zip(self.analysis.path.results, state, strict=True))
        for lane, total in enumerate(self.waiting if self.sums else ()):
            alone = _in_lane(self.code, lane, self.sums[0], ir.Literal(self.sums[0].kind, -0.0))
            values[total] = self._with_lanes(ir.Literal(total.kind, -0.0), alone)
        return [reduce(self._with_lanes, self.waiting.get(p, ()), v) for p, v in values.items()]

    def _add_in_order(self, values: dict[ir.Atom, ir.Atom]) -> None:
        """Adds to each total of floats the terms whose turn has come."""
        for group in self.groups:
            due = {}
            for total, rest in self.waiting.items():
                due[total], *self.waiting[total] = (
                    *rest,
                    group.of(self.analysis.path.results[total]),
                )
            if self.sums:
                vectors = [*due.values(), *due.values()][: 2 if len(due) == 2 else 4]
                self.sums = [self.code.emit("reduce_each", self.sums[0].kind, *self.sums, *vectors)]
            else:
                values |= {total: self._with_lanes(values[total], due[total]) for total in due}

    def _next(self, parameter: ir.Atom, value: ir.Atom) -> ir.Atom:
        analysis, code, groups = self.analysis, self.code, self.groups
        result = analysis.path.results[parameter]
        if (step := analysis.step(parameter)) is not None:
            return code.binary("add", value, step * self.prelude.at_once) if step else value
        if parameter in self.waiting:
            if self.reorders:
                terms = [*(group.of(result) for group in groups), *self.waiting[parameter]]
                self.waiting[parameter] = [code.combine("fadd", terms, self.flags)]
            return value
        if result not in analysis.extremes:
            return self._total(value, result)
        detail = analysis.definitions[result].name, None
        best = code.combine("math", [g.narrow(analysis.extremes[result]) for g in groups], detail)
        return code.emit("reduce", value.kind, value, best, detail=detail)

    def _total(self, value: ir.Atom, result: ir.Atom) -> ir.Atom:
        terms = [group.of(result, lane_for(result)) for group in self.groups]
        if value.kind[0] == "i" or self.reorders:
            terms = [self.code.combine("add" if value.kind[0] == "i" else "fadd", terms)]
        return reduce(self._with_lanes, terms, value)

    def _with_lanes(self, value: ir.Atom, vector: ir.Atom) -> ir.Atom:
        detail = ("add", None) if value.kind[0] == "i" else ("fadd", self.flags)
        return self.code.emit("reduce", value.kind, value, vector, detail=detail)


def _in_lane(code: ir.Appender, lane: int, vector: ir.Atom, elsewhere: ir.Atom) -> ir.Atom:
    numbers = code.emit("lanes", ir.with_element(vector.kind, "i32"))
    return code.select(code.compare("eq", numbers, lane), vector, elsewhere)


def _require_separate_totals(analysis: Analysis) -> None:
    """Nothing may be carried from pass to pass but counters, and totals that nothing else reads."""
    totals, path = analysis.totals, analysis.path
    for parameter, result in path.results.items():
        require(analysis.is_linear(parameter) or parameter in totals or result in analysis.extremes)
        require(parameter.kind[0] != "f" or parameter not in totals or totals[result].terms <= 1)
        require(result not in totals or parameter in totals)
    require(all(totals[store.operands[1]].terms <= 1 for store in analysis.cells.values()))
    tests = {condition.atom for condition in (*analysis.settled, *analysis.remaining)}
    for block in path.own.blocks:
        for each in block.operations[:-1]:
            if not totals.keys().isdisjoint(each.operands) and each not in analysis.cells.values():
                is_test = each.opcode.endswith("_overflows") and analysis.total_and_term(each)
                is_tested = is_test or analysis.far_bound(each)
                require(each.results and each.result in (tests if is_tested else totals))
        for edge in block.edges:
            require(all(to in totals or atom not in totals for to, atom in edge.bindings()))


class _Store(NamedTuple):
    first: ir.Atom  # its address on the strip's first pass
    step: int
    access: ir.Access
    mask: ir.Atom
    value: ir.Atom


class _Group(Vectors):
    def __init__(self, prelude: Prelude, tests: LaneTests, done: ir.Atom, lanes: int) -> None:
        super().__init__(prelude, tests, done, lanes)
        self.arrivals: dict[ir.Block, list[tuple[ir.Edge, ir.Atom]]] = {}  # each with its lanes
        self.stores: list[_Store] = []
        # What every pass reaches, so that a load of it needs no mask.
        certain = filter(self.analysis.path.certain.__contains__, self.analysis.accesses)
        self.certain = {(prelude.first(each.operands[0]), each.size) for each in certain}

    def both(self, mask: ir.Atom, other: ir.Atom) -> ir.Atom:
        return other if mask is self.everywhere else self.code.binary("and", mask, other)

    def write(self, block: ir.Block) -> None:
        code, analysis = self.code, self.analysis
        arrivals = self.arrivals.get(block, [])
        mask: ir.Atom = self.everywhere
        if not analysis.path.always_runs(block):
            mask = code.combine("or", [taken for _, taken in arrivals])
        for index, parameter in enumerate(block.parameters if arrivals else ()):
            self.merge(parameter, [(taken, edge.arguments[index]) for edge, taken in arrivals])
        for each in block.operations[:-1]:
            if each in analysis.cells.values() or analysis.cells.keys() & each.results:
                continue
            if each.opcode == "check":
                for condition in analysis.split(each.operands[0]):
                    self.check(condition, mask)
            elif each.opcode == "store":
                self.store(each, mask)
            elif each.opcode == "load" and not analysis.is_invariant(each.result):
                self.load(each, mask)
            elif not all(map(analysis.is_linear, each.results)):
                self.compute(each)
        masks = [mask]
        if len(block.edges) == 2:
            taken = self.of(block.terminator.operands[0])
            masks = [self.both(mask, taken), self.both(mask, code.binary("xor", taken, 1))]
        for edge, taken in zip(block.edges, masks, strict=False):
            self.arrivals.setdefault(edge.block, []).append((edge, taken))

    def check(self, condition: ir.Condition, mask: ir.Atom) -> None:
        if condition not in self.analysis.remaining:
            return
        atom, truth = condition.sufficient(self.analysis.definitions.get)
        holds = self.of(atom)
        if isinstance(holds, ir.Literal) and bool(holds.value) == truth:
            return
        holds = holds if truth else self.code.binary("xor", holds, 1)
        if mask is not self.everywhere:
            holds = self.code.select(mask, holds, self.everywhere)
        self.tests.expect(holds)
        self.tests.guards_loads |= atom in self.counting

    def place(self, first: ir.Atom, step: int, mask: ir.Atom) -> tuple[ir.Atom, ir.Atom, ir.Atom]:
        distance = self.code.binary("mul", self.done, step)
        return self.code.offset(first, distance), ir.word(step), mask

    def step_of(self, access: ir.Operation, mask: ir.Atom) -> int:
        """Processors mask only adjacent numbers, and most of them only wide ones."""
        step = self.analysis.stride(access)
        require(mask is self.everywhere or step == 0 or step == access.size >= 4)
        return step

    def load(self, load: ir.Operation, mask: ir.Atom) -> None:
        if self.tests.guards_loads:
            self.tests.make()
        (result,), access, first = load.results, load.access, self.prelude.first(*load.operands)
        mask = self.everywhere if (first, load.size) in self.certain else mask
        place = self.place(first, self.step_of(load, mask), mask)
        kind, detail = self.kind(result.kind), ir.Access(access.region, access.lane)
        self.define(result, self.code.emit("load_lanes", kind, *place, detail=detail))

    def store(self, store: ir.Operation, mask: ir.Atom) -> None:
        access, step = store.access, self.step_of(store, mask)
        first, value = self.prelude.first(store.operands[0]), self.of(store.operands[1])
        rivals = [each for each in self.stores if ir.may_overlap(access, [each.access])]
        if rivals and rivals[-1].first is first and rivals[-1].value.kind == value.kind:
            self.stores.remove(rivals[-1])
            value = self.code.select(mask, value, rivals[-1].value)
            if mask is not self.everywhere:
                mask = self.code.binary("or", mask, rivals[-1].mask)
        self.stores.append(_Store(first, step, access, mask, value))
