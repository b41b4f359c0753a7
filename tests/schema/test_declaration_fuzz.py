"""Generated classes: a sound one keeps every value, and a senseless one is refused in words."""

import copy
import enum
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Final, NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import packed
from packed import Array, Bits, ByteOrder, Encoding, Inline, LayoutError, Length, PackedObject, Pile

pytestmark = pytest.mark.filterwarnings("ignore::packed.PackedWarning")

serials = itertools.count()
random_sources = st.integers(0, 2**32).map(random.Random)


class Side(enum.IntEnum):
    BUY = 1
    SELL = 2


class Kind(NamedTuple):
    """An annotation, and a maker of values for it. A record's value is a Value."""

    annotation: Any
    make: Callable[[], Any]
    has_pointers: bool = False
    is_mutable: bool = False


class Value(NamedTuple):
    cls: type
    fields: dict


def declare(annotations, bases=(PackedObject,), values=(), **options):
    namespace = {"__annotations__": annotations, "__module__": __name__, **dict(values)}
    return type(PackedObject)(f"Generated{next(serials)}", bases, namespace, **options)


def integer(rng, as_bitfield=False):
    sign, size = rng.choice("iu"), rng.choice([8, 16, 32, 64])
    bits = rng.randint(1, size) if as_bitfield else size
    low = -(2 ** (bits - 1)) if sign == "i" else 0
    high = low + 2**bits - 1
    alias = getattr(packed, f"{sign}{size}")
    annotation = Annotated[alias, Bits(bits)] if as_bitfield else alias
    return Kind(annotation, lambda: rng.choice([low, high, rng.randint(low, high)]))


def leaf(rng):
    size = rng.randint(1, 9)
    text = Annotated[str, Length(size), Encoding("latin-1", pad=rng.choice(" \0"))]
    return rng.choice(
        [
            integer(rng),
            integer(rng),
            Kind(rng.choice([packed.f32, float]), lambda: rng.randint(-999, 999) / 8),
            Kind(Annotated[packed.u16, ByteOrder("big")], lambda: rng.randrange(2**16)),
            Kind(bool, lambda: rng.random() < 0.5),
            Kind(Annotated[Side, packed.u8], lambda: rng.choice([Side.SELL, 77])),
            Kind(Annotated[bytes, Length(size)], lambda: rng.randbytes(size)),
            Kind(text, lambda: "é" * rng.randint(0, size)),
        ]
    )


def element(rng, depth):
    choice = rng.random() if depth else 0
    if choice < 0.45:
        return leaf(rng)
    if choice < 0.7:
        return record(rng, depth - 1)
    if choice < 0.8:
        members = [integer(rng), record(rng, depth - 1), record(rng, depth - 1)]
        members = [member for member in members if not member.has_pointers]
        annotation = None
        for member in members:
            annotation = member.annotation | annotation
        makers = [member.make for member in members] + [lambda: None]
        return Kind(annotation, lambda: rng.choice(makers)(), False, True)
    inner, count = element(rng, depth - 1), rng.randint(0, 3)
    if choice < 0.9:
        annotation = Annotated[Array[inner.annotation], Length(count)]
        return inner._replace(
            annotation=annotation, make=lambda: [inner.make() for _ in range(count)]
        )
    annotation = Annotated[Array[inner.annotation], Inline(count)]
    return Kind(annotation, lambda: [inner.make() for _ in range(rng.randint(0, 4))], True, True)


def field(rng, depth):
    choice = rng.random()
    if choice < 0.1:
        return Kind(object, lambda: rng.choice([None, str(rng.random())]), True)
    return integer(rng, as_bitfield=True) if choice < 0.35 else element(rng, depth)


def record(rng, depth):
    kinds = {f"f{i}": field(rng, depth) for i in range(rng.randint(0, 5))}
    frozen = rng.random() < 0.3 and not any(kind.is_mutable for kind in kinds.values())
    options = rng.choice([{}, {"layout": "c"}, {"layout": "c", "pack": rng.choice([1, 2, 4])}])
    annotations = [(name, kind.annotation) for name, kind in kinds.items()]
    cut = rng.randint(0, len(kinds))
    order = rng.choice(["little", "big"])
    base = declare(dict(annotations[:cut]), frozen=frozen, byteorder=order, **options)
    cls = declare(dict(annotations[cut:]), (base,))
    return Kind(
        cls,
        lambda: Value(cls, {name: kind.make() for name, kind in kinds.items()}),
        any(kind.has_pointers for kind in kinds.values()),
        not frozen,
    )


def build(value):
    if isinstance(value, Value):
        return value.cls(*map(build, value.fields.values()))
    return [build(each) for each in value] if isinstance(value, list) else value


def read(real):
    if isinstance(real, PackedObject):
        return Value(type(real), {name: read(getattr(real, name)) for name in real.__match_args__})
    return [read(each) for each in real] if isinstance(real, Array | Pile) else real


@given(random_sources)
def test_every_value_survives_every_route(rng):
    for _ in range(4):
        kind = record(rng, depth=3)
        values = [kind.make() for _ in range(4)]
        array = Array[kind.annotation](build(values))
        pile = Pile[kind.annotation](array)
        assert read(array) == read(pile) == read(copy.deepcopy(pile)) == values
        assert array == pile == build(values)
        for name, new in kind.make().fields.items() if kind.is_mutable else ():
            values[1].fields[name] = new
            for container in (array, pile):
                packed.store(container[1], name, build(new))
                assert read(container) == values
        for container in (array, pile):
            container.reverse()
            container.compact()
            assert read(container.pop(1)) == values[2]
            assert read(container[::-1].copy()) == [values[0], values[1], values[3]]
        if not kind.has_pointers:
            assert bytes(array) == b"".join(map(bytes, pile))
            assert Array[kind.annotation].from_buffer(bytes(array), count=3) == pile
        if not kind.is_mutable:
            assert hash(pile[0]) == hash(build(values[3]))


@given(random_sources)
def test_records_are_equal_exactly_when_their_fields_read_equal(rng):
    for _ in range(4):
        kind = record(rng, depth=2)
        zero = packed.zero(kind.annotation)
        assert build(read(zero)) == zero
        first, second = kind.make(), kind.make()
        assert (build(first) == build(second)) == (first == second)


@pytest.mark.parametrize("pad", " \0")
def test_equal_text_reads_equal(pad):
    cls = declare({"text": Annotated[str, Length(3), Encoding(pad=pad)]})
    records = [packed.view(cls, bytes(raw)) for raw in itertools.product(b"a \0", repeat=3)]
    for first, second in itertools.product(records, repeat=2):
        assert (first == second) == (first.text == second.text)
    assert cls().text == ""


class Small(PackedObject):
    x: packed.u8


class Holding(PackedObject):
    x: object


@dataclass
class Plain:
    x: int


TYPES = [int, float, bool, str, bytes, None, object, Any, Side, Small, Holding, Plain, list[int]]
TYPES += [packed.u8, packed.f32, packed.Lock, Array, Pile, PackedObject, Final, ClassVar, 5, ...]
TYPES += ["Missing", "Small", "1 +", "", "Array[Missing]", "Small | 3"]
MARKERS = [marker(n) for marker in (Length, Inline, Bits) for n in (-1, 0, 1, 9, 2**29, 2**70)]
MARKERS += [ByteOrder("big"), Encoding(), packed.u8, packed.f64, Length, "comment"]
OPTIONS = {"layout": ["c", "C"], "pack": [2, 3], "byteorder": ["big"], "union": [True, 1]}
OPTIONS |= {"frozen": [True]}
DEFAULTS = [0, -1, 0.5, "", b"", None, (), [1], Small(), packed.ZERO]


def any_annotation(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice(TYPES)
    inner = any_annotation(rng, depth - 1)
    wrap = rng.choice(
        [
            lambda: Annotated[inner, rng.choice(MARKERS)],
            lambda: Annotated[Array[inner], rng.choice(MARKERS)],
            lambda: rng.choice([Array, Pile, Final, packed.Ref])[inner],
            lambda: inner | any_annotation(rng, depth - 1),
        ]
    )
    try:
        return wrap()
    except (TypeError, SyntaxError, AttributeError, IndexError):  # typing itself refuses some
        return inner


@given(random_sources)
def test_any_declaration_works_or_is_refused_by_name(rng):
    for _ in range(20):
        names = rng.sample(["a", "b", "x", "size", "_c"], rng.randint(1, 2))
        annotations = {name: any_annotation(rng) for name in names}
        options = {name: rng.choice(OPTIONS[name]) for name in OPTIONS if rng.random() < 0.1}
        defaults = {name: rng.choice(DEFAULTS) for name in names if rng.random() < 0.15}
        base = rng.choice([PackedObject, PackedObject, PackedObject, Small, Holding])
        try:
            cls = declare(annotations, (base,), defaults, **options)
        except (TypeError, ValueError, OverflowError) as error:
            assert defaults or isinstance(error, LayoutError)
            assert "Generated" in str(error)
            continue
        if packed.sizeof(cls) < 10_000:
            pile = Pile[cls]([cls(), packed.zero(cls)])
            assert pile.pop(0) == cls() and repr(pile)


def test_an_attribute_of_an_ordinary_object_is_never_dropped():
    class Account:
        balance: int
        limit: int = 5  # instances leave this one on the class

    account = Account()
    account.balance, account.owner = 1, "someone"
    with pytest.raises(TypeError, match="'owner'"):
        Pile[Account]([account])
