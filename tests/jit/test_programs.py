"""Generated programs differ from the interpreter only as the manual's table allows."""

import ctypes
import sys

import pytest

pytest.importorskip("llvmlite")

import long_run
import packed
import program_runs
import programs
import whole_programs
from grammars import closure_programs, collection_programs, instance_programs, pool_programs

pytestmark = pytest.mark.compiled


@pytest.fixture
def rounds(effort):
    """A usual run only shows that each generator works. --thorough makes the long search."""
    return 3 * effort if effort > 1 else 1


@pytest.mark.parametrize("mode", program_runs.COMPILERS)
def test_generated_programs_give_pythons_answers(mode, rounds):
    run = program_runs.Run(seed=mode)
    for _ in range(rounds):
        run.check(mode, 60 if mode == "exact" else 20)
        run.check_loops(mode, 7 if mode == "exact" else 2)
    assert run.faults == []
    assert run.counts["same"] > 5 * run.counts["listed"]


@pytest.mark.parametrize("seed", range(4))
def test_programs_over_collections_leave_pythons_objects_and_counts(seed, rounds):
    for each in range(rounds):
        collection_programs.check(seed + 4 * each, length=3 + (rounds > 1))


@pytest.mark.parametrize("seed", range(2))
def test_programs_over_pools_leave_pythons_objects_and_counts(seed, rounds):
    for each in range(rounds):
        pool_programs.check(seed + 2 * each)


def test_programs_over_closures_and_generators_leave_pythons_objects_and_counts(effort):
    for seed in range(3 * effort):
        closure_programs.check(seed, length=2)


def test_programs_over_instances_and_settings_leave_pythons_objects_and_counts(effort):
    for seed in range(2 * effort):
        instance_programs.check(seed, length=2)


def test_a_long_run_counts_its_programs_and_faults(monkeypatch):
    faults = ["gave 1, not 2", "did not compile"]
    monkeypatch.setitem(long_run.SORTS, "faulty", (lambda seed, count: faults[:count], 2))
    totals = long_run.main(0, 7, ["faulty", "expressions"])
    assert totals == {"programs": 7, "differences": 1, "refusals": 1, "faulty": 2, "expressions": 5}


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


@pytest.mark.parametrize("mode", program_runs.COMPILERS)
def test_a_result_that_fits_a_u64_operand_is_exact_in_every_mode(mode):
    run = program_runs.Run(seed=0)
    records = [programs.Sample(u=2**63 + 5, n=n) for n in (-1, 127, -(2**63))]
    run.check_programs(mode, ["show(n + u)", "show(u - n // 2)", "show(n | u)"], records)
    assert (run.faults, run.counts["listed"]) == ([], 0)


def test_a_flag_takes_what_it_keeps_of_a_number_past_64_bits():
    run = program_runs.Run(seed=0)
    run.check_programs("exact", ["show(n ^ Perm(u))"], [programs.Sample(n=-2, u=2**63)])
    assert (run.faults, run.counts["same"]) == ([], 1)


def retain(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.__setitem__(1, rows[0]), "left, at"),
        (lambda rows: retain(rows[0]), "left reference counts"),
        pytest.param(
            lambda rows: retain([]),
            r"changes the count of \['blocks'\]",
            marks=pytest.mark.skipif(not sys.getallocatedblocks(), reason="malloc counts none"),
        ),
    ],
    ids=["sharing", "count", "leak"],
)
def test_other_sharing_another_count_and_a_leak_are_noticed(spoil, message, monkeypatch):
    def faulty_jit(function):
        def compiled(rows):
            spoil(rows)
            return function(rows)

        compiled.signatures = [()]
        return compiled

    monkeypatch.setattr(packed, "jit", lambda: faulty_jit)
    with pytest.raises(AssertionError, match=message):
        whole_programs.check_program(
            [], lambda blocks: "def run(rows): return len(rows)", {}, [lambda: ([[1], [1]],)]
        )
