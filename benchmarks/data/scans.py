"""Reading a folder with `scan`, beside pyarrow's own reading of the same files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import dataset, feather, parquet

import packed
from benchmarks.data.trades import Trade, tables
from benchmarks.harness import Session, footprint, in_fresh_process
from packed import Pile

FILES, FEW = 4, 3
PYARROW = "`pyarrow.dataset`"
WRITERS = {
    "Parquet": ("parquet", parquet.write_table),
    "Parquet from `save`, checksums verified": (
        "parquet",
        lambda table, path: packed.save(path, Pile[Trade](table)),
    ),
    "Arrow IPC, LZ4": ("arrow", feather.write_feather),
    "Arrow IPC from `save`, checksums verified": (
        "arrow",
        lambda table, path: packed.save(path, Pile[Trade](table)),
    ),
}


def shares_by_scan(source, rows):
    parts = packed.scan(source, Pile[Trade], rows)
    return sum(int(np.asarray(part["size"]).sum()) for part in parts)


def shares_by_pyarrow(folder, kind):
    batches = dataset.dataset(folder, format=kind).to_batches()
    return sum(int(batch["size"].to_numpy().sum()) for batch in batches)


def peak_of_scan(files, rows):
    next(packed.scan(files[0], Pile[Trade], 1))  # which imports all that it needs
    return footprint(partial(shares_by_scan, files, rows)).peak / 1e6


def run(session: Session) -> None:
    rows = session.size(1_000_000)
    table = tables(rows)[0]
    for label, (kind, write) in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"part-{number}.{kind}") for number in range(FILES)]
            for file in files:
                write(table, file)
            entrants = {
                "`scan`": partial(shares_by_scan, folder, rows),
                PYARROW: partial(shares_by_pyarrow, folder, kind),
            }
            work = f"Read {FILES} files of {rows:,} trades: {label}"
            session.race(work, FILES * rows, "trade", entrants).at_most("`scan`", 1.3, PYARROW)

            few, many = f"{FEW} files", f"{10 * FEW} files"
            peaks = {
                many: [in_fresh_process(peak_of_scan, files[:FEW] * 10, rows)],
                few: [in_fresh_process(peak_of_scan, files[:FEW], rows)],
            }
            session.record(f"Peak memory of `scan`: {label}", "MB", peaks).at_most(many, 1.2, few)
