"""Prints a pin of the lowest version that pyproject.toml allows for each of the package's needs."""

import re
import sys
import tomllib
from pathlib import Path


def lowest(requirement: str) -> str:
    bound = re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)[^;]*(;.*)?", requirement)
    if bound is None:
        sys.exit(f"{requirement} states no lowest version")
    return f"{bound[1]}=={bound[2]}{bound[3] or ''}"


def main() -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    del extras["jit"]  # the tests of compiled code have their own runs
    for requirements in (project["dependencies"], *extras.values()):
        print(*map(lowest, requirements), sep="\n")


if __name__ == "__main__":
    main()
