"""Random programs over every kind of field, for comparing compiled code with the interpreter.

To cover a new kind of field add a row to FIELDS, and for a new form a row to EXPRESSIONS or
STATEMENTS. Whatever they name goes in NAMES. program_runs.py runs the programs.
"""

import enum
import math
import re
import textwrap
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

from packed import (
    Bits,
    ByteOrder,
    Encoding,
    Length,
    PackedObject,
    Scale,
    Unit,
    f32,
    f64,
    i8,
    i32,
    i64,
    text,
    u8,
    u32,
    u64,
)


class Side(enum.IntEnum):
    SHORT = -1
    FLAT = 0
    BUY = 1
    SELL = 83

    def doubled(self):
        return self * 2


class Perm(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 8


class Suit(enum.Enum):
    SPADES = 3
    HEARTS = 1


START, HOUR = datetime(2024, 10, 27), timedelta(hours=1)


class Field(NamedTuple):
    annotation: Any
    sorts: str  # the holes that it can fill
    values: tuple


def _signed(bits):
    return (0, 1, -1, 2, -2, 3, 7, -7, 10, 63, 64, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)))


def _unsigned(bits):
    return (0, 1, 2, 3, 8, 10, 63, 64, 2 ** (bits - 1), 2 ** (bits - 1) + 5, 2**bits - 1)


_I64 = (*_signed(64), 2**53 + 1, -(2**53) - 1, 2**62, 3037000500, 1250, -15)
_U64 = (*_unsigned(64), 2**53 + 1, 2**63 - 1, 2**32)
_F32 = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 2.0**63, math.inf, -math.inf, math.nan)
_F64 = (*_F32, 0.1, 2.675, 1.5, 2.0**53, -(2.0**63), 2.0**64, 1e19, 1e308, 5e-324, -7.25, 710.0)
_SIDES = (*Side, 5)
_PERMS = (Perm(0), Perm.READ, Perm.RUN, Perm(3), Perm(11), Perm(4), Perm(201))
_LOCAL = tuple(START.replace(tzinfo=UTC) + n * HOUR / 2 for n in (-9, 1, 3, 9))
_SPANS = (timedelta(), HOUR, -HOUR * 25, timedelta(microseconds=7), timedelta(10**5))
_PRICES = tuple(map(Decimal, ("0", "1", "-1", "0.5", "-12.34", "0.01", "9999999999999.99")))

FIELDS = {
    "tiny": Field(i8, "int", _signed(8)),
    "byte": Field(u8, "int", _unsigned(8)),
    "count": Field(Annotated[i32, ByteOrder("big")], "int", _signed(32)),
    "size": Field(u32, "int", _unsigned(32)),
    "bits": Field(Annotated[i64, Bits(9)], "int", _signed(9)),
    "n": Field(i64, "int", _I64),
    "m": Field(i64, "int", _I64),
    "u": Field(u64, "int", _U64),
    "v": Field(u64, "int", _U64),
    "flag": Field(bool, "int bool", (False, True)),
    "single": Field(f32, "real", _F32),
    "x": Field(f64, "real", _F64),
    "y": Field(f64, "real", _F64),
    "side": Field(Annotated[Side, i8], "int side", _SIDES),
    "perm": Field(Annotated[Perm, u8], "int perm", _PERMS),
    "loose": Field(Annotated[Perm, i32], "int perm", (*_PERMS, -2)),
    "maybe_flag": Field(bool | None, "int bool", (None, False, True, True)),
    "maybe_n": Field(i64 | None, "int", (None, *_I64)),
    "maybe_u": Field(u64 | None, "int", (None, *_U64)),
    "maybe_x": Field(f64 | None, "real", (None, *_F64)),
    "maybe_side": Field(Annotated[Side, i8] | None, "int side", (None, *_SIDES)),
    "level": Field(i64 | f64, "int real", (*_I64, *_F64[:14])),
    "code": Field(Annotated[str, Length(3)], "text", ("", "A", "AB", "é")),
    "maybe_code": Field(Annotated[str, Length(2)] | None, "text", (None, "", "A", "AB")),
    "label": Field(text, "text", ("", "A", "AB\0", "é€", "A long label that moves out")),
    "maybe_label": Field(text | None, "text", (None, "", "B", "A long label that moves out, é")),
    "name": Field(Annotated[str, Length(4), Encoding(terminated=True)], "text", ("", "B", "ABCD")),
    "word": Field(Annotated[Literal["AB", "A"], u8], "word", ("A", "AB")),
    "suit": Field(Annotated[Suit, u8] | None, "suit", (None, *Suit, *Suit)),
    "at": Field(Annotated[datetime, Unit("ms")], "moment", (datetime.min, START, START + HOUR)),
    "local": Field(Annotated[datetime, Unit("s", tz="Europe/Paris")], "moment", _LOCAL),
    "day": Field(Annotated[date, Unit("D")] | None, "moment", (None, START.date(), date.max)),
    "price": Field(Annotated[Decimal, Scale(2)], "money", _PRICES),
    "rate": Field(Annotated[Decimal, Scale(5)] | None, "money", (None, *_PRICES, Decimal("1e-5"))),
    "span": Field(Annotated[timedelta, Unit("us")], "span", _SPANS),
}

LITERALS = {
    "int": "0 1 2 3 7 10 63 64 255 (-1) (-2) (-7) 9007199254740993 9223372036854775807 "
    "(-9223372036854775808) 9223372036854775808 18446744073709551615 True Side.BUY Perm.WRITE",
    "real": "0.0 (-0.0) 0.5 1.0 2.0 (-1.5) 0.1 1e300 9007199254740992.0 9223372036854775808.0",
    "bool": "True False",
    "side": "Side.BUY Side.FLAT Side.SHORT",
    "perm": "Perm.READ Perm.RUN",
    "text": '"" "A" "AB" "ABCD"',
    "none": "None",
    "suit": "Suit.SPADES Suit.HEARTS",
    "moment": "START",
    "span": "HOUR",
    "money": "CENT Decimal(0) Decimal('-2.500')",
}

# A hole of one of these sorts is filled from one of those listed.
CHOICES = {
    "num": "int int real",
    "any": "int int int real real bool side perm text none suit moment span money",
}

# A hole with one of these names takes one of the words.
WORDS = {
    "sum": "+ - *",
    "div": "// %",
    "bit": "& | ^",
    "shift": "<< >>",
    "order": "< <= > >= == !=",
    "equal": "== !=",
    "logic": "and or",
    "update": "+= -= *= //= %= /= **= &= |= ^= <<= >>=",
    "extreme": "min max",
    "quantifier": "any all",
    "whole": "int round math.floor math.ceil math.trunc",
    "math": "sqrt exp expm1 exp2 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh fabs degrees radians erf erfc gamma lgamma",
    "math2": "atan2 hypot pow log nextafter",
    "test": "isnan isinf isfinite",
    "class": "int float bool Side Perm str (int,float)",
    "error": "Exception TypeError ZeroDivisionError LookupError (ValueError,TypeError)",
    "field": " ".join(FIELDS),
    "plain": "tiny byte count size bits n m u v single x y maybe_n maybe_x",
    "mask": "255 0xFFFFFFFF 0x7FFFFFFFFFFFFFFF 0xFFFFFFFFFFFFFFFF",
    "modulus": "7 256 1000000007 4294967296 18446744073709551557 18446744073709551616",
    "small": "0 1 2 3 5 40",
    "step": "1 1 2 (-1) (-3)",
}

# The sort of the result, how often the form is chosen, and the form.
EXPRESSIONS = [
    ("int", 10, "({int} {sum} {int})"),
    ("int", 8, "({int} {div} {int})"),
    ("int", 6, "({int} {bit} {int})"),
    ("int", 6, "({int} {shift} {int})"),
    ("int", 3, "({int} ** {int})"),
    ("int", 1, "pow({int}, {int})"),
    ("int", 1, "pow({int}, {int}, {int})"),
    ("int", 2, "(({int} {sum} {int} {sum} {int}) & {mask})"),
    ("int", 1, "((({int} << {small}) {bit} {int}) & {mask})"),
    ("int", 2, "({int} * {int} % {modulus})"),
    ("int", 1, "({int} * {int} % {int})"),
    ("int", 1, "({int} ** {small})"),
    ("int", 1, "int({int}).bit_length()"),
    ("int", 1, "len(range({int}, {int}, {step}))"),
    ("real", 1, "({real} ** 2)"),
    ("int", 2, "(-{int})"),
    ("int", 1, "(+{int})"),
    ("int", 2, "(~{int})"),
    ("int", 2, "abs({int})"),
    ("int", 4, "{whole}({num})"),
    ("int", 2, "round({int}, {int})"),
    ("int", 2, "{extreme}({int}, {int})"),
    ("int", 1, "divmod({int}, {int})[0]"),
    ("int", 1, "math.gcd({int}, {int})"),
    ("int", 1, "({int} if {any} else {int})"),
    ("int", 1, "({int} {logic} {int})"),
    ("int", 1, "{side}.value"),
    ("int", 1, "{side}.doubled()"),
    ("real", 6, "({num} {sum} {real})"),
    ("real", 3, "({real} {sum} {num})"),
    ("real", 6, "({num} / {num})"),
    ("real", 3, "({real} {div} {num})"),
    ("real", 2, "({num} {div} {real})"),
    ("real", 3, "({num} ** {num})"),
    ("real", 1, "(-{real})"),
    ("real", 1, "abs({real})"),
    ("real", 1, "float({num})"),
    ("real", 2, "round({real}, {int})"),
    ("real", 3, "{extreme}({num}, {num})"),
    ("real", 1, "{extreme}({num}, {num}, {num})"),
    ("real", 4, "math.{math}({num})"),
    ("real", 2, "math.{math2}({num}, {num})"),
    ("real", 1, "math.dist(({num}, {num}), ({num}, {num}))"),
    ("real", 1, "math.ldexp({num}, {int})"),
    ("real", 1, "math.copysign({num}, {int})"),
    ("real", 1, "({num} if {any} else {num})"),
    ("real", 1, "({num} {logic} {num})"),
    ("bool", 12, "({num} {order} {num})"),
    ("bool", 1, "({num} {order} {num} {order} {num})"),
    ("bool", 3, "({any} {equal} {any})"),
    ("bool", 1, "(({num}, {int}) {order} ({int}, {num}))"),
    ("bool", 1, "({any} is None)"),
    ("bool", 2, "({any} is {bool})"),
    ("bool", 2, "({any} is not {side})"),
    ("bool", 2, "({any} in ({int}, {any}))"),
    ("bool", 1, "({num} in range(-3, 11))"),
    ("bool", 1, "({perm} in {perm})"),
    ("bool", 2, "(not {any})"),
    ("bool", 1, "bool({any})"),
    ("bool", 1, "({bool} {bit} {bool})"),
    ("bool", 1, "math.{test}({num})"),
    ("bool", 1, "isinstance({any}, {class})"),
    ("int", 1, "sum(each for each in ({int}, {int}))"),
    ("int", 1, "next((each for each in ({int}, {int}) if each {order} {num}), {int})"),
    ("real", 1, "sum(each for each in ({real}, {num}, {real}) if {any})"),
    ("real", 1, "sum(({real}, {num}), {num})"),
    ("real", 1, "{extreme}((each for each in ({num}, {num}) if each), default={num})"),
    ("real", 1, "{extreme}({num}, {num}, key=lambda each: each {order} {num})"),
    ("bool", 1, "{quantifier}(each {order} {num} for each in ({num}, {num}))"),
    ("bool", 1, "{quantifier}(({any}, {any}))"),
    ("other", 1, "(len(format({num}, '.2f')), len(str({any})))"),
    ("side", 1, "Side({int})"),
    ("perm", 1, "Perm({int})"),
    ("perm", 1, "(~{perm})"),
    ("perm", 1, "({perm} {bit} {int})"),
    ("perm", 1, "({int} {bit} {perm})"),
    ("int", 1, "len({text})"),
    ("int", 1, "({span} // {span})"),
    ("real", 1, "({span} / {span})"),
    ("bool", 2, "({text} {order} {text})"),
    ("bool", 1, "({text} {equal} {word})"),
    ("bool", 1, "({text} in {text})"),
    ("bool", 1, "{text}.startswith({text})"),
    ("bool", 2, "({moment} {order} {moment})"),
    ("bool", 1, "({suit} is {suit})"),
    ("moment", 1, "({moment} + {span})"),
    ("moment", 1, "({moment} - {span})"),
    ("span", 1, "({moment} - {moment})"),
    ("span", 1, "({span} % {span})"),
    ("money", 3, "({money} {sum} {money})"),
    ("money", 2, "({money} {sum} {int})"),
    ("money", 1, "({int} {sum} {money})"),
    ("money", 1, "(-{money})"),
    ("money", 1, "abs({money})"),
    ("money", 1, "{extreme}({money}, {money})"),
    ("bool", 1, "({money} {order} {money})"),
    ("bool", 1, "({money} {order} {num})"),
    ("other", 2, "divmod({num}, {num})"),
    ("other", 1, "{side}.name"),
    ("other", 1, "({any} {sum} {any})"),
    ("other", 1, "({any} {order} {any})"),
]

# `r` is the record, `show` notes a result, and `@` makes a variable's name the program's own.
STATEMENTS = [
    (6, "r.{field} = {num}"),
    (4, "r.{field} {update} {num}"),
    (2, "a@ = {num}\na@ {update} {num}\nshow(a@)"),
    (2, "a@ = {num}\nif {any}:\n    a@ = {num}\nshow(a@ {sum} {num})"),
    (1, "a@ = {int}\nfor i@ in range(3):\n    a@ {update} {num}\nshow(a@)"),
    (1, "a@ = 0\nfor i@ in ({num}, {num}):\n    a@ += i@\nshow(a@)"),
    (1, "a@, i@ = {num}, 0\nwhile i@ < 2 and a@:\n    a@, i@ = a@ {div} {int}, i@ + 1\nshow(a@)"),
    (1, "a@ = None\nif {bool}:\n    a@ = ({num}, {int})\nshow(a@[1])"),
    (1, "if {bool}:\n    a@ = {num}\nshow(a@)"),
    (1, "try:\n    show({num})\nexcept Exception:\n    show(0)"),
    (1, "try:\n    a@ = {num}\nexcept {error}:\n    a@ = -1\nelse:\n    a@ += 1\nshow(a@)"),
    (1, "a@ = 0\ntry:\n    a@ = {num}\n    r.{field} = {num}\nfinally:\n    show(a@)"),
    (1, "try:\n    show({num})\nexcept {error}:\n    show(1)\nexcept {error}:\n    raise"),
    (1, "try:\n    if {any}:\n        raise KeyError(n)\nexcept {error} as e@:\n    show(m)"),
    (
        1,
        "for i@ in range(3):\n    try:\n        if {num} < i@:\n            continue\n"
        "    except {error}:\n        break\n    finally:\n        show(i@)",
    ),
    (1, "match {side}:\n    case Side.BUY | 0:\n        show(1)\n    case _:\n        show(2)"),
    (1, "match {any}:\n    case None | True:\n        show(1)\n    case 2:\n        show(2)"),
    (1, "a@ = {text}\nr.label = {text}\nr.maybe_label = a@\nr.name = {text}\nshow(a@)"),
    (1, "r.suit = {suit}\nr.word = {text}"),
    (1, "r.span = {span}\nr.at = {moment}"),
    (1, "r.local = {moment}"),
    (1, "r.price = {money}\nr.rate = {money}"),
    (1, "match {any}:\n    case int(a@) | float(a@):\n        show(a@)"),
    (1, "show(halved({num}))"),
    (
        1,
        "a@ = {int}\nif a@ {order} {int}:\n    show(a@ {sum} {int})\n"
        "else:\n    show(a@ {div} {int})",
    ),
    (1, "for i@ in range({int}, {int}, {step})[:3]:\n    show(i@ {sum} {int})"),
    (1, "for i@ in range({int}, {int}, {step}):\n    show(i@ {div} {int})\n    break"),
    (1, "if (a@ := {num}) {order} {num}:\n    show(a@)"),
]

# Bodies of a loop over many records, the `i`th of which is `r`. `a` and `b` are carried round.
LOOP_BODIES = [
    (6, "r.{plain} = {num}"),
    (4, "r.{plain} {update} {num}"),
    (3, "r.{plain} = {num}\nr.{plain} {update} {num}"),
    (3, "a {update} {num}"),
    (2, "a += {int}\nr.{plain} = a"),
    (1, "a = {extreme}(a, {num})"),
    (1, "a += {money}"),
    (1, "for turn in range(3):\n    r.{plain} += turn {sum} {num}"),
    (1, "a = (a * 31 + {int}) & {mask}"),
    (2, "if {bool}:\n    a += 1"),
    (2, "if {bool}:\n    r.{plain} = {num}\nelse:\n    b += {real}"),
    (1, "if {num} < b:\n    a, b = i, {real}"),
    (1, "if {bool}:\n    break\nr.{plain} += 1"),
    (1, "r.{plain} = i {sum} {int}"),
    (1, "r.{plain} = rows[i - 1].{plain} {sum} {num}"),
    (1, "rows[i + 1].{plain} = {num}"),
    (1, "try:\n    r.{plain} = {num}\nexcept {error}:\n    a += 1"),
]
LOOP_HEADS = [
    "for i, r in enumerate(rows):",
    "for i in range(len(rows)):\n    r = rows[i]",
    "for i in range(len(rows) - 2, 0, -1):\n    r = rows[i]",
    "for i, r in enumerate(rows[1:]):",
    "i = 0\nwhile i < len(rows):\n    r = rows[i]\n    i += 1",
]


def halved(number):
    return number // 2 if number > 0 else 0.5


NAMES = {"math": math, "Side": Side, "Perm": Perm, "halved": halved}
NAMES |= {"Suit": Suit, "START": START, "HOUR": HOUR}
NAMES |= {"Decimal": Decimal, "CENT": Decimal("0.01")}
MEMBERS = [*Side, *Perm, *Suit]

Sample = type(PackedObject)(
    "Sample",
    (PackedObject,),
    {
        "__module__": __name__,
        "__annotations__": {name: field.annotation for name, field in FIELDS.items()},
    },
)

_HOLE = re.compile(r"\{(\w+)\}")
_SHARE_OF_STATEMENTS = 0.12


def sample(random):
    return Sample(**{name: random.choice(field.values) for name, field in FIELDS.items()})


def samples(random, count):
    """Records that mostly hold small numbers, so that a loop gets some way before it fails."""

    def value(field):
        usual = [each for each in field.values if type(each) in (int, float) and 0 < each < 11]
        return random.choice(usual if usual and random.random() > 1 / count else field.values)

    return [Sample(**{name: value(field) for name, field in FIELDS.items()}) for _ in range(count)]


def _filled(random, form, depth):
    """At most one hole is filled `depth` deep: a short program shows a fault as well as a long."""
    holes = [found for found in _HOLE.finditer(form) if found[1] not in WORDS]
    deep = random.choice(holes).start() if holes else None

    def fill(hole):
        if hole[1] in WORDS:
            return random.choice(WORDS[hole[1]].split())
        return expression(random, hole[1], depth if hole.start() == deep else 0)

    return _HOLE.sub(fill, form)


def _chosen(random, forms):
    return random.choices([form[-1] for form in forms], [form[-2] for form in forms])[0]


def expression(random, sort, depth):
    if sort in CHOICES:
        sort = random.choice(CHOICES[sort].split())
    forms = [form for form in EXPRESSIONS if sort in (form[0], None)] if depth else []
    if forms:
        return _filled(random, _chosen(random, forms), depth - 1)
    fields = [name for name, field in FIELDS.items() if sort in field.sorts.split()]
    if fields and (sort not in LITERALS or random.random() < 0.75):
        return random.choice(fields)
    return random.choice(LITERALS[sort].split())


def program(random):
    """Source in which each field is a variable of its name, as well as an attribute of `r`."""
    if random.random() < _SHARE_OF_STATEMENTS:
        return _filled(random, _chosen(random, STATEMENTS), random.choice((0, 0, 1)))
    return f"show({expression(random, None, random.choice((1, 1, 2, 2, 2, 3)))})"


def loop(random):
    """Source that loops over `rows`, with each field as a variable of its name."""
    body = _filled(random, _chosen(random, LOOP_BODIES), random.choice((0, 1, 1, 2)))
    body = "".join(f"{name} = r.{name}\n" for name in fields_in(body)) + body
    lines = f"{random.choice(LOOP_HEADS)}\n{textwrap.indent(body, '    ')}"
    if random.random() < 0.3:  # what is carried must then be right after a failure too
        lines = f"try:\n{textwrap.indent(lines, '    ')}\nexcept Exception as e:\n    show(type(e))"
    return f"a, b = 0, 0.0\n{lines}\nshow((a, b))"


def fields_in(source):
    return [name for name in FIELDS if re.search(rf"\b{name}\b", source)]
