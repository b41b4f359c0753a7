"""Waiting for other threads, in ways that end if one of them fails."""

import sys
import threading
import time
from concurrent.futures import Future

PATIENCE = 60  # seconds, which only a failing test waits for


def in_background(function, *arguments):
    """A future for the call. Its thread is a daemon, so one that spins does not hold up exit."""
    future = Future()

    def call():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


def blocked_in_background(function, *arguments, **keywords):
    """As `in_background`, but returns only once the call has begun and has let go of any GIL."""
    begun, interval = [], sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE)  # so no thread is made to give way
    try:
        future = in_background(lambda: begun.append(True) or function(*arguments, **keywords))
        wait_until(lambda: begun)
    finally:
        sys.setswitchinterval(interval)
    return future


def wait_until(condition, call=None):
    """Polls for what cannot signal, as compiled code cannot. Raises if the future `call` ends."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if call is not None and call.done() and not condition():
            raise AssertionError(f"the call ended first, with {call.result()!r}")
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)
