"""`x ** 2` as C's `pow` gives it. That is the product, unless the exact square is near a tie."""

from __future__ import annotations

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
    (base,), let = operation.operands, writer.let
    kind, x = base.kind, writer.value(base)
    real, truths = type_of(kind), type_of(ir.with_element(kind, "i1"))

    def compare(predicate: str, value: str, bound: float) -> str:
        return let(f"fcmp {predicate} {real} {value}, {literal_text(ir.Literal(kind, bound))}")

    product = let(f"fmul {real} {x}, {x}")
    error = intrinsic(writer, "fma", kind, x, x, let(f"fneg {real} {product}"))
    # It rounds away from the product if the next float is within the error of `pow`.
    scale = literal_text(ir.Literal(kind, 0.5 / (1 - POW_ERROR)))
    nudged = intrinsic(writer, "fma", kind, error, scale, product)
    is_tiny = let(f"and {truths} {compare('olt', product, _LEAST)}, {compare('one', x, 0.0)}")
    is_extreme = let(f"or {truths} {is_tiny}, {compare('ugt', product, _GREATEST)}")
    doubts = let(f"or {truths} {let(f'fcmp une {real} {nudged}, {product}')}, {is_extreme}")
    is_scalar, bits = kind == "f64", f"i{lanes_in(kind)}"
    doubts = let(f"bitcast {truths} {doubts} to {bits}")
    before, mending, after = writer.label, writer.name("l"), writer.name("l")
    writer.branch(let(f"icmp ne {bits} {doubts}, 0"), mending, after, False)
    writer.start(mending)
    if is_scalar:
        mended = _by_library(writer, x)
        writer.do(f"br label %{after}")
    else:
        mended = _mend_lanes(writer, kind, x, (product, doubts, before), after)
    writer.start(after)
    return let(f"phi {real} [{product}, %{before}], [{mended}, %{mending}]")


def _by_library(writer: Writer, x: str) -> str:
    power = host.declare_maths(writer.module, "pow", "f64", ["double"] * 2, is_speculated=False)
    return writer.let(f"call double {power}(double {x}, double 2.0)")


def _mend_lanes(writer: Writer, kind: str, x: str, start: tuple[str, str, str], after: str) -> str:
    """Makes the present block a loop. `start` has the products, the doubts and their label."""
    let, real, lanes, loop = writer.let, type_of(kind), lanes_in(kind), writer.label
    (product, doubts, before), bits = start, f"i{lanes}"
    mended, rest = writer.name("%v"), writer.name("%v")
    values = let(f"phi {real} [{product}, %{before}], [{mended}, %{loop}]")
    left = let(f"phi {bits} [{doubts}, %{before}], [{rest}, %{loop}]")
    lane = intrinsic(writer, "cttz", bits, left)
    power = _by_library(writer, let(f"extractelement {real} {x}, {bits} {lane}"))
    writer.do(f"{rest} = and {bits} {left}, {let(f'sub {bits} {left}, 1')}")
    mask = let(f"bitcast {bits} {let(f'xor {bits} {left}, {rest}')} to <{lanes} x i1>")
    powers = writer.splat(kind, f"double {power}")
    writer.do(f"{mended} = select <{lanes} x i1> {mask}, {real} {powers}, {real} {values}")
    writer.branch(let(f"icmp ne {bits} {rest}, 0"), loop, after, False)
    return mended
