"""What a batch carries to the next: counters, totals and extremes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain

from packed._compiler import ir
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.lane_values import Vectors, lane_for
from packed._compiler.transforms.fast_loops.usual_path import require


class Carried:
    """A total of floats may have vectors beside it, whose lanes have yet to be added to it.

    Under fast math there is one, in which each lane keeps a sum of its own. Otherwise floats are
    added in order, but `delay` groups late, so that the processor is not kept waiting for them.
    """

    def __init__(self, analysis: Analysis, code: ir.Appender, lanes: int, delay: int) -> None:
        """The block that is being written gains a parameter for each such vector."""
        _require_separate_totals(analysis)
        self.analysis, self.code, path = analysis, code, analysis.path
        self.parameters = path.entry.parameters
        adds = [each for each in path.operations if each.opcode in ("fadd", "fsub")]
        flags = {each.detail for each in adds if each.results[0] in analysis.totals}
        self.flags = flags.pop() if len(flags) == 1 else None
        self.reorders = isinstance(self.flags, frozenset) and bool(self.flags & {"fast", "reassoc"})
        count = 1 if self.reorders else delay
        floats = (p for p in self.parameters if p in analysis.totals and p.kind[0] == "f")
        waiting = {p: [ir.Variable(f"{p.kind}x{lanes}") for _ in range(count)] for p in floats}
        code.block.parameters += chain(*waiting.values())
        self.waiting: dict[ir.Atom, Sequence[ir.Atom]] = dict(waiting.items())

    def whole(self, state: Sequence[ir.Atom]) -> list[ir.Atom]:
        """The state with what is waiting added in. LLVM moves that to the loop's ways out."""
        return [
            reduce(self._with_lanes, self.waiting.get(each, ()), value)
            for each, value in zip(self.parameters, state, strict=True)
        ]

    def advance(self, groups: list[Vectors], state: Sequence[ir.Atom]) -> list[ir.Atom]:
        """Brings the cells and the totals up to date, and gives the state after the batch."""
        analysis, code = self.analysis, self.code
        for cell, store in analysis.cells.items():
            address = groups[0].prelude.first(store.operands[0])
            before = code.emit("load", cell.kind, address, detail=store.detail)
            after = self._total(groups, before, store.operands[1])
            code.do("store", address, after, detail=store.detail)
        triples = zip(self.parameters, state, analysis.path.results, strict=True)
        return [self._next(groups, *triple) for triple in triples]

    def _next(
        self, groups: list[Vectors], parameter: ir.Atom, value: ir.Atom, result: ir.Atom
    ) -> ir.Atom:
        analysis, code = self.analysis, self.code
        if (step := analysis.step(parameter)) is not None:
            return (
                code.binary("add", value, step * groups[0].lanes * len(groups)) if step else value
            )
        if parameter in self.waiting:
            terms = [group.of(result) for group in groups]
            if self.reorders:
                terms += self.waiting[parameter]
                self.waiting[parameter] = [code.combine("fadd", terms, self.flags)]
                return value
            queue = [*self.waiting[parameter], *terms]
            self.waiting[parameter] = queue[len(terms) :]
            return reduce(self._with_lanes, queue[: len(terms)], value)
        if result not in analysis.extremes:
            return self._total(groups, value, result)
        detail = analysis.definitions[result].name, None
        best = code.combine("math", [g.narrow(analysis.extremes[result]) for g in groups], detail)
        return code.emit("reduce", value.kind, value, best, detail=detail)

    def _total(self, groups: list[Vectors], value: ir.Atom, result: ir.Atom) -> ir.Atom:
        terms = [group.of(result, lane_for(result)) for group in groups]
        if value.kind[0] == "i" or self.reorders:
            terms = [self.code.combine("add" if value.kind[0] == "i" else "fadd", terms)]
        for term in terms:
            value = self._with_lanes(value, term)
        return value

    def _with_lanes(self, value: ir.Atom, vector: ir.Atom) -> ir.Atom:
        detail = ("add", None) if value.kind[0] == "i" else ("fadd", self.flags)
        return self.code.emit("reduce", value.kind, value, vector, detail=detail)


def _require_separate_totals(analysis: Analysis) -> None:
    """Nothing may be carried from pass to pass but counters, and totals that nothing else reads."""
    totals, path = analysis.totals, analysis.path
    for parameter, result in zip(path.entry.parameters, path.results, strict=True):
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
                require(each.results and each.results[0] in (tests if is_tested else totals))
        for edge in block.edges:
            require(all(to in totals or atom not in totals for to, atom in edge.bindings()))
