"""The benchmarks run, check their entrants and publish correctly. No timing is judged here."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from platforms import linux_only
from tests.records.shapes import Box

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def benchmarks_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@linux_only
def test_a_quick_group_prints_its_targets_and_writes_nothing():
    page = (ROOT / "docs" / "performance.md").read_bytes()
    command = [sys.executable, "-m", "benchmarks", "--quick", "memory"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert f"packed: at most 56 bytes ({sys.getsizeof(Box())}" in output
    assert "of 3 targets met" in output
    assert (ROOT / "docs" / "performance.md").read_bytes() == page


def test_entrants_that_disagree_stop_the_run():
    from benchmarks.harness import Session

    with pytest.raises(AssertionError, match="wrong gives 2, and right gives 1"):
        Session().race("work", 1, "run", {"right": lambda: 1, "wrong": lambda: 2})


def test_publishing_keeps_the_prose_and_the_other_groups(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    from benchmarks import report
    from benchmarks.harness import Row

    def rows(work, median):
        row = Row(work, "ns", {"packed": [median, 1, 9], "C": [2], "NumPy": [4]}, plot=work)
        row.at_most("packed", 1.5, "NumPy", "C")
        row.faster("packed", 2, "NumPy")
        return [row]

    monkeypatch.setattr(report, "environment", lambda: "a machine")
    page = tmp_path / "performance.md"
    page.write_text(f"before\n{report.START}\n{report.END}\nafter\n")
    report.publish({"a": rows("kept", 2), "b": rows("old", 3)}, ["a", "b"], tmp_path)
    report.publish({"b": rows("new", 4)}, ["a", "b"], tmp_path)
    lines = page.read_text(encoding="utf-8").splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert [line for line in lines if line.startswith(("| kept", "| new", "| old", "- "))] == [
        "| kept | 2 ±100% ns | C | 1.00 |  |",
        "| new | 4 ±50% ns | C | **2.00** |  |",
        "- new. packed: at most 1.5 times the faster of NumPy and C: 2.00",
        "- new. packed: at least 2 times as fast as NumPy: 1.00",
    ]
    assert (tmp_path / "performance.png").read_bytes().startswith(b"\x89PNG")


def test_the_sweep_has_an_entry_for_every_public_method():
    from benchmarks.sweep.coverage import missing

    assert list(missing()) == [], "give each an entry in benchmarks/sweep/entries.py"


def test_the_sweep_notices_a_method_without_an_entry(monkeypatch):
    from benchmarks.sweep.coverage import missing
    from packed import Pile

    monkeypatch.setattr(Pile, "rotate", len, raising=False)
    assert "Pile.rotate" in missing()


def test_a_slice_of_the_sweep_runs_and_agrees_with_its_peers():
    for peer in "msgspec", "pandas", "polars", "pyarrow":
        pytest.importorskip(peer)
    options = "--method argsort --kind i64 optional --size 50 --mode interpreted"
    command = [sys.executable, "-m", "benchmarks.sweep", *options.split()]
    assert "of 4 targets met" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_the_sweep_goes_on_after_an_entry_raises_or_ends_its_process():
    for peer in "msgspec", "pandas", "polars", "pyarrow":
        pytest.importorskip(peer)
    from benchmarks.sweep.entries import READING, Entry
    from benchmarks.sweep.racing import EntryError, Worker

    causes = {"__import__('os')._exit(size)": "process died", "size / 0": "ZeroDivisionError"}
    with closing(Worker()) as worker:
        for statement, cause in causes.items():
            with pytest.raises(EntryError, match=cause):
                worker.run(Entry(statement), "i64", 50, ["interpreted"])
        results = worker.run(READING[0], "i64", 50, ["interpreted"])
    assert [result.way for result in results] == ["Array", "Pile"]
