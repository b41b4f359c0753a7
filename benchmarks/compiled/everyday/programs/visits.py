"""Groups the lines of a web server's log by page, by visitor and by the words searched for."""

from __future__ import annotations

import random
from collections import Counter, defaultdict


def prepare(size: int) -> list[str]:
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(3, 8))) for _ in range(500)]

    def line() -> str:
        page = f"/{draw.choice(['shop', 'help', 'News', 'static'])}/{draw.choice(words[:40])}"
        query = "?q=" + "+".join(draw.choices(words, k=3)) if draw.random() < 0.3 else ""
        status = draw.choice([200, 200, 200, 304, 404])
        return f"user{draw.randrange(300)} GET {page}{query} {status} {draw.randrange(9000)}\n"

    return [line() for _ in range(size)]


def work(lines: list[str]) -> list[int]:
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    pages_of: dict[str, set[str]] = {}
    searched: Counter[str] = Counter()
    failures: dict[str, int] = {}
    for line in lines:
        visitor, _, address, status, size = line.strip().split(" ")
        page, _, query = address.lower().partition("?")
        if page.startswith("/static/"):
            continue
        if status == "404":
            failures[page] = failures.get(page, 0) + 1
            continue
        sizes[page].append(int(size))
        pages_of.setdefault(visitor, set()).add(page)
        if query:
            for word in query[2:].split("+"):
                searched[word] += 1
    heaviest = sorted(sizes.items(), key=lambda pair: (-sum(pair[1]), pair[0]))
    report = [f"{page}: {sum(each) // len(each)} bytes" for page, each in heaviest]
    return [
        len("\n".join(report)),
        sum(len(pages) for pages in pages_of.values()),
        sum(count * len(word) for word, count in searched.items()),
        sum(failures.values()),
    ]
