"""`Strict[T]` is T, but refuses the values that T would convert."""

import enum
import pickle
from decimal import Decimal
from typing import Annotated

import cloudpickle
import pytest

import packed
from compiling import agree
from packed import Array, Bits, HashMap, HashSet, LayoutError, PackedObject, Pile, Strict, f32, u8

Level = enum.IntEnum("Level", ["LOW"])
# An annotation, the values that it takes and those that it would convert.
CASES = [
    (float, [0.5, 1.0], [1, True, Decimal(1)]),
    (f32, [0.5], [1, True]),
    (int, [1, -(2**63)], [True, Level.LOW]),
    (Annotated[u8, Bits(3)], [1], [True]),
    (bool, [True, False], [1]),
    (float | None, [None, 1.0], [1, True]),
    (int | float, [1, 1.0], [True]),
    (bool | float, [True, 1.0], [1]),
]
every_case = pytest.mark.parametrize(("annotation", "taken", "refused"), CASES)


def holding(annotation, **options):
    return packed.record_class("Cell", {"value": annotation}, **options)


def assign(cell, value):
    cell.value = value
    return repr(cell.value)


@every_case
@pytest.mark.parametrize("options", [{}, {"layout": "c"}, {"byteorder": "big"}])
def test_it_keeps_a_value_or_refuses_it(annotation, taken, refused, options):
    cls, lenient = holding(Strict[annotation], **options), holding(annotation, **options)
    for value in taken:
        assert bytes(cls(value)) == bytes(lenient(value))
        assert assign(cls(), value) == assign(Pile[cls].zeros(1)[0], value) == repr(value)
    for value in refused:
        assert repr(lenient(value).value) != repr(value)
        cell = cls(taken[0])
        for store in (cls, Array[cls]().emplace, lambda value: assign(cell, value)):  # noqa: B023
            with pytest.raises(TypeError, match=r"Cell\.value.*Strict"):
                store(value)
        assert repr(cell.value) == repr(taken[0])


@pytest.mark.compiled
@every_case
def test_compiled_code_does_the_same(annotation, taken, refused):
    cls = holding(Strict[annotation])
    assert agree(assign, cls(), taken[-1]) == repr(taken[-1])
    assert agree(assign, cls(), refused[0]) is TypeError
    assert agree(lambda value: cls(value).value, refused[0]) is TypeError


@pytest.mark.compiled
def test_a_compiled_loop_stops_at_the_store():
    def halve(cells):
        for cell in cells:
            cell.value = cell.value / 2 if cell.value < 70 else 0

    cells = Pile[holding(Strict[float])]([(float(n),) for n in range(100)])
    with pytest.raises(TypeError, match="Strict"):
        packed.jit(halve)(cells)
    assert cells["value"].tolist() == [n / 2 if n < 70 else n for n in range(100)]


@pytest.mark.compiled
def test_an_equal_value_of_another_class_is_still_found():
    def search(numbers):
        return 1 in numbers, numbers.index(1), numbers.count(True), numbers.bisect(1)

    assert agree(search, Array[Strict[float]]([0.5, 1.0])) == (True, 1, 1, 2)


def test_elements_and_values():
    numbers, rates = Array[Strict[float]]([1.0]), HashMap[int, Strict[float]]()
    for store in (numbers.append, lambda n: numbers.extend([n]), lambda n: rates.store(0, n)):
        with pytest.raises(TypeError, match="Strict"):
            store(1)
    assert (numbers, rates) == ([1.0], {})


def test_it_stays_strict_in_a_pickle_and_in_another_byte_order():
    class Cell(PackedObject):
        value: Strict[float | None]

    numbers = pickle.loads(pickle.dumps(Array[Strict[float | None]]([1.0])))
    twins = cloudpickle.loads(cloudpickle.dumps(Cell)), packed.with_byteorder(Cell, "big")
    for store in (numbers.append, *twins):
        with pytest.raises(TypeError, match="Strict"):
            store(1)


@pytest.mark.parametrize("annotation", [str, packed.text, Array[float], Annotated[Level, u8]])
def test_it_applies_only_to_plain_numbers(annotation):
    with pytest.raises(LayoutError, match="Strict does not apply"):
        holding(Strict[annotation])


def test_a_key_cannot_be_strict():
    with pytest.raises(LayoutError, match="Strict does not apply"):
        HashSet[Strict[float]]
