"""Enums are enums in compiled code, and still equal their integers."""

import enum
import math
from typing import Annotated

import numpy as np
import pytest

import packed
from compiling import agree, outcome
from packed import PackedObject, Pile, u8, u64
from tests.jit.native import agree_natively

pytestmark = pytest.mark.compiled


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2

    @property
    def sign(self):
        return 1 if self is Side.BUY else -1

    def other(self):
        return Side(3 - self)


class Perm(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


class Strict(enum.IntFlag, boundary=enum.STRICT):
    LOW = 1
    HIGH = 4


class Top(enum.IntFlag):
    FIRST = 1
    LAST = 2**63


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Order(PackedObject):
    side: Annotated[Side, u8] = Side.BUY
    perm: Annotated[Perm, u8] = Perm.READ
    hint: Annotated[Side, u8] | None = None
    strict: Annotated[Strict, u8] = Strict.LOW
    top: Annotated[Top, u64] = Top.LAST


BOTH = (Perm.READ, Perm.WRITE)


def same_repr(function, *arguments):
    """Tells a member from its integer, which `==` does not."""
    actual = outcome(packed.jit(function), *arguments)
    assert repr(actual) == repr(outcome(function, *arguments))
    return actual


def test_a_field_gives_a_member():
    def read(o):
        tests = o.hint == Side.BUY, o.side is Side.SELL, o.side == 2, Perm.RUN in o.perm
        return o.side, o.side.name, o.side.value, o.side.sign, o.side.other(), ~o.perm, tests

    result = same_repr(read, Order(Side.SELL, Perm(5)))
    assert result[0] is Side.SELL and result[-1] == (False, True, True, True)


def test_a_number_with_no_member_is_an_int():
    assert type(packed.jit(lambda o: o.side)(Order(9))) is int
    assert same_repr(lambda o: o.side.value, Order(9)) is AttributeError
    assert same_repr(lambda o: Side(o.side), Order(9)) is ValueError


def test_flags_are_flags_as_arguments_defaults_and_globals():
    def use(given, o, default=Perm.RUN):
        return ~given, ~default, ~BOTH[0], given in o.perm, o.perm.name, o.top | 1, ~o.top

    assert same_repr(use, Perm.WRITE, Order(perm=Perm(3)))[4] == "READ|WRITE"


def test_a_strict_flag_keeps_its_boundary():
    def use(o, bits):
        return ~o.strict, o.strict | bits

    assert same_repr(use, Order(), 4) == (Strict.HIGH, 5)
    assert same_repr(use, Order(), 2) is ValueError


def test_members_go_where_their_integers_did():
    halve = packed.jit(lambda number: int(number) >> 1)

    def use(orders):
        counts, keyed = np.zeros(3, np.int64), {}
        sides = [order.side for order in orders]
        for order in orders:
            counts[order.side] += order.perm
            keyed[order.side] = order.perm
        sides.sort()
        return sides, list(counts), list(np.bincount(np.array(sides))), keyed[2], halve(sides[2])

    orders = Pile[Order]([(Side.SELL,), (Side.BUY, Perm.RUN), (Side.SELL,)])
    sides, *rest = packed.jit(exact=False)(use)(orders)
    assert repr(sides) == repr([Side.BUY, Side.SELL, Side.SELL])
    assert rest == [[0, 4, 2], [0, 1, 2], 1, 1]


def test_an_enum_that_is_no_int():
    def use(colour, o):
        chosen = colour if o.hint else None
        return colour.name, chosen == Colour.RED, colour in (Colour.BLUE,), colour == 1, not colour

    assert agree(use, Colour.BLUE, Order()) == ("BLUE", False, True, False, False)


def test_cached_code_returns_the_programs_own_members(run_script):
    source = """
        import enum, pathlib, typing, packed

        class Side(enum.IntEnum):
            BUY = 1

        class Order(packed.PackedObject):
            side: typing.Annotated[Side, packed.u8]

        @packed.jit(cache=True)
        def side_of(order):
            return order.side

        print(side_of(Order(1)) is Side.BUY)
        cached = pathlib.Path(__file__).with_name("__pycache__").iterdir()
        print(sorted((file.name, file.stat().st_ino) for file in cached))
    """
    first, second = (run_script(source).stdout for _ in range(2))
    assert first.startswith("True\n[(") and second == first  # so nothing was written again


def test_members_make_no_object():
    def count(orders, wanted):
        total = 0
        for o in orders:
            if o.side is wanted and Perm.RUN in o.perm:
                o.side, o.perm, o.hint = o.side.other(), o.perm & ~Perm.RUN, o.side
            match o.side:
                case Side.SELL:
                    total += o.side.sign * o.perm.value + (o.side.name == "SELL")
        return total

    orders = Pile[Order]([(Side.BUY, Perm(7)), (Side.SELL,), (9,)])
    assert agree_natively(count, orders, Side.BUY) == -2


class Lenient(enum.IntEnum):
    UNKNOWN = 0
    KNOWN = 1

    @classmethod
    def _missing_(cls, value):
        return cls.UNKNOWN


class Backwards(enum.IntEnum):
    LOW = 1
    HIGH = 2

    def __lt__(self, other):
        return int(self) > int(other)


def test_what_an_enum_defines_is_used():
    def use(number, member):
        return Lenient(number), Lenient(number).name, member < Backwards.HIGH, member + 1

    assert same_repr(use, 7, Backwards.LOW)[:3] == (Lenient.UNKNOWN, "UNKNOWN", False)


@pytest.mark.parametrize("number", [-3, 0, 8, 2**63])
def test_flags_beside_numbers_that_they_do_not_name(number):
    def use(o, n):
        return o.perm | n, n & o.perm, o.perm ^ True, Perm(n), ~Perm(n), Perm(n).name, -o.perm

    same_repr(use, Order(perm=Perm(3)), number)


def test_a_number_with_no_member_goes_into_a_variant_as_an_int():
    class Quote(PackedObject):
        either: Annotated[Side, u8] | float | None = None

    def move(o):
        quote = Quote(o.side)
        o.hint = o.side
        return quote.either, o.hint

    for side in (Side.SELL, 9):
        same_repr(move, Order(side))


@pytest.mark.parametrize(
    ("function", "given"),
    [
        (lambda x: Side(x), False),
        (lambda x: Side(x), Perm.RUN),
        (lambda x: Order(side=x), Top.LAST),
        (lambda x: np.int8(x), Perm(200)),
    ],
)
def test_an_error_shows_the_member_or_bool_that_was_given(function, given):
    with pytest.raises((ValueError, OverflowError)) as expected:
        function(given)
    with pytest.raises(expected.type) as actual:
        packed.jit(function)(given)
    assert str(actual.value) == str(expected.value)


def test_a_value_that_is_none_is_still_none_beside_other_types():
    class Filter(enum.Enum):
        ALL, NAMED = None, "name"

    def describe(given, is_used):
        value = given.value if is_used else 0.5
        return value is None, value

    compiled = packed.jit(describe)
    assert [compiled(each, True) for each in Filter] == [(True, None), (False, "name")]


def test_an_enum_that_rounds_in_its_own_way_is_left_to_python():
    class Odd(enum.IntEnum):
        ONE = 1

        def __floor__(self):
            return 0

    assert packed.jit(lambda member: math.floor(member))(Odd.ONE) == 0


def test_a_strict_field_takes_the_int_of_a_field_that_has_no_member_but_no_float32():
    class Row(PackedObject):
        side: Annotated[Side, u8] = 9
        whole: packed.Strict[int] = 0
        real: packed.Strict[float] = 0.0

    def copy(row, single):
        row.whole = row.side
        row.real = single

    assert agree(copy, Row(), np.float32(1)) is TypeError


def test_a_value_past_a_signed_word_survives_a_wrong_guess():
    class Mask(enum.Enum):
        TOP, LOW = 2**63, 5

    def second(first, second):
        return second

    def last(mask, items, other, index):
        for item in items:
            found = second(item, (mask.value, other)[index])
        return found

    compiled = packed.jit(last)
    assert compiled(Mask.TOP, [1] * 20, object(), 0) == 2**63
    assert compiled(Mask.TOP, [1] * 20 + ["a"], object(), 0) == 2**63
