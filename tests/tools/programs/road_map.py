"""Shortest paths between towns, by Dijkstra's method."""

import heapq
import math
import random
from dataclasses import dataclass, field


@dataclass(eq=False)
class Town:
    name: str
    distance: float = math.inf
    previous: "Town | None" = None
    roads: list = field(default_factory=list)


@dataclass
class Road:
    to: Town
    length: float


@dataclass(order=True)
class Visit:
    distance: float
    town: Town = field(compare=False)


def explore(towns, start):
    for town in towns:
        town.distance, town.previous = math.inf, None
    start.distance = 0.0
    queue = [Visit(0.0, start)]
    while queue:
        visit = heapq.heappop(queue)
        for road in visit.town.roads:
            distance = visit.distance + road.length
            if distance < road.to.distance:
                road.to.distance, road.to.previous = distance, visit.town
                heapq.heappush(queue, Visit(distance, road.to))
    reached = [town for town in towns if town.distance < math.inf]
    return max(reached, key=lambda town: town.distance)


def main():
    random.seed(2)
    towns = [Town(f"town {n}") for n in range(60)]
    for town in towns:
        town.roads.extend(Road(other, random.random()) for other in random.sample(towns, 4))
    for start in towns[:8]:
        farthest = explore(towns, start)
        print(farthest.name, farthest.distance, farthest.previous.name)


main()
