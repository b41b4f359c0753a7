"""`x ** 2` as C's `pow` gives it. That is the product, unless the exact square is near a tie.

A sum of squares is worked out from the least and the greatest that each may be. Its rounding often
hides the difference, and then `pow` is not asked.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from packed._compiler import ir
from packed._compiler.llvm import host
from packed._compiler.llvm.module import lanes_in, literal_text, type_of
from packed._compiler.llvm.scalar_instructions import intrinsic
from packed._compiler.llvm.writer import Writer, emits
from packed._platform import POW_ERROR

# The error of `pow` grows with the logarithm of its result, so its bound is for these.
_LEAST, _GREATEST = 2.0**-100, 2.0**100


@emits("square")
def _square(writer: Writer, operation: ir.Operation) -> str:
    kind, let, bases = operation.result.kind, writer.let, [*map(writer.value, operation.operands)]
    real, truths, lanes = type_of(kind), type_of(ir.with_element(kind, "i1")), lanes_in(kind)
    scale, least, greatest, zero = (
        literal_text(ir.Literal(kind, each))
        for each in (0.5 / (1 - POW_ERROR), _LEAST, _GREATEST, 0.0)
    )

    def fold(opcode: str, values: Iterable[str]) -> str:
        return reduce(lambda first, second: let(f"{opcode} {first}, {second}"), values)

    def choose(order: str, a: str, b: str) -> str:
        is_first = let(f"fcmp {order} {real} {a}, {b}")
        return let(f"select {truths} {is_first}, {real} {a}, {real} {b}")

    products, others, tiny = [let(f"fmul {real} {x}, {x}") for x in bases], [], []
    for x, product in zip(bases, products, strict=True):
        error = intrinsic(writer, "fma", kind, x, x, let(f"fneg {real} {product}"))
        # It rounds away from the product if the next float is within the error of `pow`.
        others.append(intrinsic(writer, "fma", kind, error, scale, product))
        tests = f"fcmp olt {real} {product}, {least}", f"fcmp one {real} {x}, {zero}"
        tiny.append(fold(f"and {truths}", map(let, tests)))
    pairs = list(zip(products, others, strict=True))
    sums = (fold(f"fadd {real}", [choose(way, *pair) for pair in pairs]) for way in ("olt", "ogt"))
    low, high = sums if pairs[1:] else pairs[0]
    is_extreme = fold(f"or {truths}", [*tiny, let(f"fcmp ugt {real} {high}, {greatest}")])
    is_open = let(f"or {truths} {let(f'fcmp une {real} {low}, {high}')}, {is_extreme}")
    is_sure, before = let(f"icmp eq i{lanes} {_bits(writer, kind, is_open)}, 0"), writer.label
    with writer.unless(is_sure):
        powers = []
        for x, (product, other) in zip(bases, pairs, strict=True):
            is_near = let(f"or {truths} {let(f'fcmp une {real} {product}, {other}')}, {is_extreme}")
            doubts = _bits(writer, kind, let(f"and {truths} {is_near}, {is_open}"))
            powers.append(_mend(writer, kind, x, product, doubts))
        total, mended = fold(f"fadd {real}", powers), writer.label
    return let(f"phi {real} [{low}, %{before}], [{total}, %{mended}]")


def _bits(writer: Writer, kind: str, mask: str) -> str:
    return writer.let(f"bitcast {type_of(ir.with_element(kind, 'i1'))} {mask} to i{lanes_in(kind)}")


def _mend(writer: Writer, kind: str, x: str, product: str, doubts: str) -> str:
    """The product, with the power in each lane whose bit is set in `doubts`."""
    let, real, lanes = writer.let, type_of(kind), lanes_in(kind)
    before, bits, head, loop, after = writer.label, f"i{lanes}", *map(writer.name, "lll")
    mended, rest = writer.name("%v"), writer.name("%v")
    writer.do(f"br label %{head}")
    writer.start(head)
    values = let(f"phi {real} [{product}, %{before}], [{mended}, %{loop}]")
    left = let(f"phi {bits} [{doubts}, %{before}], [{rest}, %{loop}]")
    writer.branch(let(f"icmp ne {bits} {left}, 0"), loop, after)
    writer.start(loop)
    if lanes > 1:
        x = let(f"extractelement {real} {x}, {bits} {intrinsic(writer, 'cttz', bits, left)}")
    function = host.declare_maths(writer.module, "pow", "f64", ["double"] * 2, is_speculated=False)
    power = let(f"call double {function}(double {x}, double 2.0)")
    power = writer.splat(kind, f"double {power}") if lanes > 1 else power
    writer.do(f"{rest} = and {bits} {left}, {let(f'sub {bits} {left}, 1')}")
    truths = type_of(ir.with_element(kind, "i1"))
    mask = let(f"bitcast {bits} {let(f'xor {bits} {left}, {rest}')} to {truths}")
    writer.do(f"{mended} = select {truths} {mask}, {real} {power}, {real} {values}")
    writer.do(f"br label %{head}")
    writer.start(after)
    return values
