"""Characters, mappings, unpacking and `itertools` give Python's results, in their fast forms."""

import gc
import heapq
import itertools
import sys
import traceback
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable

import pytest

import packed
from packed import PackedObject
from platforms import follows_references

pytestmark = pytest.mark.compiled
pytest.importorskip("llvmlite")

EVENS = range(0, 10, 2)


def outcome(function, *arguments):
    try:
        return repr(function(*arguments))
    except Exception as error:
        return type(error), str(error)


def check(function, *calls):
    """Each call is a function that makes the arguments, or else the one argument."""
    compiled = packed.jit(function)
    makers = [each if callable(each) else lambda each=each: (each,) for each in calls]
    for make in makers:
        assert outcome(compiled, *make()) == outcome(function, *make())
    assert packed.explain(function, *makers[0]()).slow_lines == []


def test_every_character_is_classified_and_compared_as_python_does():
    def classify(text):
        return [
            (
                (c.isalpha(), c.isdigit(), c.isspace(), c.isupper(), c.isalnum(), c.isascii()),
                (c.isidentifier(), c in "a\0\x7f+", c in "aé", c in " ", c in ("a", "é", "ab")),
                (c == "é", c != "", c > "m", c >= text[0], c == "ab", c.upper(), chr(ord(c))),
            )
            for c in text
        ]

    check(classify, "".join(map(chr, range(128))), "".join(map(chr, range(300))), "٣²\ud800😀")


def test_a_character_joins_other_text_and_is_a_key():
    def gather(text):
        last, counts = "", {}
        for at, letter in enumerate(text):
            last = letter if at % 2 else last + text[-1 - at]
            counts[letter] = counts.get(last, 0) + len(letter)
        return last, counts, max(text), text[0] is text[0]

    check(gather, "abracadabra", "ééa", "")


def test_digits_are_read_as_int_reads_them():
    texts = "0", "007", "9" * 18, "9" * 19, "", "-4", " 4", "1_0", "4\0", "4x", "٣"
    check(lambda text: int(text), *texts)


def test_unpacking_gives_pythons_values_and_errors():
    def pairs(rows):
        return [a + b for a, b in rows]

    def numbers(lines):
        found = []
        for line in lines:
            a, b = map(int, line.split())
            first, *middle, last = line.split()
            *_, end = line
            found.append((a * b, first + last, middle, end))
        return found

    check(pairs, [[1, 2]], [[1, 2], [3]], [[1, 2], [1, 2, 3]], [[1, 2], "ab", (1.5, 2), {3}])
    check(pairs, ["ab"], ["ab", "abc"], ["ab", None])
    check(pairs, [deque([1, 2])], [deque([1, 2]), deque()])
    check(numbers, ["3 4"], ["3"], ["3 4 5"], ["3 4 5 x"], ["3 4 x"])


def test_a_starred_target_takes_a_new_list():
    def split(items):
        first, *rest = items
        (*whole,) = items
        return first, rest, whole, whole is items

    check(split, [1, 2, 3], [1], [], (1, "a"), "xyz")


def test_mappings_keep_their_own_rules_for_missing_keys():
    def tally(words):
        counts, groups, recent = Counter(w[0] for w in words), defaultdict(list), OrderedDict()
        for word in words:
            counts[word] += counts["?"] + 1
            counts.update(word)
            groups[len(word)].append(word)
            recent[word] = recent.setdefault(word, 0) + 1
            recent.move_to_end(word, last=False)
            if len(recent) > 2:
                key, value = recent.popitem()
                counts[key] += value * len(key)
        top = [count * len(key) for key, count in counts.most_common(3)]
        sizes = [key + len(value[0]) for key, value in groups.items()]
        return counts, groups, recent, top, sizes, heapq.nlargest(2, counts.values())

    check(tally, ["to", "be", "or", "not", "to", "be"], [""])
    check(lambda table: table[1, 2], {(1, 2): 3}, {}, Counter(), defaultdict(list))


def test_a_counters_own_attribute_hides_its_method():
    def shadowed():
        counts = Counter("aab")
        counts.items = lambda: [("z", 9)]
        return (counts,)

    check(lambda counts: [n + 1 for _, n in counts.items()], Counter("aab"), shadowed)


def test_types_flow_through_bulk_operations():
    def combine(words):
        seen, queue, lengths = set(), deque(), dict(zip(words, range(9), strict=False))
        for word in words:
            seen |= {word}
            seen.update(word[:n] for n in range(2))
            seen.discard("t")
            queue.extend(word)
            queue.rotate(1)
            lengths = {**lengths, word + "s": words.count(word)}
            del lengths[word + "s"]
        parts = [each.upper() for each in seen.union(words)] + [c * 2 for c in reversed(queue)]
        return sorted(parts), [key * value for key, value in lengths.items()], words[-9:1]

    check(combine, ["to", "be", "or", "not"], [])


@follows_references
def test_the_annotation_of_a_field_gives_the_types_of_its_items():
    class Index(PackedObject):
        pages: dict[str, set[int]]
        counts: Counter[str]
        queue: deque[tuple[int, float]]

    def total(index):
        pages = sum(page * index.counts[k] for k, each in index.pages.items() for page in each)
        return pages + sum(a * b for a, b in index.queue)

    usual = Index({"a": {1, 2}}, Counter("aa"), deque([(2, 0.25)]))
    check(total, usual, Index({1: [0.5]}, {1: 3}, [[1, 2]]))


@follows_references
def test_callbacks_that_wait_in_a_fields_collection_are_called_directly():
    class Agenda(PackedObject):
        events: list[tuple[int, Callable[[], int]]]

    def work(agenda, times):
        for time in times:
            heapq.heappush(agenda.events, (time, lambda: len(times)))
        return [heapq.heappop(agenda.events)[1]() + 1 for _ in range(len(agenda.events))]

    check(work, lambda: (Agenda([]), [3, 1]), lambda: (Agenda([(2, float)]), [3, 1]))
    check(work, lambda: (Agenda([]), [1, 1]))


def test_a_function_that_is_kept_has_its_annotations():
    def make(kind):
        def inner(first: kind, second: "later" = 1) -> None: ...  # noqa: F821

        return inner

    assert packed.jit(make)(int).__annotations__ == make(int).__annotations__


def test_a_global_range_and_a_wide_constant_need_no_interpreter():
    check(lambda n: [i * n for i in EVENS] + [1 << 160 for _ in EVENS], 3)


def test_itertools_give_typed_items():
    def combine(numbers):
        return (
            [a * b for a, b in itertools.combinations((n + 1 for n in numbers), 2)],
            [sum(each) for each in itertools.permutations(numbers)],
            [a * b + c * d for a, b, c, d in itertools.product(numbers, "x", repeat=2)],
            [n + 1 for n in itertools.islice(itertools.cycle(numbers), 2, 7)],
            [n * 2 for n in itertools.chain(numbers, range(2), itertools.repeat(0.5, 2))],
            [n - 1 for n in itertools.chain.from_iterable([n, n] for n in numbers)],
        )

    def lazily(numbers):
        return (
            list(itertools.accumulate(numbers)),
            list(itertools.accumulate(numbers, max)),
            list(itertools.takewhile(lambda n: n < 9, itertools.count(len(numbers), 2))),
            list(itertools.dropwhile(lambda n: n > 2, numbers)),
            list(itertools.starmap(lambda a, b: a - b, itertools.pairwise(numbers))),
        )

    check(combine, [3, 1, 4], [], [2, 0.5])
    check(lazily, [3, 1, 4], [], [2, 0.5])


def test_islice_takes_no_more_than_it_must():
    def taken(start, stop):
        log = []
        return list(itertools.islice((log.append(n) or n for n in range(5)), start, stop)), log

    ends = (0, 2), (0, 0), (3, 1), (2, 9), (-1, 2), (0, -1)
    check(taken, *(lambda each=each: each for each in ends))


def test_a_tuple_is_boxed_once_and_tracked_only_if_it_can_be_in_a_cycle():
    @packed.jit
    def store(number, held, stored):
        pair = (number * 1000, "x")
        return [pair, pair, (pair, held), stored[0]]

    stored = [(10**6, 2)]
    first, second, outer, again = store(7, [], stored)
    assert first is second == (7000, "x") and again is stored[0]
    assert gc.is_tracked(outer) and not gc.is_tracked(first)


def test_exceptions_that_pass_one_line_each_have_a_whole_traceback():
    @packed.jit
    def collect(table):
        errors = []
        for key in range(3):
            try:
                table[key]
            except KeyError as error:
                errors.append((error, sys.exception() is error))
        return errors

    errors = collect({})
    traceback.clear_frames(errors[0][0].__traceback__)
    for key, (error, is_handled) in enumerate(errors):
        (entry,) = traceback.extract_tb(error.__traceback__)
        assert (error.args, entry.name, entry.line) == ((key,), "collect", "table[key]")
        assert is_handled and sys.exception() is None
