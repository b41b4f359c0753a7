"""The Numba extension. From the top: dispatcher and boxing, passes, ops, types, codegen."""

import functools


@functools.cache
def register() -> None:
    """Teaches Numba about records and containers. Numba calls this through an entry point."""
    from llvmlite import binding

    from packed._jit import boxing, dispatcher  # noqa: F401
    from packed._jit.codegen import fingerprints
    from packed._jit.codegen.emit import BRIDGE
    from packed._jit.ops import calls, iteration  # noqa: F401
    from packed._jit.passes import dead_code, global_names, operation_calls, super_opcode  # noqa: F401

    calls.helper_dispatcher = dispatcher.helper_dispatcher
    fingerprints.elements_named_in = global_names.elements_named_in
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
