"""Whether two passes of a parallel loop may touch the same bytes, with one of them writing.

What cannot be settled while compiling becomes a test that is made each time the loop starts.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from packed._compiler import ir
from packed._compiler.ir.polynomials import Polynomial
from packed._compiler.transforms.threads.footprints import INDEX, Address, Footprint, Touch

_MOST_PAIRS = 100_000
_MOST_CORNERS = 16
_BOTH_WRITE = "two of its passes may write the same element"
_ONE_READS = "one of its passes may read an element that another writes"


@dataclass
class Tests:
    apart: dict[tuple[ir.Atom, ir.Atom], None] = field(default_factory=dict)  # share no memory
    unrepeated: dict[ir.Atom, None] = field(default_factory=dict)  # no two items are at one address
    not_negative: dict[Polynomial, None] = field(default_factory=dict)


class Race(Exception):
    """The argument says what may happen, to follow "because"."""


def tests_for(footprint: Footprint) -> Tests:
    """Raises `Race` if no tests would do."""
    tests = Tests()
    stores = [each for each in footprint.touches if each.is_store]
    if len(stores) * len(footprint.touches) > _MOST_PAIRS:
        raise Race("it reads and writes too many places to be sure that its passes are independent")
    for store in stores:
        for other in (store, *footprint.touches):
            first, second = store.address.root, other.address.root
            lanes = {store.lane, other.lane}
            if (store.is_guarded and other.is_guarded) or (len(lanes) == 2 and None not in lanes):
                continue
            if store.only_pass is not None and store.only_pass == other.only_pass:
                continue
            if first is not None and second is not None and first is not second:
                if (second, first) not in tests.apart:
                    tests.apart[first, second] = None
                continue
            conditions = _conditions(footprint, store, other)
            if conditions is None or first is None:
                raise Race(_BOTH_WRITE if other.is_store else _ONE_READS)
            tests.not_negative.update(dict.fromkeys(conditions))
            if store.address.offset and store.address.offset.unknowns & footprint.strides:
                tests.unrepeated[first] = None
    return tests


def _conditions(footprint: Footprint, store: Touch, other: Touch) -> list[Polynomial] | None:
    """What must not be negative for two places in one object never to meet in different passes."""
    first, second = store.address.offset, other.address.offset
    match store.address.base, other.address.base:
        case Address(_, one, at), Address(_, two, other_at) if one == two and at != other_at:
            return []  # two columns
    if first is None or second is None or store.address.base != other.address.base:
        return None
    first, second = _in_step(first, store, second), _in_step(second, other, first)
    strides = footprint.strides
    # Places that differ along any one axis are apart. What has no stride is an axis of bytes.
    in_bytes = first.without(strides.__contains__), second.without(strides.__contains__)
    if _are_different_fields(*in_bytes, store.size, other.size):
        return []
    axes = [(*in_bytes, store.size, other.size)]
    for stride in sorted(first.unknowns & second.unknowns & strides):
        ours, theirs = first.divided_by(stride)[0], second.divided_by(stride)[0]
        is_fixed = footprint.is_fixed(ours) and not (ours - theirs).unknowns
        if is_fixed and ours != theirs and first.unknowns & strides == second.unknowns & strides:
            return []
        axes.append((ours, theirs, 1, 1))
    found = [each for axis in axes if (each := _own(footprint, *axis)) is not None]
    return min(found, key=len, default=None)


def _in_step(offset: Polynomial, touch: Touch, other: Polynomial) -> Polynomial:
    """An offset that only one pass uses, written to move with the index as `other` does."""
    if touch.only_pass is None or INDEX in offset.unknowns:
        return offset
    return offset + other.divided_by(INDEX)[0] * (Polynomial.unknown(INDEX) - touch.only_pass)


def _are_different_fields(first: Polynomial, second: Polynomial, size: int, other: int) -> bool:
    period = math.gcd(*(each for monomial, each in (*first.terms, *second.terms) if monomial))
    gap = second.constant - first.constant
    if period == 0:
        return gap >= size or -gap >= other
    return gap % period >= size and -gap % period >= other


def _own(
    footprint: Footprint, first: Polynomial, second: Polynomial, size: int, other_size: int
) -> list[Polynomial] | None:
    """The conditions for both places to lie in a stretch that moves on with each pass."""
    wraps = footprint.wraps
    needed = [wraps[each] for each in sorted((first.unknowns | second.unknowns) & wraps.keys())]
    step, ours = first.without(wraps.__contains__).divided_by(INDEX)
    other_step, theirs = second.without(wraps.__contains__).divided_by(INDEX)
    if step != other_step or not step.terms or not footprint.is_fixed(step):
        return None
    reach = step if step.unknowns else Polynomial.number(abs(step.constant))
    for upper, lower, width in ((ours, theirs, size), (theirs, ours, other_size)):
        highest, lowest = _least(footprint, -upper), _least(footprint, lower)
        if highest is None or lowest is None:
            return None
        needed += [reach + high + low - width for high in highest for low in lowest]
    conditions = []
    for each in needed:
        if (corners := _least(footprint, each)) is None:
            return None
        conditions += [corner for corner in corners if corner.unknowns or corner.constant < 0]
    is_testable = all(c.unknowns and c.unknowns <= footprint.outer.keys() for c in conditions)
    return conditions if is_testable else None


def _least(footprint: Footprint, polynomial: Polynomial) -> list[Polynomial] | None:
    """Polynomials that do not vary, the least of which is a lower bound."""
    found: list[Polynomial] = []
    pending = [polynomial]
    while pending and len(found) + len(pending) <= _MOST_CORNERS:
        varying = pending[-1].unknowns & footprint.varying
        if not varying:
            found.append(pending.pop())
            continue
        latest = max(varying)  # whose range can only depend on earlier ones
        factor, rest = pending.pop().divided_by(latest)
        if latest not in footprint.ranges or latest in factor.unknowns:
            return None
        ends = footprint.ranges[latest]
        lowest = ends if factor.unknowns else [ends[factor.constant < 0]]
        pending += [factor * end + rest for end in lowest]
    return None if pending else found
