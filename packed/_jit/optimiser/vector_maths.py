"""Offers LLVM glibc's vector `exp`, `log`, `sin`, `cos` and `pow`, where fast math allows them."""

import ctypes
import functools
import re

from llvmlite import binding

from packed._jit.optimiser.ir_text import Instruction, Module
from packed._platform import VECTOR_MATHS_LIBRARY

_CALL = re.compile(
    r"call (?:fast|[a-z ]*afn) (?:[a-z ]+ )?(double|float) @(llvm\.(exp|log|sin|cos|pow)\.f\d\d)"
    r"\([^()\n]*\)"
)
# By the x86-64 vector ABI: a letter, the processor's feature and the bytes in a register.
_INSTRUCTION_SETS = (("b", "+sse2", 16), ("d", "+avx2", 32), ("e", "+avx512f", 64))


@functools.cache
def available(features: str) -> dict[tuple[str, str], dict[int, str]]:
    """By function and type, the symbol for each number of lanes. Asking makes them linkable."""
    try:
        library = ctypes.CDLL(VECTOR_MATHS_LIBRARY)
    except OSError:
        return {}
    found: dict[tuple[str, str], dict[int, str]] = {}
    for letter, feature, size in _INSTRUCTION_SETS:
        for name in ("exp", "log", "sin", "cos", "pow") if feature in features.split(",") else ():
            for kind, suffix, lanes in (("double", "", size // 8), ("float", "f", size // 4)):
                symbol = f"_ZGV{letter}N{lanes}{'vv' if name == 'pow' else 'v'}_{name}{suffix}"
                if function := getattr(library, symbol, None):
                    address = ctypes.cast(function, ctypes.c_void_p).value
                    binding.add_symbol(f"packed{symbol}", address)
                    found.setdefault((name, kind), {})[lanes] = f"packed{symbol}"
    return found


def install() -> None:
    """Makes every form linkable, for code that comes from a cache and is not optimised again."""
    available(",".join(feature for _, feature, _ in _INSTRUCTION_SETS))


def covers(call: Instruction) -> bool:
    return '"vector-function-abi-variant"' in call.text


def offer(module: Module, features: str) -> bool:
    """Tells whether any call has gained a vector form."""

    def mark(call: re.Match[str]) -> str:
        kind, scalar, name = call.groups()
        forms, count = available(features).get((name, kind)), 1 + (name == "pow")
        if not forms:
            return call[0]
        for lanes, form in forms.items():
            vector = f"<{lanes} x {kind}>"
            module.declare(vector, form, ", ".join([vector] * count), "nounwind memory(none)")
        return f"{call[0]} {module.vector_forms(scalar, count, forms)}"

    before, module.text = module.text, _CALL.sub(mark, module.text)
    return module.text != before
