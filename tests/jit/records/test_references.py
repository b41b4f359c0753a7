"""Records by reference: sharing, identity, views, other annotations, globals and the GIL."""

import copy
from dataclasses import dataclass, field
from fractions import Fraction
from types import SimpleNamespace
from typing import Annotated, Final, NamedTuple

import pytest

import packed
from compiling import both_families
from linked import Bag, Colour, Level, Node, Point, agree_on_graphs, chain
from packed import Array, Length, PackedObject, Pile, Ref, StaleViewError
from packed._compiler.ir import Flow
from packed._compiler.transforms.escapes import class_made

pytestmark = pytest.mark.compiled


def reverse(node):
    previous = None
    while node is not None:
        node.next, previous, node = previous, node, node.next
    return previous


def test_references_are_shared_and_returned():
    compiled = packed.jit(reverse)
    for length in (1, 5):
        agree_on_graphs(compiled, lambda: (chain(length),))  # noqa: B023


def test_none_has_no_attributes():
    assert agree_on_graphs(lambda n: n.next.next.value, lambda: (chain(2),)) is AttributeError


def test_a_record_is_made_once_however_it_escapes():
    def attach(node, point):
        node.point = point

    def make(x):
        return Point(x, 1.0)

    def twins():
        point = Point()
        return point, point

    def run(node, given):
        point = make(2.0)
        attach(node, point)
        attach(node.next, point)
        point.y += 5
        one, other = twins()
        node.next.next.point, node.anything = one, other
        last = Node(7, point=given)
        given.x = 3.0
        return point is node.point, Point() is point, last.point is given, one is other, last

    assert agree_on_graphs(run, lambda: (chain(3), Point()))[:4] == (True, False, True, True)


class Registered(PackedObject):
    """It has no reference of its own, so only its constructor shows that it escapes."""

    number: Final[int]

    def __init__(self, owner, number):
        self.number = number
        owner.anything = self


class Tree(PackedObject):
    parent: Ref["Tree"] | None
    children: list["Tree"]
    name: str = "tree"

    def __init__(self, depth):
        self.children = [Tree(depth - 1) for _ in range(2 if depth else 0)]
        for child in self.children:
            child.parent = self


def test_a_constructor_can_give_itself_away():
    def run(node):
        return Registered(node, 4), Tree(2)

    agree_on_graphs(run, lambda: (Node(),))


def test_a_record_that_never_escapes_is_not_allocated(final_forms):
    @packed.jit
    def run(node, count):
        total = Point()
        for _ in range(count):
            total = Point(total.x + node.point.x, total.y + 1)
        return total.x

    assert run(Node(point=Point(2.0)), 3) == 6.0
    # Only the way out after a wrong guess puts it on the heap.
    usual = [each for f in final_forms for block in Flow(f).usual for each in block.operations]
    assert usual and not any(map(class_made, usual))
    assert run(Node(point=SimpleNamespace(x=Fraction(1, 2))), 3) == 1.5


@pytest.mark.parametrize("frozen", [False, True])
def test_a_constructor_converts_a_number_that_was_guessed_wrongly(frozen):
    class Reading(PackedObject, frozen=frozen):
        level: packed.u8
        rate: packed.f32

    compiled = packed.jit(lambda node: Reading(node.next.value, node.point.x))
    fitting = [(1, 0.1), (True, 3), (Level.HIGH, Fraction(1, 3))]
    for value, x in [*fitting, (256, 0.0), (0.5, 0.0), (packed.ZERO, 1), (1, "text")]:
        node = Node(next=SimpleNamespace(value=value), point=SimpleNamespace(x=x))
        agree_on_graphs(compiled, lambda: (node,))  # noqa: B023


@both_families
def test_views_are_held_by_reference(family):
    def run(node, points, given):
        view = points[1]
        node.point = node.next.point = view
        node.anything = given
        for _ in range(50):
            points.emplace(0.0, 0.0)  # moves the rows, which the view survives
        node.point.y = node.point.x + 1
        points.store(0, node.point)
        same = packed.same(node.point, points[1])
        return node.point is view, same, copy.copy(node.point), node.anything is given

    def make():
        points = family[Point]([(1, 2), (3, 4)])
        return chain(2), points, points[0]

    assert agree_on_graphs(run, make) == (True, True, Point(3, 4), True)

    @packed.jit
    def read(node):
        return node.point.x

    points = family[Point]([(1, 2), (3, 4)])
    node = Node(point=points[1])
    assert read(node) == 3
    del points[0]
    with pytest.raises(StaleViewError):
        read(node)
    points.emplace()  # the pin has gone


def test_parts_of_new_records_and_containers_escape_whole():
    def run(node):
        bag, points = Bag([1]), Array[Point].zeros(2)
        node.point, node.next.point = bag.corner, points[1]
        bag.corner.x = 4.0
        points.emplace(1.0, 1.0)
        points[1].y = 6.0
        return node.point.x, node.next.point.y, len(points)

    assert agree_on_graphs(run, lambda: (chain(2),)) == (4, 6, 3)


def test_a_resize_through_a_reference_is_seen():
    def run(bags, first):
        total = 0
        for number in bags[0].numbers:
            if len(bags[0].numbers) < 200:
                first.partner.numbers.append(number + 1)
            total += number
        first.partner.corner.x += total
        first.numbers.extend(first.partner.numbers[:3])
        return first.partner.corner, first.partner.numbers[5]

    def make(family):
        bags = family[Bag]([Bag([1])])
        return bags, Bag([], partner=bags[0])

    compiled = packed.jit(run)
    for family in Array, Pile:
        agree_on_graphs(compiled, lambda: make(family))  # noqa: B023


class Holder(PackedObject):
    points: Ref[Array[Point]]
    spare: Ref[Pile[Point]] | None = None


def test_containers_by_reference():
    def run(holder, same):
        for point in same:
            if len(same) < 40:
                holder.points.emplace(point.x + 1, 0.0)
        if holder.spare is None:
            holder.spare = Pile[Point](holder.points)
        holder.spare.pop()
        return len(holder.spare), holder.points

    def make():
        holder = Holder(Array[Point].zeros(1))
        return holder, holder.points

    assert agree_on_graphs(run, make)[0] == 39


class Labelled(PackedObject):
    name: str
    data: bytes = b"ab"
    colour: Colour = Colour.RED
    level: Level = Level.LOW
    place: tuple[int, float] = (1, 2.5)
    path: tuple[int, ...] = (1, 2, 3)
    note: str | None = None
    code: Annotated[str, Length(4)] = "né"
    extra: dict = field(default_factory=dict)


def test_text_enums_and_tuples():
    def run(one):
        other = Labelled(one.name + "é", note=one.code)
        other.extra, other.data = one.extra, one.data
        if one.colour is Colour.RED and one.level < Level.HIGH and one.note is None:
            other.colour, other.level = Colour.BLACK, Level.HIGH
        row, column = one.place
        other.place, other.path = (row + len(one.data), column * 2), (sum(one.path), one.path[-1])
        return other, one.name == "x", other.extra is one.extra, one == one, one == other

    assert agree_on_graphs(run, lambda: (Labelled("x"),))[1:] == (True, True, True, False)


def test_what_differs_from_its_annotation_is_used_as_it_is():
    @packed.jit
    def run(source, target, reads):
        target.name, target.anything = source.name, source.point
        return source.name is None, (len(source.name) + source.point.x if reads else 0.0)

    class Odd(PackedObject):
        name: str
        point: Ref[Point]
        anything: object

    target = Odd()
    assert run(Odd(None, [1]), target, False) == (True, 0)
    assert target.anything == [1]
    with pytest.raises(TypeError, match="'NoneType' has no len"):
        run(Odd(None, Point()), target, True)
    with pytest.raises(AttributeError, match="has no attribute 'x'"):
        run(Odd("a", Node()), target, True)
    assert run(Odd([1, 2], SimpleNamespace(x=5)), target, True) == (False, 7)


@pytest.mark.parametrize(
    "function",
    [
        lambda node: node.anything.upper(),
        lambda node: 1 if node.anything else 0,
        lambda node: node.anything == 3,
        lambda node: isinstance(node.anything, int),
    ],
)
def test_an_object_of_unknown_type_is_asked(function):
    compiled = packed.jit(function)
    for held in (None, "text", 3, 3.0, []):
        agree_on_graphs(compiled, lambda: (Node(anything=copy.copy(held)),))  # noqa: B023


class Term(PackedObject, frozen=True):
    weight: float
    rest: Ref["Term"] | None = None


class Pair(PackedObject, frozen=True):
    low: int
    high: int


def test_frozen_records_keep_their_identity():
    def run(node, term, pair):
        node.anything = node.next.anything = pair
        longer = Term(term.weight * 2, term)
        return longer.rest is term, packed.replace(longer, weight=0.5), longer

    agree_on_graphs(run, lambda: (chain(2), Term(1.5), Pair(1, 2)))


@both_families
def test_a_frozen_element_is_read_with_its_references(family):
    def run(terms):
        terms.append(Term(3.0, terms[0]))
        terms[0] = terms[1]
        return [term.rest for term in terms], terms.pop()

    agree_on_graphs(run, lambda: (family[Term]([(1.0,), (2.0, Term(9.0))]),))


class Square(NamedTuple):
    row: int
    column: int


class Piece(PackedObject):
    square: Square
    visited: list[Square]


def test_named_tuples_keep_their_class():
    def run(piece):
        piece.visited.append(piece.square)
        piece.square = Square(piece.square.row + 1, piece.visited[0].column)

    agree_on_graphs(run, lambda: (Piece(Square(1, 2), []),))


def test_a_list_that_is_given_to_a_constructor_stays_a_list():
    class Giver(PackedObject):
        def __init__(self, node, gift):
            node.anything = gift

    def run(node):
        Giver(node, [1, 2])
        return Node(1, None, [node], None, [0.5])

    agree_on_graphs(run, lambda: (Node(),))


def test_an_ordinary_class_has_references_too():
    @dataclass
    class Person:
        name: str
        home: Ref[Node]

    def run(people):
        people[1].name, people[1].home = people[0].name.upper(), people[0].home
        return people[1].home.value

    people = Array[Person]([Person("a", Node(4)), Person("b", None)])
    assert packed.jit(run)(people) == 4
    assert people[1].name == "A"
    assert people[1].home is people[0].home


TALLY = Point()
LOG = Array[int]()
VISITED = [Node(1)]
STEPS = [(0, 1), (1, 0)]


def note(number):
    LOG.append(number)
    TALLY.x += number


def test_mutable_globals_are_used_in_place():
    @packed.jit
    def run(node):
        for down, right in STEPS:
            note(len(LOG) + down + 2 * right)
        VISITED.append(node)
        node.point = TALLY

    node = Node()
    run(node)
    STEPS.append((5, 0))
    run(node)
    assert list(LOG) == [2, 2, 4, 4, 9]
    assert node.point is TALLY
    assert TALLY.x == 21
    assert VISITED[1:] == [node, node]
    LOG.clear()


@pytest.mark.filterwarnings("ignore::packed.PackedWarning")
def test_references_are_followed_whatever_the_options_say_of_threads():
    def in_parallel(node):
        total = 0
        for _ in packed.prange(4):
            total += node.next.value
        return total

    assert agree_on_graphs(packed.jit(nogil=True)(reverse), lambda: (chain(2),)).value == 1
    assert packed.jit(parallel=True)(in_parallel)(chain(2)) == 4


@pytest.mark.filterwarnings("ignore::packed.PackedWarning")
def test_records_with_references_are_made_under_either_option():
    class Link(PackedObject):
        value: int
        next: Ref["Link"] | None = None

    def add(link, numbers, links):
        more = [number * 2 for number in numbers]
        numbers.append(link.value)
        links.append(Link(link.value))
        return sum(more)

    def spread(link, links):
        total = 0
        for i in packed.prange(len(links)):
            total += Link(link.value + i).value
        link.next = Link(total)

    link, numbers, links = Link(3), [1, 2], Array[Link]()
    assert packed.jit(nogil=True)(add)(link, numbers, links) == 6
    assert (numbers, links[0].value) == ([1, 2, 3], 3)
    packed.jit(parallel=True)(spread)(link, links)
    assert link.next.value == 3


def test_records_are_ordered_by_their_references_too():
    class Entry(PackedObject, order=True):
        rank: int
        name: str
        tags: tuple[int, int]

    def least(entries):
        return min(entries), entries[0] >= entries[1]

    entries = [Entry(1, "b", (0, 0)), Entry(1, "a", (2, 1)), Entry(1, "a", (2, 0))]
    assert packed.jit(least)(entries) == least(entries) == (entries[2], True)
