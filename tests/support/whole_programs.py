"""Writes programs from a grammar, and holds each to the interpreter's objects and counts."""

import functools
import gc
import re
import textwrap
import warnings

import packed
from reference_counts import drift, originals, snapshot

# What a fault says if the program was not compiled.
REFUSALS = ("did not compile", "was left to the interpreter")


def filled(grammar, chooser, sort, depth):
    """One of the sort's forms, which " | " separates, with each `{sort}` in it filled in turn."""

    def holes(form):
        return [name for name in re.findall(r"\{(\w+)\}", form) if name in grammar]

    def fill(hole):
        if hole[1] not in grammar:
            return hole[0]
        return filled(grammar, chooser, hole[1], depth - (hole[1] not in ("step", "test")))

    forms = grammar[sort].split(" | ")
    form = chooser.choice([each for each in forms if depth > 0 or not holes(each)] or forms)
    return re.sub(r"\{(\w+)\}", fill, form)


def attempted(block):
    """Source that notes any exception in `out`, but for a `prange`, which a `try` keeps serial."""
    handler = "except Exception as error:\n    out.append(type(error))"
    return block if "prange" in block else f"try:\n{textwrap.indent(block, '    ')}\n{handler}"


def _outcome(function, arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


def _remains(function, make):
    arguments = make()
    given = originals(arguments)
    result = _outcome(function, arguments)
    gc.collect(1)
    return snapshot((result, arguments), given)


def _first_difference(ours, theirs, path=""):
    if isinstance(ours, tuple | list) and type(ours) is type(theirs) and len(ours) == len(theirs):
        pairs = enumerate(zip(ours, theirs, strict=True))
        return next(_first_difference(a, b, f"{path}[{at}]") for at, (a, b) in pairs if a != b)
    return f"at {path}, {ours!r:.300} and not {theirs!r:.300}"


def _fault(text, names, makers, options):
    defined = {}
    exec(text, names, defined)
    plain = defined["run"]
    compiled = packed.jit(**options)(plain)
    for make in makers:
        try:
            compiled(*make())
        except Exception as error:
            if not compiled.signatures:
                return f"did not compile: {error!r:.300}"
        if not compiled.signatures:
            return "was left to the interpreter"
        gc.collect(1)
        (theirs, their_counts), (ours, our_counts) = _remains(plain, make), _remains(compiled, make)
        if ours != theirs:
            return f"left, {_first_difference(ours, theirs)}"
        if our_counts != their_counts:
            return f"left reference counts, {_first_difference(our_counts, their_counts)}"
        watched = [each for each in plain.__code__.co_consts if isinstance(each, str | tuple)]
        watched += filter(callable, names.values())
        if changed := drift(lambda make=make: _outcome(compiled, make()), watched):
            return f"changes the count of {changed}"
    return None


def check_program(blocks, source, names, makers, **options):
    """Runs `source(blocks)` on what each maker gives. A fault is shown with the fewest blocks."""
    fault_of = functools.partial(_fault, names=names, makers=makers, options=options)
    with warnings.catch_warnings(action="ignore"):
        if not (fault := fault_of(source(blocks))):
            return
        for at in reversed(range(len(blocks))):
            fewer = blocks[:at] + blocks[at + 1 :]
            if found := fault_of(source(fewer)):
                blocks, fault = fewer, found
    raise AssertionError(f"{source(blocks)}\n{fault}")
