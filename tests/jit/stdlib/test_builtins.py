"""Generator expressions, `key=`, `heapq` and the other built-in ways to step through values."""

import enum
import heapq
import math
import operator
import random
from collections import deque
from operator import attrgetter

import numpy as np
import pytest

import packed
from compiling import agree, both_families
from packed import Array, PackedObject, f64, i32, u64

pytestmark = pytest.mark.compiled


class Item(PackedObject):
    weight: f64
    count: i32


ROWS = [(2.5, 3), (0.5, 1), (2.5, 0), (-1.0, 3), (7.0, 2)]
BY_COUNT = attrgetter("count")


def heaviness(item):
    return item.weight * item.count


@both_families
def test_generator_expressions_are_summed_and_searched(family):
    def work(items, limit):
        return (
            sum(item.weight for item in items),
            sum((item.count for item in items if item.weight > limit), 100),
            sum(a.count * b.count for a in items for b in items if a.count < b.count),
            sum(sum(n * item.count for n in range(item.count)) for item in items),
            math.prod(item.count + 1 for item in items),
            any(item.count > limit for item in items),
            all(item.count > limit for item in items),
            3 in (item.count for item in items),
            next((item.count for item in items if item.weight < limit), -1),
            [n for n, item in enumerate(item for item in items if item.count) if item.weight > 0],
            list(item.count for item in items),  # noqa: C400
            {item.count for item in items},
            list(np.array([item.weight for item in items])),
            [max(item.count, 2) + sum(k for k in range(item.count)) for item in items],
        )

    compiled = packed.jit(work)
    assert agree(compiled, family[Item](ROWS), 1)[:2] == (11.5, 105)
    agree(compiled, family[Item](), 1)


class Answering:
    def __init__(self, answer):
        self.answer = answer

    def __eq__(self, other):
        return self.answer


def test_a_search_of_an_iterator_asks_the_item_whether_it_is_equal():
    def search(yes, no):
        return no in (each for each in [yes]), yes in iter([no]), no in [yes], yes in [no]

    assert packed.jit(search)(Answering(True), Answering(False)) == (True, False, True, False)


def test_any_and_all_stop_at_the_first_answer():
    def visit(item):
        item.weight += 100
        return item.count

    def work(items):
        return any(visit(item) == 1 for item in items), all(visit(item) for item in items)

    items = Array[Item](ROWS)
    assert packed.jit(work)(items) == (True, False)
    assert list(items["weight"]) == [202.5, 200.5, 102.5, -1.0, 7.0]


def test_floats_are_summed_as_this_python_sums_them():
    def work(values, start):
        return sum(values), sum(v for v in values), sum(values, start), sum(values, 0.25)

    compiled, generator = packed.jit(work), random.Random(1)
    cases = [[0.1] * 10, [1e100, 1.0, -1e100], [1e308, 1e308], [-0.0], []]
    cases += [[generator.uniform(-1, 1) * 10**e for e in range(-20, 20)] for _ in range(20)]
    for values in cases:
        agree(compiled, Array[f64](values), 3)


class Whole(int):
    pass


class Real(float):
    pass


class Boxed:
    def __init__(self, number):
        self.number = number

    def __radd__(self, other):
        return other + self.number


@pytest.mark.parametrize("start", [0, True, -0.0, 0j])
def test_a_sum_keeps_what_it_has_lost_just_where_python_does(start):
    def work(values, start):
        return sum((each for each in values), start)

    terms = [1e100, -1e100, 1.0, 0.1, 3, True, 1e100j, -1e100j, 0.1 + 1j, -0.0, math.inf]
    terms += [Whole(1), Real(0.1), Boxed(1.0), Boxed(1), Boxed(1j)]
    compiled, generator = packed.jit(work), random.Random(3)
    for _ in range(3000):
        values = generator.choices(terms, k=6)
        assert repr(compiled(values, start)) == repr(work(values, start)), values


def test_complex_numbers_are_summed_as_this_python_sums_them():
    def work(values):
        return sum(complex(v, -v) for v in values), sum((v for v in values), 0j)

    agree(packed.jit(strict=True)(work), Array[f64]([1e100, 1.0, -1e100]))


def test_a_tuple_of_several_kinds_of_number_loses_nothing():
    def work(item):
        return sum((0.5, 2**53 + 1, True, item.count)), max((2**62 + 1, item.weight))

    agree(work, Item(0, 5))


def test_numpys_floats_are_summed_as_python_sums_those():
    def work(values):
        return sum(values), sum(2 * values[i] for i in range(3)), sum(float(v) for v in values)

    values = np.array([1e100, 1.0, -1e100])
    assert packed.jit(work)(values) == work(values)


def test_min_and_max_take_keys_and_defaults():
    def work(items, target):
        return (
            min(items, key=lambda item: abs(item.weight - target)).count,
            max(items, key=heaviness).weight,
            max(items, key=attrgetter("weight", "count")).count,
            max(items, key=BY_COUNT).weight,
            min((item.weight for item in items if item.count > 5), default=-1.5),
            max((item.count for item in items if item.count > 5), default=None),
            max(((item.count, item.weight) for item in items), key=operator.itemgetter(1)),
            min((3, -2, 2), key=abs),
            max(range(9), key=lambda n: n % 4),
            min(items[0], items[1], items[3], key=BY_COUNT).weight,
            min((item.count for item in items), key=None),
        )

    compiled = packed.jit(work)
    assert agree(compiled, Array[Item](ROWS), 2.0)[:4] == (3, 7.0, 2, 2.5)
    assert agree(compiled, Array[Item](), 2.0) is ValueError


def test_the_least_element_is_a_view():
    def work(items):
        min(items, key=lambda item: item.weight).count = 50
        return max(items, key=lambda item: item.count)

    items = Array[Item](ROWS)
    assert packed.same(packed.jit(work)(items), items[3])


def test_min_and_max_keep_the_first_of_what_cannot_be_ordered():
    def work(values):
        return math.isnan(min(v for v in values)), math.isnan(max(values))

    compiled = packed.jit(work)
    assert compiled(Array[f64]([math.nan, 1])) == (True, True)
    assert compiled(Array[f64]([1, math.nan])) == (False, False)


def test_a_sum_of_u64_stays_unsigned():
    def work(values):
        return sum(values), sum(v for v in values)

    assert agree(work, Array[u64]([2**63, 5])) == (2**63 + 5, 2**63 + 5)


def test_sorted_is_stable_in_both_directions():
    def work(values, reverse):
        return (
            sorted(values, key=lambda v: v % 7, reverse=reverse),
            sorted((v % 3, -v) for v in values),
        )

    compiled, generator = packed.jit(work), random.Random(2)
    for count in (0, 1, 2, 3, 17, 200):
        values = Array[i32](generator.randrange(100) for _ in range(count))
        agree(compiled, values, False)
        agree(compiled, values, True)


def test_sorting_by_nan_gives_pythons_order():
    def work(values):
        return repr((sorted(values), sorted(values, key=lambda value: -value)))

    values = Array[f64]([1, math.nan, 0, 3, 2])
    assert packed.jit(work)(values) == work(values)


def test_heapq_leaves_the_list_as_python_does():
    def work(values):
        heap, out = [], []
        for at, value in enumerate(values):
            heapq.heappush(heap, (value, at))
        out.append(heapq.heappushpop(heap, (4, -1)))
        out.append(heapq.heapreplace(heap, (9, -2)))
        for _ in range(len(heap) // 2 + 1):
            out.append(heapq.heappop(heap))
        plain = list(values)
        heapq.heapify(plain)
        return heap, out, plain

    compiled, generator = packed.jit(work), random.Random(3)
    for count in (0, 1, 2, 3, 10, 101):
        agree(compiled, Array[i32](generator.randrange(10) for _ in range(count)))


@both_families
def test_a_container_is_filled_from_a_generator(family):
    def work(items):
        doubled = family[Item](Item(item.weight * 2, item.count) for item in items if item.count)
        items.extend(Item(0.0, item.count) for item in items)
        numbers = []
        numbers.extend(item.count for item in items)
        return doubled, numbers

    assert len(agree(work, family[Item](ROWS))[1]) == 10


def test_a_failed_extend_changes_nothing():
    def work(items):
        items.extend(Item(1.0, 6 // item.count) for item in items)

    assert agree(work, Array[Item](ROWS)) is ZeroDivisionError


def test_a_generator_sees_variables_as_they_are_when_it_runs():
    def work(count):
        step, seen = 1, []
        values = (n * step for n in range(count))
        step = 2
        for value in values:
            seen.append(value)
            step += 1
        return seen, [last := n for n in range(count)], last

    assert agree(work, 4)[0] == [0, 3, 8, 15]


def test_exceptions_leave_a_generator_finished_and_reach_the_right_handler():
    def work(items):
        shares, seen = (6 // item.count for item in items), []
        for _ in range(2):
            try:
                for share in shares:
                    try:
                        seen.append(12 // (share - 2))
                    except ZeroDivisionError:
                        seen.append(-1)
            except ZeroDivisionError:
                seen.append(-2)
        return seen

    assert agree(work, Array[Item](ROWS)) == [-1, 3, -2]


def test_generators_combine():
    def squares(count):
        for n in range(count):
            if n % 2:
                yield n * n
            yield -n
        yield from (7, 8)

    def total(values):
        result = 0
        for value in values:
            result = 3 * result + value
        return result

    def work(count):
        shared, taken = squares(count), []
        for _ in range(3):
            for value in shared:
                taken.append(value)
                if value > 0:
                    break
        first, second = (n + 1 for n in range(2))
        return (
            taken,
            list(zip(squares(count), (n for n in range(5)))),  # noqa: B905
            list(map(lambda n: n + count, filter(None, squares(count)))),  # noqa: C417
            total(n + 1 for n in squares(count)),
            (first, second, list(reversed(range(1, count, 2))), list(reversed(taken))),
        )

    compiled = packed.jit(work)
    for count in (0, 1, 6):
        agree(compiled, count)


def test_recursion_goes_through_a_generator_expression():
    def size(children, node):
        return 1 + sum(size(children, child) for child in children[node])

    def depth(children, node):
        return 1 + max((depth(children, child) for child in children[node]), default=0)

    children = Array[Array[i32]]([[1, 2], [3], [], []])
    assert agree(lambda tree: (size(tree, 0), depth(tree, 0)), children) == (4, 3)


def test_generator_expressions_run_in_prange():
    @packed.jit(parallel=True)
    def work(items):
        total = 0.0
        for i in packed.prange(len(items)):
            total += sum(item.weight for item in items[:i]) + max(n for n in range(i + 1))
        return total + np.array([k * 2.0 for k in range(4)]).sum()

    assert work(Array[Item](ROWS)) == work.py_func(Array[Item](ROWS))


def test_a_function_needs_no_source():
    names = {}
    exec("def work(items): return max(sum(n for n in range(i.count)) for i in items)", names)
    assert agree(names["work"], Array[Item](ROWS)) == 3


def test_a_generator_that_two_loops_share_is_used_up_by_the_first():
    def work(items):
        counts = (item.count for item in items)
        return sum(counts) + sum(counts)

    assert agree(work, Array[Item](ROWS)) == 9


def test_a_loop_that_takes_only_the_first_item_of_a_generator():
    def odd(count):
        for n in range(count):
            if n % 2:
                yield n

    def work(count):
        found = []
        for limit in range(count):
            for n in odd(limit):
                found.append(n)
                break
            else:
                found.append(-1)
        for n in odd(count):
            return found, n
        return found, next(odd(count))

    assert [agree(work, count) for count in (1, 4)] == [StopIteration, ([-1, -1, 1, 1], 1)]


def test_an_empty_dict_takes_its_types_from_get_or_setdefault(recwarn):
    def tally(items):
        totals, firsts = {}, {}
        for item in items:
            totals[item.count] = totals.get(item.count, 0.0) + item.weight
            firsts.setdefault(item.weight, item.count)
        return list(totals.items()), list(firsts.items())

    def store_decides(items):
        found = {}
        before = found.get(1, 0)
        found[1] = items[0].weight
        return before + found[1]

    def widening(items):
        totals = {}
        for item in items:
            totals[item.count] = totals.get(item.count, 0) + item.weight
        return totals

    items = Array[Item](ROWS)
    assert packed.jit(tally)(items) == tally(items)
    assert packed.jit(store_decides)(items) == 2.5
    assert agree(widening, items)[3] == 1.5
    assert not recwarn.list


def test_an_assignment_expression_gives_its_value():
    def sift(items):
        heavy = [weight for item in items if (weight := heaviness(item)) > 1]
        at = count = 0
        while (at := at + 2) < len(items) or (count := count + 1) < 2:
            count += 1
        return heavy, at, count, (at := len(items)) + (at := at * 2) + at

    agree(sift, Array[Item](ROWS))


def test_the_smallest_and_largest_keep_ties_in_order():
    def ends(items, count):
        light = heapq.nsmallest(count, items, key=lambda item: item.weight)
        heavy = heapq.nlargest(count, items, key=heaviness)
        counts = heapq.nlargest(count, (item.count for item in items))
        return [item.count for item in light], [item.weight for item in heavy], counts

    compiled = packed.jit(ends)
    for count in -1, 1, 4, 9:
        agree(compiled, Array[Item](ROWS), count)


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum])
def test_an_enum_class_gives_its_members_without_aliases(base):
    way = base("Way", {"UP": 1, "DOWN": 2, "NORTH": 1})
    assert agree(lambda: ([each.value for each in way], list(way)[1], len(way))) == (
        [1, 2],
        way.DOWN,
        2,
    )


def test_a_nested_function_calls_itself():
    def outer(count):
        def depth(n):
            return 1 + sum(depth(less) for less in range(n))

        return depth(count)

    assert agree(outer, 3) == 8


def test_the_type_of_an_unknown_object_is_read_in_place():
    @packed.jit(strict=True)
    def kinds(make):
        thing, found = make(), []
        for _ in range(2):
            found.append(type(thing))
        return found

    for cls in (dict, OSError, type("Fresh", (), {})):
        assert kinds(cls) == [cls, cls]


def test_a_set_stops_drawing_items_at_one_that_it_refuses():
    def work(items, drawn):
        return set(drawn.append(item) or item for item in items)  # noqa: C401

    assert agree(work, [1, [2], 3], []) is TypeError
    assert agree(work, [1, 2, 1], []) == {1, 2}


def test_a_bounded_deque_takes_its_items_one_at_a_time():
    def work(most, drawn):
        return list(deque((drawn.append(n) or n for n in range(5)), maxlen=most))

    assert agree(work, 2, []) == [3, 4]
    assert agree(work, -1, []) is ValueError


def test_a_method_of_dict_refuses_another_collection():
    assert agree(lambda items: dict.get(items, 0), [1]) is TypeError


@pytest.mark.parametrize("lazily", [map, filter])
def test_stop_iteration_from_the_function_ends_a_map_or_filter(lazily):
    def work(count):
        supply = iter(range(1, count))
        return list(lazily(lambda _: next(supply), range(1, 9)))

    assert agree(work, 4) == [1, 2, 3]


def test_an_int_wider_than_a_word_ends_the_compensation_of_a_sum():
    work, wide = packed.jit(lambda items, start: sum(items, start)), 2**70
    for items in [wide, -wide, 0.1, 0.2, 0.3], [0.5, wide, -float(wide), 0.1, 0.2, 0.3]:
        assert work(items, 0) == sum(items)
    assert work([-float(wide), 0.1, 0.2, 0.3], wide) == sum([-float(wide), 0.1, 0.2, 0.3], wide)
