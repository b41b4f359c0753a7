"""Short loops on a pile and on an array, beside C that checks nothing, on the same memory."""

import statistics
from ctypes import c_double
from functools import partial

import numpy as np

import packed
from benchmarks.compiled.short_loops import KERNELS, Order, histogram
from benchmarks.harness import Entrant, Session
from benchmarks.peers import in_c
from packed import Array, Pile

COUNT = 10_000  # so that the records stay in cache, and the code decides the time
OUTPUTS = "result", "grey", "total", "lots"


def random_records(family, cls, count):
    generator, records = np.random.default_rng(0), family[cls].zeros(count)
    for field in packed.fields(cls):
        if field.name != "discount":
            is_float = records[field.name].dtype.kind == "f"
            values = (
                generator.uniform(0.1, 1, count) if is_float else generator.integers(0, 256, count)
            )
            records[field.name] = values
    if cls is Order:
        records["discount"] = [share if share < 0.5 else None for share in generator.random(count)]
    return records


def kernel_in_c(name, records, options, *extras, flags=()):
    """It works on the container's own memory, so that both have the same luck with the caches."""
    flags = [*flags, "-ffast-math" if options.get("fastmath") else "-ffp-contract=off"]
    flags += ["-DFLOAT32"] * options.get("float32", False)
    if isinstance(records, Pile):
        flags.append("-DPILE")
        columns = [np.asarray(records._region(*part, True)) for part in records._info.columns]
        memory = np.array([column.ctypes.data for column in columns])
    else:
        memory = np.frombuffer(records, np.uint8)
    build = ("kernels/kernels.c", *flags)
    return in_c(name, memory, len(records), *extras, returns=c_double, build=build)


def race_kernel(session, kernel, cls, options, family):
    records = random_records(family, cls, COUNT)
    extras = [np.zeros(256, np.int64)] if kernel is histogram else []
    outputs = [f.name for f in packed.fields(cls) if f.name in OUTPUTS]
    gives_a_number = kernel(records[:8], *extras) is not None

    def answer(result):
        sums = [records[name].sum(dtype=float) for name in outputs]
        for name in outputs:
            records[name] = 0
        return result if gives_a_number else sums

    answer(None)
    runs = {
        "packed": partial(packed.jit(**options)(kernel), records, *extras),
        "C": kernel_in_c(kernel.__name__, records, options, *extras),
    }
    entrants = {way: Entrant(run, answer) for way, run in runs.items()}
    work = f"Kernel `{kernel.__name__}` on {family.__name__}"
    row = session.race(work, COUNT, "record", entrants, tolerance=1e-6)
    row.is_detail = True
    return row


def run(session: Session) -> None:
    kernels = KERNELS[::4] if session.quick else KERNELS
    for family in Pile, Array:
        rows = [race_kernel(session, *kernel, family) for kernel in kernels]
        means = {way: [statistics.geometric_mean(r[way] for r in rows)] for way in ("packed", "C")}
        work = f"{len(rows)} kernels on {family.__name__}: geometric mean"
        mean = session.record(work, "ns per record", means, f"Kernels on {family.__name__}")
        mean.at_most("packed", 0.9, "C")
        for row in rows:
            row.at_most("packed", 1.5, "C")
