"""The two promises: what a release stored opens whole, and programs written for it still run.

Each release is taken from the git history. Add a row to RELEASES for each new one.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

import packed

pytestmark = pytest.mark.released


class Release(NamedTuple):
    commit: str
    samples: str  # the module that holds one sample of each kind of field
    programs: list[str]  # the test files that run its manual and its examples


RELEASES = [
    Release(
        "0bf53f7",
        "tests/interop_samples.py",
        [
            "tests/test_docs.py",
            "tests/test_cluster.py",
            "tests/test_example_countries.py",
            "tests/test_example_lidar.py",
            "tests/test_example_mesh.py",
            "tests/test_example_order_book.py",
            "tests/test_example_particles.py",
            "tests/test_example_ray_tracer.py",
        ],
    ),
]

ROOT = Path(__file__).parents[2]
TODAY = Path(packed.__file__).parents[1]


def check_out(release, folder):
    command = ["git", "-C", ROOT, "archive", "--output", folder / "tree.tar", release.commit]
    if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"commit {release.commit} is not here: this needs a clone with its history")
    subprocess.run(["tar", "-xf", "tree.tar"], cwd=folder, check=True)


def build(tree):
    """Without optimisation, which would take longer than all that the build is used for."""
    extension = tree / "packed" / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    options = ["-shared", "-fPIC", "-std=c11", "-I", sysconfig.get_path("include")]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    sources = tree.glob("csrc/**/*.c")
    subprocess.run([*compiler, *options, *sources, "-o", extension], check=True)


def using(library):
    return {"env": os.environ | {"PYTHONPATH": str(library)}, "text": True}


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.commit)
def test_what_it_stored_opens_whole(release, tmp_path_factory):
    tree, work = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("stored")
    check_out(release, tree)
    build(tree)
    shutil.copy(tree / release.samples, work)
    script = [sys.executable, shutil.copy(ROOT / "tests/support/stored_data.py", work)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*script, "write", work], **pipes, **using(tree)) as writer:
        assert Path(writer.stdout.readline()).is_relative_to(tree)
        reader = subprocess.run([*script, "check", work], capture_output=True, **using(TODAY))
    assert reader.returncode == 0, reader.stderr
    library, *forms = reader.stdout.splitlines()
    assert library == packed.__file__
    assert {"pickle", "buffers", "saved", "mapped", "shared", "program"} <= set(forms)


@pytest.mark.parametrize(
    ("release", "tests"),
    [
        pytest.param(release, tests, id=f"{release.commit}-{Path(tests).stem}")
        for release in RELEASES
        for tests in release.programs
    ],
)
def test_its_manual_and_examples_still_run(release, tests, tmp_path):
    check_out(release, tmp_path)
    shutil.rmtree(tmp_path / "packed")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", tests]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, **using(TODAY))
    assert result.returncode == 0, result.stdout + result.stderr
