"""The tests that the loads and stores of one pass of a batch do not depend on another's."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

from packed._compiler import ir
from packed._compiler.ir.polynomials import ARITHMETIC, Polynomial
from packed._compiler.transforms.fast_loops.analysis import Analysis, size_of
from packed._compiler.transforms.fast_loops.prelude import Prelude
from packed._compiler.transforms.fast_loops.usual_path import require

_MOST_PAIRS = 48  # that are tested for overlap


class _Extent(NamedTuple):
    """The bytes that an access reaches in a strip."""

    first: ir.Atom
    step: int
    size: int
    low: ir.Atom
    high: ir.Atom


def _extent(access: ir.Operation, prelude: Prelude) -> _Extent:
    code, address, size = prelude.code, access.operands[0], size_of(access)
    first, step = (
        code.emit("ptrtoint", "i64", prelude.first(address)),
        prelude.analysis.step(address),
    )
    assert step is not None
    last = code.binary("add", first, prelude.distance(step))
    low, high = (first, last) if step >= 0 else (last, first)
    return _Extent(first, step, size, low, code.binary("add", high, size))


def _as_polynomial(analysis: Analysis) -> Callable[[ir.Atom], Polynomial]:
    """Gives a function that writes a linear value in terms of the counters and the invariants."""

    @cache
    def of(atom: ir.Atom) -> Polynomial:
        atom = analysis.same_as.get(atom, atom)
        if atom in analysis.steps and (operation := analysis.definitions.get(atom)):
            return ARITHMETIC[operation.opcode](*map(of, operation.operands))
        constant = ir.integer_in(atom)
        return Polynomial.unknown(id(atom)) if constant is None else Polynomial.number(constant)

    return of


def require_independence(prelude: Prelude, at_once: int) -> None:
    """No pass of a batch may touch what another stores, or load what it has stored itself."""
    code, analysis = prelude.code, prelude.analysis
    pairs = [
        (a, b)
        for a, b in combinations(analysis.accesses, 2)
        if "store" in (a.opcode, b.opcode) and ir.may_overlap(a.access, [b.access])
        if not (a.results and analysis.cells.get(a.results[0]) is b)
    ]
    require(len(pairs) <= _MOST_PAIRS)
    polynomial = _as_polynomial(analysis)
    for earlier, later in pairs:
        a, b = _extent(earlier, prelude), _extent(later, prelude)
        if not (a.step == b.step and abs(a.step) >= max(a.size, b.size)):
            require(a.first is not b.first)
            ways = [code.compare("ule", a.high, b.low), code.compare("ule", b.high, a.low)]
            prelude.require(code.combine("or", ways))
            continue
        # Where the distance is a constant, a test that could never pass is no use.
        gap = polynomial(later.operands[0]) - polynomial(earlier.operands[0])
        distance = code.binary("sub", b.first, a.first) if gap.unknowns else ir.word(gap.constant)
        is_safe = _are_apart(code, distance, a, b, at_once, later.opcode == "store")
        require(ir.integer_in(is_safe) != 0)
        prelude.require(is_safe)


def _are_apart(
    code: ir.Appender, distance: ir.Atom, a: _Extent, b: _Extent, at_once: int, may_coincide: bool
) -> ir.Atom:
    """For two accesses that move in step, of which `b` is the later and that far beyond `a`."""
    step = abs(a.step)
    reach, room = step * at_once, step - a.size - b.size
    if (known := ir.integer_in(distance)) is not None:
        is_between = 0 <= known % step - a.size <= room
        return ir.Literal("i1", abs(known) >= reach or is_between or (may_coincide and known == 0))
    ways = [code.compare("uge", code.binary("add", distance, reach - 1), 2 * reach - 1)]
    if may_coincide:
        ways.append(code.compare("eq", distance, 0))
    if room >= 0:  # as for two fields of a row
        positive = code.binary("add", distance, 2**62 // step * step)
        gap = code.binary("sub", code.binary("urem", positive, step), a.size)
        ways.append(code.compare("ule", gap, room))
    return code.combine("or", ways)
