"""The Numba extension. From the top: dispatcher and boxing, passes, ops, types, codegen."""

import functools
import re
import sys

from packed import _core

# Keep in step with the `jit` extra. A later Numba is tried, since it may work.
_TESTED_NUMBA = (0, 68)


def _install() -> None:
    from llvmlite import binding

    from packed._jit import boxing, dispatcher  # noqa: F401
    from packed._jit.codegen import fingerprints
    from packed._jit.codegen.emit import BRIDGE
    from packed._jit.ops import (  # noqa: F401
        calls,
        construction,
        heap_methods,
        iteration,
        logical,
    )
    from packed._jit.optimiser import vector_maths
    from packed._jit.passes import (
        dead_code,
        global_names,
        involvement,
        operation_calls,  # noqa: F401
        reading,
        super_opcode,
        truth_opcode,
    )
    from packed._jit.types import copies, invocables, views

    invocables.as_lent, invocables.as_owned = copies.as_lent, copies.as_owned
    views.read_linked = construction.read_linked
    calls.helper_dispatcher = dispatcher.helper_dispatcher
    fingerprints.elements_named_in = global_names.elements_named_in
    for module in (involvement, dead_code, reading, super_opcode, truth_opcode, vector_maths):
        module.install()
    for name, address in BRIDGE.items():
        if name.startswith("packed_"):
            binding.add_symbol(name, address)


def _refuse_our_values(reason: str) -> None:
    """Without this, Numba would take an Array for a plain buffer, or give a reason of its own."""
    from numba.extending import typeof_impl

    def refuse(value: object, context: object) -> None:
        raise ImportError(reason, name="numba")

    for cls in (_core.Record, _core.Container, _core.Table, _core.RecordMeta):
        typeof_impl.register(cls, refuse)


@functools.cache
def offer() -> str | None:
    """Teaches Numba about records and containers, or gives the reason that it cannot be taught."""
    import numba

    cause = ""
    if tuple(map(int, re.findall(r"\d+", numba.__version__)[:2])) >= _TESTED_NUMBA:
        try:
            # It changes nothing, so a Numba that lacks something is left as it was.
            import packed._jit.numba_compat  # noqa: F401
        except (ImportError, AttributeError) as error:
            cause = f" ({error})"
        else:
            _install()
            return None
    wanted = "{}.{}".format(*_TESTED_NUMBA)
    reason = (
        f"packed compiles with Numba {wanted}, and cannot with Numba {numba.__version__}{cause}: "
        f'install "numba=={wanted}.*"'
    )
    _refuse_our_values(reason)
    return reason


def register() -> None:
    """Comes before any compilation of ours."""
    if reason := offer():
        raise ImportError(reason, name="numba")


def offer_if_numba_has_started() -> None:
    """Numba runs its entry points once, and may have done so before `packed` was imported."""
    if "_packed_numba_hook" in sys.modules and "numba" in sys.modules:
        offer()


def argument_type(value: object) -> object:
    """What `_numba_type_` gives for a record or container of a class that has not been seen."""
    # On an AttributeError, Numba asks another way and reports the cause.
    if offer():
        raise AttributeError("_numba_type_")
    from packed._jit import boxing

    try:
        return boxing.argument_type(value)
    except TypeError as refusal:
        raise AttributeError("_numba_type_") from refusal
