"""Fills orders from stock, refusing some, and finds the goods that are often bought together."""

from __future__ import annotations

import heapq
import random
from collections import Counter
from itertools import accumulate, combinations

Order = tuple[int, list[tuple[str, int]]]


def prepare(size: int) -> tuple[dict[str, int], list[Order]]:
    """The stock of each of the goods, and the orders: a day, and goods with their amounts."""
    draw = random.Random(1)
    goods = [f"item-{number}" for number in range(60)]
    orders = [
        (draw.randrange(30), [(name, draw.randint(1, 4)) for name in draw.sample(goods, 5)])
        for _ in range(size // 4 + 1)
    ]
    return dict.fromkeys(goods[1:], size // 18 + 4), orders


class OutOfStockError(Exception):
    pass


def take(stock: dict[str, int], lines: list[tuple[str, int]]) -> int:
    for name, amount in lines:
        if stock[name] < amount:
            raise OutOfStockError(name)
    for name, amount in lines:
        stock[name] -= amount
    return sum(amount for _, amount in lines)


def work(given: tuple[dict[str, int], list[Order]]) -> list[int]:
    stock, orders = dict(given[0]), given[1]
    together: Counter[tuple[str, str]] = Counter()
    daily = [0] * 30
    unknown = refused = 0
    for day, lines in orders:
        try:
            daily[day] += take(stock, lines)
        except KeyError:
            unknown += 1
        except OutOfStockError:
            refused += 1
        else:
            for pair in combinations(sorted({name for name, _ in lines}), 2):
                together[pair] += 1
    commonest = heapq.nlargest(10, together.values())
    return [unknown, refused, len(together), sum(commonest), sum(accumulate(daily))]
