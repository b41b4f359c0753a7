"""Ways in which a container could give another answer than a list, and does not."""

import io
import os
import pickle
import random
import struct
from typing import Annotated

import numpy as np
import pytest

import packed
from packed import Array, Length, PackedObject, Pile, StaleViewError, i32, u8, u64

both_families = pytest.mark.parametrize("family", [Array, Pile])


class Row(PackedObject):
    a: u8
    b: Annotated[str, Length(2)]
    wide: u64


class Pair(PackedObject):
    x: i32
    y: i32


class Labelled(PackedObject):
    label: str
    number: i32


class Hand(PackedObject):
    cards: Annotated[Array[i32], Length(3)]


@both_families
@pytest.mark.parametrize("directions", [[False, True], (True, False), np.array([True, True])])
def test_each_key_has_its_own_direction(family, directions):
    dice = random.Random(1)
    rows = [Row(dice.randrange(3), dice.choice("pqr"), i) for i in range(40)]
    items = family[Row](rows)
    rows.sort(key=lambda row: row.b, reverse=bool(directions[1]))
    rows.sort(key=lambda row: row.a, reverse=bool(directions[0]))
    assert items.argsort(["a", "b"], reverse=directions).tolist() == [row.wide for row in rows]
    items.sort(by=["a", "b"], reverse=directions)
    assert items == rows


def test_directions_that_do_not_fit_are_refused():
    items = Array[Row].zeros(2)
    for by in ["a", "b"], None:
        with pytest.raises(ValueError, match="3 directions"):
            items.sort(by, reverse=[True, False, True])
    for words in "desc", ["asc", "desc"]:
        with pytest.raises(TypeError, match="takes a bool"):
            items.sort(["a", "b"], reverse=words)


@both_families
@pytest.mark.parametrize(
    ("statement", "wraps"),
    [
        ('rows["a"] += 5', False),
        ('rows["a"] += 6', True),
        ('rows["a"] += np.array([200, 1], "u1")', False),
        ('rows["a"] -= 3', True),
        ('rows["a"] *= 2', True),
        ('rows["a"] **= 1', False),
        ('rows["a"] **= 2', True),
        ('rows["a"] <<= 1', True),
        ('rows["a"] //= 2', False),
        ('rows["a"] -= 2', False),
        ('rows[:1]["a"] <<= 6', False),
        ('rows[:1]["a"] <<= 7', True),
        ('rows[:1]["a"] *= 127', False),
        ('rows["wide"] += 1', False),
        ('rows["wide"] += 2', True),
        ('rows[:1]["wide"] -= 1', True),
    ],
)
def test_a_column_updated_in_place_raises_if_it_would_wrap(family, statement, wraps):
    rows = family[Row]([(2, "", 0), (250, "", 2**64 - 2)])
    twin = np.array(rows)
    if wraps:
        with pytest.raises(OverflowError, match=r"Row\.(a|wide)"):
            exec(statement, {"rows": rows, "np": np})
    else:
        exec(statement, {"rows": twin, "np": np})
        exec(statement, {"rows": rows, "np": np})
    assert np.array(rows).tolist() == twin.tolist()
    rows.append(Row())  # nothing is still exported


@pytest.mark.parametrize("method", ["sort", "argsort", "filter"])
def test_a_fixed_array_that_is_reordered_while_it_is_read_raises(method):
    cards = Hand([3, 1, 2]).cards

    def meddle(card):
        cards.swap(0, 2)
        return card

    with pytest.raises(StaleViewError, match="changed while"):
        cards.filter(meddle) if method == "filter" else getattr(cards, method)(key=meddle)


def test_a_fixed_array_that_is_reordered_in_a_loop_acts_as_a_list():
    def seen(cards):
        return [(card, cards.reverse()) for card in cards]

    assert seen(Hand([3, 1, 2]).cards) == seen([3, 1, 2])


def test_a_pile_that_is_reordered_between_its_columns_is_not_pickled():
    pairs = Pile[Pair].from_columns({"x": np.arange(50_000), "y": np.arange(50_000)})

    class Meddler(io.BytesIO):
        def write(self, data):
            pairs.reverse()
            return super().write(data)

    with pytest.raises(StaleViewError, match="being pickled"):
        pickle.dump(pairs, Meddler(), protocol=5)


@both_families
def test_a_reorder_cannot_part_pickled_numbers_from_their_references(family):
    class Meddler(io.BytesIO):
        def write(self, data):
            rows.reverse()
            return super().write(data)

    def is_whole(twin):
        return [row.label for row in twin] == [str(row.number) for row in twin]

    rows, buffers = family[Labelled]((str(n), n) for n in range(50_000)), []
    data = pickle.dumps(rows, 5, buffer_callback=buffers.append)
    rows.reverse()
    assert is_whole(pickle.loads(data, buffers=buffers))
    pickle.dump(rows, file := Meddler(), protocol=5)
    assert is_whole(pickle.loads(file.getvalue()))


def acl_for_one_user():
    """user::rw-, user:1234:rw-, group::---, mask::rw-, other::---"""
    anyone = 2**32 - 1
    entries = [(1, 6, anyone), (2, 6, 1234), (4, 0, anyone), (16, 6, anyone), (32, 0, anyone)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


@pytest.mark.parametrize("acl", ["access", "default"])
def test_saving_over_a_file_keeps_who_may_use_it(tmp_path, acl):
    pytest.importorskip("pyarrow")
    path = tmp_path / "pairs.arrow"
    path.touch(0o640)
    try:
        holder = path if acl == "access" else tmp_path
        os.setxattr(holder, f"system.posix_acl_{acl}", acl_for_one_user())
    except (AttributeError, OSError):
        pytest.skip("this file system has no ACLs")

    def access():
        return path.stat().st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}

    before = access()
    packed.save(path, Pile[Pair].zeros(1))
    assert access() == before


def test_the_manuals_spellings_for_other_libraries():
    class Flags(PackedObject):
        a: bool
        b: bool

    flags = [Flags(True, False), Flags(False, True)]
    rows = np.array(Array[Flags](flags))
    assert rows.tolist() == [(True, False), (False, True)]
    rows[0] = packed.astuple(flags[1])
    assert rows[0].tolist() == (False, True)
    pile = Pile[Flags](flags)
    assert sorted(map(packed.astuple, pile.take(random.sample(range(len(pile)), 2)))) == [
        (False, True),
        (True, False),
    ]
