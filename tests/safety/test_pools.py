"""Pools when memory runs out, under threads, and for leaks."""

import copy
import itertools
import pickle
import threading

import pytest

import packed
from packed import Handle, Pile, Pool, i64
from packed._containers.pools import HANDLES
from tests.safety.failing import attempt
from tests.safety.intricate import Item, item, items, leaked_by, reference_counts

NOTE = "".join(["held ", "note"])
LARGE = item(2, NOTE)
ROWS = items(Pile, note=NOTE)
MASK = bytes([0, 1, 0, 0, 1])


def reverse(pool, handle):
    order = pool._rows._identity()
    pool._rows._order_by(order, X.offset, X, True)
    pool._permute(order, pool._rows._stamp())


def rebuild(pool, handle):
    packed._core.Pool.__new__(Pool[Item])._adopt(Pile[Item](ROWS), *pool._slots(), 0)


X = Pile[Item]._element.fields[0]
# Just the core's steps: Python 3.11 itself leaks when it cannot start some functions.
OPERATIONS = {
    "add": lambda pool, handle: pool.add(LARGE),
    "add own": lambda pool, handle: pool.add(pool[handle]),
    "extend": lambda pool, handle: pool._extend(ROWS, HANDLES),
    "handles": lambda pool, handle: pool._handles(HANDLES),
    "reserve": lambda pool, handle: pool.reserve(5000),
    "pop": lambda pool, handle: pool.pop(handle),
    "load": lambda pool, handle: pool.load(handle),
    "store": lambda pool, handle: pool.store(handle, LARGE),
    "clear": lambda pool, handle: pool.clear(),
    "keep": lambda pool, handle: pool._keep(MASK, pool._rows._stamp()),
    "sort": reverse,
    "rebuild": rebuild,
}


def sweep(operation, original):
    """Fails each allocation in turn, and returns how many failures there were."""
    handle, changed = original.handles()[1], original.copy()
    operation(changed, handle)
    failures = successes = 0
    for number in itertools.count():
        pool = original.copy()
        if attempt(lambda each: operation(each, handle), pool, number):
            failures, successes = failures + 1, 0
            assert pool == original and pool.handles() == original.handles()
            operation(pool, handle)
        else:
            successes += 1
        assert [pool[each] for each in pool.handles()] == list(changed)
        if successes == 8:
            return failures


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_each_allocation_failure_is_clean(operation, no_collection):
    original = Pool[Item](ROWS)
    before = reference_counts(NOTE)
    assert sweep(operation, original) > 0
    assert reference_counts(NOTE) == before
    assert leaked_by(lambda: sweep(operation, original)) <= 0


# A handle is not returned, since making its object is a later step, which can fail by itself.
COMPILED = {
    "add": lambda pool, handle: pool.add(LARGE) in pool,
    "add own": lambda pool, handle: pool.add(pool[handle]) in pool,
    "pop": lambda pool, handle: pool.pop(handle),
    "load": lambda pool, handle: pool.load(handle),
    "store": lambda pool, handle: pool.store(handle, LARGE),
    "handles": lambda pool, handle: pool.handles(),
}


@pytest.mark.compiled
@pytest.mark.parametrize("operation", COMPILED.values(), ids=COMPILED)
def test_each_allocation_failure_in_compiled_code_is_clean(operation, no_collection):
    pytest.importorskip("llvmlite")
    compiled, original = packed.jit(operation), Pool[Item](ROWS)
    sweep(compiled, original)  # which compiles it, and so takes references
    before = reference_counts(NOTE)
    assert sweep(compiled, original) > 0
    assert reference_counts(NOTE) == before
    assert leaked_by(lambda: sweep(compiled, original)) <= 0


def refused(pool, handle):
    for action in (lambda: pool[Handle(1)], lambda: pool.add((NOTE,)), lambda: pool.get(NOTE)):
        try:
            action()
        except (KeyError, TypeError):
            continue
        raise AssertionError("it was not refused")


ACTIONS = {
    **OPERATIONS,
    "delete": lambda pool, handle: pool.__delitem__(handle),
    "look-ups": lambda pool, handle: (pool.get(None, NOTE), pool.pop(None, NOTE), [*pool.items()]),
    "copies": lambda pool, handle: (copy.deepcopy(pool), pickle.loads(pickle.dumps(pool))),
    "refusals": refused,
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_operations_leak_nothing(action):
    def run():
        pool = Pool[Item](ROWS)
        action(pool, pool.handles()[1])

    assert leaked_by(run, warm_ups=7) <= 0
    watched = NOTE, Item, Pool[Item], Pile[Item]
    before = reference_counts(*watched)
    run()
    assert reference_counts(*watched) == before


def test_threads_find_only_their_own_records():
    pool, results = Pool[i64](), {}

    def work(name):
        held, wrong = {}, 0
        for number in range(name, 20_000, 4):
            held[pool.add(number)] = number
            if number % 3 == 0:
                handle = next(iter(held))
                wrong += pool.pop(handle) != held.pop(handle) or handle in pool
        results[name] = held, wrong

    threads = [threading.Thread(target=work, args=(name,)) for name in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [results[name][1] for name in range(4)] == [0] * 4
    assert dict(pool.items()) == {h: n for held, _ in results.values() for h, n in held.items()}
