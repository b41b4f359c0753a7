"""The processor that this process runs on, C's maths functions, and their vector forms."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import NamedTuple

from llvmlite import binding

from packed._compiler import ir
from packed._compiler.llvm.module import Module, lanes_in, type_of
from packed._platform import IS_WINDOWS, VECTOR_MATHS_LIBRARY

_PURE = "nounwind willreturn memory(none)"
# By the x86-64 vector ABI, for the bits in a register: a letter, and the processor's feature.
_INSTRUCTION_SETS = {128: ("b", "sse2"), 256: ("d", "avx2"), 512: ("e", "avx512f")}


class Processor(NamedTuple):
    triple: str
    name: str
    features: str


@functools.cache
def processor() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows the processor only by its name
        features = ""
    if "+avx2" in features.split(","):
        # LLVM thinks these cheap, and makes a loop over rows three times as slow with them.
        features += ",+prefer-no-gather,+prefer-no-scatter"
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def has(feature: str) -> bool:
    return f"+{feature}" in processor().features.split(",")


@functools.cache
def _scalar_library() -> ctypes.CDLL:
    """A search that starts at the `math` module finds the very functions that it calls."""
    return ctypes.CDLL("ucrtbase" if IS_WINDOWS else getattr(math, "__file__", None))


@functools.cache
def _vector_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(VECTOR_MATHS_LIBRARY)
    except OSError:
        return None


def _c_name(name: str, kind: ir.Kind) -> str:
    name += "f" * (kind == "f32")
    return "_hypotf" if IS_WINDOWS and name == "hypotf" else name  # the other is only in a header


def _bind(module: Module, library: ctypes.CDLL, name: str) -> str:
    return module.bind(name, ("libm", name), ctypes.cast(library[name], ctypes.c_void_p).value or 0)


def declare_maths(
    module: Module, name: str, kind: ir.Kind, parameters: list[str], *, is_speculated: bool = True
) -> str:
    """The symbol is not the function's own name, so LLVM does not know it and cannot rewrite it."""
    symbol = _bind(module, _scalar_library(), _c_name(name, kind))
    return module.function(
        symbol, type_of(kind), parameters, _PURE + " speculatable" * is_speculated
    )


def vector_form(module: Module, name: str, kind: ir.Kind, count: int) -> str | None:
    """The symbol of a function of `count` vectors of this kind, if there is one."""
    library, lanes = _vector_library(), lanes_in(kind)
    letter, feature = _INSTRUCTION_SETS.get(lanes * ir.width_of(kind), ("", ""))
    form = f"_ZGV{letter}N{lanes}{'v' * count}_{_c_name(name, ir.element_of(kind))}"
    if not (library and has(feature) and hasattr(library, form)):
        return None
    return module.function(
        _bind(module, library, form), type_of(kind), [type_of(kind)] * count, _PURE
    )


def offer_vectors(module: Module, name: str, kind: ir.Kind, count: int) -> str:
    """The attribute that names the vector forms of an intrinsic of `count` arguments, if any."""
    forms = []
    for lanes in (bits // ir.width_of(kind) for bits in _INSTRUCTION_SETS):
        if symbol := vector_form(module, name, f"{kind}x{lanes}", count):
            module.retained[symbol] = None
            forms.append(f"_ZGV_LLVM_N{lanes}{'v' * count}_llvm.{name}.{kind}({symbol[1:]})")
    return f'"vector-function-abi-variant"="{",".join(forms)}"' if forms else ""
