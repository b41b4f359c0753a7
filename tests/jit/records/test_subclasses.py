"""References to subclasses: methods, properties, `super()` and `isinstance` follow the object."""

import abc
import heapq
from typing import ClassVar

import pytest

import packed
from linked import agree_on_graphs
from packed import PackedObject, Ref

pytestmark = pytest.mark.compiled


class Expression(PackedObject, eq=False):
    cost: ClassVar[int] = 1

    def evaluate(self, x):
        raise NotImplementedError

    @property
    def size(self):
        return self.cost

    @classmethod
    def rank(cls):
        return cls.cost * 10

    def __lt__(self, other):
        return self.size < other.size


class Constant(Expression):
    value: float

    def evaluate(self, x):
        return self.value


class Variable(Expression):
    def evaluate(self, x):
        return x


class Operation(Expression):
    cost: ClassVar[int] = 2
    left: Ref[Expression]
    right: Ref[Expression]

    @property
    def size(self):
        return super().size + self.left.size + self.right.size

    @abc.abstractmethod
    def evaluate(self, x): ...


class Sum(Operation):
    def evaluate(self, x):
        return self.left.evaluate(x) + self.right.evaluate(x)


class Product(Operation):
    cost: ClassVar[int] = 3

    def evaluate(self, x):
        return self.left.evaluate(x) * self.right.evaluate(x)


class Negated(Sum):
    def evaluate(self, x):
        return -super().evaluate(x)


def sample():
    return (Product(Negated(Variable(), Constant(2)), Sum(Variable(), Variable())),)


def test_methods_and_properties_recurse_through_subclasses():
    def run(tree):
        return tree.evaluate(3.0), tree.size, tree.left.rank(), tree.left.left.rank()

    assert agree_on_graphs(run, sample) == (-30, 11, 20, 10)


def derivative(tree):
    match tree:
        case Constant():
            return Constant(0.0)
        case Product(left, right):
            return Sum(Product(derivative(left), right), Product(left, derivative(right)))
    if isinstance(tree, Operation):
        return Sum(derivative(tree.left), derivative(tree.right))
    return Constant(1.0)


def test_trees_are_taken_apart_and_rebuilt():
    agree_on_graphs(derivative, sample)


def test_a_field_that_the_object_lacks_raises():
    assert agree_on_graphs(lambda tree: tree.left.left.value, sample) is AttributeError


def test_operators_and_searches():
    def run(tree):
        parts = [tree, tree.left, tree.left.left]
        heapq.heapify(parts)
        return heapq.heappop(parts), tree in parts, tree.right in parts, parts[0] == tree.left

    agree_on_graphs(run, sample)


def family():
    class Shape(PackedObject):
        side: float

        def area(self):
            return self.side**2

    class Drawing(PackedObject):
        first: Ref[Shape]

    return Shape, Drawing


def half_of(base):
    class Triangle(base):
        def area(self):
            return super().area() / 2

    return Triangle


def test_a_subclass_that_is_defined_later():
    shape, drawing = family()
    by_field = packed.jit(lambda each: each.first.area())
    in_list = packed.jit(lambda shapes: shapes[-1].area())
    assert by_field(drawing(shape(2))) == in_list([shape(2)]) == 4
    triangle = half_of(shape)
    assert by_field(drawing(triangle(2))) == in_list([shape(2), triangle(2)]) == 2


def test_names_of_later_classes_belong_to_their_own_scope():
    def make(number):
        class Town(PackedObject):
            roads: list["Road"]

        class Road(PackedObject):
            def length(self):
                return number

        return Town([Road()])

    first_road = packed.jit(lambda town: town.roads[0].length())
    towns = make(1), make(2)
    assert [first_road(town) for town in towns] == [1, 2]


def test_equal_class_attributes_change_apart():
    shape, drawing = family()
    shape.sides, triangle = 3, half_of(shape)
    triangle.sides = 3
    sides = packed.jit(lambda each: each.first.sides)
    for count in (3, 4, 3, 5):
        shape.sides = count
        assert (sides(drawing(shape())), sides(drawing(triangle()))) == (count, 3)


def test_super_gives_a_class_attribute_that_keeps_changing():
    shape, _ = family()

    class Triangle(shape):
        sides = 3

        def both(self):
            return self.sides, super().sides

    both = packed.jit(lambda each: each.both())
    for shape.sides in (4, 5, 6):
        assert both(Triangle()) == (3, shape.sides)


@pytest.mark.parametrize("root", [0, 1])
def test_overrides_that_call_each_other_build_a_new_tree(root):
    class Term(PackedObject):
        pass

    class Number(Term):
        value: float

        def slope(self):
            return Number(0.0)

    class Unknown(Term):
        def slope(self):
            return Number(1.0)

    class Plus(Term):
        left: Ref[Term]
        right: Ref[Term]

        def slope(self):
            return Plus(self.left.slope(), self.right.slope())

    class Times(Term):
        left: Ref[Term]
        right: Ref[Term]

        def slope(self):
            return Plus(Times(self.left.slope(), self.right), Times(self.left, self.right.slope()))

    term = (Plus, Times)[root](Times(Unknown(), Number(2.0)), Plus(Unknown(), Unknown()))
    assert packed.jit(lambda term: term.slope().slope())(term) == term.slope().slope()
