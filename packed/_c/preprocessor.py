"""Reduces a self-contained C header to the declarations that cffi reads, keeping line numbers.

cffi skips some things that change a layout, and mistakes others for variables. So whatever is not
understood here is refused, never dropped.
"""

from __future__ import annotations

import re
from itertools import count
from typing import NoReturn

from packed._c.cffi_types import UNNAMED
from packed._core import LayoutError

_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT_OR_STRING = re.compile(rf"/\*.*?(?:\*/|\Z)|//(?:\\\n|[^\n])*|{_STRING}", re.DOTALL)
_LOGICAL_LINE = re.compile(r"(?:\\\n|[^\n])*\n")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(.*?)\s*", re.DOTALL)
_MACRO = re.compile(r"(\w+)(\()?\s*(.*)", re.DOTALL)
_DEFINED_TEST = re.compile(r"(!?)\s*defined\s*\(?\s*(\w+)\s*\)?")
_WORD = re.compile(rf"{_STRING}|\w+")
_ASSERTION = re.compile(rf"\b(?:_Static_assert|static_assert)\s*\((?:{_STRING}|[^;\"'])*;")
_BRACE = re.compile(r"(\b(?:struct|union)\s*)?\{|\}(\s*;)?")
_CHANGES_LAYOUT = re.compile(
    r"\b(?:__attribute__|__attribute|__declspec|_Alignas|alignas|_Atomic|_Pragma|__packed)\b"
)
_PUNCTUATION = re.compile(rf"{_STRING}|[{{}};]")
# A statement that starts with a word in capitals may be an unknown macro that packs what follows.
_FUNCTION = re.compile(r"\s*(?!.*\b(?:typedef|_?_[Pp]ragma)\b)_*[a-z]\w*[\s*]+\w.*\)\s*", re.DOTALL)
_TAG_BEFORE_BRACE = re.compile(r"\b(?:struct|union|enum)\s+(?:__|_Alignas|alignas)")
_GIVE_PACK = "use packed.ffi.include, or remove it and give pack= if the structs are packed"
_PREPROCESS = "use packed.ffi.include, or run the header through `cc -E -P` first"
_TYPE_HEADERS = {f"<{stem}.h>" for stem in ("inttypes", "stdarg", "stdbool", "stddef", "stdint")}
_LIBRARY_HEADERS = {
    f"<{stem}.h>"
    for stem in (
        *("assert", "ctype", "errno", "fcntl", "float", "limits", "locale", "math", "setjmp"),
        *("signal", "stdio", "stdlib", "string", "sys/types", "time", "uchar", "unistd", "wchar"),
    )
}
_MAX_EXPANSIONS = 10_000  # on one line: macros can double at each level


def declarations_in(header: str) -> str:
    text = header.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = _COMMENT_OR_STRING.sub(_without_comment, text)
    text = _Preprocessor().run(text + "\n\n")
    text = _ASSERTION.sub(lambda found: "\n" * found[0].count("\n"), text)
    text = _without_functions(re.sub(r"\b__extension__\b", "", text))
    if found := _CHANGES_LAYOUT.search(text):
        _refuse(_line_of(found), f"cffi cannot express {found[0]}: {_GIVE_PACK}")
    return _name_anonymous_members(text)


def _without_comment(found: re.Match[str]) -> str:
    if not found[0].startswith("/"):
        return found[0]
    if found[0].startswith("/*") and not found[0][2:].endswith("*/"):
        _refuse(_line_of(found), "this comment never ends")
    return " " + " \\\n" * found[0].count("\n")  # spliced, as it may be within a directive


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1


def _refuse(line: int, reason: str) -> NoReturn:
    raise LayoutError(f"line {line} of the C source: {reason}")


class _Preprocessor:
    """Include guards, tests of what the header itself defines, and macros without arguments."""

    def __init__(self) -> None:
        self._macros: dict[str, str | None] = {}  # None if it takes arguments
        self._taken: list[bool] = []  # for each open conditional, whether this branch counts
        self._has_unseen_macros = False
        self._line = 1
        self._expansions = 0

    def run(self, text: str) -> str:
        output = []
        for found in _LOGICAL_LINE.finditer(text):
            code = ""
            if directive := _DIRECTIVE.fullmatch(found[0].replace("\\\n", "")):
                self._obey(directive[1], directive[2], text, found.end())
            elif all(self._taken):
                self._expansions = 0
                code = found[0].replace(" \\\n", "\n").replace("\\\n", "").replace("\f", " ")
                code = self._expand(code, frozenset())
            output.append(code + "\n" * (found[0].count("\n") - code.count("\n")))
            self._line += found[0].count("\n")
        if self._taken:
            _refuse(text.rstrip().count("\n") + 1, "an #if has no #endif; is the file cut short?")
        return "".join(output)

    def _obey(self, word: str, rest: str, text: str, end: int) -> None:
        if word in ("if", "ifdef", "ifndef"):
            self._taken.append(all(self._taken) and self._holds(word, rest, text, end))
        elif word in ("else", "endif", "elif", "elifdef", "elifndef"):
            if not self._taken:
                _refuse(self._line, f"#{word} has no #if")
            was_taken = self._taken.pop()
            if word.startswith("elif") and all(self._taken):
                _refuse(self._line, f"cannot decide #{word} {rest}: {_PREPROCESS}")
            if word != "endif":
                self._taken.append(not was_taken)
        elif not all(self._taken):
            return
        elif word == "define" and (macro := _MACRO.fullmatch(rest)):
            self._macros[macro[1]] = None if macro[2] else macro[3]
        elif word == "undef":
            self._macros.pop(rest, None)
        elif word == "pragma" and rest.startswith("pack"):
            _refuse(self._line, f"cffi cannot express #pragma pack: {_GIVE_PACK}")
        elif word == "include":
            self._skip_header(rest)
        elif not _is_harmless(word, rest):
            _refuse(self._line, f"cannot follow #{word} {rest}")

    def _skip_header(self, name: str) -> None:
        """Passes over the `#include` of a standard header, and refuses any other.

        Any but the standard ones could set #pragma pack, or define a name that is used here.
        """
        if name not in _TYPE_HEADERS | _LIBRARY_HEADERS:
            _refuse(self._line, f"cannot follow #include {name}: use packed.ffi.include")
        self._has_unseen_macros |= name in _LIBRARY_HEADERS

    def _holds(self, word: str, condition: str, text: str, end: int) -> bool:
        name, is_negated = condition, word == "ifndef"
        if word == "if":
            if condition in ("0", "1"):
                return condition == "1"
            test = _DEFINED_TEST.fullmatch(condition)
            name, is_negated = (test[2], bool(test[1])) if test else ("", False)
        if name in self._macros:
            return not is_negated
        # Any other name may be the compiler's or another header's, unless this is its own guard.
        # One with a value is a fallback, as for PATH_MAX, which a skipped header would overrule.
        after = r"[ \t\\]*\n" if self._has_unseen_macros else r"\b"
        guard = re.compile(rf"(?:\s|\\\n)*#\s*define\s+{re.escape(name)}{after}")
        if name == "__cplusplus" or (name and is_negated and guard.match(text, end)):
            return is_negated
        _refuse(self._line, f"cannot decide #{word} {condition}: {_PREPROCESS}")

    def _expand(self, text: str, within: frozenset[str]) -> str:
        def replace(found: re.Match[str]) -> str:
            name = found[0]
            if name not in self._macros or name in within:
                return name
            body = self._macros[name]
            self._expansions += 1
            if body is None or self._expansions > _MAX_EXPANSIONS or len(within) > 64:
                _refuse(self._line, f"cannot expand the macro {name}: {_PREPROCESS}")
            return f" {self._expand(body, within | {name})} "

        return _WORD.sub(replace, text)


def _is_harmless(word: str, rest: str) -> bool:
    if word == "pragma":
        return rest.startswith(("once", "GCC diagnostic", "clang diagnostic", "warning"))
    return word in ("", "line", "warning") or word.isdigit()


def _without_functions(text: str) -> str:
    """The header without its functions.

    Prototypes and inline functions shape no struct, and often use what cffi cannot read.
    """
    kept = []
    start = depth = 0  # of the current statement, and of braces
    is_function = False
    for found in _PUNCTUATION.finditer(text):
        mark = found[0]
        if (
            depth == 0
            and mark in ("{", ";")
            and (mark == "{" or "{" not in text[start : found.end()])
        ):
            head = text[start : found.start()]
            is_function = bool(_FUNCTION.fullmatch(head)) and not _TAG_BEFORE_BRACE.search(head)
        depth += (mark == "{") - (mark == "}")
        if depth == 0 and (mark == ";" or (mark == "}" and is_function)):
            statement = text[start : found.end()]
            kept.append("\n" * statement.count("\n") if is_function else statement)
            start, is_function = found.end(), False
    return "".join(kept) + text[start:]


def _name_anonymous_members(text: str) -> str:
    """Gives a name to each anonymous struct or union.

    cffi would merge their members into the parent, and lose which of them overlap.
    """
    numbers = count(1)
    open_braces: list[bool] = []  # whether each began a struct or union without a tag

    def replace(found: re.Match[str]) -> str:
        if found[0].endswith("{"):
            open_braces.append(found[1] is not None)
        elif open_braces and open_braces.pop() and open_braces and found[2]:
            return f"}} {UNNAMED}{next(numbers)}{found[2]}"
        return found[0]

    return _BRACE.sub(replace, text)
