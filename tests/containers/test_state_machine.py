"""Array and Pile against plain lists, with views held throughout: each is right or raises.

The model is a tree of ordinary objects. A handle pairs a view with the model object that it was
made for. It must raise once that object has left the tree, must work if no list above it has had
a removal or reorder, and otherwise may do either; but it never shows anything else.
"""

import copy
import pickle
import random
from dataclasses import dataclass
from datetime import date

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import packed
from packed import Array, AssignmentError, Pile, StaleViewError
from tests.safety.intricate import Circle, Item, Point, Rect, Ring

MAX_HANDLES = 14


class Node:
    def __init__(self, cls, **fields):
        self.cls, self.fields = cls, fields


class Choice:
    """A variant. A view of a member works whenever that member is held, so members persist."""

    def __init__(self, held):
        self.held = held
        self.members = {held.cls: held} if held else {}


class Nodes(list):
    def __init__(self, cls, nodes, fixed=False):
        super().__init__(nodes)
        self.cls, self.fixed, self.disturbances = cls, fixed, 0


def fresh(cls, rng):
    def some(element, most):
        return Nodes(element, [fresh(element, rng) for _ in range(rng.randint(0, most))])

    x, note = rng.randrange(100), rng.choice([None, f"note {rng.random()}"])
    if cls is Point:
        return Node(cls, x=x, y=rng.randrange(-(2**31), 2**31))
    if cls is Circle:
        return Node(cls, x=x)
    if cls is Rect:
        return Node(cls, x=x, corner=fresh(Point, rng))
    if cls is Ring:
        return Node(cls, x=x, note=note, points=some(Point, 4), label="é" * (x % 12))
    member = rng.choice([Circle, Rect, None])
    return Node(
        cls,
        x=x,
        bits=rng.randrange(128),
        origin=fresh(Point, rng),
        note=note,
        shape=Choice(member and fresh(member, rng)),
        pair=Nodes(Point, [fresh(Point, rng), fresh(Point, rng)], fixed=True),
        rings=some(Ring, 3),
        title=note and note[: x % 30],
        day=date.fromordinal(1 + x * 9999),
        state=rng.choice(["new", "old"]),
    )


def build(model):
    """The free-standing packed value for a model."""
    if isinstance(model, Choice):
        return build(model.held)
    if isinstance(model, Node):
        return model.cls(**{name: build(value) for name, value in model.fields.items()})
    return [build(node) for node in model] if isinstance(model, list) else model


def assert_shows(real, model):
    if isinstance(model, Choice):
        assert_shows(real, model.held)
    elif isinstance(model, Node):
        assert type(real) is model.cls
        for name, value in model.fields.items():
            assert_shows(getattr(real, name), value)
    elif isinstance(model, list):
        assert len(real) == len(model)
        for element, node in zip(real, model, strict=True):
            assert_shows(element, node)
    else:
        assert real == model


def overwrite(old, new):
    """What copying into storage does: nested parts stay where they are, list elements do not."""
    if isinstance(old, Node):
        old.fields = {name: overwrite(old.fields[name], new.fields[name]) for name in old.fields}
    elif isinstance(old, Choice):
        held = new.held
        old.held = held and overwrite(old.members.setdefault(held.cls, held), held)
    elif isinstance(old, Nodes) and old.fixed:
        old[:] = map(overwrite, old, new)
    elif isinstance(old, Nodes):
        old[:] = new
        old.disturbances += 1
    else:
        return new
    return old


def parts(model):
    if isinstance(model, Choice):
        return parts(model.held)
    if isinstance(model, Node):
        return [model, *(part for value in model.fields.values() for part in parts(value))]
    if isinstance(model, list):
        return [model, *(part for node in model for part in parts(node))]
    return []


@dataclass
class Handle:
    real: object
    model: object  # a Node, Nodes, or for a slice a plain list of nodes
    above: list  # each list that leads to it, and its disturbances at the time

    def element(self, index):
        is_slice = not isinstance(self.model, Nodes)
        own = [] if is_slice else [(self.model, self.model.disturbances)]
        return Handle(self.real[index], self.model[index], self.above + own)

    def touch(self):
        return self.real.x if isinstance(self.model, Node) else len(self.real)

    def works(self):
        try:
            self.touch()
        except StaleViewError:
            return False
        return True


def new_values(model, rng):
    return [fresh(model.cls, rng) for _ in range(rng.randint(0, 4))]


# Each changes a container and its model alike, and says whether it may make views stale.
def append(real, model, rng):
    model.append(fresh(model.cls, rng))
    real.append(build(model[-1]))


def emplace(real, model, rng):
    model.append(fresh(model.cls, rng))
    assert_shows(real.emplace(*map(build, model[-1].fields.values())), model[-1])


def extend(real, model, rng):
    added = new_values(model, rng)
    real.extend(iter(build(added)))
    model += added


def extend_from_itself(real, model, rng):
    cut = rng.choice([slice(None, 3), slice(None, None, -3), slice(0, 1)])
    real.extend(real[cut])
    model += copy.deepcopy(model[cut])


def append_own_element(real, model, rng):
    if model:
        real.shrink_to_fit()
        real.append(real[0])
        model.append(copy.deepcopy(model[0]))


def move_storage(real, model, rng):
    rng.choice([real.shrink_to_fit, real.compact, lambda: real.reserve(rng.randrange(2000))])()


def fail_to_extend(real, model, rng):
    with pytest.raises(OverflowError):
        real.extend([*build(new_values(model, rng)), (2**40,)])


def store(real, model, rng):
    if model:
        target, source = rng.randrange(len(model)), rng.randrange(len(model))
        real.store(target, real[source])
        overwrite(model[target], copy.deepcopy(model[source]))


def assign(real, model, rng):
    if len(model) > 1:
        with pytest.raises(AssignmentError):
            real[0], real[1] = real[1], real[0]


def copy_out(real, model, rng):
    indices = [rng.randrange(-len(model), len(model)) for _ in model]
    assert_shows(real.take(indices), [model[i] for i in indices])
    assert_shows(real.filter(lambda r: r.x % 2), [n for n in model if n.fields["x"] % 2])
    assert_shows(Pile[model.cls](real), model)
    assert_shows(pickle.loads(pickle.dumps(real)), model)
    assert real.copy() == real == build(model)


def store_column(real, model, rng):
    for node in model:
        node.fields["x"] = rng.randrange(100)
    real["x"] = [node.fields["x"] for node in model]
    assert real["x"].tolist() == [node.fields["x"] for node in model]


def insert(real, model, rng):
    index, node = rng.randint(-9, 9), fresh(model.cls, rng)
    real.insert(index, build(node))
    model.insert(index, node)
    return True


def pop(real, model, rng):
    index = rng.randint(-len(model) - 1, len(model))
    if -len(model) <= index < len(model):
        assert_shows(real.pop(index), model.pop(index))
        return True
    with pytest.raises(IndexError):
        real.pop(index)


def delete(real, model, rng):
    cut = slice(rng.randint(-6, 6), rng.choice([None, 2, -1]), rng.choice([1, 2, -1, -3]))
    del real[cut], model[cut]
    return True


def swap_remove(real, model, rng):
    if model:
        index = rng.randrange(len(model))
        real.swap_remove(index)
        model[index] = model[-1]
        model.pop()
    return True


def swap(real, model, rng):
    if model:
        first, second = rng.randrange(len(model)), rng.randrange(len(model))
        real.swap(first, second)
        model[first], model[second] = model[second], model[first]
    return True


def reverse(real, model, rng):
    real.reverse()
    model.reverse()
    return True


def sort(real, model, rng):
    backwards = rng.random() < 0.5
    real.sort(**rng.choice([{"by": "x"}, {"key": lambda record: record.x}]), reverse=backwards)
    model.sort(key=lambda node: node.fields["x"], reverse=backwards)
    return True


def keep(real, model, rng):
    mask = [rng.random() < 0.7 for _ in model]
    real.keep(mask)
    model[:] = [node for node, kept in zip(model, mask, strict=True) if kept]
    return True


def cut_short(real, model, rng):
    length = rng.randint(0, len(model))
    real.resize(length) if length else real.clear()
    del model[length:]
    return True


def copy_from(real, model, rng):
    values = new_values(model, rng)
    real.copy_from(build(values))
    model[:] = [*map(overwrite, model, values), *values[len(model) :]]
    return True


SPARING = [append, emplace, extend, extend_from_itself, append_own_element, move_storage]
SPARING += [fail_to_extend, store, assign, copy_out, store_column]
DISTURBING = [insert, pop, delete, swap_remove, swap, reverse, sort, keep, cut_short, copy_from]
seeds = st.integers(0, 2**32).map(random.Random)


class Machine(RuleBasedStateMachine):
    def __init__(self, family):
        super().__init__()
        rng = random.Random(0)
        model = Nodes(Item, [fresh(Item, rng) for _ in range(4)])
        self.root = Handle(family[Item](build(model)), model, [])
        self.handles = []

    def working(self, kind):
        return [h for h in (self.root, *self.handles) if isinstance(h.model, kind) and h.works()]

    @rule(rng=seeds)
    def hold_views(self, rng):
        """Walks down from some handle, and keeps a view at each step."""
        handle = rng.choice([self.root, *self.working(Node | list)])
        while handle := self.step(handle, rng):
            self.handles.append(handle)
        while len(self.handles) > MAX_HANDLES:
            self.handles.pop(rng.randrange(len(self.handles)))

    def step(self, handle, rng):
        if isinstance(handle.model, list):
            if not handle.model:
                return None
            cut = slice(rng.randrange(len(handle.model)), None, rng.choice([1, 2, -1]))
            return handle.element(cut if rng.random() < 0.2 else cut.start)
        children = {name: parts(value)[:1] for name, value in handle.model.fields.items()}
        names = [name for name, found in children.items() if found]
        name = rng.choice(names + [n for n in names if n in ("rings", "points")] * 3 or [None])
        return name and Handle(getattr(handle.real, name), children[name][0], handle.above)

    def change(self, operation, rng):
        handle = rng.choice([h for h in self.working(Nodes) if not h.model.fixed])
        if len(handle.model) < 12 or operation in DISTURBING:
            handle.model.disturbances += bool(operation(handle.real, handle.model, rng))

    @rule(operation=st.sampled_from(SPARING), rng=seeds)
    def spare_views(self, operation, rng):
        self.change(operation, rng)

    @rule(operation=st.sampled_from(DISTURBING), rng=seeds)
    def disturb_views(self, operation, rng):
        self.change(operation, rng)

    @rule(rng=seeds)
    def write_through_views(self, rng):
        for handle in self.handles:
            if not isinstance(handle.model, Node):
                continue
            value = fresh(handle.model.cls, rng)
            if not handle.works():
                with pytest.raises(StaleViewError):
                    handle.real.x = 1
                with pytest.raises(StaleViewError):
                    handle.real.copy_from(build(value))
            elif rng.random() < 0.7:
                handle.real.x = handle.model.fields["x"] = value.fields["x"]
            elif rng.random() < 0.5:
                handle.real.copy_from(build(value))
                overwrite(handle.model, value)
            else:
                name, part = rng.choice(list(value.fields.items()))
                packed.store(handle.real, name, build(part))
                handle.model.fields[name] = overwrite(handle.model.fields[name], part)

    @invariant()
    def every_view_is_right_or_raises(self):
        assert_shows(self.root.real, self.root.model)
        present = {id(part) for part in parts(self.root.model)}
        for handle in self.handles:
            named = handle.model if type(handle.model) is list else [handle.model]
            is_present = all(id(part) in present for part in named)
            if handle.works():
                assert is_present
                assert_shows(handle.real, handle.model)
            else:
                assert not is_present or any(m.disturbances != then for m, then in handle.above)


@pytest.mark.parametrize("family", [Array, Pile])
def test_containers_behave_as_lists(family, machine_runs):
    chosen = settings(max_examples=machine_runs, stateful_step_count=40)
    run_state_machine_as_test(lambda: Machine(family), settings=chosen)
