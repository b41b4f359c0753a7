"""Patients queue at the desks of a clinic: an event simulation in which each step is a callback."""

from __future__ import annotations

import heapq
import random
from collections import deque
from collections.abc import Callable


def prepare(size: int) -> int:
    return size // 2 + 1


class Clock:
    now: float
    count: int
    events: list[tuple[float, int, Callable[[], None]]]

    def __init__(self) -> None:
        self.now = 0.0
        self.count = 0
        self.events = []

    def after(self, delay: float, action: Callable[[], None]) -> None:
        self.count += 1
        heapq.heappush(self.events, (self.now + delay, self.count, action))

    def run(self) -> None:
        while self.events:
            self.now, _, action = heapq.heappop(self.events)
            action()


class Desk:
    clock: Clock
    free: int
    duration: float
    waiting: deque[Callable[[], None]]

    def __init__(self, clock: Clock, staff: int, duration: float) -> None:
        self.clock = clock
        self.free = staff
        self.duration = duration
        self.waiting = deque()

    def visit(self, then: Callable[[], None]) -> None:
        self.waiting.append(then)
        self.serve()

    def serve(self) -> None:
        if self.free and self.waiting:
            self.free -= 1
            then = self.waiting.popleft()

            def finish() -> None:
                self.free += 1
                self.serve()
                then()

            self.clock.after(2 * self.duration * random.random(), finish)


def work(patients: int) -> list[float]:
    random.seed(1)
    clock = Clock()
    reception, doctors = Desk(clock, 3, 2.5), Desk(clock, 20, 18.0)
    stays: list[float] = []
    expected = patients

    def arrive() -> None:
        nonlocal expected
        arrived = clock.now
        reception.visit(lambda: doctors.visit(lambda: stays.append(clock.now - arrived)))
        expected -= 1
        if expected:
            clock.after(2 * random.random(), arrive)

    arrive()
    clock.run()
    return [len(stays), max(stays), sum(stays)]
