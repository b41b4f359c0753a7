"""--sample-compiled, in a tree that has no git history."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
CASES = """\
import pytest

@pytest.mark.compiled
@pytest.mark.parametrize("number", range(100))
def test_compiled(number):
    pass

def test_other():
    pass
"""


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tests").mkdir()
    for file in (TESTS / "conftest.py", TESTS / "support" / "sampling.py"):
        shutil.copy(file, tmp_path / "tests")
    (tmp_path / "tests" / "test_cases.py").write_text(CASES)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = compiled\n")
    return tmp_path


def run(tree, *options):
    """The tests that passed, and the options that were printed for repeating them."""
    command = [sys.executable, "-m", "pytest", "-q", "-rp", "tests", *options]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # they are slow to start
    output = subprocess.check_output(command, cwd=tree, env=environment, text=True)
    passed = set(re.findall(r"^PASSED \S+::(\S+)", output, re.MULTILINE))
    return passed, re.findall(r"--sample-\S+", output)


def test_the_sample_changes_only_with_the_source_and_can_be_repeated(tree):
    first, options = run(tree, "--sample-compiled=4")
    assert "test_other" in first and 10 < len(first) < 45
    workers = ["-p", "xdist.plugin", "-n2"] if find_spec("xdist") else []
    assert run(tree, "--sample-compiled=4", *workers) == (first, options)
    (tree / "packed").mkdir()
    (tree / "packed" / "change.py").write_text("x = 1\n")
    assert run(tree, "--sample-compiled=4")[0] != first
    assert run(tree, *options) == (first, options)
