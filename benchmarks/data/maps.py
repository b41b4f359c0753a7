"""HashMap on i64 keys with 16-byte values, beside Boost, numba.typed.Dict, a dict and Polars."""

import ctypes
import operator
import os
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import numba
import numpy as np

import packed
from benchmarks.harness import SLOTS, Entrant, Session, footprint, in_fresh_process
from benchmarks.peers import FLAGS
from packed import HashMap, HashSet, Length, PackedObject, Pile, f64, i64

BOOST, TYPED = "boost::unordered_flat_map", "numba.typed.Dict"
STAGES = ("insert", "find", "miss", "remove")


class Order(PackedObject):
    shares: i64
    price: i64


class SlotsOrder:
    __slots__ = ("price", "shares")

    def __init__(self, shares, price):
        self.shares, self.price = shares, price


Book = HashMap[i64, Order]


@packed.jit
def insert(book, keys):
    for i in range(len(keys)):
        book.store(keys[i], Order(i, 0))
    return len(book)


@packed.jit
def find(book, keys):
    total = 0
    for key in keys:
        order = book.get(key)
        if order is not None:
            total += order.shares
    return total


@packed.jit
def remove(book, keys):
    for key in keys:
        del book[key]
    return len(book)


@numba.njit
def typed_insert(book, keys):
    for i in range(len(keys)):
        book[keys[i]] = complex(i, 0)
    return len(book)


@numba.njit
def typed_find(book, keys):
    total = 0
    for key in keys:
        total += int(book.get(key, 0j).real)
    return total


@numba.njit
def typed_remove(book, keys):
    for key in keys:
        del book[key]
    return len(book)


def typed_book():
    return numba.typed.Dict.empty(numba.int64, numba.complex128)  # two numbers in 16 bytes


def boost_library():
    """None without a C++ compiler or Boost 1.81."""
    source = Path(__file__).parents[1] / "peers" / "flat_map.cpp"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "flat_map.so")
        try:
            options = [*FLAGS, "-std=c++17", "-DNDEBUG", "-shared", "-fPIC"]
            subprocess.run([*compiler, *options, "-o", path, source], check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        library = ctypes.CDLL(str(path))
    library.flat_map_new.restype = ctypes.c_void_p
    return library if library.flat_map_is_there() else None


class BoostBook:
    def __init__(self, library):
        self.library, self.map = library, ctypes.c_void_p(library.flat_map_new())

    def __del__(self):
        self.library.flat_map_free(self.map)

    def call(self, keys, name):
        function = self.library[f"flat_map_{name}"]
        function.restype = ctypes.c_int64
        return function(self.map, ctypes.c_void_p(keys.ctypes.data), ctypes.c_int64(len(keys)))


def random_keys(count, seed=1):
    return np.random.default_rng(seed).integers(-(2**63), 2**63, count)


def stages(keys, make=Book, insert=insert, find=find, remove=remove):
    """An entrant for each stage. Keys are looked up and removed in random order."""
    shuffled, absent = np.random.default_rng(2).permutation(keys), random_keys(len(keys), 3)
    books = []

    def renew(full):
        books.clear()
        books.append(make())
        if full:
            insert(books[0], keys)

    def keep_full():
        if not books or find(books[0], keys[-1:]) == 0:
            renew(True)

    def entrant(work, keys, prepare):
        return Entrant(lambda: work(books[0], keys), count=len(keys), prepare=prepare)

    return {
        "insert": entrant(insert, keys, partial(renew, False)),
        "find": entrant(find, shuffled, keep_full),
        "miss": entrant(find, absent, keep_full),
        "remove": entrant(remove, shuffled, keep_full),
    }


def race_peers(session, keys):
    sides = {
        "packed": stages(keys),
        TYPED: stages(keys, typed_book, typed_insert, typed_find, typed_remove),
    }
    if library := boost_library():
        calls = (partial(BoostBook.call, name=name) for name in ("insert", "find", "remove"))
        sides[BOOST] = stages(keys, partial(BoostBook, library), *calls)
    else:
        print(f"{BOOST} is left out: it needs a C++ compiler and libboost1.81-dev or later")
    for stage in STAGES:
        entrants = {name: side[stage] for name, side in sides.items()}
        row = session.race(
            f"`HashMap`: compiled {stage}, {len(keys):,} keys", len(keys), "key", entrants
        )
        if library:
            row.at_most("packed", 1.5, BOOST)


def all_stages(keys):
    """Inserts, finds and removes, in one run. The answer is the same for any distinct keys."""
    shuffled = np.random.default_rng(2).permutation(keys)

    def run():
        book = Book()
        return insert(book, keys) + find(book, shuffled) + remove(book, shuffled)

    return Entrant(run, count=len(keys))


def race_patterns(session, keys):
    other = Book()
    insert(other, keys)
    counting = np.arange(len(keys))
    patterns = {
        "sequential": counting,
        "multiples of 2**32": counting << 32,
        "in another map's order": np.fromiter(other, np.int64),
    }
    entrants = {name: all_stages(each) for name, each in {"random": keys, **patterns}.items()}
    row = session.race("Insert, find and remove, by kind of key", len(keys), "key", entrants)
    for name in patterns:
        row.at_most(name, 1.5, "random")
    small, large = f"{len(keys):,} keys", f"{10 * len(keys):,} keys"
    many, start = all_stages(random_keys(10 * len(keys))), session.clock()
    total = many.run()  # once only, as it takes seconds
    each = 1e9 * (session.clock() - start) / many.count
    if total != many.count * (many.count + 1) // 2:
        raise AssertionError(f"{large} give {total}")
    samples = {small: row.samples["random"], large: [each]}
    row = session.record("Insert, find and remove, by size", "ns per key", samples)
    row.at_most(large, 2.5, small)


def slots_book(keys):
    return {key: SlotsOrder(i, 0) for i, key in enumerate(keys.tolist())}


def bytes_per_entry(name, count):
    def build(keys):
        if name == SLOTS:
            return slots_book(keys)
        book = Book() if name == "packed" else typed_book()
        (insert if name == "packed" else typed_insert)(book, keys)
        return book

    keys = random_keys(count)
    build(keys[:9])
    return footprint(partial(build, keys)).kept / count


def race_interpreted(session, keys):
    book = Book()
    insert(book, keys)
    order = np.random.default_rng(2).permutation(keys)[: len(keys) // 4].tolist()

    def update(book):
        for key in order:
            book[key].shares += 1
        return book[order[0]].shares

    entrants = {"packed": partial(update, book), SLOTS: partial(update, slots_book(keys))}
    row = session.race(
        "`HashMap`: interpreted `m[k].shares += 1`, random order", len(order), "key", entrants
    )
    row.at_most("packed", 1.5, SLOTS)


def race_algebra(session, keys):
    def race(title, operation, ours, theirs, peer="set"):
        entrants = {
            "packed": Entrant(partial(operation, *ours), size),
            peer: Entrant(partial(operation, *theirs), size),
        }
        session.race(title, 1, "call", entrants).at_most("packed", 1.0, peer)

    def size(result):
        return result if isinstance(result, bool) else len(result)

    chance, fresh = np.random.default_rng(3), random_keys(len(keys), seed=4)
    big = HashSet[i64](keys), set(keys.tolist())
    signs = {"&": operator.and_, "|": operator.or_, "-": operator.sub, "^": operator.xor}
    for name, count in ("as many", len(keys)), ("a thousandth as many", len(keys) // 1000 + 2):
        # Half are in both, and in no common order.
        mixed = chance.permutation([*keys[: count // 2], *fresh[: count // 2]])
        other = HashSet[i64](mixed), set(mixed.tolist())
        for sign, operation in signs.items():
            title = f"`HashSet`: `a {sign} b`, {len(keys):,} keys and {name}"
            race(title, operation, *zip(big, other, strict=True))
    dicts = [dict.fromkeys(each.tolist(), 1) for each in (keys, chance.permutation(keys))]
    title = f"`HashSet`: `==`, {len(keys):,} keys in two orders"
    race(title, operator.eq, list(map(HashSet[i64], dicts)), list(map(set, dicts)))
    maps = list(map(HashMap[i64, i64], dicts))
    race(f"`HashMap`: `==`, {len(keys):,} keys in two orders", operator.eq, maps, dicts, "dict")


def race_grouping(session, count):
    os.environ["POLARS_MAX_THREADS"] = "1"  # read on import, hence the fresh process
    import polars as pl

    dice = np.random.default_rng(4)
    letters = dice.integers(65, 91, (5000, 5), np.uint8).view("S5").ravel().astype(str)
    symbols = np.array([name[: 3 + i % 3] for i, name in enumerate(letters)])
    columns = {"symbol": dice.choice(symbols, count).tolist(), "amount": dice.random(count)}
    frame = pl.DataFrame(columns)

    def with_packed(symbol_type):
        class Trade(PackedObject):
            symbol: symbol_type
            amount: f64

        totals_class = HashMap[symbol_type, f64]

        @packed.jit
        def total(trades):
            totals = totals_class()
            for trade in trades:
                totals[trade.symbol] = totals.get(trade.symbol, 0.0) + trade.amount
            return totals

        trades = Pile[Trade].from_columns(columns)
        return Entrant(partial(total, trades), lambda found: [found[s] for s in sorted(found)])

    ours = {"packed, `text`": packed.text, "packed, `Length(8)`": Annotated[str, Length(8)]}
    entrants = {name: with_packed(symbol_type) for name, symbol_type in ours.items()}
    coded = frame.with_columns(pl.col("symbol").cast(pl.Categorical))
    for name, source in {"Polars": frame, "Polars, symbols coded beforehand": coded}.items():
        entrants[name] = Entrant(
            partial(source.group_by("symbol").agg, pl.col("amount").sum()),
            lambda found: found.sort(pl.col("symbol").cast(pl.String))["amount"].to_numpy(),
        )
    row = session.race(f"Total by symbol, {count:,} trades", count, "trade", entrants)
    for name in ours:
        row.at_most(name, 1.0, "Polars")
    return row


def run(session: Session) -> None:
    session.repeats = min(session.repeats, 5)
    keys = random_keys(session.size(1_000_000))
    race_peers(session, keys)
    names = ("packed", TYPED, SLOTS)
    kept = {name: [in_fresh_process(bytes_per_entry, name, len(keys))] for name in names}
    session.record("`HashMap`: resident memory", "bytes per entry", kept).at_most("packed", 42)
    race_interpreted(session, keys)
    race_algebra(session, keys)
    race_patterns(session, keys)
    session.rows.append(in_fresh_process(race_grouping, session, len(keys)))
