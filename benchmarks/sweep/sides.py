"""The variables that the entries use, as each entrant has them. Each is made on first use.

A record has `x`, of the kind under test, `n`, which counts from 0, and a float `w`.
"""

import dataclasses
import functools
import itertools
import pickle
import tempfile
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

import packed
from benchmarks.sweep.kinds import KINDS

DISTINCT = 2**16
SPOTS = 1000
FIELDS = ("x", "n", "w")
FOLDER = tempfile.TemporaryDirectory()


class Struct(msgspec.Struct, order=True, gc=False):
    x: object
    n: int
    w: float


@dataclasses.dataclass(slots=True, order=True)
class Slots:
    x: object
    n: int
    w: float

    def __copy__(self):
        return Slots(self.x, self.n, self.w)


@functools.cache
def record_class(kind):
    fields = {"x": KINDS[kind].annotation, "n": packed.i64, "w": packed.f64}
    return packed.record_class("Record", fields, order=True)


class Inputs:
    """What all entrants share."""

    def __init__(self, kind, size):
        self.kind, self.size = kind, size
        chance, value = np.random.default_rng(0), KINDS[kind].value
        values = [value(i) for i in range(min(size, DISTINCT))]
        self.xs = [values[i] for i in chance.integers(0, len(values), size).tolist()]
        self.v = next(x for x in self.xs[size // 2 :] if x is not None)
        self.order = chance.permutation(size)
        self.mask = chance.random(size) < 0.5
        self.ws = chance.integers(0, 1000, size) / 4
        self.spots = self.order[:SPOTS].tolist()  # where single records are read and written
        self.few = self.spots[:5]  # the same, where each takes time in proportion to the size
        self.path = Path(FOLDER.name, "records.arrow")

    @cached_property
    def rows(self):
        return list(zip(self.xs, range(self.size), self.ws.tolist(), strict=True))

    @cached_property
    def some_rows(self):
        return [self.rows[i] for i in self.spots]

    @cached_property
    def some_dicts(self):
        return [dict(zip(FIELDS, row, strict=True)) for row in self.some_rows]

    @cached_property
    def columns(self):
        return {"x": self.xs, "n": np.arange(self.size), "w": self.ws}

    @cached_property
    def pile(self):
        return packed.Pile[record_class(self.kind)](self.rows)

    @cached_property
    def table(self):
        return self.pile.to_arrow()

    @cached_property
    def structured(self):
        return np.array(self.rows, [("x", KINDS[self.kind].dtype), ("n", "i8"), ("w", "f8")])

    @cached_property
    def keys(self):
        return list(map(KINDS[self.kind].value, self.order.tolist()))

    @cached_property
    def other_keys(self):
        """Half are among `keys`."""
        return list(map(KINDS[self.kind].value, (self.order[::-1] + self.size // 2).tolist()))

    @cached_property
    def some_keys(self):
        return [self.keys[i] for i in self.spots]

    @cached_property
    def pairs(self):
        return dict(zip(self.keys, itertools.count()))


class Side:
    """`a` holds the records, `b` equals it, and `ordered` is sorted by `x`."""

    def __init__(self, inputs):
        self.inputs = inputs

    def variable(self, name):
        return getattr(self if name in dir(self) else self.inputs, name)

    def copy(self, value, is_deep=False):
        return value.copy()

    @cached_property
    def b(self):
        return self.copy(self.a)

    @cached_property
    def pickled(self):
        return pickle.dumps(self.a, 5)


class Records(Side):
    """`m` and `m2` are equal maps. The sets `s` and `s2` are equal, and share half with `t`."""

    @cached_property
    def p(self):
        return self.T(*self.inputs.rows[-1])

    @cached_property
    def empty(self):
        return type(self.a)()

    @cached_property
    def some(self):
        return list(itertools.starmap(self.T, self.inputs.some_rows))

    @cached_property
    def m(self):
        return self.Map(self.inputs.pairs)

    @cached_property
    def m2(self):
        return self.Map(reversed(self.inputs.pairs.items()))

    @cached_property
    def s(self):
        return self.Set(self.inputs.keys)

    @cached_property
    def s2(self):
        return self.Set(self.inputs.keys[::-1])

    @cached_property
    def t(self):
        return self.Set(self.inputs.other_keys)

    @cached_property
    def small(self):
        return self.Set(self.inputs.other_keys[:20])


class Packed(Records):
    def __init__(self, inputs, family):
        super().__init__(inputs)
        self.T, self.K = record_class(inputs.kind), KINDS[inputs.kind].annotation
        self.C = family[self.T]
        self.Other = (packed.Pile if family is packed.Array else packed.Array)[self.T]

    @cached_property
    def Map(self):
        return packed.HashMap[self.K, packed.i64]

    @cached_property
    def Set(self):
        return packed.HashSet[self.K]

    @cached_property
    def a(self):
        return self.C(self.inputs.pile)

    @cached_property
    def ordered(self):
        return self.a.take(self.a.argsort(by="x"))

    @cached_property
    def values(self):
        return type(self.a).__base__[self.K](self.inputs.xs)

    @cached_property
    def pool(self):
        return packed.Pool[self.T](self.inputs.pile)

    @cached_property
    def handles(self):
        return list(self.pool.handles().take(self.inputs.spots))

    @cached_property
    def raw(self):
        return bytearray(bytes(self.a))


class Objects(Records):
    Map, Set = dict, set

    def __init__(self, inputs, cls):
        super().__init__(inputs)
        self.T = cls
        self.tools = msgspec.structs if cls is Struct else dataclasses

    def copy(self, value, is_deep=False):
        return list(map(self.T.__copy__, value)) if is_deep else value.copy()

    @cached_property
    def a(self):
        return list(itertools.starmap(self.T, self.inputs.rows))

    @cached_property
    def b(self):
        return list(itertools.starmap(self.T, self.inputs.rows))

    @cached_property
    def ordered(self):
        return sorted(self.a, key=lambda record: record.x)

    @cached_property
    def values(self):
        return self.inputs.xs

    @cached_property
    def pool(self):
        return dict(enumerate(self.a))

    @cached_property
    def handles(self):
        return self.inputs.spots


class NumPy(Side):
    @cached_property
    def a(self):
        return self.inputs.structured.copy()

    @cached_property
    def values(self):
        return self.a["x"].copy()

    @cached_property
    def v(self):
        return np.array(self.inputs.v, self.a.dtype["x"])[()]

    @cached_property
    def raw(self):
        return bytearray(self.a.tobytes())


class Polars(Side):
    def copy(self, value, is_deep=False):
        return value.clone()

    @cached_property
    def a(self):
        import polars as pl

        return pl.from_arrow(self.inputs.table)

    @cached_property
    def b(self):
        return self.a[np.arange(len(self.a))]  # a clone would share its memory

    @cached_property
    def values(self):
        return self.a["x"]


def sides_for(inputs):
    kind = KINDS[inputs.kind]
    sides = {
        "Array": Packed(inputs, packed.Array),
        "Pile": Packed(inputs, packed.Pile),
        "objects": Objects(inputs, Slots),
        "msgspec": Objects(inputs, Struct),
    }
    if kind.dtype:
        sides["NumPy"] = NumPy(inputs)
    if "table" in kind.traits:
        sides["Polars"] = Polars(inputs)
    return sides
