"""Turns an entry's statements into functions, checks their answers and times them."""

import ast
import bisect
import functools
import heapq
import itertools
import operator
import os
import pickle
import random
import re
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import packed
from benchmarks.sweep.answers import answer
from benchmarks.sweep.entries import SAME
from benchmarks.sweep.sides import SPOTS, Objects

SAMPLE = 0.0005  # seconds, at least
ENOUGH = 0.03  # an entrant that has used so many seconds is sampled no more


def copied(table):
    """An Arrow table in new memory, as packed's imports and exports give."""
    return pa.table(
        [pa.concat_arrays(column.chunks) for column in table.columns], table.schema.names
    )


def synced(path):
    with path.open("rb+") as file:
        os.fsync(file.fileno())


GLOBALS = {
    **{"np": np, "pd": pd, "pl": pl, "pa": pa, "packed": packed, "pickle": pickle, "sys": sys},
    **{
        function.__name__: function
        for function in (
            *(copied, synced, operator.attrgetter, operator.is_, random.Random),
            itertools.islice,
            *(itertools.compress, itertools.starmap, heapq.heappush, heapq.heappop, heapq.heapify),
        )
    },
    "bisect": bisect.bisect,
}


def statement_for(entry, way):
    """None if this peer has no way to do the work."""
    peers = {"objects": entry.objects, "msgspec": entry.objects}
    statement = {**peers, "NumPy": entry.numpy, "Polars": entry.polars}.get(way, SAME)
    return entry.ours if statement == SAME else statement


def _function(statement, changes, side):
    """The statement as a function of the variables that it names, the changed one first."""
    lines, tree = statement.split("\n"), ast.parse(statement)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = sorted(
        used & {*dir(side), *dir(side.inputs)} - {"copy"}, key=lambda n: (n != changes, n)
    )
    if isinstance(tree.body[-1], ast.Expr):
        lines[-1] = f"return {lines[-1]}"
    scope = {**GLOBALS, "copy": side.T.__copy__} if isinstance(side, Objects) else {**GLOBALS}
    exec("\n    ".join([f"def work({', '.join(names)}):", *lines]), scope)
    return scope["work"], names


@functools.cache
def _compiled(statement, container_class, code):
    """One compilation serves every size."""
    return packed.jit(type(_function)(code, GLOBALS))


class Entrant:
    def __init__(self, entry, way, side, is_compiled=False):
        statement = statement_for(entry, way)
        self.work, names = _function(statement, entry.changes, side)
        self.is_compiled = is_compiled
        if is_compiled:
            self.work = _compiled(statement, side.C, self.work.__code__)
        self.side, self.changes = side, entry.changes in names
        self.sets_fields = bool(re.search(r"\.x \+?= ", statement))
        self.arguments = list(map(side.variable, names))

    def _fresh(self):
        first, *rest = self.arguments
        return [self.side.copy(first, self.sets_fields), *rest] if self.changes else self.arguments

    def _sample(self, runs):
        """The seconds that a run takes, and the first one's result."""
        calls = [self._fresh() for _ in range(runs)]
        start = time.process_time()
        results = list(itertools.starmap(self.work, calls))
        seconds = time.process_time() - start
        return seconds / runs, calls[0][0] if results[0] is None else results[0]

    def measure(self):
        """The answer, and the least time of a few samples."""
        if self.is_compiled:
            self._sample(1)
        start, in_kernel = time.process_time(), os.times().system
        least, result = self._sample(1)
        is_faulting = (
            os.times().system - in_kernel > least / 2
        )  # new pages, which stay for the next
        found, result = answer(result), None
        # Copies that are made for a quick change to a large container would fill the memory.
        most = max(1, 5000 // self.side.inputs.size) if self.changes else 1000
        is_small = self.side.inputs.size <= SPOTS  # so that an import may have taken the time
        may_be_cold = least < ENOUGH or is_small or is_faulting
        for turn in range(4):
            if time.process_time() - start < ENOUGH or (turn == 0 and may_be_cold):
                least = min(least, self._sample(min(most, int(SAMPLE / least) + 1))[0])
        return found, least
