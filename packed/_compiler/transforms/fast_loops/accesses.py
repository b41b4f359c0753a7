"""The loads and stores of a batch, and the tests that one pass's do not depend on another's."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from packed._compiler.ir.editing import Appender
from packed._compiler.ir.nodes import Atom, Kind, Literal, Operation, width_of
from packed._compiler.transforms.effects import access_of, may_overlap
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.paths import require
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.folding import integer_in

Sum = dict[Atom | None, int]  # the factor of each term, with a constant under None

_MOST_PAIRS = 48  # that are tested for overlap


def kind_of(access: Operation) -> Kind:
    return (access.results or access.operands)[-1].kind


def size_of(access: Operation) -> int:
    return width_of(kind_of(access)) // 8


def accesses_in(analysis: Analysis) -> list[Operation]:
    """All the stores, and the loads that the prelude does not make."""
    return [
        each
        for each in analysis.path.operations
        if each.opcode == "store" or (each.opcode == "load" and each.results[0] in analysis.varying)
    ]


class _Extent(NamedTuple):
    """The bytes that an access reaches in a strip."""

    first: Atom
    step: int
    size: int
    low: Atom
    high: Atom


def _extent(access: Operation, prelude: Prelude) -> _Extent:
    code, address, size = prelude.code, access.operands[0], size_of(access)
    first, step = (
        code.emit("ptrtoint", "i64", prelude.first(address)),
        prelude.analysis.step(address),
    )
    assert step is not None
    last = code.binary(
        "add", first, code.binary("mul", code.binary("sub", prelude.passes, 1), step)
    )
    low, high = (first, last) if step >= 0 else (last, first)
    return _Extent(first, step, size, low, code.binary("add", high, size))


def _as_sums(analysis: Analysis) -> dict[Atom, Sum]:
    """Each linear value, as the multiples of others that add up to it."""
    sums: dict[Atom, Sum] = {}

    def sum_of(atom: Atom) -> Sum:
        constant = integer_in(atom)
        return sums.get(atom, {atom: 1}) if constant is None else {None: constant}

    for each in analysis.path.operations:
        if each.results and (result := each.results[0]) in analysis.steps:
            first, second = map(sum_of, each.operands[:2])
            if result in analysis.same_as:
                sums[result] = sum_of(analysis.same_as[result])
            elif each.opcode != "mul":
                sums[result] = _added(first, second, -1 if each.opcode == "sub" else 1)
            elif (factor := integer_in(each.operands[1])) is not None:
                sums[result] = _added({}, first, factor)
    return sums


def _added(first: Sum, second: Sum, times: int) -> Sum:
    total = {term: first.get(term, 0) + times * second.get(term, 0) for term in first | second}
    return {term: factor for term, factor in total.items() if factor}


def require_independence(prelude: Prelude, at_once: int) -> None:
    """No pass of a batch may touch what another stores, or load what it has stored itself."""
    code, analysis = prelude.code, prelude.analysis
    pairs = [
        (a, b)
        for a, b in combinations(accesses_in(analysis), 2)
        if "store" in (a.opcode, b.opcode) and may_overlap(access_of(a), [access_of(b)])
        if not (a.results and analysis.cells.get(a.results[0]) is b)
    ]
    require(len(pairs) <= _MOST_PAIRS)
    sums = _as_sums(analysis)
    for earlier, later in pairs:
        a, b = _extent(earlier, prelude), _extent(later, prelude)
        if not (a.step == b.step and abs(a.step) >= max(a.size, b.size)):
            require(a.first is not b.first)
            ways = [code.compare("ule", a.high, b.low), code.compare("ule", b.high, a.low)]
            prelude.require(code.combine("or", ways))
            continue
        # Where the distance is a constant, a test that could never pass is no use.
        first, second = (sums.get(e.operands[0], {e.operands[0]: 1}) for e in (earlier, later))
        difference = _added(second, first, -1)
        constant = difference.pop(None, 0)
        distance = code.binary("sub", b.first, a.first) if difference else Literal("i64", constant)
        is_safe = _are_apart(code, distance, a, b, at_once, later.opcode == "store")
        require(integer_in(is_safe) != 0)
        prelude.require(is_safe)


def _are_apart(
    code: Appender, distance: Atom, a: _Extent, b: _Extent, at_once: int, may_coincide: bool
) -> Atom:
    """For two accesses that move in step, of which `b` is the later and that far beyond `a`."""
    step = abs(a.step)
    reach, room = step * at_once, step - a.size - b.size
    if (known := integer_in(distance)) is not None:
        is_between = 0 <= known % step - a.size <= room
        return Literal("i1", abs(known) >= reach or is_between or (may_coincide and known == 0))
    ways = [code.compare("uge", code.binary("add", distance, reach - 1), 2 * reach - 1)]
    if may_coincide:
        ways.append(code.compare("eq", distance, 0))
    if room >= 0:  # as for two fields of a row
        positive = code.binary("add", distance, 2**62 // step * step)
        gap = code.binary("sub", code.binary("urem", positive, step), a.size)
        ways.append(code.compare("ule", gap, room))
    return code.combine("or", ways)
