"""`a["x"] == v` skips the column's converted copy, and gives just what the copy would.

pytest keeps the operands of an `assert` in variables, so these comparisons are made outside one.
"""

import contextlib
import enum
import functools
import operator
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
import pytest

import packed
from packed import Array, Bits, ByteOrder, Encoding, Inline, Length, Pile, Pool, Scale, Unit, u8
from packed._formats import numpy_columns


class Colour(enum.Enum):
    RED = "r"
    GREEN = "g"
    BLUE = "b"


Suit = Literal["spades", "clubs", "hearts", "diamonds"]
Price = Annotated[Decimal, Scale(2)]
SUITS = ["spades", "clubs", "hearts", "diamonds"]
SHORT = ["", "a", "ab", "abc", "é", "abcde", "abcdx", "xbcde"]
TEXTS = [*SHORT, "a" * 15, "b" + "a" * 14, "a" * 16, "a" * 20 + "b" + "a" * 20, "a" * 41]
PRICES = [Decimal(text) for text in ("0", "1.5", "-1.5", "1.51", "-0.01", "9999999999999999.99")]
NEAR_PRICES = [*map(Decimal, ("1.505", "-1.505", "1e30", "-1e30", "1e999", "Inf")), 1, 10**30, 1.5]
DATES = [date(1, 1, 1), date(1970, 1, 1), date(2024, 2, 29)]
# A type, its values, and others to compare them with.
FIELDS = {
    "text": (packed.text, TEXTS, ["z", "a" * 40, "\ud800", "a\0"]),
    "wide inline text": (Annotated[str, Inline(60)], TEXTS, ["z"]),
    "fixed text": (Annotated[str, Length(5)], SHORT, ["too long"]),
    "padded text": (Annotated[str, Length(11), Encoding("utf-8", " ")], SHORT, ["a "]),
    "latin text": (Annotated[str, Length(5), Encoding("latin-1")], SHORT, ["€"]),
    "str": (str, [*TEXTS, None, "\ud800", "€a"], ["z", "abcd", "b" * 41, "a\0"]),
    "choice": (Annotated[Suit, u8], SUITS, ["jokers", "d"]),
    "choice in bits": (Annotated[Suit, u8, Bits(2)], SUITS, []),
    "choice of numbers": (Annotated[Literal[5, 1, 3], u8], [5, 1, 3], [2, 1.0, True]),
    "enum": (Annotated[Colour, u8], list(Colour), ["r"]),
    "decimal": (Price, PRICES, NEAR_PRICES),
    "big-endian decimal": (Annotated[Decimal, Scale(2), ByteOrder("big")], PRICES, [1]),
    "date": (Annotated[date, Unit("D")], DATES, [np.datetime64("2000-01-01")]),
    "optional i64": (packed.i64 | None, [0, None, -5, 2**63 - 1], [2**70, -4.5, True]),
    "optional f32": (packed.f32 | None, [0.0, None, 0.5, float("nan")], [0.1, 1, 1e300]),
    "optional bool": (bool | None, [True, None, False], [1]),
    "optional text": (packed.text | None, [None, *TEXTS], ["a\0"]),
    "optional fixed text": (Annotated[str, Length(5)] | None, [None, *SHORT], []),
    "optional choice": (Annotated[Suit, u8] | None, [None, *SUITS], ["d"]),
    "optional decimal": (Price | None, [None, *PRICES], [Decimal("0.001")]),
    "optional date": (Annotated[date, Unit("D")] | None, [None, *DATES], []),
}
SIGNS = ("==", "!=", "<", "<=", ">", ">=")
# Through the copy, which a variable needs, and straight from the subscript.
WAYS = {
    sign: [eval(f"lambda a, v: {left} {sign} v") for left in ("(column := a['x'])", "a['x']")]
    for sign in SIGNS
}


def rows_of(family, annotation, values, count=300):
    cls = packed.record_class("Row", {"n": u8, "x": annotation})
    return family[cls]((7, values[i % len(values)]) for i in range(count))


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except (ArithmeticError, TypeError, ValueError) as error:
        return type(error), str(error)
    return type(result), result.dtype, result.flags.writeable, result.tolist()


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.delattr(numpy_columns, "_column_at")


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("name", FIELDS)
def test_a_comparison_gives_what_the_copy_gives(name):
    annotation, values, others = FIELDS[name]
    for family in Array, Pile:
        rows = rows_of(family, annotation, values)
        for value in [*values, *others, None, object]:
            for sign in SIGNS:
                by_copy, at_once = WAYS[sign]
                assert outcome(at_once, rows, value) == outcome(by_copy, rows, value), (sign, value)
        for part in rows[::-3], rows[:0]:
            equal = part["x"] == values[2]
            assert equal.tolist() == [row.x == values[2] for row in part]


@pytest.mark.parametrize("name", [name for name in FIELDS if "latin" not in name])
def test_equality_makes_no_converted_copy(name, no_copies):
    annotation, values, _ = FIELDS[name]
    for family in Array, Pile, Pool:
        rows, value = rows_of(family, annotation, values, 1100), values[2]
        expected = [values[i % len(values)] == value for i in range(1100)]
        equal, unequal = rows["x"] == value, rows["x"] != operator.getitem(values, 2)
        assert equal.tolist() == (~unequal).tolist() == expected


def test_decimals_are_ordered_exactly_on_their_counts(no_copies):
    rows = rows_of(Pile, Price, PRICES)
    for value in Decimal("1.505"), Decimal("-0.001"), Decimal("1.50"), 10**30:
        less, others = rows["x"] < value, rows["x"] >= value
        assert less.tolist() == (~others).tolist() == [row.x < value for row in rows]


def test_a_reference_with_its_own_equality_is_asked():
    class Loose(str):
        def __eq__(self, other):
            return self.lower() == other

    equal = rows_of(Pile, str, ["a", Loose("A"), "A"], 300)["x"] == "a"
    assert equal.tolist() == [True, True, False] * 100


def test_the_left_side_is_read_before_the_right_side_runs():
    rows = rows_of(Pile, packed.text, TEXTS)
    expected = [row.x == "ab" for row in rows]

    def clear():
        rows.clear()
        return "ab"

    equal = rows["x"] == clear()
    assert equal.tolist() == expected


@pytest.mark.parametrize(
    "source",
    [
        "seen(a['x']) == v",
        "seen(a['x'], v) == v",
        "seen(a['x'], v == v)",
        "seen((a['x'], v == v)[0])",
        "seen(a['x'].copy()) == v",
        "seen(a.__getitem__('x')) == v",
        "seen(a['x'] + v) == v",
        "Spy() == a['x']",
        "Spy() == a['x'] == v",
        "a['x'] == Spy()",
    ],
)
def test_any_other_use_gets_the_copy(source):
    found = []

    def seen(column, *others):
        found.append(column)

    class Spy:
        __array_ufunc__, __eq__ = None, lambda self, other: seen(other)

    eval(source, {"a": rows_of(Array, packed.text, TEXTS), "v": "a", "seen": seen, "Spy": Spy})
    assert [(type(column), column.dtype.kind) for column in found] == [(np.ndarray, "T")]


@pytest.mark.compiled
def test_a_compiled_subscript_gets_the_copy():
    pytest.importorskip("llvmlite")

    class Sizes:
        rows = rows_of(Array, packed.text, TEXTS)

        @packed.jit
        def __getitem__(self, name):
            column = self.rows[name]
            return isinstance(column, np.ndarray), len(column), (column + "!")[1]

    expected = True, 300, "a!"
    is_equal = Sizes()["x"] == expected
    assert is_equal


def test_a_subscript_without_a_frame_can_use_the_column_that_it_reads():
    kept = {}
    rows = rows_of(Array, packed.text, TEXTS)
    columns = map(rows.__getitem__, "x")

    class Keeper:
        __getitem__ = staticmethod(functools.partial(next, map(kept.setdefault, "k", columns)))

    with contextlib.suppress(NameError):
        eval("keeper['x'] == undefined", {"keeper": Keeper()})
    column = kept["k"]
    assert (len(column), column[1], column.tolist()[2], next(iter(column))) == (300, "a", "ab", "")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(Annotated[str, Length(5)], "a"), (Annotated[Suit, u8], "clubs"), (packed.i64 | None, 1)],
)
def test_bytes_that_are_no_value_raise_and_pin_nothing(annotation, value):
    rows = rows_of(Array, annotation, [value])
    np.asarray(rows).view("u1").reshape(len(rows), -1)[3, 1] = 0xFF
    by_copy, at_once = WAYS["=="]
    assert outcome(at_once, rows, value) == outcome(by_copy, rows, value)
    with pytest.raises(ValueError, match=r"Row\.x") as caught:
        at_once(rows, value)
    rows.reserve(1000)
    assert caught.value and rows.capacity >= 1000
