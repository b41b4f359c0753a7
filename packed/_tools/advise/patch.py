"""The advice as changes to the program's files, and those as a unified diff."""

from __future__ import annotations

import ast
import difflib
import io
import os
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path

from packed._tools.advise.advice import Advice
from packed._tools.advise.class_edits import class_edits
from packed._tools.advise.hot_functions import Hot
from packed._tools.advise.imports import Imports
from packed._tools.advise.module_text import Edit, ModuleText, first_line

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def _decorating(module: ModuleText, hot: Hot, imports: Imports) -> Iterator[Edit]:
    """Ours goes innermost, as it takes a plain function."""
    for node in module.nodes:
        if (
            isinstance(node, ast.FunctionDef)
            and first_line(node) == hot.code.co_firstlineno
            and not any("jit" in ast.unparse(each) for each in node.decorator_list)
        ):
            line = f"@{imports.name('packed')}.{hot.decorator}"
            yield module.inserting(node.lineno, [line], module.margin(node))


def changed_files(advice: Advice, functions: list[Hot]) -> dict[Path, bytes]:
    """The new contents of each file that changes."""
    changed = {}
    for module in advice.sources.modules():
        imports = Imports(module)
        plans = [plan for plan in advice.converted if plan.text and plan.text.module is module]
        edits = [edit for plan in plans for edit in class_edits(plan, imports)]
        for hot in functions:
            if hot.code.co_filename == module.filename:
                edits += _decorating(module, hot, imports)
        if edits:
            path = Path(os.path.realpath(module.filename))
            text = module.edited([*imports.edits(module), *edits])
            changed[path] = _encoded_like(path.read_bytes(), module.lines, text)
    return changed


def _encoded_like(original: bytes, old: list[str], text: str) -> bytes:
    """Keeps the file's encoding and line ends, and the bytes of each line that is unchanged."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(original).readline)
    mark = "".encode(encoding)  # of the byte order
    raw = original.removeprefix(mark).splitlines(keepends=True)
    ending = "\r\n" if raw[0].endswith(b"\r\n") else "\n"
    new = re.findall(r".*\n", text)
    lines = [line.replace("\n", ending).encode(encoding).removeprefix(mark) for line in new]
    for source, target, count in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
        lines[target : target + count] = raw[source : source + count]
    whole = [line if line.endswith((b"\n", b"\r")) else line + ending.encode() for line in lines]
    return b"".join([mark, *whole[:-1], lines[-1]])


def unified_diff(files: dict[Path, bytes], root: Path) -> bytes:
    """For `patch -p1` or `git apply`, in the folder `root`."""
    lines: list[bytes] = []
    for path, contents in sorted(files.items()):
        name = os.fsencode(path.relative_to(root).as_posix())
        name += b"\t" * (b" " in name)  # which tells `patch` where the name ends
        old, new = (io.BytesIO(each).readlines() for each in (path.read_bytes(), contents))
        lines += difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)
