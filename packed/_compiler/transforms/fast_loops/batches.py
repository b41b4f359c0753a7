"""The body of a fast loop that computes several passes in vectors, tests them, and then stores.

A test need only be sufficient, since the original makes the passes of a batch that fails one.
A batch is a few groups, each with as many lanes as a register has. Branches become masks, and a
total gains the sum of its lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import Analysis, kind_of, size_of
from packed._compiler.transforms.fast_loops.carried import Carried
from packed._compiler.transforms.fast_loops.dependence import require_independence
from packed._compiler.transforms.fast_loops.lane_tests import LaneTests
from packed._compiler.transforms.fast_loops.lane_values import Vectors
from packed._compiler.transforms.fast_loops.prelude import Prelude, is_small
from packed._compiler.transforms.fast_loops.usual_path import require

MOST_PASSES = 32  # in a batch

_REGISTER_BITS = 256
_OPERATIONS = 48  # for all the groups, so that the code stays small and its values in registers
_MOST_STORES = 4  # for all the groups, since each holds a register until the test
_DELAY = 2  # groups, which take about as long to add up as a division or a root does to arrive
_SLOW = ("fdiv", "sqrt", "exp", "log", "sin", "cos", "pow", "square", "fptosi")


class Size(NamedTuple):
    lanes: int
    groups: int
    delay: int  # the groups by which a sum of floats lags behind its terms


def size_for(analysis: Analysis) -> Size:
    """Raises Unsuitable if batches would not pay."""
    accesses, work = analysis.accesses, analysis.work()
    cost = sum(each.opcode not in ("sext", "trunc", "icmp", "and", "xor") for each in work)
    slow = [each for each in work if each.name in _SLOW]
    for each in accesses:
        kind, step = kind_of(each), analysis.step(each.operands[0])
        require(kind[0] in "if" and ir.width_of(kind) in (8, 16, 32, 64) and step is not None)
        require(step or each.opcode == "load" or each in analysis.cells.values())
        if step not in (0, size_of(each)):
            # Gathering lanes one by one costs more than a few cheap operations save.
            require(slow or ir.is_interleaved(step or 0, size_of(each)))
            cost += 8
    kinds = [*map(kind_of, accesses), *(total.kind for total in analysis.totals)]
    kinds += [each.results[0].kind for each in slow or work if each.results[0].kind[0] == "f"]
    lanes = _REGISTER_BITS // min(max(map(ir.width_of, kinds), default=64), 64)
    stores = sum(each.opcode == "store" for each in accesses) - len(analysis.cells)
    most = min(
        MOST_PASSES // lanes, _OPERATIONS // max(cost, 1), _MOST_STORES // stores if stores else 8
    )
    groups = 1 << max(most, 1).bit_length() - 1
    # Two groups become one of twice the width, which LLVM splits again if registers are narrow.
    # That leaves out libm's vector forms, which have only the processor's widths.
    steps = [(analysis.step(each.operands[0]) or 0, size_of(each)) for each in accesses]
    is_dense = all(step in (0, size) or ir.is_interleaved(step, size) for step, size in steps)
    has_gaps = any(step > size for step, size in steps)
    may_widen = is_dense and not any(each.name in ir.APPROXIMATE_MATHS for each in work)
    delay = _DELAY if slow else 0
    if may_widen and 2 * lanes <= MOST_PASSES and (groups > 1 or slow or has_gaps):
        return Size(2 * lanes, max(groups // 2, 1), delay)
    return Size(lanes, groups, delay)


def write_batch(
    prelude: Prelude,
    size: Size,
    code: ir.Appender,
    state: list[ir.Variable],
    done: ir.Variable,
    resume: Callable[[Sequence[ir.Atom]], ir.Block],
) -> tuple[Sequence[ir.Atom], Sequence[ir.Atom]]:
    """Gives what the next batch is to be given, and the state if there is none.

    `done` counts the passes of the strip so far. `resume` has the original go on from a state.
    """
    analysis = prelude.analysis
    carried, parameters = (
        Carried(analysis, code, size.lanes, size.delay),
        analysis.path.entry.parameters,
    )
    restart = resume(carried.whole(state))
    tests = LaneTests(code, restart)
    for parameter, value in zip(parameters, state, strict=True):
        if analysis.tests_terms_of(parameter):
            code.go_on_if(is_small(code, value, analysis.room_of(parameter)), True, restart)
    starts = (code.binary("add", done, index * size.lanes) for index in range(size.groups))
    groups = [_Group(Vectors(prelude, code, tests, start, size.lanes)) for start in starts]
    for group in groups:
        for block in analysis.path.own.blocks:
            group.write(block)
    tests.make()
    for group in groups:
        for store in group.stores:
            place = group.place(store.first, store.step, store.mask)
            code.do("store_lanes", *place, store.value, detail=store.access)
    require_independence(prelude, size.lanes * size.groups)
    after = carried.advance([group.vectors for group in groups], state)
    return [*after, *chain(*carried.waiting.values())], carried.whole(after)


class _Store(NamedTuple):
    first: ir.Atom  # its address on the strip's first pass
    step: int
    access: ir.Access
    mask: ir.Atom
    value: ir.Atom


class _Group:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors, self.analysis, self.prelude = vectors, vectors.analysis, vectors.prelude
        self.code, self.tests, path = vectors.code, vectors.tests, vectors.analysis.path
        self.everywhere = ir.Literal(vectors.kind("i1"), 1)
        self.arrivals: dict[
            ir.Block, list[tuple[ir.Edge, ir.Atom]]
        ] = {}  # each with the lanes that take it
        self.stores: list[_Store] = []
        self.certain = {  # what every pass reaches, so that a load of it needs no mask
            (self.prelude.first(each.operands[0]), size_of(each))
            for each in self.analysis.accesses
            if each in path.certain
        }

    def both(self, mask: ir.Atom, other: ir.Atom) -> ir.Atom:
        return other if mask is self.everywhere else self.code.binary("and", mask, other)

    def write(self, block: ir.Block) -> None:
        code, vectors, analysis = self.code, self.vectors, self.analysis
        arrivals = self.arrivals.get(block, [])
        mask: ir.Atom = self.everywhere
        if not analysis.path.always_runs(block):
            mask = code.combine("or", [taken for _, taken in arrivals])
        for index, parameter in enumerate(block.parameters if arrivals else ()):
            vectors.merge(parameter, [(taken, edge.arguments[index]) for edge, taken in arrivals])
        for each in block.operations[:-1]:
            if each in analysis.cells.values() or analysis.cells.keys() & each.results:
                continue
            if each.opcode == "check":
                for condition in analysis.split(each.operands[0]):
                    self.check(condition, mask)
            elif each.opcode == "store":
                self.store(each, mask)
            elif each.opcode == "load" and not analysis.is_invariant(each.results[0]):
                self.load(each, mask)
            elif not all(map(analysis.is_linear, each.results)):
                vectors.compute(each)
        masks = [mask]
        if len(block.edges) == 2:
            taken = vectors.of(block.operations[-1].operands[0])
            masks = [self.both(mask, taken), self.both(mask, code.binary("xor", taken, 1))]
        for edge, taken in zip(block.edges, masks, strict=False):
            self.arrivals.setdefault(edge.block, []).append((edge, taken))

    def check(self, condition: ir.Condition, mask: ir.Atom) -> None:
        if condition not in self.analysis.remaining:
            return
        atom, truth = condition.sufficient(self.analysis.definitions.get)
        holds = self.vectors.of(atom)
        if isinstance(holds, ir.Literal) and bool(holds.value) == truth:
            return
        holds = holds if truth else self.code.binary("xor", holds, 1)
        if mask is not self.everywhere:
            holds = self.code.select(mask, holds, self.everywhere)
        self.tests.expect(holds)
        self.tests.guards_loads |= atom in self.vectors.counting

    def place(self, first: ir.Atom, step: int, mask: ir.Atom) -> tuple[ir.Atom, ir.Atom, ir.Atom]:
        distance = self.code.binary("mul", self.vectors.done, step)
        return self.code.emit("offset", "ptr", first, distance), ir.word(step), mask

    def step_of(self, access: ir.Operation, mask: ir.Atom) -> int:
        """Processors mask only adjacent numbers, and most of them only wide ones."""
        step = self.analysis.step(access.operands[0]) or 0
        require(mask is self.everywhere or step == 0 or step == size_of(access) >= 4)
        return step

    def load(self, load: ir.Operation, mask: ir.Atom) -> None:
        if self.tests.guards_loads:
            self.tests.make()
        (result,), access, first = load.results, load.access, self.prelude.first(*load.operands)
        mask = self.everywhere if (first, size_of(load)) in self.certain else mask
        place = self.place(first, self.step_of(load, mask), mask)
        kind, detail = self.vectors.kind(result.kind), ir.Access(access.region, access.lane)
        self.vectors.define(result, self.code.emit("load_lanes", kind, *place, detail=detail))

    def store(self, store: ir.Operation, mask: ir.Atom) -> None:
        access, step = store.access, self.step_of(store, mask)
        first, value = self.prelude.first(store.operands[0]), self.vectors.of(store.operands[1])
        rivals = [each for each in self.stores if ir.may_overlap(access, [each.access])]
        if rivals and rivals[-1].first is first and rivals[-1].value.kind == value.kind:
            self.stores.remove(rivals[-1])
            value = self.code.select(mask, value, rivals[-1].value)
            if mask is not self.everywhere:
                mask = self.code.binary("or", mask, rivals[-1].mask)
        self.stores.append(_Store(first, step, access, mask, value))
