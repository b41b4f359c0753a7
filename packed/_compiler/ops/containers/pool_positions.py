"""A pool's record by its position, from which a parallel loop can tell that passes are apart."""

from __future__ import annotations

import operator

from packed._compiler.infer.context import Context
from packed._compiler.infer.table import rule
from packed._compiler.infer.values.lattice import Value
from packed._compiler.ops.containers.pools import PoolType
from packed._compiler.ops.numbers.integers import Whole
from packed._containers.pools import Pool


@rule(Pool.at, PoolType, Whole)
def at(c: Context, pool: Value, position: Value) -> Value:
    _, rows = pool.parts
    return c.apply(operator.getitem, rows, position)
