"""Text and bytes of every kind, compiled."""

import functools
import itertools
from typing import Annotated

import pytest

import packed
from compiling import agree, both_families, outcome
from logical_samples import LONG, Blob, CString
from packed import Array, Encoding, Inline, Length, PackedObject, Pile, Ref, i32, text
from tests.jit.native import agree_natively
from tests.safety.intricate import leaked_by

pytestmark = pytest.mark.compiled

WORDS = ["", "a", "ab", "a\0", "b ", "é", "aé€😀", "15 bytes inside", LONG, LONG + "é"]
KINDS = {
    "growable": text,
    "wide": Annotated[str, Inline(255)],
    "fixed": Annotated[str, Length(16)],
    "padded latin": Annotated[str, Length(6), Encoding("latin-1", pad=" ")],
    "C string": CString,
}


class Named(PackedObject):
    name: text
    alias: text | None = None
    size: i32 = 0
    note: text = LONG

    def title(self):
        return self.name


class Key(PackedObject, frozen=True):
    name: text
    size: i32


def held(annotation):
    return Array[annotation](w for w in WORDS if outcome(Array[annotation], [w]) == [w])


@pytest.mark.parametrize("annotation", KINDS.values(), ids=KINDS)
def test_operations_are_pythons(annotation):
    def facts(words, others, i, j, string):
        a, b = words[i], others[j]
        return (
            (len(a), bool(a), str(a), a, hash(a) == hash(str(a))),
            (a == b, a < b, a == words[0], a in b, b in a, a.startswith(b), b.endswith(a)),
            (a == string, string >= a, string in a, a in string, a.endswith((string, "é"))),
            (a == "ab", a != "é", a > "a", "b" in a, a in ("a", "x"), a == LONG, a == 1),
        )

    words, others, compiled = held(annotation), held(text), packed.jit(facts)
    for i, j in itertools.product(range(len(words)), range(len(others))):
        for string in (WORDS[j], "\ud800"):
            assert compiled(words, others, i, j, string) == facts(words, others, i, j, string)


@pytest.mark.parametrize("annotation", KINDS.values(), ids=KINDS)
def test_assignment_is_checked(annotation):
    @packed.jit
    def assign(words, others, j, string, way):
        if way == 0:
            words[0] = others[j]
        elif way == 1:
            words[0] = string
        elif way == 2:
            words.append(words[1])
        else:
            words[1] = "é"

    for j, way in itertools.product(range(len(WORDS)), range(4)):
        agree(assign, held(annotation), held(text), j, WORDS[j], way)
    assert agree(assign, held(annotation), held(text), 0, "\ud800", 1) is ValueError


def test_bytes():
    def use(blobs, fixed, given):
        blobs.append(given)
        blobs[0] = fixed[0]
        a = blobs[1]
        return len(a), a == given, a < blobs[2], given in a, a.startswith(fixed[0]), a, hash(a)

    compiled = packed.jit(use)
    for given in (b"", b"\xff\0", b"\xff\0" * 20):
        agree(
            compiled,
            Array[Blob]([b"x" * 40, b"\xff\0" * 20]),
            Array[Annotated[bytes, Length(2)]]([b"\xff\0"]),
            given,
        )


def test_invalid_bytes_raise_and_a_c_string_ignores_what_follows():
    words = Array[CString].from_buffer(b"lo\0\xff31f6\xc3\0\0\0\0\0\0\0")
    read = packed.jit(lambda words, i: (len(words[i]), words[i] == "lo"))
    assert agree(read, words, 0) == (2, True)
    assert agree(read, words, 1) is ValueError


def rename(rows):
    """Each value outlives the block that it was read from."""
    first, seen = rows[0].title(), []
    for row in rows:
        seen.append(row.name)
        row.name, row.alias = row.note, (row.name if row.size else None)
    key = Key(rows[1].name, 1)
    rows.clear()
    rows.emplace(first, seen[-1])
    rows.append(Named(key.name))
    return first, seen, key, rows[0].alias, rows.load(1)


def named(family):
    return family[Named]((word, word, n % 2) for n, word in enumerate(WORDS[::-1]))


@both_families
def test_a_value_is_a_copy(family):
    compiled = packed.jit(rename)
    assert agree(compiled, named(family))[0] == WORDS[-1]
    assert leaked_by(lambda: compiled(named(family))) <= 0


def test_keys_of_dicts_and_maps():
    def count(rows, words, key):
        counts, by_key, longest = {words[0]: 0}, {key: 0}, ""
        totals = packed.HashMap[text, i32]()
        for word in words:
            counts[word] = counts.get(word, 0) + 1
            totals[word] = totals.get(word, 0) + 1
            longest = word if len(word) > len(longest) else longest
        for row in rows:
            by_key[Key(row.name, 0)] = row.size
        return counts[LONG], totals[LONG], len(totals), by_key[key], longest, key

    compiled, arguments = packed.jit(count), (named(Pile), Array[text](WORDS * 2), Key(LONG, 0))
    assert agree(compiled, *arguments)[:4] == (2, 2, len(WORDS), 1)
    assert leaked_by(lambda: compiled(*arguments)) <= 0


class Holder(PackedObject):
    key: Ref[Key] | None = None


def test_a_frozen_record_that_is_stored_by_reference_owns_its_text():
    @packed.jit
    def keep(holder, row):
        holder.key = Key(max(row.name, "a"), 1)

    keep(holder := Holder(), Named(LONG))
    assert holder.key == Key(LONG, 1)
    assert leaked_by(lambda: keep(Holder(), Named(LONG))) <= 0


def test_members_that_give_text_and_a_string():
    class Anonymous(PackedObject):
        @property
        def name(self):
            return "nobody"

    class Coded(PackedObject):
        name: CString

    def names(people, nicknames):
        return [each.name for each in people], nicknames.get(1, "none"), nicknames.get(2, "none")

    compiled = packed.jit(names)
    arguments = (
        Array[Anonymous | Coded]([Coded("é"), Anonymous()]),
        packed.HashMap[i32, text]({1: LONG}),
    )
    assert agree(compiled, *arguments) == (["é", "nobody"], LONG, "none")
    assert leaked_by(lambda: compiled(*arguments)) <= 0


def test_str_of_text_that_may_be_none():
    assert packed.jit(lambda row: str(row.name) + str(row.alias))(Named("é")) == "éNone"


def test_text_in_a_prange_loop():
    @packed.jit(parallel=True)
    def copy_names(rows, others):
        total = 0
        for i in packed.prange(len(rows)):
            total += len(rows[i].note)
            rows[i].name = others[i]
        return total

    rows = Pile[Named]([("a",)] * 50)
    with pytest.warns(packed.PackedWarning, match="one thread"):
        assert copy_names(rows, Array[text](["b"] * 50)) == 50 * len(LONG) and rows[49].name == "b"
    assert copy_names(rows, Array[text]([LONG] * 50)) == 50 * len(LONG)
    assert [row.name for row in rows] == [LONG] * 50


@pytest.mark.filterwarnings("error")
def test_a_prange_loop_that_reads_text_is_split():
    @packed.jit(parallel=True)
    def count(rows, wanted):
        total = 0
        for i in packed.prange(len(rows)):
            total += (rows[i].name == wanted) + len(rows[i].note)
        return total

    assert count(named(Pile), LONG) == 1 + len(WORDS) * len(LONG)


def test_text_that_has_been_read_outlives_what_the_interpreter_frees():
    @packed.jit
    def meddle(row, change):
        return row.name == (change(row, "name", "x" * len(LONG)) or LONG), row.name

    assert meddle(Named(LONG), functools.partial(setattr)) == (True, "x" * len(LONG))


def test_what_text_lacks_is_done_on_a_string():
    def edit(rows):
        rows[0].name += "!" + rows[1].name[:2] + rows[0].name[-1] * 2
        return rows[0].name.upper(), list(rows[0].name), "+".join(r.name for r in rows)

    agree(edit, Pile[Named]([("aé",), (LONG,)]))
    assert agree(lambda row: row.name.huh(), Named()) is AttributeError


EDGES = ["", "a", "a b", " a", "é", "ÿé", "€uro", *("a" * n for n in (7, 8, 9, 15, 16, 17, 40))]
EDGES += ["a" * 15 + "é", "a" * 16 + "b", "é" * 8, "é" * 9, "a" * 20 + "€", "a\0b", "a ", "a\0"]
SHAPES = {
    "one byte": Annotated[str, Length(1)],
    "ASCII": Annotated[str, Length(8), Encoding("ascii", pad=" ")],
    "odd": Annotated[str, Length(11), Encoding("utf-8", pad="b")],
    "whole head": Annotated[str, Length(16), Encoding("utf-8", terminated=True)],
    "long": Annotated[str, Length(24)],
    "long latin": Annotated[str, Length(17), Encoding("latin-1", pad=" ")],
    "long C string": Annotated[str, Length(24), Encoding("utf-8", terminated=True)],
    "roomy": Annotated[str, Inline(16)],
    "growable": text,
    "another encoding": Annotated[str, Length(9), Encoding("cp1252")],
}


@pytest.mark.parametrize("annotation", SHAPES.values(), ids=SHAPES)
def test_text_on_either_side_of_sixteen_bytes(annotation):
    @packed.jit
    def relate(words, others, strings):
        found = []
        for a in words:
            for j in range(len(others)):
                b, s = others[j], strings[j]
                found.append((len(a), a == b, a <= b, a.startswith(b), a.endswith(b), b in a))
                found.append((hash(a), hash(s)))
                found.append((a != s, a > s, a.startswith(s), a.endswith(s), s in a, a in s))
        return found

    @packed.jit
    def store(words, others, string, j):
        words[0] = string if j < 0 else others[j]
        words[1] = words[0]

    @packed.jit
    def tally(counts, others, strings):
        for j in range(len(others)):
            if strings[j] in counts:
                counts[others[j]] += 1
        counts[strings[1]] = 7

    fitting = [word for word in EDGES if outcome(Array[annotation], [word]) == [word]]
    words, others = Array[annotation](fitting), Array[text](EDGES)
    agree(relate, words, others, EDGES)
    for j, word in enumerate(EDGES):
        agree(store, words, others, word, j)
        agree(store, words, others, word, -1)
    agree(tally, packed.HashMap[annotation, i32](dict.fromkeys(fitting[2:], 0)), others, EDGES)


def test_a_refusal_is_the_interpreters():
    def store(words, others):
        words[0] = others[0]

    for word in ("too long for it", "a\0", LONG):
        arguments, messages = (Array[CString]([""]), Array[text]([word])), []
        for function in (store, packed.jit(store)):
            with pytest.raises(ValueError, match="cannot hold") as caught:
                function(*arguments)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]


@both_families
def test_reading_text_makes_no_object(family):
    def count(rows, wanted):
        total = 0
        for row in rows:
            total += row.name == wanted or row.note.startswith("a text that is far too")
            total += len(row.name) + (row.name in ("a", "é")) + ("far" in row.note)
        return total

    assert agree_natively(count, named(family), "ab") > 0


def test_long_text_outlives_its_record_and_its_field():
    def last(rows):
        return rows.pop().name == LONG, rows.pop().name.endswith(LONG[3:])

    def name_of(word):
        return Named(word * 2).name

    def swap(row):
        row.name, row.note = row.note, row.name
        return row.name < row.note

    assert packed.jit(lambda: last([Named(LONG), Named(LONG)]))() == (True, True)
    agree(swap, Named(LONG * 2))
    assert packed.jit(lambda word: name_of(word).endswith(LONG))(LONG)


@pytest.mark.parametrize("size", [3, 16, 20])
def test_the_items_of_bytes(size):
    @packed.jit
    def items(fixed, i):
        return fixed[0][i], sum(byte for byte in fixed[0]), fixed[0][1:]

    for i in (0, 2, -1, 16, -size - 1):
        agree(items, Array[Annotated[bytes, Length(size)]]([bytes(range(200, 200 + size))]), i)


def test_a_map_lives_as_long_as_the_loop_over_it():
    def longest(words):
        seen = packed.HashMap[text, i32]()
        for word in words:
            seen[word] = len(word)
        return [word for word, size in seen.items() if size > 2]

    assert agree(longest, Array[text](WORDS))[-1] == WORDS[-1]


class Labels(PackedObject, frozen=True):
    both: Annotated[Array[text], Length(2)]


class Parcel(PackedObject):
    key: Key
    labels: Labels


@pytest.mark.parametrize("word", ["short", LONG])
def test_whole_values_that_hold_text_are_overwritten(word):
    @packed.jit
    def relabel(parcel, word):
        row = Named(word)
        row.alias = row.name
        row.name, old = word + word, parcel.key
        parcel.key = Key(row.name, 1)
        parcel.key = Key(old.name + "!", 2)
        parcel.labels = Labels([parcel.labels.both[1], row.alias])
        row.alias = None
        return old, parcel.labels.both[0] == LONG

    def parcel():
        return Parcel(Key(LONG, 0), Labels(["a", LONG]))

    assert agree(relabel, parcel(), word) == (Key(LONG, 0), True)
    assert leaked_by(lambda: relabel(parcel(), word)) <= 0
