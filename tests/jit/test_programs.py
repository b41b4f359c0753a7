"""Generated programs differ from the interpreter only as the manual's table allows."""

import pytest

pytest.importorskip("numba")

import program_runs
import programs

pytestmark = pytest.mark.compiled


@pytest.mark.parametrize("mode", program_runs.COMPILERS)
def test_generated_programs_give_pythons_answers(mode, effort):
    run = program_runs.Run(seed=mode)
    for _ in range(effort):
        run.check(mode, 180 if mode == "exact" else 60)
    assert run.faults == []
    assert len(run.refused) < len(run.seen) / 5
    assert run.counts["same"] > 5 * run.counts["listed"]


def test_a_difference_is_noticed(monkeypatch):
    monkeypatch.setitem(program_runs.COMPILERS, "exact", program_runs.COMPILERS["unchecked"])
    run = program_runs.Run(seed=0)
    records = [programs.Sample(n=2**62, x=-1.0)]
    run.check_programs("exact", ["show(n * 4)", "show(math.sqrt(x))", "r.byte = n"], records)
    assert len(run.faults) == 3


@pytest.mark.parametrize("mode", ["unchecked", "exact"])
def test_a_partial_sum_that_overflows_is_a_listed_difference(mode):
    run = program_runs.Run(seed=0)
    run.check_programs(mode, ["show(sum((n, 0.5), n))"], [programs.Sample(n=2**63 - 1)])
    assert (run.faults, run.counts["listed"]) == ([], 1)
