"""The tests' own allocator fails the allocation that it is asked to, and no other thread's."""

import threading

from tests.safety.failing import attempt


def test_it_fails_just_one_allocation():
    assert attempt(bytes, 100_000, 0)
    assert not attempt(bytes, 100_000, 50)


def test_it_spares_other_threads():
    asked, answered, made = threading.Lock(), threading.Lock(), []

    def allocate():
        try:
            with asked:
                made.extend(bytes(1000) for _ in range(1000))
        finally:
            answered.release()

    def wait(_):
        asked.release()
        answered.acquire()

    assert asked.acquire() and answered.acquire()
    thread = threading.Thread(target=allocate)
    thread.start()
    assert not attempt(wait, None, 500)
    thread.join()
    assert len(made) == 1000
