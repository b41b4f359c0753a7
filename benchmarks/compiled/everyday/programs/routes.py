"""Finds the rooms of a cave by flooding, and the cheapest ways through it by Dijkstra's method."""

from __future__ import annotations

import heapq
import random
from collections import deque
from collections.abc import Iterator

Cell = tuple[int, int]


def prepare(size: int) -> dict[Cell, int]:
    """The cost of entering each cell that is not rock."""
    draw, side = random.Random(1), int(size**0.5) + 2
    cells = [(x, y) for x in range(side) for y in range(side)]
    return {cell: draw.randint(1, 9) for cell in cells if draw.random() < 0.7}


def neighbours(cell: Cell) -> Iterator[Cell]:
    x, y = cell
    for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1)):
        yield x + dx, y + dy


def room_of(cave: dict[Cell, int], start: Cell) -> set[Cell]:
    seen = {start}
    queue = deque([start])
    while queue:
        for cell in neighbours(queue.popleft()):
            if cell in cave and cell not in seen:
                seen.add(cell)
                queue.append(cell)
    return seen


def costs_from(cave: dict[Cell, int], start: Cell) -> dict[Cell, int]:
    best = {start: 0}
    frontier = [(0, start)]
    while frontier:
        cost, here = heapq.heappop(frontier)
        if cost > best[here]:
            continue
        for cell in neighbours(here):
            if cell in cave:
                total = cost + cave[cell]
                if cell not in best or total < best[cell]:
                    best[cell] = total
                    heapq.heappush(frontier, (total, cell))
    return best


def work(cave: dict[Cell, int]) -> list[int]:
    visited: set[Cell] = set()
    rooms = []
    for cell in cave:
        if cell not in visited:
            room = room_of(cave, cell)
            visited |= room
            rooms.append(room)
    largest = max(rooms, key=len)
    costs = costs_from(cave, min(largest))
    return [len(rooms), max(costs.values()), sum(costs.values())]
