"""Compiled code today, beside the same in the last release, which compiled with Numba."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import packed
from benchmarks.compiled.workloads import WORKLOADS
from benchmarks.harness import Session

ROOT = Path(__file__).parents[2]
COMMIT = "f00673a"
RELEASE = f"release {COMMIT}"
MORE_STARTS = 2  # since a process has only one first call


def built_release() -> Path | None:
    """A folder that holds its package, which is built once. None without the git history."""
    tree = ROOT / "build" / f"release-{COMMIT}-{sys.implementation.cache_tag}{sys.abiflags}"
    if not any(tree.glob("packed/_core.*.so")):
        tree.mkdir(parents=True, exist_ok=True)
        files = "packed", "csrc", "setup.py", "_packed_numba_hook.py"
        command = ["git", "-C", ROOT, "archive", "--output", tree / "tree.tar", COMMIT, *files]
        if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
            return None
        subprocess.run(["tar", "-xf", "tree.tar"], cwd=tree, check=True)
        (tree / "setup.cfg").write_text("[options]\npackages = packed\n")
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(command, cwd=tree, check=True)
    return tree


def measured(library: Path, name: str, session: Session) -> dict[str, list[float]]:
    command = [
        sys.executable,
        "-P",
        "-m",
        "benchmarks.compiled.workloads",
        name,
        *["quick"] * session.quick,
    ]
    path = {"PYTHONPATH": os.pathsep.join(map(str, (library, ROOT)))}
    found = json.loads(subprocess.check_output(command, env=os.environ | path))
    assert Path(found.pop("library")) == library
    return found


def run(session: Session) -> None:
    release = built_release()
    if release is None:
        print(f"Leaving this out: it needs a clone whose history has commit {COMMIT}.")
        return
    libraries = {"packed": Path(packed.__file__).parents[1], RELEASE: release}
    for name in [*WORKLOADS][-3:] if session.quick else WORKLOADS:
        results = {way: measured(library, name, session) for way, library in libraries.items()}
        if len({repr(result["answer"]) for result in results.values()}) > 1:
            raise AssertionError(f"{name}: the answers differ: {results}")
        if WORKLOADS[name].is_example:
            samples = {way: result["first"] for way, result in results.items()}
            for way, library in [*libraries.items()] * (0 if session.quick else MORE_STARTS):
                samples[way] += measured(library, name, session)["first"]
            row = session.record(f"{name}: the first call, against the release", "s", samples)
            row.at_most("packed", 0.25, RELEASE)
        if unit := WORKLOADS[name].unit:
            samples = {way: result["later"] for way, result in results.items()}
            row = session.record(f"{name}, against the release", f"ns per {unit}", samples)
            row.at_most("packed", 1, RELEASE)
