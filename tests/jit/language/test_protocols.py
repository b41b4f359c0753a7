"""A class's own `__iter__` and its like, `match`, and iterators, in compiled code."""

import operator

import pytest

import packed
from compiling import agree, both_families
from packed import Array, PackedObject, f64, i32

pytestmark = pytest.mark.compiled


class Circle(PackedObject):
    radius: f64


class Rect(PackedObject):
    width: f64
    height: f64

    def __iter__(self):
        yield self.width
        yield self.height


class Shelf(PackedObject):
    boxes: Array[Rect]

    def __iter__(self):
        return iter(self.boxes)

    def __len__(self):
        return len(self.boxes)

    def __getitem__(self, index):
        return self.boxes[index]

    def wider_than(self, limit=0.0):
        for box in self:
            if box.width > limit:
                yield box

    def sides(self):
        for box in self.wider_than():
            yield from box

    def for_ever(self):
        yield 1
        yield from self.for_ever()


class Ring(PackedObject):
    size: i32

    def __getitem__(self, index):
        if index >= self.size:
            raise IndexError("past the end")
        return index * index

    def __contains__(self, value):
        return value == self.size


SHELF = [(1, 2), (0, 9), (3, 4)]


def test_a_class_steps_through_its_own_iter():
    def work(shelf):
        for box in shelf:
            box.height += 1
        width, height = shelf[0]
        return (
            (width, height, 4.0 in shelf[2], 5.0 in shelf[2], len(shelf)),
            sum(side for box in shelf for side in box),
            max(shelf, key=lambda box: box.height).width,
            [n * box.width for n, box in enumerate(shelf)],
            [box.width for box in reversed(shelf)],
            [a + b for a, b in zip(shelf[0], shelf[1])],  # noqa: B905
            Array[f64](shelf[2]),
        )

    assert agree(work, Shelf(SHELF))[1] == 22


def test_generator_methods():
    def work(shelf):
        for box in shelf.wider_than(limit=2):
            box.width = 30
        return list(shelf.sides()), any(box.height == 9 for box in shelf.wider_than())

    assert agree(work, Shelf(SHELF)) == ([1, 2, 30, 4], False)


def test_a_class_with_only_getitem_is_stepped_through_by_index():
    def work(ring):
        return list(ring), 3 in ring, 4 in ring

    assert agree(work, Ring(3)) == ([0, 1, 4], True, False)


class Square(Rect):
    def __iter__(self):
        yield -1.0
        yield from super().__iter__()


class Countdown(PackedObject):
    left: i32

    def __iter__(self):
        return self

    def __next__(self):
        if self.left == 0:
            raise StopIteration
        self.left -= 1
        return self.left


def test_each_member_of_a_variant_has_its_own_generator():
    def work(shapes):
        return [side for shape in shapes for side in shape]

    compiled, shapes = packed.jit(work), Array[Rect | Square | Circle]([Square(1, 2), Rect(3, 4)])
    assert agree(compiled, shapes) == [-1, 1, 2, 3, 4]
    shapes.append(Circle(1))
    assert agree(compiled, shapes) is TypeError


def test_a_class_with_next_is_an_iterator():
    assert agree(lambda numbers: (next(numbers), list(numbers)), Countdown(4)) == (3, [2, 1, 0])


def test_a_generator_calls_itself():
    def work(shelf):
        return [one for one, _ in zip(shelf.for_ever(), range(3))]  # noqa: B905

    assert agree(work, Shelf(SHELF)) == [1, 1, 1]
    assert agree(lambda shelf: sum(shelf.for_ever()), Shelf(SHELF)) is RecursionError


def test_a_loop_over_a_tuple_of_several_types():
    def work(circle, box):
        total = 0.0
        for shape in circle, box:
            total += shape.radius if isinstance(shape, Circle) else shape.width
        return total

    assert agree(work, Circle(2), Rect(3, 4)) == 5


def describe(shape):
    match shape:
        case Circle(radius=0) | Rect(0, _):
            return -1.0
        case Circle(radius) if radius > 10:
            return 100.0
        case Circle(radius):
            return radius
        case Rect(width, height=height) as box:
            box.width += 1
            return width * height
        case None:
            return -2.0
    return -3.0


@both_families
def test_match_on_the_members_of_a_variant(family):
    def work(shapes):
        return [describe(shape) for shape in shapes]

    shapes = [Circle(0), Rect(0, 1), Circle(11), Circle(2), Rect(2, 3), None]
    assert agree(work, family[Circle | Rect | None](shapes)) == [-1, -1, 100, 2, 6, -2]


def test_match_leaves_out_the_cases_that_a_known_class_cannot_reach():
    assert agree(lambda a, b: (describe(a), describe(b)), Circle(2), Rect(2, 3)) == (2, 6)


def test_match_on_tuples_and_built_in_classes():
    def work(values, box):
        found = []
        for value in values:
            match value, box:
                case (int(n), Rect(width=1)) if n > 0:
                    found.append(1)
                case (float(), Rect()):
                    found.append(2)
                case _:
                    found.append(3)
        return found

    assert agree(work, Array[i32 | f64]([1, 2.5, -1]), Rect(1, 1)) == [1, 2, 3]


def test_too_many_sub_patterns_raise():
    def work(shape):
        match shape:
            case Circle(_, _):
                return 1

    with pytest.raises(TypeError, match=r"Circle\(\) accepts 1 positional"):
        packed.jit(work)(Circle(1))


class Aloof:
    def __add__(self, other):
        return NotImplemented

    __pow__ = __lt__ = __eq__ = __add__


@pytest.mark.parametrize(
    "function", [operator.add, operator.iadd, operator.pow, operator.ipow, operator.lt, operator.eq]
)
def test_an_operator_that_both_operands_decline_ends_as_in_python(function):
    def work():
        try:
            return function(Aloof(), 1.5)
        except TypeError as error:
            return str(error)

    agree(work)


class Immutable:
    def __iadd__(self, other):
        return NotImplemented


class Adding(Immutable):
    def __add__(self, other):
        return NotImplemented if other is None else 1 + other


@pytest.mark.parametrize("cls", [Immutable, Adding])
@pytest.mark.parametrize("other", [2, None, "text", object()])
def test_an_operator_that_is_declined_in_place_goes_on_as_in_python(cls, other):
    def work():
        total = cls()
        try:
            total += other
        except TypeError as error:
            return str(error)
        return total

    agree(work)


def test_the_name_of_an_attribute_must_be_a_string():
    def work():
        aloof = Aloof()
        setattr(aloof, "None", 1)
        return getattr(aloof, None)

    with pytest.raises(TypeError, match="must be string"):
        packed.jit(work)()


def test_a_reflected_method_is_found_and_bound_as_python_does():
    class Declining:
        def __add__(self, other):
            return NotImplemented

    class Static:
        __radd__ = staticmethod(lambda other: 5)

    assert agree(lambda: Declining() + Static()) == 5


def test_isinstance_believes_a_proxy_that_intercepts_every_attribute():
    class Proxy:
        def __getattribute__(self, name):
            return int

    assert agree(lambda: isinstance(Proxy(), int)) is True


def test_a_class_that_is_assigned_past_setattr_supplies_the_methods():
    class Before:
        __slots__ = ()

        def __len__(self):
            return 1

    class After:
        __slots__ = ()

        def __len__(self):
            return 2

    def work():
        it = Before()
        object.__setattr__(it, "__class__", After)
        return len(it)

    assert agree(work) == 2


def test_super_raises_as_python_does_once_its_instance_is_deleted():
    class Orphan:
        def directly(self):
            del self
            return super()

        def from_within(self):
            def forget():
                nonlocal self
                del self

            forget()
            return super()

    assert agree(lambda: Orphan().directly()) is RuntimeError
    assert agree(lambda: Orphan().from_within()) is RuntimeError


def test_a_subclass_of_classmethod_may_bind_in_its_own_way():
    class ClassProperty(classmethod):
        def __get__(self, instance, owner):
            return self.__func__(owner)

    class Shape:
        __slots__ = ()
        sides = ClassProperty(lambda cls: 3)

    assert agree(lambda: (Shape.sides, Shape().sides)) == (3, 3)


@pytest.mark.parametrize("other", [[1, 2], 5, None], ids=["list", "int", "None"])
@pytest.mark.parametrize("is_iterator", [True, False])
def test_iter_must_give_an_iterator_on_every_path(is_iterator, other):
    class Either:
        def __init__(self, is_iterator, other):
            self.is_iterator, self.other = is_iterator, other

        def __iter__(self):
            return iter(range(3)) if self.is_iterator else self.other

    def work(is_iterator, other):
        return [-each for each in Either(is_iterator, other)]

    assert agree(work, is_iterator, other) == ([0, -1, -2] if is_iterator else TypeError)


@pytest.mark.parametrize("take", [sum, list, max, lambda items: [-each for each in items]])
def test_a_loop_over_the_result_of_iter_calls_iter_again(take):
    class Restarting:
        def __init__(self):
            self.left = 0

        def __iter__(self):
            self.left += 2
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            self.left -= 1
            return self.left

    assert agree(lambda: take(iter(Restarting()))) == take([3, 2, 1, 0])


def test_isinstance_believes_a_proxy_among_the_subclasses_of_a_record():
    class Link(PackedObject):
        other: packed.Ref["Link"] | None = None

    class Real(Link):
        pass

    class Posing(Link):
        __class__ = property(lambda self: Real)

    work = packed.jit(lambda link: isinstance(link.other, Real))
    assert [work(Link(each())) for each in (Link, Real, Posing)] == [False, True, True]


def test_isinstance_does_not_ask_whether_classes_are_equal():
    class Lenient(type):
        def __eq__(cls, other):
            return isinstance(other, Lenient)

        def __hash__(cls):
            return 0

    first, second = Lenient("First", (), {}), Lenient("Second", (), {})
    assert agree(lambda: isinstance(first(), second)) is False


def test_a_class_need_not_be_hashable():
    class Comparing(type):
        def __eq__(cls, other):
            return cls is other

    class Odd(metaclass=Comparing):
        def one(self):
            return 1

    work = packed.jit(lambda it, many: it.one() + Odd().one() + sum(each.one() for each in many))
    assert work(Odd(), [Odd(), Odd()]) == 4
