"""Times every public method beside its best peer, and prints the worst ratios first."""

import argparse
import itertools
import re
import sys
import time
from contextlib import closing

from benchmarks.sweep.coverage import missing
from benchmarks.sweep.entries import GROUPS
from benchmarks.sweep.kinds import KINDS
from benchmarks.sweep.racing import SMALL, EntryError, Worker


def entries_for(kind, pattern):
    traits = set(KINDS[kind].traits.split())
    entries = dict.fromkeys(entry for group in GROUPS.values() for entry in group)
    return [e for e in entries if re.search(pattern, e.ours) and traits >= {*e.needs.split()}]


def sweep(options):
    """The results, and an error for each entry that has none."""
    results, errors = [], []
    with closing(Worker()) as worker:
        for kind, size in itertools.product(options.kind, options.size):
            start = time.perf_counter()
            for entry in entries_for(kind, options.method):
                try:
                    results += worker.run(entry, kind, size, options.mode)
                except EntryError as error:
                    errors.append(error)
            print(f"{kind}, {size:,}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return results, errors


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks sweep", description=__doc__)
    modes = ["interpreted", "compiled"]
    parser.add_argument("--method", default="", help="a regular expression for the statements")
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--size", nargs="+", type=int, default=[SMALL, 1_000_000])
    parser.add_argument("--mode", nargs="+", choices=modes, default=modes)
    parser.add_argument("--all", action="store_true", help="print what meets its target too")
    options = parser.parse_args(arguments)
    results, errors = sweep(options)
    results.sort(key=lambda result: -result.excess)
    print(f"  ratio {'records':>11} {'kind':27} {'µs':>10} {'µs':>10} of the best peer")
    print(*(result for result in results if options.all or result.excess > 1), sep="\n")
    print(f"{sum(result.excess <= 1 for result in results)} of {len(results)} targets met")
    for name in missing():
        print(f"{name} has no entry")
    for error in errors:
        print(f"FAILED {error}")
    if errors:
        sys.exit(f"{len(errors)} entries failed")


if __name__ == "__main__":
    main()
