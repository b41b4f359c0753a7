"""The two promises: what a release stored opens whole, and programs written for it still run.

Each release is taken from the git history. Add a row to RELEASES for each new one, and one to
UPGRADES for each step of CHANGELOG.md that a release's own manual or examples need.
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
    format: int
    samples: list[str]  # the modules that hold one sample of each kind of field
    programs: list[str]  # the test files that run its manual and its examples


RELEASES = [
    Release(
        "0bf53f7",
        1,
        ["tests/interop_samples.py"],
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
    Release(
        "f00673a",
        2,
        ["tests/support/interop_samples.py", "tests/support/logical_samples.py"],
        [
            "tests/project/test_docs.py",
            "tests/examples/test_cluster.py",
            "tests/examples/test_countries.py",
            "tests/examples/test_lidar.py",
            "tests/examples/test_linked.py",
            "tests/examples/test_mesh.py",
            "tests/examples/test_order_book.py",
            "tests/examples/test_packets.py",
            "tests/examples/test_particles.py",
            "tests/examples/test_ray_tracer.py",
            "tests/examples/test_trades.py",
        ],
    ),
]


class Upgrade(NamedTuple):
    step: str  # how its row in CHANGELOG.md begins
    commits: list[str]
    file: str
    old: str
    new: str


BOTH = ["0bf53f7", "f00673a"]
UPGRADES = [
    Upgrade(
        "Relies on a compiled store that wraps",
        BOTH,
        "docs/compiled-loops.md",
        "packed.jit(age_by)(particle, 10)",
        "packed.jit(checked=False)(age_by)(particle, 10)",
    ),
    Upgrade(
        "Relies on compiled arithmetic that wraps at 64 bits",
        ["0bf53f7"],
        "examples/order_book.py",
        "@packed.jit\ndef replay",
        "@packed.jit(exact=False)\ndef replay",
    ),
    Upgrade(
        "Catches `numba.TypingError`",
        ["f00673a"],
        "docs/ordinary-python.md",
        ">>> try:\n...     faulty(Array[Job]())\n... except numba.TypingError as error:\n"
        "...     print(error)\n2 things cannot be compiled:\n",
        ">>> faulty(Array[Job]())\nTraceback (most recent call last):\nIndexError: ...\n\n",
    ),
    Upgrade(
        "Pickles a shared container",
        BOTH,
        "docs/sharing.md",
        "pickle.loads(pickle.dumps(particles[1:]))",
        "Pile[Particle].attach(particles.name)[1:]",
    ),
    Upgrade(
        "Gives a container a tuple or dict that leaves out",
        BOTH,
        "docs/getting-started.md",
        '[{"life": 50}, {"life": 70}]',
        "[Particle(life=50), Particle(life=70)]",
    ),
    Upgrade(
        "Gives a container a tuple or dict that leaves out",
        ["f00673a"],
        "docs/files-and-c.md",
        '[{"sensor": 2}, {"sensor": 3}]',
        "[Reading(sensor=2), Reading(sensor=3)]",
    ),
]

ROOT = Path(__file__).parents[2]
TODAY = Path(packed.__file__).parents[1]


def check_out(release, folder):
    command = ["git", "-C", ROOT, "archive", "--output", folder / "tree.tar", release.commit]
    if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"commit {release.commit} is not here: this needs a clone with its history")
    subprocess.run(["tar", "-xf", "tree.tar"], cwd=folder, check=True)


def upgrade(release, tree):
    for edit in (each for each in UPGRADES if release.commit in each.commits):
        text = (tree / edit.file).read_text("utf-8")
        assert text.count(edit.old) == 1, edit
        (tree / edit.file).write_text(text.replace(edit.old, edit.new), "utf-8")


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
    for module in release.samples:
        shutil.copy(tree / module, work)
    script = [sys.executable, shutil.copy(ROOT / "tests/project/stored_data.py", work)]
    where = [work, str(release.format)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*script, "write", *where], **pipes, **using(tree)) as writer:
        assert Path(writer.stdout.readline()).is_relative_to(tree)
        reader = subprocess.run([*script, "check", *where], capture_output=True, **using(TODAY))
    assert reader.returncode == 0, reader.stderr
    library, *forms = reader.stdout.splitlines()
    assert library == packed.__file__
    assert {"pickle", "buffers", "saved", "mapped", "shared", "program"} <= set(forms)
    assert release.format < 2 or {"parquet", "log", "without a class"} <= set(forms)


def test_each_upgrade_is_a_step_of_the_changelog():
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert [edit.step for edit in UPGRADES if f"\n| {edit.step}" not in changelog] == []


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
    upgrade(release, tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", tests]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, **using(TODAY))
    assert result.returncode == 0, result.stdout + result.stderr
