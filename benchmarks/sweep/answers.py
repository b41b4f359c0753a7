"""Brings each entrant's result to one form, by which they are compared."""

from collections.abc import Mapping, Set

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import packed
from benchmarks.sweep.kinds import Point
from benchmarks.sweep.sides import FIELDS

SAMPLED = 50


def answer(result):
    """A long result gives its length, and a sample of its items."""
    if isinstance(result, Mapping):
        return len(result), [(key, result[key]) for key in _sample(list(result))]
    if isinstance(result, Set):
        return len(result), sum(map(hash, result))
    if isinstance(result, pd.DataFrame):
        result = pa.table(result.reset_index(drop=True))
    if isinstance(result, pa.Table):
        return len(result), _item(result.take(_sample(range(len(result)))).to_pylist())
    if isinstance(result, pl.DataFrame):
        return len(result), [answer(result.row(i)) for i in _sample(range(len(result)))]
    if isinstance(result, list | np.ndarray | pl.Series | packed.Array | packed.Pile):
        return len(result), list(map(_item, _sample(result)))
    return _item(result)


def _sample(items):
    return [items[i] for i in range(0, len(items), len(items) // SAMPLED + 1)]


def _item(value):
    if value is np.ma.masked:
        return None
    if isinstance(value, np.generic):
        return _item(value.item())
    if isinstance(value, Point):
        return [value.x, value.y]
    if hasattr(value, "w"):
        value = [getattr(value, name) for name in FIELDS]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | packed.Array):
        return list(map(_item, value))
    return value
