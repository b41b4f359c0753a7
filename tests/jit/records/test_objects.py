"""Methods, operators, constructors and temporaries in compiled code."""

import copy
import dataclasses
import math
from typing import Annotated, ClassVar, Final

import pytest

import packed
from compiling import agree, both_families
from packed import Array, AssignmentError, Length, PackedObject, Pile, f64, i32

pytestmark = pytest.mark.compiled


class Algebra:
    __slots__ = ()

    def __add__(self, other):
        return type(self)(self.x + other.x, self.y + other.y)

    def __mul__(self, other):
        if isinstance(other, Algebra):
            return self.x * other.x + self.y * other.y
        if isinstance(other, int | float):
            return self.__class__(self.x * other, self.y * other)
        return NotImplemented

    def __rmul__(self, other):
        return self * other

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.sqrt(self * self)


class Value(Algebra, PackedObject, frozen=True):
    x: f64
    y: f64 = 0.5


class Vector(Algebra, PackedObject):
    x: f64
    y: f64 = 0.5

    def __iadd__(self, other):
        self.x += other.x
        self.y += other.y
        return self


class Body(PackedObject):
    position: Vector
    velocity: Value
    steps: i32 = 0
    DRAG: ClassVar[float] = 0.5

    @property
    def height(self):
        return self.position.y

    @height.setter
    def height(self, value):
        self.position.y = clamp(value, high=9.0)

    @staticmethod
    def half(number):
        return number / 2

    @classmethod
    def at_rest(cls, x):
        return cls(Vector(x), velocity=Value(0.0, 0.0))

    def step(self, dt=1.0):
        self.velocity = self.velocity * self.DRAG + dt * GRAVITY
        self.position += self.velocity * dt
        self.steps += 1


GRAVITY = Value(0.0, -2.0)


def clamp(value, low=0.0, high=1.0):
    return min(max(value, low), high)


@both_families
def test_a_program_of_objects(family):
    def simulate(bodies):
        bodies.append(Body.at_rest(Body.half(3)))
        for body in bodies:
            body.step()
            body.step(dt=0.25)
            body.height += 5
        return abs(-bodies[0].position), bodies[1].velocity, bodies[0] == bodies[1]

    bodies = family[Body]([(Vector(3, 8), Value(1, 2))])
    assert agree(simulate, bodies)[1] == Value(0, -1.5)


def test_temporaries_alias_as_objects_do():
    def fibonacci(count):
        older, newer = Vector(0.0), Vector(1.0)
        best = newer
        for i in range(count):
            older, newer = newer, older + newer
            if i == 3:
                best = newer
            best.y += 1
        return older, newer, best

    assert agree(fibonacci, 10)[1].x == 89


def larger(first, second):
    return first if abs(first) > abs(second) else second


def fresh_or_given(given, fresh):
    return Vector(1.0, 1.0) if fresh else given


def twice():
    made = Body.at_rest(1.0)
    return made, made.position


@both_families
def test_functions_return_their_arguments_or_new_records(family):
    def juggle(bodies, fresh):
        mine = Vector(100.0)
        larger(mine, bodies[0].position).x += 1
        larger(Vector(0.0), bodies[0].position).x += 1
        previous = mine
        for _ in range(3):
            current = fresh_or_given(previous, fresh)
            current.x += previous.x
            previous.y += current.x
            previous = current
        body, position = twice()
        position.x = 42.0
        return mine, previous, body.position

    for fresh in (False, True):
        agree(juggle, family[Body]([(Vector(3, 8), Value(1, 2))]), fresh)


class Shape(PackedObject):
    sides: Final[i32]

    def __init__(self, sides):
        self.sides = sides

    def describe(self):
        return self.sides * self.scale()

    def scale(self):
        return 1


class Square(Shape):
    edge: i32 = 7
    marks: Annotated[Array[i32], Length(2)] = (1, 2)

    def __init__(self, edge=None):
        super().__init__(4)
        if edge is not None:
            self.edge = edge

    def scale(self):
        return super().scale() + self.edge + self.marks[1]


def test_inheritance_and_constructors():
    def describe(edge):
        return Shape(3).describe(), Square(edge).describe(), Square(), Shape.scale(Square())

    assert agree(describe, 10)[:2] == (3, 52)


class Span(PackedObject, frozen=True):
    low: i32
    high: i32
    ends: Annotated[Array[i32], Length(2)] = packed.ZERO

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("backwards")
        self.ends[0], self.ends[1] = self.low, self.high


def test_frozen_records_are_values():
    @packed.jit
    def widen(span, high):
        return packed.replace(span, high=high), span.ends, packed.zero(Span)

    def assign(span):
        span.low = 0

    def assign_element(span):
        span.ends[0] = 0

    assert list(agree(widen, Span(1, 2), 5)[0].ends) == [1, 5]
    assert agree(widen, Span(1, 2), 0) is ValueError
    assert agree(assign, Span(1, 2)) is AssignmentError
    assert agree(assign_element, Span(1, 2)) is AssignmentError


def test_a_frozen_field_is_read_as_a_copy():
    def exchange(body):
        old = body.velocity
        body.velocity = Value(9.0)
        twin = copy.copy(body)
        twin.steps = 5
        return old, [old, body.velocity][1], packed.same(twin, body), packed.same(body, body)

    assert agree(exchange, Body.at_rest(0)) == (Value(0, 0), Value(9), False, True)


class Node(PackedObject):
    value: i32
    left: i32 = -1
    right: i32 = -1

    def total(self, nodes):
        total = self.value
        for child in (self.left, self.right):
            if child >= 0:
                total += nodes[child].total(nodes)
        return total


def depth(nodes, index):
    if index < 0:
        return 0
    return 1 + max(depth(nodes, nodes[index].left), depth(nodes, nodes[index].right))


@both_families
def test_recursion(family):
    nodes = family[Node]([(1, 1, 2), (2, 3), (4,), (8,)])
    assert agree(lambda nodes: (nodes[0].total(nodes), depth(nodes, 0)), nodes) == (15, 3)


@dataclasses.dataclass
class Spot:
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Spot(self.x + other.x, self.y + other.y)


@dataclasses.dataclass(frozen=True)
class Push:
    x: float
    y: float


WIND = Push(1.0, 0.0)


@dataclasses.dataclass
class Walker:
    age: int
    spot: Spot = dataclasses.field(default_factory=lambda: Spot(2.0))
    name: str | None = None

    def __post_init__(self):
        self.age += 100

    def walk(self, push):
        moved = self.spot + push + WIND
        self.spot.x = moved.x


class Counter:
    count: int

    def __init__(self, start):
        self.count = start * 2


@both_families
def test_ordinary_classes(family):
    def stroll(walkers, push):
        walkers.emplace(3)
        for walker in walkers:
            walker.walk(push)
        return walkers[0].spot + walkers[1].spot, Walker(1), Counter(4).count

    total, walker, count = agree(stroll, family[Walker]([Walker(1, name="a")]), Push(1.0, 2.0))
    assert (type(total), type(walker), total, count) == (Spot, Walker, Spot(8, 2), 8)


@both_families
def test_a_view_of_an_ordinary_class_is_an_argument(family):
    @dataclasses.dataclass
    class Cell:
        n: int

    def bump(cell):
        cell.n += 1

    cells = family[Cell]([Cell(1)])
    packed.jit(bump)(cells[0])
    assert cells[0].n == 2


def test_methods_inherit_checked():
    body = Body.at_rest(0)
    body.steps = 2**31 - 1
    with pytest.raises(OverflowError, match=r"Body\.steps is i32 and cannot hold 2147483648"):
        packed.jit(checked=True)(lambda body: body.step())(body)
    packed.jit(checked=False)(lambda body: body.step())(body)
    assert body.steps == -(2**31)


def test_faults_can_be_caught():
    def first_or_default(nodes):
        try:
            return nodes[0].total(nodes)
        except Exception:
            return -1

    assert agree(first_or_default, Array[Node]()) == -1
    assert agree(first_or_default, Array[Node]([(1, 5)])) == -1
    assert agree(first_or_default, Array[Node]([(1,)])) == 1


class Scale(PackedObject):
    factors: Annotated[Array[i32], Length(3)]

    def __call__(self, number, *, plus=0):
        return sum(self.factors) * number + plus


def scaled(scale, by=2, *, plus):
    return scale(by, plus=plus)


def test_everyday_python():
    def everyday(nodes):
        scale = Scale([node.value for node in nodes])
        made = Array[Node]([Node(1), Node(max(scale.factors))])
        return scale(2), scaled(scale, plus=1), made, Scale([1, 2, min(scale.factors)])

    assert agree(everyday, Array[Node]([(1,), (2,), (3,)]))[:2] == (12, 13)


def test_functions_without_records_compile():
    assert agree(lambda: None) is None
    assert agree(lambda n: sum([i for i in range(n)]), 4) == 6  # noqa: C416


class Tally(PackedObject):
    counts: Array[i32]
    total: i32 = 0

    def __iadd__(self, amount):
        self.total += amount
        return self


def test_a_comprehension_does_not_make_writes_look_dead():
    def fill(tallies):
        squares = [n * n for n in range(3)]
        for tally in tallies:
            tally.counts[0] = squares[2]
            tally += squares[1]

    agree(fill, Pile[Tally]([([0],), ([0, 0],)]))


def test_a_closure_does_not_make_checks_look_dead():
    def has(tallies, index):
        def before(n):
            return n - 1

        try:
            tallies[before(index)]
        except Exception:
            return False
        return True

    assert [agree(has, Array[Tally].zeros(1), index) for index in (1, 2)] == [True, False]


class Plain(PackedObject):
    size: i32


def put(items, item):
    items.append(item)


def test_a_view_that_is_stored_twice_is_one_object():
    def work(rows):
        first, second = [], []
        for row in rows:
            first.append(row)
            if row.size:
                second.append(row)
        last = rows[1]
        return first, second, [last, last]

    first, second, pair = packed.jit(work)(Array[Plain]([(0,), (1,)]))
    assert first[1] is second[0]
    assert pair[0] is pair[1]


def test_a_view_that_helpers_store_is_one_object_if_compiled_code_asks():
    def work(rows):
        first, second, row = [], [], rows[0]
        put(first, row)
        put(second, row)
        return first[0] is second[0]

    assert agree(work, Array[Plain]([(1,)])) is True
