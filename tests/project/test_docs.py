"""Runs the examples in the README and the manual.

A page's ```python blocks become one script, at their own line numbers, so that classes, pickles,
worker processes and compiled functions behave as they do for a reader who pastes them into a file.
"""

import importlib.util
import re
from pathlib import Path

import pytest

from platforms import EXECUTORS_HANG, IS_WINDOWS
from tests.fork_server import run_python

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```(?:python|pycon)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
OPTIONAL = ["llvmlite", "numba", "pyarrow", "pandas", "polars", "duckdb", "distributed"]

DOCTEST_RUNNER = """\
import doctest, sys

def run(source, line):
    namespace = sys._getframe(1).f_globals
    test = doctest.DocTestParser().get_doctest(source, {}, "page", namespace["__file__"], line)
    test.globs = namespace
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    if runner.run(test, out=sys.stderr.write, clear_globs=False).failed:
        sys.exit(1)
"""


def script_of(text):
    lines = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        first = text.count("\n", 0, block.start(2))
        code = [line.removeprefix(block[1]) for line in block[2].splitlines()]
        if block[2].lstrip().startswith(">>>"):
            code = [f"__import__('page_doctests').run({block[2]!r}, {first})"]
        lines[first : first + len(code)] = code
    return "\n".join(lines)


def run_page(text, directory):
    (directory / "page_doctests.py").write_text(DOCTEST_RUNNER)
    (directory / "page.py").write_text(script_of(text), "utf-8")
    return run_python("page.py", folder=directory)


def missing_package(errors):
    last_line = errors.strip().rpartition("\n")[2]
    if last_line.startswith(("ImportError", "ModuleNotFoundError")):
        for package in OPTIONAL:
            if package in errors.lower() and importlib.util.find_spec(package) is None:
                return package
    return None


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    text = page.read_text("utf-8")
    if (IS_WINDOWS and "dlopen(None)" in text) or (EXECUTORS_HANG and "PoolExecutor" in text):
        pytest.skip("its examples need POSIX, or more than Wine has")
    result = run_page(text, tmp_path)
    if package := missing_package(result.stderr):
        pytest.skip(f"needs {package}")
    assert result.returncode == 0, result.stderr


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = HEADING.findall(target.read_text("utf-8"))
    return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    assert [link for link in LINK.findall(prose) if not leads_somewhere(link, page)] == []


@pytest.mark.parametrize(
    ("last_block", "passes"),
    [("assert y == 2", True), ("assert y == 3", False), (">>> y\n2", True), (">>> y\n3", False)],
)
def test_blocks_share_names_and_a_wrong_one_fails(last_block, passes, tmp_path):
    blocks = ["x = 1", ">>> y = x + 1", last_block]
    text = "".join(f"Words.\n\n```python\n{block}\n```\n" for block in blocks)
    assert (run_page(text, tmp_path).returncode == 0) == passes


# Each is added to the module whose imports the page says that it needs.
EXTENSIONS = """
```python
import math
from ipaddress import IPv4Address
from typing import Annotated

import packed
from packed._compiler.ops.numbers import floats
from packed._markers import Number
from packed._schema.logical import handles

exec({operation!r}, vars(floats))
exec({field_type!r}, vars(handles) | dict(IPv4Address=IPv4Address, Number=Number))

class Network(packed.PackedObject):
    address: Annotated[IPv4Address, packed.u32]
    hosts: packed.u16

@packed.jit(strict=True)
def links(networks):
    return sum(math.comb(each.hosts, 2) for each in networks)

networks = packed.Array[Network]([Network(IPv4Address(n), n) for n in (0, 1, 5, 65535)])
assert networks[2].address == IPv4Address("0.0.0.5")
assert links(networks) == 10 + math.comb(65535, 2)
```
"""


def test_the_architecture_pages_extensions_work_as_written(tmp_path):
    pytest.importorskip("llvmlite")
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    field_type, operation = re.findall(r"```text\n(@.*?)```", page, re.DOTALL)
    result = run_page(EXTENSIONS.format(field_type=field_type, operation=operation), tmp_path)
    assert result.returncode == 0, result.stderr
