"""Installs the `optional` dependency group, leaving out what has no wheel for this interpreter."""

import subprocess
import sys
import tomllib
from pathlib import Path


def install(*requirements: str) -> subprocess.CompletedProcess[str]:
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:"]
    command = [sys.executable, "-m", "pip", "install", *options, *requirements]
    return subprocess.run(command, capture_output=True, text=True)


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    requirements = project["dependency-groups"]["optional"]
    if install(*requirements).returncode == 0:
        return
    for requirement in requirements:
        result = install(requirement)
        if result.returncode != 0:
            cause = result.stderr.strip().rpartition("\n")[2]
            print(f"Leaving out {requirement}, so its tests will skip. {cause}")


if __name__ == "__main__":
    main()
