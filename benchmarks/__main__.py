"""Time packed beside its peers. A run of every group at full size rewrites docs/performance.md."""

import argparse
import gc
import importlib
import sys
import time
from pathlib import Path

from benchmarks import report
from benchmarks.harness import Session

# Each group, and the folder that has its module.
GROUPS = {
    "memory": "data",
    "loops": "compiled",
    "kernels": "compiled",
    "gravity": "compiled",
    "interpreted": "data",
    "files": "data",
    "containers": "data",
    "growth": "data",
    "lists": "data",
    "maps": "data",
    "pools": "data",
    "trades": "data",
    "scans": "data",
    "imports": "data",
    "decimals": "data",
    "programs": "compiled",
    "linked": "compiled",
    "everyday": "compiled",
    "operations": "compiled",
    "calls": "compiled",
    "compiling": "compiled",
    "release": "compiled",
}
FILES = {
    "las": "a LAS file of 34-byte points",
    "countries": "a shapefile of polygons",
    "itch": "an ITCH 5.0 file",
}


def main() -> None:
    if sys.argv[1:2] == ["sweep"]:  # which has options of its own, and publishes nothing
        importlib.import_module("benchmarks.sweep.__main__").main(sys.argv[2:])
        return
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; or sweep, alone"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="use small sizes, and only print")
    mode.add_argument("--cpu-time", action="store_true", help="for a busy machine; only print")
    mode.add_argument("--write", action="store_true", help="replace these groups' figures")
    for name, text in FILES.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"{text}, to tile")
    options = parser.parse_args()
    files = {name: getattr(options, name) for name in FILES}
    for name in set(options.groups) - set(GROUPS):
        parser.error(f"no group {name!r}; choose from {', '.join(GROUPS)}")
    for path in files.values():
        if path and not path.is_file():
            parser.error(f"{path}: no such file")

    measured = {}
    clock = time.process_time if options.cpu_time else time.perf_counter
    for name in options.groups or GROUPS:
        print(f"== {name}", flush=True)
        start = time.perf_counter()
        session = Session(options.quick, 5 if options.quick else 31, clock, files)
        importlib.import_module(f"benchmarks.{GROUPS[name]}.{name}").run(session)
        gc.collect()
        print(f"{report.as_text(session.rows)}\n({time.perf_counter() - start:.0f} s)\n")
        measured[name] = session.rows
    verdicts = [met for rows in measured.values() for row in rows for *_, met in row.targets]
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    if options.quick:
        print("The targets are for full sizes, so these verdicts are only a guide.")
    elif options.write or not (options.groups or options.cpu_time):
        report.publish(measured, list(GROUPS), Path(__file__).parent.parent / "docs")
        print("wrote docs/performance.md")


if __name__ == "__main__":
    main()
