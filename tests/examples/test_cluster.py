from pathlib import Path

import pytest

from tests.fork_server import run_python

pytest.importorskip("llvmlite")

EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster.py"
EXPECTED = [f"station {n}: 5,000 readings, mean {10 * n}.00" for n in range(4)]


@pytest.fixture(autouse=True)
def distributed():
    """It is slow to import, so only the worker that runs these tests does."""
    return pytest.importorskip("distributed")


def run_example(*arguments):
    options = "--readings=20000", "--partitions=3"
    result = run_python(EXAMPLE, *options, *arguments, imports=["distributed"])
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_on_a_cluster_of_its_own():
    assert run_example() == EXPECTED


def test_on_workers_that_have_never_seen_its_classes(distributed):
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        assert run_example(cluster.scheduler_address) == EXPECTED
        assert cluster.scheduler.n_tasks >= 3
