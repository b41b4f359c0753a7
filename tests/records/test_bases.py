"""What a class takes from its bases and mixins, where nothing tells it of a change."""

import gc
import sysconfig
import weakref

import pytest

import packed
from packed import Array, PackedObject, Pile, i32
from packed._records import metaclass


class Root(PackedObject):
    a: i32 = 1


class Base(Root):
    b: i32 = 2


def test_super_can_skip_a_generated_constructor():
    class Local(Base):
        c: i32 = 3

    class Own(Local):
        def __init__(self, skipped, **given):
            self.a = self.b = self.c = 7
            super(skipped, self).__init__(**given)

    reached = [packed.astuple(Own(skipped)) for skipped in (Own, Local, Base, Root)]
    assert reached == [(1, 2, 3), (1, 2, 7), (1, 7, 7), (7, 7, 7)]
    assert packed.astuple(Own(Base, a=5)) == (5, 7, 7)


def test_a_generated_constructor_hides_no_written_one():
    class Written(Root):
        def __init__(self):
            super().__init__(a=8)

    class Both(Base, Written):
        pass

    class Late(Root):
        pass

    class Longer(Late):
        b: i32 = 2

    assert (Both().a, Longer().a) == (8, 1)
    Late.__init__ = lambda self: Root.__init__(self, 9)
    assert (Longer().a, Longer.__init__) == (9, Late.__init__)
    del Late.__init__
    assert packed.astuple(Longer(4, 5)) == (4, 5)


def test_a_mixin_s_constructor_keeps_what_it_sets():
    class Mixin:
        def __init__(self):
            self.c = 7
            super().__init__()

    class Mixed(Mixin, Base):
        c: i32 = 3

    assert packed.astuple(Mixed()) == (1, 2, 7)


@pytest.mark.compiled
def test_compiled_code_skips_it_too():
    pytest.importorskip("llvmlite")

    class Own(Base):
        def __init__(self):
            self.a = self.b = 7
            super(Base, self).__init__()

    def make():
        own = Own()
        return own.a, own.b

    assert packed.jit(make)() == make() == (1, 7)


def direct(self):
    super(Base, self).__init__()


def through_a_helper(self):
    direct(self)


def through_a_variable(self):
    parent = super(type(self).__mro__[1], self)
    parent.__init__()


@pytest.mark.parametrize("method", [through_a_helper, through_a_variable])
def test_it_can_be_skipped_from_anywhere(method):
    class Own(Base):
        reset = method

    for record in (Own(7, 7), Array[Own]([(7, 7)])[0]):
        record.reset()
        assert (record.a, record.b) == (1, 7)


def test_other_uses_of_super():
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


def test_a_hash_by_address_given_to_a_mixin_later_makes_no_key_of_a_view():
    class Mixin:
        pass

    class Body(Mixin, PackedObject):
        x: i32

    Mixin.__hash__ = object.__hash__
    with pytest.raises(TypeError, match="unhashable"):
        hash(Array[Body].zeros(1)[0])


@pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="needs the GIL")
@pytest.mark.parametrize("keep", [None, lambda cls: cls.ORIGIN, lambda cls: cls.ALL, vars])
def test_a_class_that_keeps_its_own_records_is_freed_with_the_last_of_them(keep):
    class Vec(PackedObject):
        x: i32

    Vec.ORIGIN = Vec.ZERO = Vec()
    Vec.ALL = (Vec.ORIGIN, [Vec(1)], {"two": Vec(2)})
    alive, kept = weakref.ref(Vec), keep and keep(Vec)
    del Vec
    gc.collect()
    assert keep is None or alive().ALL[2]["two"].x == 2
    del kept
    gc.collect()
    assert alive() is None


def test_only_a_special_attribute_makes_a_class_fit_its_slots_again(monkeypatch):
    class Counted(PackedObject):
        a: i32
        count = 0

    class Derived(Counted):
        pass

    tuned = []
    monkeypatch.setattr(metaclass, "tune", tuned.append)
    Counted.count += 1
    assert Derived().count == 1
    del Counted.count
    assert not hasattr(Derived(), "count") and tuned == []
    Counted.__post_init__ = print
    del Counted.__post_init__
    assert tuned == [Counted, Counted]
