"""The rules for a library are loaded when a function first meets it, and apply from then on."""

import pytest

START = """
import datetime, decimal, enum, sys
from random import random
from typing import Annotated
from numpy import zeros
import packed

class Colour(enum.IntEnum):
    RED = 0

class Row(packed.PackedObject):
    day: Annotated[datetime.date, packed.Unit("D")]
    price: Annotated[decimal.Decimal, packed.Scale(2)]
    colour: Annotated[Colour, packed.u8]
    x: float

rows = packed.Pile[Row].zeros(2)
"""
STEP = """
def run(rows):
    {1}
    total = 0
    for row in rows:
        total += {2}
    return total

assert "packed._compiler.ops.{0}" not in sys.modules
assert packed.jit(strict=True)(run)(rows) == run(rows)
assert "packed._compiler.ops.{0}" in sys.modules
"""
# The module, what comes before a loop, and what the loop adds up.
STEPS = [
    ("numbers.randomness", "", "random() < 2"),
    ("logical.enum_values", "", "row.colour"),
    ("logical.decimal_values", "", "row.price > 1"),
    ("logical.time_operations", "", "row.day.year"),
    ("prange", "for _ in packed.prange(2): pass", "1"),
    ("arrays.numpy_arrays", "made = zeros(2)", "made[1]"),
]
COLUMN = ("arrays.numpy_arrays", "column = rows['x']", "column[1]")


@pytest.mark.parametrize("steps", [STEPS, [COLUMN]], ids=["objects", "column"])
def test_a_library_is_compiled_when_it_is_first_met(run_script, steps):
    result = run_script(START + "".join(STEP.format(*step) for step in steps))
    assert result.returncode == 0, result.stderr


def test_a_context_that_changes_before_the_first_decimal_is_met_raises(run_script):
    source = """
def rounding():
    with decimal.localcontext(prec=3):
        yield

@packed.jit
def triple(rows, steps):
    return [rows[0].price * 3 for _ in steps]

triple(rows, rounding())
"""
    assert "context has changed" in run_script(START + source).stderr
