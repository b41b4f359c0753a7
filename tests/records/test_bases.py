"""What a class takes from its bases and mixins, where nothing tells it of a change."""

import types
import warnings

import pytest

from packed import Array, PackedObject, PackedWarning, Pile, i32


class Root(PackedObject):
    a: i32 = 1


class Base(Root):
    b: i32 = 2


def test_skipping_a_generated_constructor_warns():
    class Local(Base):
        c: i32 = 3

    with pytest.warns(PackedWarning, match=r"One\.__init__ calls super\(Base.*fields of Base"):

        class One(Base):
            def __init__(self):
                super(Base, self).__init__()

    with pytest.warns(PackedWarning, match="fields of Local"):

        class Two(Local):
            def reset(self):
                super(Local, self).__init__(a=5)

            def __init__(self):
                self.reset()


def direct(self):
    super(Base, self).__init__()


def through_a_helper(self):
    direct(self)


def through_a_variable(self):
    parent = super(Base, self)
    parent.__init__()


def nested(self):
    (lambda: super(Base, self).__init__())()


def decorated(function):
    return lambda self: function(self)


helpers = types.ModuleType("helpers")
helpers.Base = Base
imported = helpers.start = types.FunctionType(direct.__code__, vars(helpers))


def through_an_import(self):
    imported(self)


def through_a_module(self):
    helpers.start(self)


@pytest.mark.parametrize(
    "method",
    [
        *(through_a_helper, through_a_variable, through_an_import, through_a_module),
        *(nested, decorated(direct), property(direct)),
    ],
)
def test_skipping_it_indirectly_warns(method):
    with pytest.warns(PackedWarning, match=r"Own\.reset calls super\(Base"):

        class Own(Base):
            reset = method

    class Mixin:
        reset = method

    with pytest.warns(PackedWarning, match=r"Mixed\.reset calls super\(Base"):

        class Mixed(Mixin, Base):
            pass

    with pytest.warns(PackedWarning, match=r"Own\.late calls super\(Base"):
        Own.late = method


def test_other_uses_of_super_do_not():
    with warnings.catch_warnings(action="error"):

        class Written(Base):
            c: i32 = 3

            def __init__(self):
                super(Written, self).__init__()  # noqa: UP008
                self.c = 4

        class Skipping(Written):
            def __init__(self):
                self.c = 5
                super(Written, self).__init__()
                super(Base, self).__repr__()

        class Named(Base):
            def __init__(self):
                self.b = 9
                Root.__init__(self)

    assert (Skipping().b, Skipping().c, Named().a, Named().b) == (2, 5, 1, 9)


@pytest.mark.parametrize("kind", [Array, Pile])
def test_an_equality_given_to_a_mixin_later_is_used(kind):
    class Mixin:
        __slots__ = ()

    class Inner(Mixin, PackedObject):
        x: i32

    class Middle(PackedObject):
        inner: Inner | None

    class Outer(PackedObject):
        middles: Array[Middle]

    one, other = (Outer([Middle(Inner(x))]) for x in (1, 2))

    def answers():
        rows = kind[Outer]([one])
        return {one == other, rows == kind[Outer]([other]), other in rows, rows.count(other) == 1}

    assert answers() == {False}
    Mixin.__eq__ = lambda self, other: True
    assert answers() == {True}
    del Mixin.__eq__
    assert answers() == {False}


def test_a_base_constructor_keeps_the_fields_that_a_subclass_adds():
    class Longer(Base):
        c: i32 = 3
        d: i32 = 4

        def __init__(self, *given):
            self.b = self.c = self.d = 9
            super().__init__(*given)

    assert [(r.a, r.b, r.c, r.d) for r in (Longer(), Longer(5), Longer(5, 6, 7))] == [
        (1, 2, 9, 9),
        (5, 2, 9, 9),
        (5, 6, 7, 9),
    ]


@pytest.mark.parametrize("kind", [Array, Pile])
def test_identity_given_to_a_mixin_later_is_used(kind):
    class Mixin:
        pass

    class Body(Mixin, PackedObject):
        x: i32

    bodies = kind[Body]([(1,), (1,)])
    assert bodies[0] == bodies[1]
    Mixin.__eq__ = object.__eq__
    assert bodies[0] == bodies[0] != bodies[1]
    assert (bodies.index(bodies[1]), bodies.count(bodies[1])) == (1, 1)
    del Mixin.__eq__
    assert bodies[0] == bodies[1]
