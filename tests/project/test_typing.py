import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = [ROOT / "tests" / "typing" / name for name in ("typical.py", "wrong.py")]


def run_checker(*arguments):
    # The variable keeps pyright from looking for a newer release of itself.
    environment = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    command = [sys.executable, "-m", *arguments]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode in (0, 1) and result.stdout, result.stdout + result.stderr
    return result.stdout


def mypy_errors(directory):
    output = run_checker("mypy", "--cache-dir", os.devnull, "--follow-imports=silent", *SAMPLES)
    found = re.findall(r"^(.+?):(\d+): error: (.*)", output, re.MULTILINE)
    return {(Path(file).name, int(line)): message for file, line, message in found}


def pyright_errors(directory):
    settings = directory / "pyrightconfig.json"
    settings.write_text(json.dumps({"typeCheckingMode": "strict", "extraPaths": [str(ROOT)]}))
    options = ["--outputjson", "--project", settings, "--pythonpath", sys.executable]
    report = json.loads(run_checker("pyright", *options, *SAMPLES))
    return {
        (Path(found["file"]).name, found["range"]["start"]["line"] + 1): found["message"]
        for found in report["generalDiagnostics"]
        if found["severity"] == "error"
    }


@pytest.mark.parametrize(
    ("checker", "errors_of"), [("mypy", mypy_errors), ("pyright", pyright_errors)]
)
def test_exactly_the_marked_lines_are_rejected(checker, errors_of, tmp_path):
    pytest.importorskip(checker)
    marked = {
        (sample.name, number)
        for sample in SAMPLES
        for number, line in enumerate(sample.read_text().splitlines(), 1)
        if line.endswith("# rejected")
    }
    errors = errors_of(tmp_path)
    assert {place: message for place, message in errors.items() if place not in marked} == {}
    assert marked - errors.keys() == set()


def test_the_typical_code_runs(run_script):
    result = run_script(SAMPLES[0].read_text())
    assert (result.returncode, result.stderr) == (0, "")
