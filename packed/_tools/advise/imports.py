"""The names that new code needs in a module, spelt so that they meet none of the module's own."""

from __future__ import annotations

import ast
import itertools
import re

from packed._tools.advise.module_text import Edit, ModuleText, first_line, last_line

_HOMES = {
    **dict.fromkeys(("Array", "HashMap", "HashSet", "Inline", "PackedObject"), "packed"),
    **{"Ref": "packed", "Strict": "packed", "Unit": "packed", "Annotated": "typing"},
    **{"packed": None, "dataclasses": None},
}
# A name of ours is followed by a bracket or a dot, and lies outside quotes.
_MENTION = re.compile(rf"""("[^"]*"|'[^']*')|(?<![\w.])({"|".join(_HOMES)})(?=[\[(.])""")


class Imports:
    def __init__(self, module: ModuleText | None) -> None:
        self._module = module
        self._spellings: dict[str, str] = {}

    def name(self, name: str) -> str:
        if name not in self._spellings:
            spelling = name
            while self._module and spelling in self._taken(self._module, name):
                spelling += "_"
            self._spellings[name] = spelling
        return self._spellings[name]

    def spell(self, code: str) -> str:
        """Generated code, with our names as this module will have them."""
        return _MENTION.sub(lambda found: found[1] or self.name(found[2]), code)

    def lines(self) -> list[str]:
        by_home: dict[str | None, list[str]] = {}
        for name, spelling in sorted(self._spellings.items()):
            clause = name if name == spelling else f"{name} as {spelling}"
            by_home.setdefault(_HOMES[name], []).append(clause)
        lines = [f"import {clause}" for clause in by_home.pop(None, ())]
        lines += [f"from {home} import {', '.join(names)}" for home, names in by_home.items()]
        return sorted(lines, key=lambda line: "packed" in line)

    def edits(self, module: ModuleText) -> list[Edit]:
        """Adds them after the imports that the module opens with."""
        opening = list(itertools.takewhile(_is_opening, module.tree.body))
        present = set(map(ast.unparse, opening))
        lines = [line for line in self.lines() if line not in present]
        if not lines:
            return []
        following = first_line(module.tree.body[len(opening)])
        ends = [last_line(each) for each in opening if last_line(each) < following]
        if ends:
            return [module.inserting(ends[-1] + 1, ["", *lines])]
        # Comments that touch the first statement are about it, unless they open the file.
        line = following
        while line > 1 and module.lines[line - 2].startswith("#"):
            line -= 1
        return [module.inserting(line if line > 1 else following, [*lines, "", ""])]

    @staticmethod
    def _taken(module: ModuleText, name: str) -> set[str]:
        """Those that the module binds or uses, unless it imports just what we would."""
        for node in module.nodes:
            if (
                isinstance(node, ast.Import | ast.ImportFrom)
                and getattr(node, "module", None) == _HOMES[name]
                and any(each.name == name and not each.asname for each in node.names)
            ):
                return set()
        return module.bound_names | {each.id for each in module.nodes if isinstance(each, ast.Name)}


def _is_opening(statement: ast.stmt) -> bool:
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or isinstance(statement, ast.Import | ast.ImportFrom)
