"""Writes programs from a grammar, and holds each to the interpreter's objects and counts."""

import functools
import gc
import random
import re
import textwrap
import warnings
import zlib

import packed
from reference_counts import Odd, drift, originals, slots_of, snapshot

# What a fault says if the program was not compiled.
REFUSALS = ("did not compile", "was left to the interpreter")
_ODD_CLASSES = {
    cls: type(f"Odd_{cls.__name__}", (Odd, cls), {"__slots__": ()})
    for cls in (int, float, str, list, tuple)
}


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
    """Source that notes any exception in `out`, but for a `prange`, which a `try` keeps serial.

    One in six goes on to raise, since code on the way to a `raise` is compiled differently.
    """
    steps = block + "\nraise LookupError" * (zlib.crc32(block.encode()) % 6 == 0)
    handler = "except Exception as error:\n    out.append(type(error))"
    return block if "prange" in block else f"try:\n{textwrap.indent(steps, '    ')}\n{handler}"


def in_a_loop(steps, is_wanted):
    """Only a loop has side exits. This one makes one pass, which the compiler cannot know."""
    loop = "for _lap in range(len('a'.lower())):\n" + textwrap.indent("\n".join(steps), "    ")
    return [loop] if is_wanted and steps else steps


def with_odd_ones(make, seed, names, variables=(), substitutes=()):
    """A maker like `make`, but some items, fields and global `variables` have unexpected types.

    `substitutes` has a function for any class that is not built in.
    """
    odd_forms = _ODD_CLASSES | dict(substitutes)

    def make_odd():
        arguments, chooser = make(), random.Random(seed)
        share = chooser.choice([0.15, 0.3, 0.6])
        places = [(names, name, names[name]) for name in variables]
        for holder, key, value in places + _places_in(arguments):
            if type(value) in odd_forms and chooser.random() < share:
                store = type(holder).__setitem__ if isinstance(holder, list | dict) else setattr
                store(holder, key, odd_forms[type(value)](value))
        return arguments

    return make_odd


def _places_in(arguments):
    """Each holder, key and value where any object can be stored. Inner ones come first."""
    places, holders = [], {id(each): each for each in arguments}
    pending = list(holders.values())
    for holder in pending:
        if isinstance(holder, list | dict):
            pairs = list(holder.items() if isinstance(holder, dict) else enumerate(holder))
        elif isinstance(holder, packed.PackedObject):
            fields = packed._core.class_info(type(holder)).fields
            pairs = [(f.name, getattr(holder, f.name)) for f in fields if f.info.kind == "ref"]
        else:
            pairs = slots_of(holder)
            if type(holder).__dictoffset__:  # `vars` would change how they are kept
                pairs += packed._core.runtime["copy_attributes"](holder).items()
        for key, value in pairs:
            places.append((holder, key, value))
            if id(value) not in holders:
                holders[id(value)] = value
                pending.append(value)
    return places[::-1]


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
