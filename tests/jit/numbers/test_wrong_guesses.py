"""An operator gives Python's answer when a list's items are not the numbers that it expected."""

from fractions import Fraction

import pytest

import packed

pytestmark = pytest.mark.compiled

ODD = [True, 2**70, -0.0, 2.5, -7, Fraction(1, 3), 1j]


def combine(left, right, found):
    for a, b in zip(left, right, strict=False):
        found.append((a * b, a - 2, 0.5 + b, a == b))


@pytest.mark.parametrize("usual", [(3, 4), (1.5, 4), (1.5, -2.0)])
def test_either_operand_may_be_unexpected(usual):
    compiled = packed.jit(combine)
    compiled([usual[0]], [usual[1]], [])
    pairs = [(a, b) for a in (usual[0], *ODD) for b in (usual[1], *ODD)]
    left, right = map(list, zip(*[usual] * 40, *pairs, *[usual] * 40, strict=True))
    found, expected = [], []
    compiled(left, right, found)
    combine(left, right, expected)
    assert repr(found) == repr(expected)
    assert "call_on_numbers" in compiled.inspect_llvm(compiled.signatures[0])
    with pytest.raises(TypeError, match="unsupported operand"):
        compiled([*left[:40], None], right, found)
