"""Columns to and from Arrow: optional ones beside those without nulls, and ISO text."""

from typing import Annotated

import numpy as np
import pyarrow as pa

from benchmarks.harness import Entrant, Session
from packed import Pile, Unit, i64

OPTIONAL, PLAIN = "`i64 | None`", "`i64`"


def run(session: Session) -> None:
    count = session.size(1_000_000)
    random = np.random.default_rng(0)
    numbers, nulls = random.integers(0, 10**18, count), random.random(count) < 0.1
    gappy, whole = (pa.table({"value": pa.array(numbers, mask=mask)}) for mask in (nulls, None))
    optional_class, plain_class = Pile[i64 | None], Pile[i64]

    entrants = {
        OPTIONAL: Entrant(lambda: optional_class(gappy), len),
        PLAIN: Entrant(lambda: plain_class(whole), len),
    }
    row = session.race("Import a column, a tenth of it null", count, "row", entrants)
    row.at_most(OPTIONAL, 2.5, PLAIN)
    entrants = {
        OPTIONAL: Entrant(optional_class(gappy).to_arrow, len),
        PLAIN: Entrant(plain_class(whole).to_arrow, len),
    }
    row = session.race("Export a column, a tenth of it null", count, "row", entrants)
    row.at_most(OPTIONAL, 2.5, PLAIN)

    texts = pa.array(numbers.view("M8[ns]")).cast(pa.string())
    times = Pile[Annotated[np.datetime64, Unit("ns")]]
    entrants = {
        "`Pile`": Entrant(lambda: times.from_arrow(texts), len),
        "pyarrow": Entrant(lambda: texts.cast(pa.timestamp("ns")), len),
    }
    row = session.race("Import ISO times with nanoseconds", count, "row", entrants)
    row.at_most("`Pile`", 2, "pyarrow")
