"""The join of types is an upper bound, keeps its order, and cannot grow for ever."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from packed._compiler.infer.builder import Unreachable
from packed._compiler.infer.ty import (
    ANY,
    BOOL,
    FLOAT,
    I64,
    MOST_MEMBERS,
    NONE,
    UNBOUND,
    UNEXPECTED,
    WIDE,
    Bool,
    Float,
    Int,
    Known,
    Object,
    Tuple,
    Union,
    join,
    join_all,
)

NUMBERS = (-(2**63), -1, 0, 7, 2**63 - 1, 2**64 - 1)
ends = st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=2)
leaves = ends.map(lambda pair: Int(*sorted(pair))) | st.sampled_from(
    [NONE, FLOAT, BOOL, Bool(True), Bool(False), Known("a"), Known("b"), Known(len), Object(str)]
)
types = st.recursive(
    leaves | st.sampled_from([ANY, UNEXPECTED]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda parts: Tuple(tuple(parts)))
        | st.builds(join, inner, inner)
    ),
    max_leaves=6,
)


def includes(wide, narrow):
    """Whether each value of `narrow` is one of `wide`, worked out without `join`."""
    if isinstance(narrow, Union):
        return all(includes(wide, member) for member in narrow.parts)
    match wide, narrow:
        case Union(members), _:
            return any(includes(member, narrow) for member in members)
        case Int(), Int():
            return wide.low <= narrow.low and narrow.high <= wide.high
        case Tuple(outer), Tuple(inner):
            return len(outer) == len(inner) and all(map(includes, outer, inner))
        case Bool(None), Bool():
            return True
        case Object(cls), Known(value) if type(value) is cls:
            return True
    return wide == narrow or (wide == ANY and narrow != UNBOUND)


@given(types, types)
def test_a_join_includes_both_whichever_comes_first(first, second):
    joined, swapped = join(first, second), join(second, first)
    assert includes(joined, first) and includes(joined, second)
    assert includes(joined, swapped) and includes(swapped, joined)


@given(types, types)
def test_joining_what_is_included_changes_nothing_not_even_the_order(first, second):
    joined = join(first, second)
    assert join(joined, first) == join(joined, second) == join(joined, joined) == joined


@given(types, types)
def test_a_union_is_flat_with_one_member_of_each_family(first, second):
    members = join(first, second).members
    assert len({member.family for member in members}) == len(members)
    assert not any(isinstance(member, Union) for member in members)


@given(types)
def test_widening_loses_no_value_and_is_done_in_one_step(narrow):
    assert includes(narrow.widened(), narrow)
    assert narrow.widened().widened() == narrow.widened()


def test_members_stay_in_the_order_in_which_they_came():
    assert str(join_all([NONE, FLOAT, Int(0, 1), NONE, Int(5, 5)])) == "None | float | int"
    assert str(join(join(FLOAT, NONE), join(I64, FLOAT))) == "float | None | int"


def test_types_of_one_family_merge():
    assert join(Int(0, 3), Int(-2, 1)) == Int(-2, 3)
    assert join(Bool(True), Bool(False)) == BOOL
    assert join(Float(1), Float(2)) == Float(2)
    assert join(Known("a"), Known("b")) == Object(str)
    assert str(join(Tuple((I64, NONE)), Tuple((I64, FLOAT)))) == "tuple[int, None | float]"


def test_known_objects_are_told_apart_by_identity():
    assert len(join(Known([]), Known([])).members) == 2


def test_the_top_takes_in_all_but_being_unbound():
    assert join(join(I64, UNEXPECTED), ANY) == ANY
    assert join(join(I64, UNBOUND), ANY).members == (UNBOUND, ANY)
    assert join(I64, UNEXPECTED).members == (I64, UNEXPECTED)


def test_a_union_with_too_many_members_becomes_the_top():
    full = join_all(Known(object()) for _ in range(MOST_MEMBERS))
    assert len(full.members) == MOST_MEMBERS
    assert join(full, NONE) == ANY


@pytest.mark.parametrize(
    ("start", "step", "end"),
    [
        (Int(0, 0), lambda t: Int(t.low, min(t.high + 1, I64.high)), I64),
        (Int(0, 0), lambda t: Int(t.low, min(t.high + 1, WIDE.high)), WIDE),
        (NONE, lambda t: Tuple((t, t)), ANY),
        (NONE, lambda t: Tuple((t,)), ANY),
        (NONE, lambda t: Known(object()), ANY),
    ],
    ids=["signed", "unsigned", "tree", "chain", "objects"],
)
def test_a_type_that_grows_in_a_loop_comes_to_an_end(start, step, end):
    held = start
    for _ in range(120):
        if (joined := join(held, step(held))) == held:
            break
        held = joined.widened()
    assert held == end


def test_nothing_joined_is_code_that_cannot_be_reached():
    with pytest.raises(Unreachable):
        join_all([])
