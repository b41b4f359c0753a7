"""Comparing, hashing and dividing in compiled code give Python's answers."""

import copy
import dataclasses
import enum
from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, Length, PackedObject, f64, i32, i64, u8, u64

pytestmark = pytest.mark.compiled


class Cell(PackedObject, frozen=True):
    row: i32
    height: f64
    name: Annotated[str, Length(2)] = ""


@dataclasses.dataclass(order=True)
class Version:
    major: int
    minor: int
    downloads: int = dataclasses.field(default=0, compare=False)


@both_families
def test_a_dataclass_orders_by_the_fields_that_it_compares(family):
    def compare(versions):
        return [(a < b, a <= b, a == b, a > b) for a in versions for b in versions]

    versions = family[Version]([Version(1, 9), Version(2, 0, 5), Version(2, 0, 7), Version(2, 1)])
    assert agree(compare, versions)[6] == (False, True, True, False)


def test_frozen_records_are_keys_by_their_values():
    def count(cells):
        counts = {cells[0]: 0}
        for cell in cells:
            counts[cell] = counts.get(cell, 0) + 1
        return list(counts.values()), len(set([cell for cell in cells]))  # noqa: C403, C416

    cells = Array[Cell]([(1, 0.0, "a"), (1, -0.0, "a"), (1, 0.0, "b"), (2, 0.0, "a")])
    assert agree(count, cells) == ([2, 1, 1], 3)


def test_tuples_compare_the_records_and_text_in_them():
    def compare(cells):
        first, second = cells[0], cells[1]
        return (first, 1) == (second, 1), (first.name, first.row) != ("a", 1)

    assert agree(compare, Array[Cell]([(1, 0.0, "a"), (1, -0.0, "a")])) == (True, False)
    assert agree(compare, Array[Cell]([(1, 0.0, "b"), (1, 0.0, "a")])) == (False, True)


class Amount(PackedObject):
    value: i32

    def __add__(self, other):
        return 1

    def __radd__(self, other):
        return 2


class Debt(Amount):
    def __radd__(self, other):
        return 3


class Gift(Amount):
    pass


def test_a_subclass_with_its_own_reflected_method_answers_first():
    def add(amount, debt, gift):
        return amount + debt, amount + gift, debt + amount

    assert agree(add, Amount(), Debt(), Gift()) == (3, 1, 1)


class Serial(PackedObject):
    unsigned: u64
    signed: i64


def last_digit(number):
    return number % 10


def test_a_u64_divides_by_a_signed_integer_as_in_python():
    @packed.jit
    def divide(serial):
        big, small = serial.unsigned, serial.signed
        return big // small, big % small, small // big, last_digit(big), big in (-1, 2**53)

    for big in (0, 3, 21, 2**53 + 1, 2**63, 2**64 - 1):
        for small in (0, 7, -7, 2**63 - 1, -(2**63)):
            agree(divide, Serial(big, small))


def test_a_u64_meets_a_signed_integer_without_losing_digits():
    @packed.jit
    def mix(serial):
        big, small = serial.unsigned, serial.signed
        either = (big, 1) if small > 0 else (small, 1)
        return either, max(small, big), min(big, small, 0), divmod(big, 10), big + small, big - 6

    for big, small in ((2**63 + 5, 1), (2**64 - 1, -7), (5, -(2**63))):
        assert "." not in repr(agree(mix, Serial(big, small)))


def test_a_list_holds_mixed_signs_and_an_array_is_numpys_to_make():
    both = packed.jit(lambda serial: [serial.unsigned, -1])
    assert agree(both, Serial(2**63 + 1)) == [2**63 + 1, -1]
    as_array = packed.jit(lambda serial: np.array([serial.unsigned, -1]))
    assert as_array(Serial(2**53 + 1)).tolist() == [2**53 + 1, -1]
    assert repr(as_array(Serial(2**63))) == repr(np.array([2**63, -1]))


class Colour(enum.IntEnum):
    RED = 1


class Reading(PackedObject):
    level: i64 | f64
    error: f64 | None = None
    colour: Annotated[Colour, u8] = Colour.RED


def test_arithmetic_keeps_the_member_of_a_variant_of_numbers():
    @packed.jit
    def bump(readings):
        for reading in readings:
            reading.level += 1

    readings = Array[Reading]([(2**53 + 2,), (0.5,)])
    bump(readings)
    assert [repr(reading.level) for reading in readings] == [repr(2**53 + 3), "1.5"]


@pytest.mark.parametrize(
    "function",
    [
        lambda reading: round(reading.level),
        lambda reading: divmod(reading.level, 2),
        lambda reading: pow(reading.level, 2),
        lambda reading: len(range(reading.level)),
    ],
    ids=["round", "divmod", "pow", "range"],
)
def test_a_variant_of_numbers_is_not_taken_for_a_float(function):
    for level in (2**53 + 1, 2.5) if function(Reading(2)) != 4 else (2**27 + 1, 2.5):
        agree(function, Reading(level))


@pytest.mark.parametrize("error", [None, 0.0, 0.5])
def test_the_truth_of_an_optional_number(error):
    def test(reading):
        return bool(reading.error), not reading.error, reading.error in (0.0, 2.0)

    assert agree(test, Reading(0, error))[0] is bool(error)


def test_tuples_compare_a_u64_exactly():
    def compare(serial):
        one, other = (serial.unsigned, 0), (serial.signed, 0)
        return one == other, one > other, one <= (serial.signed,), other in (one, one)

    assert agree(compare, Serial(2**53 + 1, 2**53)) == (False, True, False, False)


def test_isinstance_does_not_take_an_enum_for_an_integer():
    test = packed.jit(lambda r: isinstance(r.colour, Colour))
    assert [agree(test, Reading(0, None, number)) for number in (1, 2)] == [True, False]


def test_containers_of_different_types_compare_by_their_elements():
    def equal(first, second):
        return first == second

    assert agree(equal, Array[i32]([1, 2]), packed.Pile[f64]([1, 2]))
    assert not agree(equal, Array[i64]([-1]), Array[u64]([2**64 - 1]))
    assert agree(equal, Array[Cell]([(1, 0.0)]), Array[Cell | None]([Cell(1)]))
    assert not agree(equal, Array[Cell]([(1, 0.0)]), Array[i32]([1]))


class Column(enum.StrEnum):
    FIRST = "A"


def test_text_is_not_silently_unequal_to_other_kinds_of_string():
    cell = Cell(name="A")
    assert agree(lambda cell: (cell.name == Column.FIRST.value, cell.name == 1), cell)[0]
    assert agree(lambda cell: cell.name == Column.FIRST and Column.FIRST == cell.name, cell)  # noqa: SIM300
    assert agree(lambda c, names: c.name == names[0], cell, np.array(["A"]))


def test_copy_calls_the_records_own_method():
    class Draft(PackedObject):
        revision: i32

        def __copy__(self):
            return Draft(self.revision + 1)

    assert agree(lambda draft: copy.copy(copy.copy(draft)), Draft(1)) == Draft(3)
