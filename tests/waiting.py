"""Waiting for other threads, in ways that end if one of them fails."""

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


def wait_until(condition, call=None):
    """Polls for what cannot signal, as compiled code cannot. Raises if the future `call` ends."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if call is not None and call.done() and not condition():
            raise AssertionError(f"the call ended first, with {call.result()!r}")
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.001)
