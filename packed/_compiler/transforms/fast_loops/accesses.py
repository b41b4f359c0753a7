"""The loads and stores of a batch, and the tests that one pass's do not depend on another's."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from packed._compiler.ir.nodes import Atom, Kind, Operation, width_of
from packed._compiler.transforms.effects import access_of, may_overlap
from packed._compiler.transforms.fast_loops.analysis import Analysis
from packed._compiler.transforms.fast_loops.paths import require
from packed._compiler.transforms.fast_loops.prelude import Prelude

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


def require_independence(prelude: Prelude) -> None:
    """No pass may touch what another stores, or load what it has stored itself."""
    code, cells = prelude.code, prelude.analysis.cells
    pairs = [
        (a, b)
        for a, b in combinations(accesses_in(prelude.analysis), 2)
        if "store" in (a.opcode, b.opcode) and may_overlap(access_of(a), [access_of(b)])
    ]
    pairs = [(a, b) for a, b in pairs if not (a.results and cells.get(a.results[0]) is b)]
    require(len(pairs) <= _MOST_PAIRS)
    for earlier, later in pairs:
        a, b, may_coincide = (
            _extent(earlier, prelude),
            _extent(later, prelude),
            later.opcode == "store",
        )
        are_in_step = a.step == b.step >= max(a.size, b.size)
        if a.first is b.first:
            require(may_coincide and are_in_step)
            continue
        safe_ways = [code.compare("ule", a.high, b.low), code.compare("ule", b.high, a.low)]
        distance = code.binary("sub", b.first, a.first)
        if are_in_step and may_coincide:
            safe_ways.append(code.compare("eq", distance, 0))
        if are_in_step and (room := a.step - a.size - b.size) >= 0:  # as for two fields of a row
            positive = code.binary("add", distance, 2**62 // a.step * a.step)
            gap = code.binary("sub", code.binary("urem", positive, a.step), a.size)
            safe_ways.append(code.compare("ule", gap, room))
        prelude.require(code.combine("or", safe_ways))
