"""Compares generated programs of every sort with the interpreter, for as long as it is asked to.

`PYTHONMALLOC=debug python tests/support/long_run.py SEED COUNT` prints each fault as it is found,
and a line of totals after each round. Name sorts after the count to run only those.
"""

import collections
import faulthandler
import functools
import gc
import itertools
import sys

import program_runs
from grammars import (
    closure_programs,
    collection_programs,
    instance_programs,
    linked_programs,
    pool_programs,
)
from whole_programs import REFUSALS


def _whole(check, seed, count):
    faults = []
    for each in range(seed * count, (seed + 1) * count):
        try:
            check(each, length=2)  # short, as compiling takes nearly all of the time
        except AssertionError as error:
            faults.append(f"seed {each}:\n{error}")
    return faults


@functools.cache
def _run():
    """One for the process, which remembers its programs and repeats none."""
    return program_runs.Run(0)


def _on_fields(check, mode, seed, count):
    run = _run()
    run.random.seed(f"{check.__name__} {mode} {seed}")
    run.faults = []
    check(run, mode, count)
    return run.faults


_expressions = functools.partial(_on_fields, program_runs.Run.check)
_loops = functools.partial(_on_fields, program_runs.Run.check_loops)
# What gives the faults for a seed and a count, and the count in each round.
DEFAULT_OPTIONS = {
    "expressions": (functools.partial(_expressions, "exact"), 200),
    "loops": (functools.partial(_loops, "exact"), 10),
    "collections": (functools.partial(_whole, collection_programs.check), 3),
    "closures": (functools.partial(_whole, closure_programs.check), 4),
    "instances": (functools.partial(_whole, instance_programs.check), 4),
    "linked": (functools.partial(_whole, linked_programs.check), 1),
    "pools": (functools.partial(_whole, pool_programs.check), 2),
}
SORTS = DEFAULT_OPTIONS | {
    f"{mode}-{name}": (functools.partial(check, mode), count)
    for mode in ("unchecked", "checked")
    for name, check, count in (("expressions", _expressions, 200), ("loops", _loops, 10))
}


def main(first, wanted, sorts):
    """Gives the totals: of the programs of each sort, and of the differences and refusals."""
    totals = collections.Counter(programs=0, differences=0, refusals=0)
    for seed in itertools.count(first):
        for sort in sorts:
            check, count = SORTS[sort]
            count = min(count, wanted - totals["programs"])
            for fault in check(seed, count):
                print(f"{sort}: {fault}\n", flush=True)
                totals[
                    "refusals" if any(each in fault for each in REFUSALS) else "differences"
                ] += 1
            totals.update({"programs": count, sort: count})
        print("totals:", *(f"{name}={count}" for name, count in totals.items()), flush=True)
        if seed == first:  # the compiler is loaded by now, and need not be collected again
            gc.collect()
            gc.freeze()
        if totals["programs"] == wanted:
            return totals


if __name__ == "__main__":
    faulthandler.enable()
    sys.set_int_max_str_digits(0)  # results are compared as text, and a flag can grow huge
    totals = main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or DEFAULT_OPTIONS)
    sys.exit(bool(totals["differences"] + totals["refusals"]))
