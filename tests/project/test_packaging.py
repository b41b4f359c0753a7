"""Installs each form of the distribution in a new environment, and uses it from elsewhere."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]

WITHOUT_EXTRAS = """
import sys
import packed

assert packed.__file__.startswith(sys.prefix), packed.__file__
try:
    packed.jit(lambda: 0)
except ImportError as error:
    assert "[jit]" in str(error), error
else:
    sys.exit("llvmlite was installed without its extra")
"""

WITH_EXTRAS = """
import importlib.util
import packed

class Point(packed.PackedObject):
    x: packed.i32

def last(points):
    return points[-1].x

packed.save("points.arrow", packed.Pile[Point]([(1,), (2,)]))
points = packed.load("points.arrow", packed.Pile[Point])
assert points.to_pandas()["x"].tolist() == [1, 2]
assert importlib.util.find_spec("numba") is None
assert packed.jit(last)(points) == 2
"""


BYSTANDER = """
import sys
import warnings

warnings.simplefilter("error")
import numba

assert numba.njit(lambda x: x + 1)(1) == 2
assert "packed" not in sys.modules

import packed

assert numba.njit(lambda x: x + 2)(1) == 3
assert packed.jit(lambda numbers: numbers[0])(packed.Array[int]([5])) == 5
assert numba.njit(lambda x: x + 3)(1) == 4
"""


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """The sdist of the last commit, and a wheel that is built from that sdist."""
    directory = tmp_path_factory.mktemp("distributions")
    run("git", "clone", "--quiet", ROOT, "clone", cwd=directory)
    run(sys.executable, "-m", "build", "--outdir", ".", "clone", cwd=directory)
    return {"sdist": next(directory.glob("*.tar.gz")), "wheel": next(directory.glob("*.whl"))}


def test_the_wheel_holds_the_package_with_its_types_and_nothing_else(distributions):
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        assert not any(name.endswith("entry_points.txt") for name in wheel.namelist())
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = set(run("git", "ls-files", "packed", cwd=ROOT).split())
    assert {"packed/py.typed", "packed/_core.pyi"} <= sources <= names
    assert [name.partition(".")[0] for name in names - sources] == ["packed/_core"]


def test_the_sdist_holds_all_that_is_needed_to_test_it(distributions):
    with tarfile.open(distributions["sdist"]) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert set(run("git", "ls-files", cwd=ROOT).split()) - names == {".ci/run", ".gitignore"}


def new_environment(directory):
    """Its interpreter, and the command that installs into it."""
    run(sys.executable, "-m", "venv", "--without-pip", "environment", cwd=directory)
    python = directory / "environment" / "bin" / "python"
    return python, [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]


def test_it_compiles_beside_numba(distributions, tmp_path):
    python, install = new_environment(tmp_path)
    run(*install, f"{distributions['wheel']}[jit]", "numba", cwd=tmp_path)
    run(python, "-c", BYSTANDER, cwd=tmp_path)


@pytest.mark.parametrize("form", ["sdist", "wheel", "git"])
def test_it_installs_and_runs_without_and_with_extras(form, distributions, tmp_path):
    url = f"git+{ROOT.as_uri()}" if form == "git" else distributions[form].as_uri()
    python, install = new_environment(tmp_path)
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")

    run(*install, f"packed-objects @ {url}", cwd=tmp_path)
    run(python, "-c", WITHOUT_EXTRAS, cwd=tmp_path)
    run(python, shutil.copy(ROOT / "tests" / "typing" / "typical.py", tmp_path), cwd=tmp_path)
    assert run(python, examples / "c_round_trip.py", cwd=tmp_path)

    run(*install, "packed-objects[jit,arrow,pandas]", cwd=tmp_path)  # adds to the installed one
    run(python, "-c", WITH_EXTRAS, cwd=tmp_path)
    assert run(python, examples / "particles.py", "--steps=20", cwd=tmp_path)
