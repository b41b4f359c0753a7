"""A signal handler may do anything to what the interrupted call is using."""

import pytest

from compiling import numba  # noqa: F401

pytestmark = pytest.mark.compiled

PRELUDE = """
    import signal
    import packed
    from packed import Array, PackedObject, Ref, i64

    def soon(handler):
        signal.signal(signal.SIGALRM, lambda *_: handler())
        signal.setitimer(signal.ITIMER_REAL, 0.03)
"""

REACHING = """
    class Work(PackedObject):
        numbers: Ref[Array[i64]]
        stop: bool = True

    @packed.jit
    def grow(work):
        work.numbers.resize(100_000)

    @packed.jit
    def wait(work, numbers, claims):
        if claims:
            numbers.append(2)
        while not work.stop:
            numbers[0] += 1
        numbers.append(3)
        return len(numbers)

    def handler():
        try:
            grow(work)
        except BufferError:
            print("refused")
        work.stop = True

    grow(Work(Array[i64]()))
    wait(Work(None), Array[i64](), False)
    for claims in (False, True):
        work = Work(Array[i64]([1]), False)
        soon(handler)
        print(wait(work, work.numbers, claims))
"""


def test_a_handler_cannot_resize_what_is_in_use_by_way_of_a_reference(run_script):
    finished = run_script(PRELUDE + REACHING)
    assert finished.stdout.split() == ["refused", "2", "refused", "3"], finished.stderr
