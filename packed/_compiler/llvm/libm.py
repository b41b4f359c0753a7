"""Finds C's maths functions, and glibc's vector forms of them."""

from __future__ import annotations

import ctypes
import functools
import math

from packed._compiler.ir.nodes import Kind, width_of
from packed._compiler.llvm.host import processor
from packed._compiler.llvm.module import Module, type_of
from packed._platform import IS_WINDOWS, VECTOR_MATHS_LIBRARY

_PURE = "nounwind willreturn memory(none)"
# By the x86-64 vector ABI: a letter, the processor's feature and the bits in a register.
_INSTRUCTION_SETS = (("b", "+sse2", 128), ("d", "+avx2", 256), ("e", "+avx512f", 512))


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


def _c_name(name: str, kind: Kind) -> str:
    return name + "f" * (kind == "f32")


def _bind(module: Module, library: ctypes.CDLL, name: str) -> str:
    return module.bind(name, ("libm", name), ctypes.cast(library[name], ctypes.c_void_p).value or 0)


def declare(module: Module, name: str, kind: Kind, parameters: list[str]) -> str:
    """The symbol is not the function's own name, so LLVM does not know it and cannot rewrite it."""
    symbol = _bind(module, _scalar_library(), _c_name(name, kind))
    return module.function(symbol, type_of(kind), parameters, f"{_PURE} speculatable")


def offer_vectors(module: Module, name: str, kind: Kind, count: int) -> str:
    """The attribute that names the vector forms of an intrinsic of `count` arguments, if any."""
    library, forms = _vector_library(), []
    for letter, feature, bits in _INSTRUCTION_SETS:
        lanes = bits // width_of(kind)
        shape, vector = f"N{lanes}{'v' * count}", f"<{lanes} x {type_of(kind)}>"
        form = f"_ZGV{letter}{shape}_{_c_name(name, kind)}"
        if library and feature in processor().features.split(",") and hasattr(library, form):
            symbol = module.function(_bind(module, library, form), vector, [vector] * count, _PURE)
            module.retained[symbol] = None
            forms.append(f"_ZGV_LLVM_{shape}_llvm.{name}.{kind}({symbol[1:]})")
    return f'"vector-function-abi-variant"="{",".join(forms)}"' if forms else ""
