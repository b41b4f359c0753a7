"""Containers of dataclasses and annotated classes that know nothing of the library."""

import abc
import copy
import dataclasses
import functools
import pickle
from dataclasses import dataclass, field

import pytest

from packed import Array, AssignmentError, LayoutError, Pile


@pytest.fixture(params=[Array, Pile])
def family(request):
    return request.param


@dataclass(slots=True)
class Position:
    x: float = 0.0
    y: float = 0.0


@dataclass(frozen=True)
class Tint:
    level: int = 0


@dataclass
class Particle:
    position: Position
    tint: Tint = Tint()
    mass: float | None = 1.0
    tags: list[str] = field(default_factory=list)
    target: Position | None = None
    parent: "Particle" = None

    @property
    def height(self):
        return self.position.y

    @functools.cached_property
    def doubled(self):
        return self.height * 2

    def rise(self, by):
        self.position.y += by


def test_views_count_compare_and_print_as_the_class(family):
    real = Particle(Position(1.0, 2.0))
    particles = family[Particle]([real, (Position(),)])
    view = particles[0]
    assert isinstance(view, Particle)
    assert isinstance(view.position, Position)
    assert view == real
    assert real == view != particles[1]
    assert repr(view) == repr(real)
    assert dataclasses.asdict(view) == dataclasses.asdict(real)
    view.rise(3)
    assert (view.height, real.height) == (5, 2)
    with pytest.raises(TypeError, match=r"Particle\.doubled is a cached_property"):
        _ = view.doubled
    assert list(particles["position.y"]) == [5, 0]
    for target in (view, view.position):
        with pytest.raises(AttributeError):
            target.undeclared = 1


def test_copies_are_real_instances(family):
    particles = family[Particle]([Particle(Position(1.0, 2.0))] * 2)
    view = particles[0]
    for made in (
        particles.load(0),
        particles.load(0, into=Particle(Position())),
        copy.copy(view),
        copy.deepcopy(view),
        pickle.loads(pickle.dumps(view)),
        particles.pop(),
    ):
        assert (type(made), type(made.position)) == (Particle, Position)
        assert made == view
    assert type(dataclasses.replace(view, mass=None)) is Particle


def test_children_follow_the_assignment_rules(family):
    target, parent = Position(), Particle(Position())
    view = family[Particle]([Particle(Position(), target=target, parent=parent)])[0]
    assert view.target is target
    assert view.parent is parent
    with pytest.raises(AssignmentError, match="copy_from"):
        view.position = Position(1, 1)
    view.position.copy_from(Position(1, 1))
    view.tint = Tint(3)
    assert (view.position, type(view.tint), view.tint.level) == (Position(1, 1), Tint, 3)


def test_members_of_a_variant_follow_the_assignment_rules(family):
    items = family[Position | Tint | None]([None])
    items[0] = Tint(1)
    with pytest.raises(AssignmentError, match="store"):
        items[0] = Position(1, 2)
    assert items[0] == Tint(1)
    items.store(0, Position(1, 2))
    assert items[0] == Position(1, 2)


def test_nothing_is_dropped_silently(family):
    class Heavier(Particle):
        pass

    particles, extra = family[Particle](), Particle(Position())
    assert extra.doubled == 0
    particles.append(extra)
    extra.charge = 1
    with pytest.raises(TypeError, match="'charge'"):
        particles.append(extra)
    with pytest.raises(TypeError, match="exactly Particle"):
        particles.append(Heavier(Position()))
    assert len(particles) == 1


def test_an_annotated_class_with_a_cursor(family):
    subclasses = []

    class Base(abc.ABC):
        def __init_subclass__(cls):
            subclasses.append(cls)

        @abc.abstractmethod
        def spend(self): ...

    class Wallet(Base):
        coins: int

        def __init__(self, coins):
            self.coins = coins

        def spend(self):
            self.coins -= 1

    wallets = family[Wallet]([Wallet(5), (7,)])
    cursor = wallets.cursor()
    wallets.seek(cursor, 1)
    cursor.spend()
    assert isinstance(cursor, Base)
    assert (wallets.index(cursor), wallets[1].coins) == (1, 6)
    assert subclasses == [Wallet]
    assert not hasattr(Wallet, "coins")


def test_classes_with_state_of_their_own_are_refused(family):
    class Pair(list):
        x: int

    with pytest.raises(LayoutError, match="derives from list"):
        family[Pair]


def test_the_class_of_a_view_has_no_subclasses(family):
    view = family[Position].zeros(1)[0]
    with pytest.raises(LayoutError, match="class of a view"):

        class Derived(type(view)):
            pass
