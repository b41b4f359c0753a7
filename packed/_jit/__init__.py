"""The Numba extension.

kinds, places, views    the Numba types: where a value is, and what it is seen as
operations, emit        how an operation is written once, for both typing and lowering
constants, rewrites     how the user's statements come to call those operations
lifetimes, settling     how temporaries and new containers stay alive with no counting
boxing, dispatcher      the way in from Python, and the way back
"""

import functools


@functools.cache
def register() -> None:
    """Teaches Numba about records and containers. Numba calls this through an entry point."""
    from llvmlite import binding

    from packed._jit import boxing, dead_code, iteration, rewrites, super_opcode  # noqa: F401
    from packed._jit.emit import BRIDGE

    dead_code.install()
    super_opcode.install()
    for name, address in BRIDGE.items():
        if name.startswith("packed_"):
            binding.add_symbol(name, address)


def argument_type(value: object) -> object:
    """What `_numba_type_` gives for a record or container of a class that has not been seen."""
    register()
    from packed._jit import boxing

    try:
        return boxing.argument_type(value)
    except TypeError as refusal:  # Numba then asks another way, and reports it
        raise AttributeError("_numba_type_") from refusal
