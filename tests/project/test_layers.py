"""Imports go one way, those inside functions too. docs/architecture.md draws the layers."""

import ast
import collections
import functools
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# From the bottom. A module belongs to the longest entry that its name starts with.
LAYERS = [
    "packed._core",
    "packed._literal_order",
    "packed._markers",
    "packed._platform",
    "packed._progress",
    "packed._schema",
    "packed._columns",
    "packed._formats",
    "packed._records",
    "packed._storage",
    "packed._containers",
    "packed._c",
    "packed._derived",
    "packed._compiler.errors",
    "packed._compiler.options",
    "packed._compiler.ir",
    "packed._compiler.frontend",
    "packed._compiler.transforms",
    "packed._compiler.llvm",
    "packed._compiler.runtime",
    "packed._compiler.stdlib",
    "packed._compiler.infer",
    "packed._compiler.ops",
    "packed._compiler",
    "packed._tools",
    "packed",
]
C_LAYERS = ["core", "python", "runtime"]
MOST_FILES = 18
LARGEST_CIRCLE = 4


@functools.cache
def modules():
    """The names that each imports."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): (
            list(imported_names(ast.parse(path.read_text("utf-8"))))
        )
        for path in (ROOT / "packed").rglob("*.py")
    }


def statements(node):
    """At every depth. Passing over expressions saves most of `ast.walk`'s time."""
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, part, ()):
            yield child
            yield from statements(child)


def imported_names(tree):
    for node in statements(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def within(name, prefix):
    return f"{name}.".startswith(f"{prefix}.")


def longest_prefix(name, prefixes):
    return name if name in prefixes else longest_prefix(name[: name.rindex(".")], prefixes)


@functools.cache
def imports():
    known = {*modules(), "packed._core"}
    return {
        module: {longest_prefix(n, known) for n in names if within(n, "packed")}
        for module, names in modules().items()
    }


def height(module):
    return LAYERS.index(longest_prefix(module, LAYERS))


def reached_from(start):
    found, pending = set(), [start]
    while pending:
        new = imports().get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def test_no_module_imports_from_a_layer_above():
    pairs = [(module, other) for module, others in imports().items() for other in others]
    assert len(pairs) > 100
    assert [pair for pair in pairs if height(pair[1]) > height(pair[0])] == []


def test_circles_of_imports_are_small():
    reached = {module: reached_from(module) for module in modules()}
    circles = {
        tuple(sorted(other for other in found if module in reached.get(other, ())))
        for module, found in reached.items()
    }
    assert [circle for circle in circles if len(circle) > LARGEST_CIRCLE] == []


def importers_of(package):
    return {
        module
        for module, names in modules().items()
        if any(within(name, package) for name in names)
    }


def test_nothing_imports_numba():
    assert importers_of("numba") == set()


def test_only_one_folder_imports_llvmlite():
    assert {module.rpartition(".")[0] for module in importers_of("llvmlite")} == {
        "packed._compiler.llvm"
    }


@pytest.mark.parametrize("layer", C_LAYERS)
def test_c_includes_nothing_from_above(layer):
    above = C_LAYERS[C_LAYERS.index(layer) + 1 :] + ["Python.h"] * (layer == "core")
    text = "".join(path.read_text("utf-8") for path in (ROOT / "csrc" / layer).rglob("*.[ch]"))
    included = re.findall(r'#\s*include\s*["<](?:\.\./)*([^"/>]+)', text)
    assert included and not set(included) & set(above)


def test_c_calls_python_only_through_its_table():
    table = ROOT / "csrc" / "python" / "callbacks.h"
    entries = re.findall(r'X\(\w+, "([\w.]+)",[\s\\]+"(\w+)"\)', table.read_text("utf-8"))
    assert len(entries) > 10
    for owner, name in entries:
        assert callable(getattr(pkgutil.resolve_name(owner), name))
    for path in (ROOT / "csrc").rglob("*.c"):
        assert not re.search(r'PyImport_\w+\("packed', path.read_text("utf-8")), path


@pytest.mark.parametrize("top", ["packed", "csrc", "tests", "benchmarks", "examples", "scripts"])
def test_no_folder_is_crowded(top):
    files = (path for path in (ROOT / top).rglob("*") if path.suffix in (".py", ".c", ".h"))
    counts = collections.Counter(path.parent for path in files)
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_the_manual_maps_every_folder():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    sources = [*(ROOT / "packed").rglob("*.py"), *(ROOT / "csrc").rglob("*.c")]
    assert [name for name in {path.parent.name for path in sources} if f"{name}/" not in page] == []
