"""Jobs that pass between machines that break down: a simulation driven by a heap of events."""

from __future__ import annotations

import argparse
import heapq
import random
from typing import Final

import packed
from packed import PackedObject, Ref

LOAD: Final = 0.7  # the share of its time for which a machine has work
OPERATIONS: Final = 3  # in each job
TIME_TO_FAIL: Final = 200.0
TIME_TO_REPAIR: Final = 10.0


class Job(PackedObject, eq=False):
    arrived: float
    operations_left: int

    def __init__(self, arrived: float) -> None:
        self.arrived = arrived
        self.operations_left = OPERATIONS


class Machine(PackedObject, eq=False):
    waiting: list[Job]
    work: Ref[Finish] | None
    broken: bool

    def __init__(self) -> None:
        self.waiting = []
        self.work = None
        self.broken = False

    def start(self, shop: Shop) -> None:
        if self.waiting and self.work is None and not self.broken:
            self.work = Finish(shop.now + random.expovariate(1.0), self, self.waiting.pop(0))
            shop.schedule(self.work)


class Event(PackedObject, eq=False):
    time: float

    def __init__(self, time: float) -> None:
        self.time = time

    def __lt__(self, other: Event) -> bool:
        return self.time < other.time

    def happen(self, shop: Shop) -> None:
        raise NotImplementedError


class Arrival(Event):
    def happen(self, shop: Shop) -> None:
        shop.route(Job(self.time))
        rate = LOAD * len(shop.machines) / OPERATIONS
        shop.schedule(Arrival(self.time + random.expovariate(rate)))


class MachineEvent(Event):
    machine: Ref[Machine]

    def __init__(self, time: float, machine: Machine) -> None:
        super().__init__(time)
        self.machine = machine


class Finish(MachineEvent):
    job: Ref[Job]

    def __init__(self, time: float, machine: Machine, job: Job) -> None:
        super().__init__(time, machine)
        self.job = job

    def happen(self, shop: Shop) -> None:
        if self.machine.work is not self:
            return  # a breakdown came first
        self.machine.work = None
        self.job.operations_left -= 1
        if self.job.operations_left:
            shop.route(self.job)
        else:
            shop.finished += 1
            shop.time_in_shop += self.time - self.job.arrived
        self.machine.start(shop)


class Breakdown(MachineEvent):
    def happen(self, shop: Shop) -> None:
        machine = self.machine
        machine.broken = True
        if machine.work is not None:
            machine.waiting.insert(0, machine.work.job)
            machine.work = None
        shop.schedule(Repair(self.time + random.expovariate(1 / TIME_TO_REPAIR), machine))


class Repair(MachineEvent):
    def happen(self, shop: Shop) -> None:
        self.machine.broken = False
        self.machine.start(shop)
        shop.schedule(Breakdown(self.time + random.expovariate(1 / TIME_TO_FAIL), self.machine))


class Shop(PackedObject, eq=False):
    now: float
    events: list[Event]
    machines: list[Machine]
    finished: int
    time_in_shop: float

    def __init__(self, machines: int) -> None:
        self.now = self.time_in_shop = 0.0
        self.finished = 0
        self.machines = [Machine() for _ in range(machines)]
        self.events = [Arrival(0.0)]
        for machine in self.machines:
            self.schedule(Repair(0.0, machine))

    def schedule(self, event: Event) -> None:
        heapq.heappush(self.events, event)

    def route(self, job: Job) -> None:
        """Sends the job to the shorter of two queues."""
        offered = random.choice(self.machines), random.choice(self.machines)
        machine = min(offered, key=lambda machine: len(machine.waiting))
        machine.waiting.append(job)
        machine.start(self)


@packed.jit
def simulate(shop: Shop, until: float) -> int:
    """The number of events that happened."""
    count = 0
    while shop.events[0].time < until:
        event = heapq.heappop(shop.events)
        shop.now = event.time
        event.happen(shop)
        count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=100, help="default: 100")
    parser.add_argument("--until", type=float, default=10_000, help="default: 10000")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.machines < 1:
        parser.error("--machines must be at least 1")
    random.seed(arguments.seed)
    shop = Shop(arguments.machines)
    events = simulate(shop, arguments.until)
    print(f"{events:,} events; {shop.finished:,} jobs finished")
    print(f"mean time in the shop {shop.time_in_shop / max(shop.finished, 1):.9f}")


if __name__ == "__main__":
    main()
