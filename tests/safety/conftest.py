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
from packed._platform import HAS_GIL
from tests.waiting import PATIENCE

LOST_RACE = (IndexError, StaleViewError, BufferError)
WRONG_LENGTH = "changed length|values were given"
PAUSES, CHANCE_OF_A_PAUSE = 1000, 0.01
PARALLEL_SECONDS = 0.3


@pytest.fixture
def race(effort):
    """Runs each action over and over in a thread of its own, until they have often overlapped.

    With a GIL, a thread meets another's changes only where it gives way. So each is made to give
    way at random calls and returns, and those are counted. Without one they overlap all the time,
    and the race lasts for a set amount of the processors' work.
    """

    def run(*actions):
        successes, pauses, began = [0] * len(actions), [], time.process_time()
        start, stop = threading.Barrier(len(actions), timeout=PATIENCE), threading.Event()
        deadline = time.monotonic() + PATIENCE * effort

        def give_way(frame, event, argument):
            if random.random() < CHANCE_OF_A_PAUSE:
                pauses.append(time.sleep(0))

        def is_over(number):
            if min(successes) < 3:
                assert time.monotonic() < deadline, "an action always loses"
                return False
            if HAS_GIL:
                return len(pauses) >= PAUSES * effort
            is_due = successes[number] % 50 == 0  # reading this clock is slower than most actions
            return is_due and time.process_time() - began >= PARALLEL_SECONDS * effort

        def attempt(action):
            if not HAS_GIL:
                return action()
            sys.setprofile(give_way)
            try:
                return action()
            finally:
                sys.setprofile(None)

        def repeat(number):
            start.wait()
            try:
                while not stop.is_set() and not is_over(number):
                    try:
                        attempt(actions[number])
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
