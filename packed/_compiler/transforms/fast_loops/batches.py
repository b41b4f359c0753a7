"""The body of a fast loop that computes several passes in vectors, tests them, and then stores.

A test need only be sufficient, since the original makes the passes of a batch that fails one.
Branches become masks, and a total gains the sum of its lanes.
"""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from packed._compiler.ir.editing import Appender
from packed._compiler.ir.nodes import (
    Access,
    Atom,
    Block,
    Edge,
    Literal,
    Operation,
    Variable,
    width_of,
)
from packed._compiler.transforms.effects import access_of, may_overlap
from packed._compiler.transforms.fast_loops.analysis import SMALL_TOTAL, Analysis, Condition
from packed._compiler.transforms.fast_loops.paths import require
from packed._compiler.transforms.fast_loops.prelude import Prelude, is_small
from packed._compiler.transforms.fast_loops.vectors import Vectors
from packed._compiler.transforms.ranges import name_of

_BATCH_BITS = 1024  # in a vector of the widest number that is loaded or stored
_MOST_LANES = 32
_MANY_OPERATIONS = 24  # whose values would not fit in registers at that size
_MOST_PAIRS = 48  # of accesses that are tested for overlap


def _kind_of(access: Operation) -> str:
    return (access.results or access.operands)[-1].kind


def _accesses(analysis: Analysis) -> list[Operation]:
    return [
        each
        for each in analysis.path.operations
        if each.opcode == "store"
        or (each.opcode == "load" and not analysis.is_invariant(each.results[0]))
    ]


def lanes_for(analysis: Analysis) -> int:
    """The size of a batch. Raises Unsuitable if batches would not pay."""
    accesses = _accesses(analysis)
    work = [each for each in analysis.path.operations if analysis.varying & set(each.results)]
    work = [each for each in work if each.results[0] not in analysis.steps]
    is_heavy = any(name_of(each) in ("fdiv", "sqrt", "exp", "log", "sin", "cos") for each in work)
    for each in accesses:
        kind, step = _kind_of(each), analysis.step(each.operands[0])
        require(kind[0] in "if" and 8 <= width_of(kind) <= 64 and step is not None)
        require(step or each.opcode == "load")
        # Gathering lanes one by one costs more than a few cheap operations save.
        require(step in (0, width_of(kind) // 8) or is_heavy)
    lanes = _BATCH_BITS // max((width_of(_kind_of(each)) for each in accesses), default=64)
    return min(lanes, _MOST_LANES) // (2 if len(work) > _MANY_OPERATIONS else 1)


def write_batch(
    analysis: Analysis,
    prelude: Prelude,
    code: Appender,
    state: list[Variable],
    done: Variable,
    restart: Block,
) -> tuple[Atom, ...]:
    """Gives the next state. `done` counts the passes of the strip so far."""
    _require_separate_totals(analysis)
    batch = _Batch(analysis, prelude, code, done, restart)
    parameters = analysis.path.entry.parameters
    for parameter, value in zip(parameters, state, strict=True):
        if parameter in analysis.totals:
            batch.vectors.start_total(parameter)
            if parameter.kind[0] == "i" and batch.vectors.tests_terms_of(parameter):
                code.leave_unless(is_small(code, value, SMALL_TOTAL), True, restart)
    for block in analysis.path.own.blocks:
        batch.write(block)
    batch.test()
    for store in batch.stores:
        operands = *batch.place(store.first, store.step, store.mask), store.value
        code.block.operations.append(Operation("store_lanes", (), operands, store.access))
    _require_independence(analysis, prelude)
    return tuple(map(batch.advanced, parameters, state, analysis.path.results))


def _require_separate_totals(analysis: Analysis) -> None:
    """Nothing may be carried from pass to pass but counters, and totals that nothing else reads."""
    totals, path = analysis.totals, analysis.path
    for parameter, result in zip(path.entry.parameters, path.results, strict=True):
        require(analysis.is_linear(parameter) or parameter in totals)
        require(parameter.kind[0] != "f" or parameter not in totals or totals[result].terms <= 1)
    tests = {condition.atom for condition in (*analysis.settled, *analysis.remaining)}
    for block in path.own.blocks:
        for each in block.operations[:-1]:
            if not totals.keys().isdisjoint(each.operands):
                is_test = each.opcode.endswith("_overflows") and analysis.total_and_term(each)
                require(each.results and each.results[0] in (tests if is_test else totals))
        for edge in block.edges:
            pairs = zip(edge.block.parameters, edge.arguments, strict=True)
            require(all(to in totals or atom not in totals for to, atom in pairs))


def _require_independence(analysis: Analysis, prelude: Prelude) -> None:
    """Has the prelude test that no pass touches what another stores, or loads its own store."""
    code = prelude.code
    pairs = [
        (a, b)
        for a, b in combinations(_accesses(analysis), 2)
        if "store" in (a.opcode, b.opcode) and may_overlap(access_of(a), [access_of(b)])
    ]
    require(len(pairs) <= _MOST_PAIRS)

    def extent(access: Operation) -> tuple[Atom, int, int, Atom, Atom]:
        address, size = access.operands[0], width_of(_kind_of(access)) // 8
        start, step = (
            code.emit("ptrtoint", "i64", prelude.first(address)),
            analysis.step(address) or 0,
        )
        last = code.binary(
            "add", start, code.binary("mul", code.binary("sub", prelude.passes, 1), step)
        )
        low, high = (start, last) if step >= 0 else (last, start)
        return start, step, size, low, code.binary("add", high, size)

    for earlier, later in pairs:
        is_ordered = later.opcode == "store"
        if prelude.first(earlier.operands[0]) is prelude.first(later.operands[0]):
            require(is_ordered)
        start, step, size, low, high = extent(earlier)
        other, other_step, other_size, other_low, other_high = extent(later)
        is_safe = code.binary(
            "or", code.compare("ule", high, other_low), code.compare("ule", other_high, low)
        )
        if step == other_step and step >= max(size, other_size):
            distance = code.binary("sub", other, start)
            if is_ordered:
                is_safe = code.binary("or", is_safe, code.compare("eq", distance, 0))
            if step >= size + other_size:  # as are two fields of the same rows
                # Addresses are less than 2**62 apart, so this makes the distance positive.
                within = code.binary(
                    "urem", code.binary("add", distance, 2**62 // step * step), step
                )
                gap = code.compare(
                    "ule", code.binary("sub", within, size), step - size - other_size
                )
                is_safe = code.binary("or", is_safe, gap)
        prelude.require(is_safe)


class _Store(NamedTuple):
    first: Atom  # its address on the strip's first pass
    step: int
    access: Access
    mask: Atom
    value: Atom


class _Batch:
    def __init__(
        self, analysis: Analysis, prelude: Prelude, code: Appender, done: Variable, restart: Block
    ) -> None:
        self.analysis, self.prelude, self.code = analysis, prelude, code
        self.done, self.restart, self.lanes = done, restart, lanes_for(analysis)
        self.vectors = Vectors(analysis, prelude, code, done, self.lanes)
        self.everywhere = Literal(f"i1x{self.lanes}", 1)
        self.arrivals: dict[Block, list[tuple[Edge, Atom]]] = {}  # each with the lanes that take it
        self.stores: list[_Store] = []
        self.guards_loads = False  # whether a test that is still to be made may be of an index
        self.certain = {
            prelude.first(each.operands[0])
            for block in filter(analysis.path.always_runs, analysis.path.own.blocks)
            for each in block.operations
            if each.opcode in ("load", "store") and analysis.is_linear(each.operands[0])
        }

    def both(self, mask: Atom, other: Atom) -> Atom:
        return other if mask is self.everywhere else self.code.binary("and", mask, other)

    def write(self, block: Block) -> None:
        code, vectors, analysis = self.code, self.vectors, self.analysis
        arrivals = self.arrivals.get(block, [])
        mask: Atom = self.everywhere
        if not analysis.path.always_runs(block):
            mask = arrivals[0][1]
            for _, other in arrivals[1:]:
                mask = code.binary("or", mask, other)
        for index, parameter in enumerate(block.parameters if arrivals else ()):
            vectors.merge(parameter, [(taken, edge.arguments[index]) for edge, taken in arrivals])
        for each in block.operations[:-1]:
            if each.opcode == "check":
                for condition in analysis.split(each.operands[0]):
                    self.check(condition, mask)
            elif each.opcode == "store":
                self.store(each, mask)
            elif each.opcode == "load" and not analysis.is_invariant(each.results[0]):
                self.load(each, mask)
            elif not analysis.is_linear(each.results[0]):
                vectors.compute(each)
        masks = [mask]
        if len(block.edges) == 2:
            taken = vectors.of(block.operations[-1].operands[0])
            masks = [self.both(mask, taken), self.both(mask, code.binary("xor", taken, 1))]
        for edge, taken in zip(block.edges, masks, strict=False):
            self.arrivals.setdefault(edge.block, []).append((edge, taken))

    def check(self, condition: Condition, mask: Atom) -> None:
        if condition not in self.analysis.remaining:
            return
        atom, truth = condition
        # Of two alternatives, the front end puts first the one that holds for ordinary numbers.
        while (each := self.analysis.definitions.get(atom)) and each.opcode == (
            "or" if truth else "and"
        ):
            atom = each.operands[0]
        holds = self.vectors.of(atom)
        if isinstance(holds, Literal) and bool(holds.value) == truth:
            return
        holds = holds if truth else self.code.binary("xor", holds, 1)
        if mask is not self.everywhere:
            holds = self.code.binary("or", self.code.binary("xor", mask, 1), holds)
        self.vectors.tests.add(holds)
        self.guards_loads |= atom in self.vectors.counting

    def test(self) -> None:
        if holds := self.vectors.tests.take():
            self.code.leave_unless(holds, True, self.restart)
        self.guards_loads = False

    def place(self, first: Atom, step: int, mask: Atom) -> tuple[Atom, Atom, Atom]:
        address = self.code.emit("offset", "ptr", first, self.code.binary("mul", self.done, step))
        return address, Literal("i64", step), mask

    def require_maskable(self, access: Operation, mask: Atom) -> None:
        """Processors mask only adjacent numbers, and most of them only wide ones."""
        bits = width_of(_kind_of(access))
        is_adjacent = self.analysis.step(access.operands[0]) == bits // 8
        require(mask is self.everywhere or (bits >= 32 and is_adjacent))

    def load(self, load: Operation, mask: Atom) -> None:
        if self.guards_loads:
            self.test()
        (address,), (result,), access = load.operands, load.results, access_of(load)
        first = self.prelude.first(address)
        mask = self.everywhere if first in self.certain else mask
        self.require_maskable(load, mask)
        place = self.place(first, self.analysis.step(address) or 0, mask)
        detail = Access(access.region, access.lane)
        loaded = self.code.emit("load_lanes", f"{result.kind}x{self.lanes}", *place, detail=detail)
        self.vectors.define(result, loaded)

    def store(self, store: Operation, mask: Atom) -> None:
        address, access = store.operands[0], access_of(store)
        first, value = self.prelude.first(address), self.vectors.of(store.operands[1])
        self.require_maskable(store, mask)
        rivals = [each for each in self.stores if may_overlap(access, [each.access])]
        if rivals and rivals[-1].first is first and rivals[-1].value.kind == value.kind:
            self.stores.remove(rivals[-1])
            value = self.code.emit("select", value.kind, mask, value, rivals[-1].value)
            if mask is not self.everywhere:
                mask = self.code.binary("or", mask, rivals[-1].mask)
        self.stores.append(_Store(first, self.analysis.step(address) or 0, access, mask, value))

    def advanced(self, parameter: Atom, value: Atom, result: Atom) -> Atom:
        """What a parameter is after the batch."""
        if (step := self.analysis.step(parameter)) is not None:
            return self.code.binary("add", value, step * self.lanes) if step else value
        detail: tuple[str, object] = ("add", None)
        if value.kind[0] == "f":
            adds = (
                each for each in self.analysis.path.operations if each.opcode in ("fadd", "fsub")
            )
            flags = {each.detail for each in adds if each.results[0] in self.analysis.totals}
            detail = ("fadd", flags.pop() if len(flags) == 1 else None)
        return self.code.emit("reduce", value.kind, value, self.vectors.of(result), detail=detail)
