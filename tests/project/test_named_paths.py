"""The files and folders that the manual, comments and docstrings name exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("packed", "csrc", "tests", "docs", "examples", "benchmarks", "scripts")
PATHS = [path for folder in FOLDERS for path in (ROOT / folder, *(ROOT / folder).rglob("*"))]
PROSE = {
    ".md": r"```.*?```|\]\(.*?\)|([^`\]]+|`[^`\n]+`)",  # without examples and links
    ".py": r'(""".*?"""|(?<!\S)# [^\n]*)',
    ".c": r"(/\*.*?\*/)",
    ".h": r"(/\*.*?\*/)",
}
NAMED = re.compile(r"(?<![\w./<-])\w[\w/]*\.(?:pyi?|c|h)\b|(?<=`)\w+/[\w/]*(?=`)")
NOT_OURS = {"Python.h", "datetime.h", "opcode.h", "main.py", "town.py"}  # CPython's, or a user's


def test_named_files_and_folders_exist():
    parts = [path.relative_to(ROOT).parts for path in PATHS]
    endings = {"/".join(each[start:]) for each in parts for start in range(len(each))}
    missing = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in [*ROOT.glob("README.md"), *PATHS]
        if path.suffix in PROSE
        for prose in re.findall(PROSE[path.suffix], path.read_text("utf-8"), re.DOTALL)
        for name in NAMED.findall(prose)
        if name.rstrip("/") not in endings and name not in NOT_OURS
    ]
    assert not missing, "\n".join(missing)


def test_the_architecture_page_draws_the_folders_that_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    drawn, parents = set(), []
    for indent, name in re.findall(r"^( *)([\w.]+)/? ", page.split("```")[1], re.MULTILINE):
        parents[len(indent) // 2 :] = [name]
        drawn.add(ROOT.joinpath(*parents))
    sources = [*ROOT.glob("packed/**/*.py"), *ROOT.glob("csrc/*/**/*.c")]
    assert {path.parent for path in sources} - drawn == set()
    assert [path for path in drawn if not path.exists()] == []
