"""Fixtures for racing threads and failing allocations."""

import gc
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from packed import StaleViewError

LOST_RACE = (IndexError, StaleViewError, BufferError)
WRONG_LENGTH = "changed length|values were given"


@pytest.fixture
def race(effort):
    """Runs each action over and over in a thread of its own, until all have often succeeded."""

    def run(*actions):
        successes = [0] * len(actions)
        start, stop = threading.Barrier(len(actions), timeout=60), threading.Event()

        def repeat(number):
            start.wait()
            soonest, latest = time.monotonic() + 0.15 * effort, time.monotonic() + 20 * effort
            try:
                while not stop.is_set() and (now := time.monotonic()) < latest:
                    if now > soonest and min(successes) >= 3:
                        break
                    try:
                        actions[number]()
                        successes[number] += 1
                    except LOST_RACE:
                        # Threads can take turns in a fixed order, in which this one always loses.
                        time.sleep(0 if successes[number] else random.random() / 500)
                    except ValueError as error:
                        if not re.search(WRONG_LENGTH, str(error)):
                            raise
            finally:
                stop.set()

        with ThreadPoolExecutor(len(actions)) as pool:
            list(pool.map(repeat, range(len(actions))))
        assert min(successes) > 0

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


@pytest.fixture
def no_collection(monkeypatch):
    """A collection would run other code while allocations fail."""
    # Closing a generator may fail too, and pytest would keep its frames for a report.
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: None)
    gc.disable()
    yield
    gc.enable()
