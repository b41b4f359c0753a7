"""Turns rows into text, into the generated part of docs/performance.md, and into its plot."""

import dataclasses
import json
import os
import platform
import re
import statistics
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import SLOTS, STRUCTURED, Row
from benchmarks.peers import COMPILER

START, END = "<!-- figures: written by make bench -->", "<!-- end of figures -->"
PACKAGES = "numpy", "llvmlite", "numba", "cffi", "msgspec", "awkward", "pyarrow", "polars", "mypy"
OBJECTS = re.compile(r".*`__slots__`|CPython")
PEER = re.compile(
    rf"{OBJECTS.pattern}|C\b|[Nn]umba|NumPy|jitclass|Awkward|ctypes|cffi|msgspec|Polars|Taichi"
    r"|release|mypyc|PyPy|boost|`?(file|struct)\b"
)
LOSS = 1.25  # a larger ratio is set in bold
MARKERS = {
    **{"C": "ks", SLOTS: "ro", "NumPy": "b^", STRUCTURED: "c*", "jitclass": "gD"},
    **{"Awkward": "mv", "ctypes": "yP"},
}


def environment() -> str:
    processor = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    compiler = subprocess.check_output([*COMPILER, "--version"], text=True).splitlines()[0]
    return (
        f"{processor or platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}; CPython {platform.python_version()}; {compiler}; "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    )


def figure(row: Row, name: str) -> str:
    value, samples = row[name], row.samples[name]
    text = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if len(samples) == 1 or value == 0:
        return text
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return f"{text} ±{(high - low) / 2 / value:.0%}"


def as_text(rows: list[Row]) -> str:
    lines = []
    for row in rows:
        lines.append(f"{row.work} ({row.unit})")
        lines += [f"    {name:36}{figure(row, name):>18}" for name in row.samples]
        for aim, measured, met in row.targets:
            lines.append(f"    {'met' if met else 'MISSED'}: {aim} ({measured})")
    return "\n".join(lines).replace("`", "")


def best_peer(row: Row) -> str | None:
    """None if the row only compares packed with itself."""
    return min(filter(PEER.match, row.samples), key=row.__getitem__, default=None)


def as_markdown(groups: dict[str, list[Row]], environments: dict[str, str]) -> str:
    def cells(*texts: str) -> str:
        return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"

    def ratio(row: Row, peer: str | None) -> str:
        if not peer or not row[peer]:
            return ""
        times = row[row.subject] / row[peer]
        return (
            f"**{times:.2f}**"
            if times > LOSS
            else f"{times:.2g}"
            if times < 0.1
            else f"{times:.2f}"
        )

    rows = [row for each in groups.values() for row in each]
    lines = [cells("Work", "`packed`", "Best peer", "Ratio", "Ratio to objects")]
    lines.append(cells("---", "---:", "---", "---:", "---:"))
    for row in rows:
        peer = best_peer(row)
        if peer and not (row.is_detail and row[row.subject] <= LOSS * row[peer]):
            objects = next(filter(OBJECTS.match, row.samples), None)
            ours = f"{figure(row, row.subject)} {row.unit}"
            lines.append(cells(row.work, ours, peer, ratio(row, peer), ratio(row, objects)))
    missed = [f"- {r.work}. {aim}: {got}" for r in rows for aim, got, met in r.targets if not met]
    lines += ["", "These fell short of what we aim for:", "", *missed] * bool(missed)
    lines += ["", "![Each peer's time as a multiple of packed's](performance.png)"]
    for text in dict.fromkeys(environments.values()):
        names = [name for name in groups if environments[name] == text]
        which = "" if len(names) == len(groups) else f" ({', '.join(names)})"
        lines += ["", f"Measured on {text}{which}."]
    return "\n".join(lines)


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.plot]
    picture = Figure(figsize=(9, 1.5 + 0.36 * len(rows)), layout="constrained")
    axes = picture.subplots()
    for peer, marker in MARKERS.items():
        points = [
            (row[peer] / row[row.subject], y) for y, row in enumerate(rows) if peer in row.samples
        ]
        if points:
            label = peer.replace("`", " ")  # a legend skips labels that start with an underscore
            axes.plot(*zip(*points, strict=True), marker, label=label, alpha=0.75)
    axes.axvline(1, color="0.3", linewidth=1, label="packed")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Time as a multiple of packed's (left of the line, packed loses)")
    axes.set_yticks(range(len(rows)), [row.plot for row in rows])
    axes.invert_yaxis()
    axes.grid(color="0.9")
    picture.legend(loc="outside upper center", ncols=4, frameon=False)
    picture.savefig(path, dpi=110)


def publish(measured: dict[str, list[Row]], order: list[str], docs: Path) -> None:
    """Replaces these groups' figures in the page, and keeps the other groups' and the prose."""
    page, store = docs / "performance.md", docs / "performance.json"
    before, _, rest = page.read_text(encoding="utf-8").partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} must hold the lines {START} and {END}")
    stored = json.loads(store.read_text(encoding="utf-8")) if store.exists() else {}
    for name, rows in measured.items():
        stored[name] = {"environment": environment(), "rows": list(map(dataclasses.asdict, rows))}
    stored = {name: stored[name] for name in order if name in stored}
    store.write_text(json.dumps(stored) + "\n", encoding="utf-8")
    groups = {name: [Row(**row) for row in group["rows"]] for name, group in stored.items()}
    figures = as_markdown(groups, {name: group["environment"] for name, group in stored.items()})
    page.write_text(f"{before}{START}\n\n{figures}\n\n{END}{after}", encoding="utf-8")
    draw([row for rows in groups.values() for row in rows], docs / "performance.png")
