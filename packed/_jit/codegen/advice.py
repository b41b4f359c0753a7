"""What to write instead of something that Numba cannot compile, found from Numba's own error."""

import re
from typing import Any

NOT_A_KEY = "use a number that names the record, or mark it in a field of its own"
_IN_PYTHON = "do this in Python, outside the compiled function"
_LONGEST_REASON = 300

# By a function's or class's name, or else by its module's.
_INSTEAD = {
    "deque": "use a list, with an index for its front",
    "defaultdict": "use {} and its get() or setdefault()",
    "Counter": "use {} and its get(), or an array of counts",
    "id": "compare with `is` or packed.same()",
    "fsum": "use sum()",
    "deepcopy": "use copy.copy(), which copies all that a record holds inline",
    **dict.fromkeys(("Annotated", "HashMap", "HashSet"), "name the class outside the function"),
    "itertools": "write the loops out",
    "statistics": "work it out with sum() and len(), or use NumPy",
    "bisect": "use numpy.searchsorted(), or write the search out",
    "time": "read the clock in Python, round the compiled call",
}
_INSTEAD_OF_GLOBALS: dict[Any, str] = {
    list | set | frozenset: "make it a tuple or a NumPy array, or pass it as an argument",
    dict: "index a tuple or a NumPy array, or pass a numba.typed.Dict as an argument",
    object: "pass numbers, arrays, records or containers as arguments",
}
# What Numba says, and what we say; the first that is found applies.
_SYMPTOMS = {
    r"length_of_iterator\(": "numpy.array([[...]]) cannot measure this loop: loop over a range",
    r"yield in a closure": "a nested generator cannot have defaults: define it in the module",
    r"Use of reduction variable": "a prange loop can accumulate only plain numbers and arrays, "
    "by +=, *=, min or max: keep a variable for each field, and use float() or int() on a variant",
    r"CALL_FUNCTION_EX with \*\*kwargs": "a call cannot have both `*` and keywords: drop one",
    r">>> mod\((?:Literal\[str|unicode)|attribute 'format' of type (?:Literal\[str|unicode)": (
        "text cannot be formatted with % or format() here: use an f-string"
    ),
    r">>> reduce\(": "reduce() cannot be compiled here: write a loop",
    r"Cannot unify (.*) and (.*) for '": "one value would be {} or {}: give it one type",
    r"Can't unify return type": "the function returns values of unrelated types: return one type",
    r"imprecise type: list\(undefined\)": "nothing shows what this list holds: append to it here",
    r"setitem\(DictType\[.*,int64\].*, float64\)": "this dict holds ints: start it with 0.0",
    r"No implementation of function .*\s+>>> (.*)": (
        "{} cannot be compiled: change the arguments, or do this in Python"
    ),
    r"Unknown attribute '(\w+)' of type (.*)": "compiled code has no attribute {} on {}",
}


def for_function(name: str, module: str | None) -> str:
    advice = _INSTEAD.get(name) or _INSTEAD.get((module or "").lstrip("_"), _IN_PYTHON)
    return f"{name}() cannot be compiled: {advice}"


def for_global(name: str, value: object) -> str:
    if callable(value):
        return for_function(getattr(value, "__name__", name), getattr(value, "__module__", None))
    advice = next(text for kind, text in _INSTEAD_OF_GLOBALS.items() if isinstance(value, kind))
    return f"compiled code cannot use the global {name}, a {type(value).__name__}: {advice}"


def for_error(text: str) -> str:
    if found := re.search(r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", text):
        return f"{found[2]}.{for_function(found[1], found[2])}"
    for symptom, reason in _SYMPTOMS.items():
        if found := re.search(symptom, text):
            return re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", reason.format(*found.groups()))
    lines = [line.strip() for line in text.splitlines()]
    reasons = (line for line in lines if line and not line.startswith("Failed in"))
    reason = next(reasons, "Numba gives no reason (NUMBA_FULL_TRACEBACKS=1 shows where it failed)")
    return f"cannot compile this: {reason[:_LONGEST_REASON]}"
