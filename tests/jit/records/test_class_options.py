"""Identity, class options, hooks and ordinary classes give the interpreter's answers compiled."""

import copy
import functools
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Annotated, NamedTuple

import pytest

import packed
from compiling import agree, both_families, outcome
from packed import Array, Bits, Length, PackedObject, Pile, f32, f64, i32, u8

pytestmark = pytest.mark.compiled


def same_both_ways(function, make):
    """As `agree`, for arguments that no copy equals."""
    result = packed.jit(function)(make())
    assert result == function(make())
    return result


class Optioned(PackedObject, eq=False):
    x: i32


class Aliased(PackedObject):
    x: i32
    __eq__ = object.__eq__


@dataclass(eq=False)
class Data:
    x: i32


class Holder(PackedObject):
    child: Optioned


@pytest.mark.parametrize(("family", "cls"), [(Array, Optioned), (Pile, Aliased), (Pile, Data)])
def test_identity(family, cls):
    def observe(items):
        me, fresh, others = items[2], cls(5), 0
        for item in items:
            others += item != me
        return (
            me == items[2],
            me == items[0],
            me in items[:2],
            fresh in items,
            others,
            me in items,
            items.index(me),
        )

    found = same_both_ways(observe, lambda: family[cls]([(1,), (2,), (1,)]))
    assert found == (True, False, False, False, 2, True, 2)


def test_identity_within_a_parent_and_of_a_record_with_a_nan():
    class Reading(PackedObject):
        value: f64

    def observe(both):
        holders, readings = both
        return holders[0] == holders[0], holders[0] == holders[1], readings[0] in readings

    found = same_both_ways(
        observe, lambda: (Pile[Holder].zeros(2), Array[Reading]([(float("nan"),)]))
    )
    assert found == (True, False, True)


class Task(PackedObject, order=True, frozen=True):
    rank: i32
    note: u8 = field(default=0, compare=False)
    cost: f32 = 0.0


@dataclass(order=True)
class Ranked:
    rank: int


@dataclass(eq=False)
class Noted(Ranked):
    note: int = 0


@both_families
def test_order_and_equality_go_by_the_compared_fields(family):
    def compare(tasks):
        found = [Noted(1, 2) == Noted(1, 3), Noted(1, 2) < Noted(1, 3)]
        for a in tasks:
            for b in tasks:
                found += [a == b, a < b, a >= b, (a == b) <= (hash(a) == hash(b))]
        return found

    agree(compare, family[Task]([(1, 1, 2), (1, 2, 2), (1, 0, 3), (0, 9, 9)]))


class Scaled(PackedObject):
    x: i32 = 0
    unit: i32 = field(default=7, kw_only=True)
    scale: InitVar[int] = 2
    y: i32 = 5
    _: KW_ONLY
    shift: InitVar[int] = 0

    def __post_init__(self, scale, shift):
        self.x = self.x * scale + shift


@dataclass
class Seeded:
    seed: InitVar[int]
    x: int = field(default=1, kw_only=True)
    y: int = field(default=4, init=False)

    def __post_init__(self, seed):
        self.x += seed


def test_keyword_only_fields_and_init_vars():
    def make(items):
        items.append((1, 3, 4))
        items.emplace(2, shift=1, unit=8)
        return Scaled(3), packed.replace(items[0], scale=10), Seeded(5, x=2)

    agree(make, Pile[Scaled]())
    assert agree(lambda: Scaled(1, 2, 3, 4)) is TypeError
    assert agree(lambda: Seeded()) is TypeError


class Base(PackedObject):
    a: i32
    reset: i32 = 5


class Middle(Base):
    m: i32 = 6


class Child(Middle):
    b: i32

    def __init__(self, way):
        self.reset, self.m, self.b = 50, 60, 70
        if way == 0:
            super().__init__(1)
        elif way == 1:
            Base.__init__(self, 1)
        else:
            super().__init__(1, b=2)


@dataclass
class Shape:
    sides: int
    scale: float = 1.0


class Square(Shape):
    def __init__(self):
        self.scale = 3.0
        super().__init__(4)


def test_a_generated_constructor_sets_only_its_own_fields():
    made = agree(lambda: (Child(0), Child(1), Child(2), Square()))
    assert list(map(packed.astuple, made)) == [(1, 5, 6, 70), (1, 5, 60, 70), (1, 5, 6, 2), (4, 1)]


class Loud(property):
    def __get__(self, record, owner=None):
        return 99


class Calling(type(PackedObject)):
    def __call__(cls, *args):
        return super().__call__(7)


class Checking(type(PackedObject)):
    def __instancecheck__(cls, instance):
        return False


def constant(self, value, *args):
    return value


def x_is_99(self, name):
    return 99 if name == "x" else object.__getattribute__(self, name)


def hooked(meta=None, **body):
    return (meta or type(PackedObject))(
        "Hooked", (PackedObject,), {"__annotations__": {"x": i32}} | body
    )


@pytest.mark.parametrize(
    ("cls", "use", "expected"),
    [
        (hooked(__getattribute__=x_is_99), lambda r: r.x, 99),
        (hooked(__getattr__=lambda self, name: 99), lambda r: hasattr(r, "y"), True),
        (hooked(__bool__=functools.partialmethod(constant, False)), lambda r: not r, True),
        (hooked(__eq__=functools.partialmethod(constant, False)), lambda r: r == r, False),
        (hooked(__eq__=None), lambda r: r == r, TypeError),
        (
            hooked(__init__=functools.partialmethod(constant, None)),
            lambda r: type(r)(1).x,
            0,
        ),
        (hooked(y=Loud(lambda self: 1)), lambda r: r.y, 99),
        (hooked(Calling), lambda r: type(r)(1).x, 7),
    ],
)
def test_hooks_are_called(cls, use, expected):
    assert [outcome(each, packed.zero(cls)) for each in (packed.jit(use), use)] == [expected] * 2


def test_hooks_of_ordinary_classes_and_metaclasses_are_called():
    @dataclass
    class Doubling:
        x: int

        def __setattr__(self, name, value):
            object.__setattr__(self, name, value * 2)

    shy = hooked(Checking)
    assert agree(lambda: Doubling(1).x) == 2
    assert agree(lambda r: isinstance(r, shy), packed.zero(type(shy)("Shyer", (shy,), {}))) is False


@dataclass(frozen=True)
class Colour:
    level: f32
    count: u8 = 0
    maybe: f32 | None = None

    def brighter(self):
        return Colour(self.level + 0.1, self.count + 200, 0.1)


@dataclass
class Spot:
    x: f32
    flags: Annotated[u8, Bits(2)] = 0


@dataclass
class Body:
    spot: Spot
    colour: Colour = Colour(0.1)

    def height(self):
        return self.spot.x + 1


@both_families
def test_an_instance_keeps_wide_numbers_until_it_is_stored(family):
    def run(bodies, given):
        made, loaded = Body(Spot(0.1, 9), given.brighter()), bodies.load(0)
        loaded.spot.x = 0.1
        colours = [bodies[0].colour, Colour(0.5, 3, 0.25), bodies[0].colour.brighter().brighter()]
        equal = colours[0] == colours[1], loaded == bodies[0], bodies.load(0) == bodies[0]
        bodies.append(Body(Spot(0.1), Colour(0.1, 2, 0.1)))
        bodies.emplace(Spot(0.2)).colour = given
        bodies[0].spot.copy_from(loaded.spot)
        return made, loaded, colours, equal, type(made) is Body, given.level, bodies.pop()

    made, *_ = agree(run, family[Body]([Body(Spot(1), Colour(0.5, 3, 0.25))]), Colour(0.1, 100))
    assert made == Body(Spot(0.1, 9), Colour(0.2, 300, 0.1))
    with pytest.raises(OverflowError, match=r"Colour\.count is u8"):
        packed.jit(checked=True)(lambda a: a.append(Colour(0.0, 256)))(family[Colour]())


def test_a_child_is_copied_where_sharing_it_would_not_show():
    def run(bodies):
        for i in range(2):
            spot = Spot(i)
            spot.x += 1
            bodies.append(Body(spot))
        bodies.append(Body(bodies[0].spot))
        twin = Body(bodies[1].spot)
        twin.colour = Colour(1.0)
        if twin.height() > 0:
            bodies.append(twin)
        own = Body(copy.copy(bodies[0].spot))
        own.spot.x = 5
        return own

    agree(run, Array[Body]())


@dataclass
class Segment:
    start: Spot
    end: Spot


@dataclass
class Nudged:
    spot: Spot

    def __post_init__(self):
        self.spot.x += 1


@dataclass
class Trail:
    spots: Array[Spot]


class Dot(Segment):
    def __init__(self, spot):
        self.start = spot
        self.end = spot


def changed_after(spots):
    spot = Spot(1)
    body = Body(spot)
    spot.x = 2
    return body.spot.x


def changed_through(spots):
    Body(spots[0]).spot.x = 2


def overwritten(spots):
    body = Body(spots[0])
    spots.store(0, Spot(2))
    return body.spot.x


def grown_through(spots):
    Trail(spots).spots.append(Spot(1))


def given_twice(spots):
    spot = Spot(1)
    return Segment(spot, spot)


@pytest.mark.parametrize(
    "function",
    [
        changed_after,
        changed_through,
        overwritten,
        grown_through,
        given_twice,
        lambda spots: Body(spots[0]),
        lambda spots: Nudged(spots[0]).spot.x,
        lambda spots: Array[Nudged]().emplace(spots[0]).spot.x,
        lambda spots: Array[Nudged]().emplace(spot=spots[0]).spot.x,
        lambda spots: Array[Nudged]().append((spots[0],)),
        lambda spots: len(Array[Nudged]((spot,) for spot in spots)),
        lambda spots: Dot(Spot(1)),
        lambda spots: copy.copy(Body(Spot(1))),
    ],
)
def test_a_child_is_shared_as_in_python(function):
    assert not isinstance(agree(function, Array[Spot].zeros(1)), type)


def test_a_constructor_may_change_a_child_that_nothing_else_sees():
    def fill(rows):
        rows.emplace(Spot(1))
        rows.append((Spot(2),))
        rows.append(rows[0])
        return [row.spot.x for row in rows]

    assert packed.jit(fill)(Array[Nudged]()) == fill(Array[Nudged]()) == [2, 3, 2]


class Point(NamedTuple):
    x: u8
    y: f32 = 0.5


@both_families
def test_named_tuples(family):
    def run(points):
        x, y = points[0]
        points[0] = Point(x + 1, points[0][1] + y)
        points.append((7,))
        points.append(Point(8, 0.1))
        return points.emplace(y=2, x=1), points.pop(), points[1] == (7, 0.5), points[2].y

    agree(run, family[Point]([(1, 2)]))


def test_attrs_classes():
    attrs = pytest.importorskip("attrs")

    @attrs.frozen
    class Cell:
        row: u8
        column: f32 = 0.1

    @attrs.frozen
    class Checked:
        row: int = attrs.field(validator=attrs.validators.ge(0))

    def run(cells, given):
        cells.append(Cell(cells[0].row + given.row))
        return Cell(300), cells[0] == given, cells[0] != cells[1]

    agree(run, Pile[Cell]([(1, 2)]), Cell(1, 2))
    assert agree(lambda: Checked(-1)) is ValueError


@both_families
def test_wide_records_compare_in_loops(family):
    kinds = [i32, f64, Annotated[u8, Bits(4)], Task, Annotated[str, Length(2)]]
    others = [1, 1.5, 2, Task(1), "a"]
    body = {"__annotations__": {f"f{i}": kinds[i % 5] for i in range(60)}}
    wide = type(PackedObject)("Wide", (PackedObject,), body)
    given = [{}, *({f"f{i}": others[i % 5]} for i in range(60)), {"f3": Task(0, 9)}]
    rows = family[wide](wide(**fields) for fields in given)
    assert agree(lambda rows: [row == rows[0] for row in rows], rows) == [True, *[False] * 60, True]

    body = {"__annotations__": {f"f{i}": i32 for i in range(71)}}
    wide = type(PackedObject)("Wide", (PackedObject,), body, order=True, frozen=True)
    rows = family[wide]([wide(f9=1), wide(f8=1), wide(f9=1, f70=-1), wide(f9=1)])
    agree(
        lambda rows: [(r, r < rows[0], r <= rows[0], hash(r) == hash(rows[0])) for r in rows], rows
    )


def test_the_array_in_a_copy_of_a_frozen_record_is_read_after_it_is_written():
    class Corners(PackedObject, frozen=True):
        at: Annotated[Array[i32], Length(4)]
        count: i32 = 0

        def __init__(self, first):
            self.count = 4
            for index in range(4):
                self.at[index] = first + index

    def digits(given, length):
        number = 0
        for index in range(length):
            made = copy.copy(Corners(index))
            number = 100 * number + 10 * copy.copy(given).at[index & 3] + made.at[made.count - 1]
        return number

    assert agree(digits, Corners(1), 5) == 1324354617


def test_a_record_that_is_stored_in_a_union_has_zero_padding():
    class Fields(PackedObject, frozen=True, layout="c"):
        mode: Annotated[u8, Bits(3)]
        count: i32

    class Register(PackedObject, union=True):
        word: packed.i64
        fields: Fields

    def configure(register):
        register.fields = Fields(1, 0)
        return register.word

    assert agree(configure, Register(word=-1)) == Register(fields=Fields(1, 0)).word
