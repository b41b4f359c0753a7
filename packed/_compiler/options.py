"""The options of `packed.jit`."""

from __future__ import annotations

from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True)
class Options:
    checked: bool = True  # a number that does not fit its field raises
    exact: bool = True  # so does an integer past 64 bits, or a float outside a function's domain
    boundscheck: bool = True  # on NumPy arrays; every other index is always checked
    fastmath: frozenset[str] = frozenset()  # LLVM's flags
    float32: bool = False
    divides_as_numpy: bool = False
    parallel: bool = False
    nogil: bool = False
    cache: bool = False
    bigint: bool = False  # an integer past 64 bits becomes one of Python's, instead of raising
    strict: bool = False  # a line in a loop that has no fast form is an error


_FAST_FLAGS = frozenset({"afn", "arcp", "contract", "ninf", "nnan", "nsz", "reassoc"})
# The options that are given as they are kept, as True or False.
_SWITCHES = {field.name for field in fields(Options)} - {"fastmath", "divides_as_numpy"}
# The first choice is the default. `inline` has no effect, since the compiler decides that.
_CHOICES = {"error_model": ("python", "numpy"), "inline": ("never", "always")}


def parse(**given: object) -> Options:
    """The options that these keywords of `packed.jit` ask for.

    `checked=False` also turns `exact` and `boundscheck` off, unless they are given.
    """
    switches = {}
    for name, value in given.items():
        if name in _SWITCHES:
            if not isinstance(value, bool):
                raise TypeError(f"packed.jit takes True or False for {name}, not {value!r}")
            switches[name] = value
        elif name in _CHOICES:
            if not isinstance(value, str) or value not in _CHOICES[name]:
                choices = " or ".join(map(repr, _CHOICES[name]))
                raise ValueError(f"packed.jit takes {choices} for {name}, not {value!r}")
        elif name != "fastmath":
            known = ", ".join(sorted({*_SWITCHES, "fastmath", "error_model"}))
            raise TypeError(f"packed.jit has no option {name!r}; its options are {known}")
    if not switches.get("checked", True):
        if switches.get("exact"):
            raise ValueError(
                "exact=True gives Python's answers, which checked=False gives up: "
                "pass one or the other"
            )
        switches = {"exact": False, "boundscheck": False, **switches}
    return Options(
        fastmath=_fastmath_flags(given.get("fastmath", False)),
        divides_as_numpy=given.get("error_model") == "numpy",
        **switches,
    )


def _fastmath_flags(given: object) -> frozenset[str]:
    """LLVM's flags, with "fast" spelt out as all the others."""
    if isinstance(given, bool):
        return _FAST_FLAGS if given else frozenset()
    if not isinstance(given, set | frozenset):
        raise TypeError(
            f"packed.jit takes True, False or a set of LLVM's flags for fastmath, not {given!r}"
        )
    if unknown := given - _FAST_FLAGS - {"fast"}:
        raise ValueError(
            f"fastmath has no flag {min(map(repr, unknown))}; "
            f"its flags are {', '.join(sorted(_FAST_FLAGS))} and fast"
        )
    return _FAST_FLAGS if "fast" in given else frozenset(given)
