"""The options of `packed.jit`, and its error."""

from __future__ import annotations

from dataclasses import dataclass


class CompileError(TypeError):
    """A function cannot be compiled as it was asked to be."""

    __module__ = "packed"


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
