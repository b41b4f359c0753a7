"""How a `prange` loop arrives in the IR. `transforms/threads/` replaces each of these calls.

    chunks = PLAN(place, first, end)
    for chunk in range(chunks):
        BEGIN(chunk, start, stop, chunks, first, end)
        ...the passes from start to stop, which leave partial results...
        END()
        ...those are combined...

With one chunk, from `first` to `end`, that is the loop as Python runs it.
"""

from functools import partial

from packed._compiler.ir.effects import Effect, Routine

PLAN = Routine("plan_chunks", "i64", ("ref", "i64", "i64"), Effect.ANY)
BEGIN = Routine("begin_chunk", None, ("i64",) * 6, Effect.NONE)
END = Routine("end_chunk", None, (), Effect.NONE)
# The loop at a `Place` is to run on one thread. The second argument says why, to follow "because".
SERIAL = Routine("stay_serial", None, ("ref", "ref"), Effect.NONE)


class OnNumbers(partial[object]):
    """A function of numbers that touches no more than the fast form which it stands in for."""
