"""Single operations on Python's own objects, each in a compiled loop and in an interpreted one."""

import heapq
import itertools
import random
from collections import Counter, defaultdict, deque
from functools import partial

import packed
from benchmarks.harness import Entrant, Session

# Each is the body of a loop over `i` and `word`, which can use the variables in FUNCTION.
OPERATIONS = {
    "Strings": [
        'text += "ab"',
        'total += len(" ".join(few))',
        "total += line.find(word)",
        "total += len(line.split())",
        "total += len(word.upper())",
        "total += word.isalpha()",
        'total += word.startswith(("a", "t"))',
        'total += len(word.replace("a", "bc"))',
        "total += len(word[1:3]) + len(word[::-1])",
        'total += len(f"{word}: {i:5d} {i / 3:.2f}")',
        'total += len("%s=%d" % (word, i))',
        "total += int(str(i))",
        'total += sum(letter in "aeiou" for letter in word)',
    ],
    "Dicts": [
        "table[word] = table.get(word, 0) + 1",
        "table[i & 63, i & 7] = i",
        "total += lengths[word]",
        "counter[word] += 1",
        "groups[word].append(i)",
        "table.setdefault(word, []).append(i)",
        "table[word] = i; del table[word]",
        'total += len({"word": word, "at": i})',
        "total += sum(value for key, value in small.items())",
        "total += len({**small, word: i})",
        "total += len(Counter(few))",
    ],
    "Sets": [
        "seen.add(i & 1023)",
        "total += word in vocabulary",
        "seen.add(word); seen.discard(word)",
        "total += len(vocabulary & {word, line})",
        "total += len(set(few))",
    ],
    "Lists": [
        "items.append(i); total += items.pop()",
        "total += len([i, i, i] + [i])",
        "total += len(numbers[2:9])",
        "total += len([0] * 8)",
        "total += len(sorted(few))",
        "total += len(sorted(few, key=len))",
        "total += sum(numbers) + max(numbers)",
        "total += (i in numbers) + (word in few)",
        "first, *rest = few; total += len(rest)",
        "a, b, c = word[:3]; total += a < c",
        "numbers.reverse(); numbers.insert(3, numbers.pop())",
        "queue.append(i); total += queue.popleft()",
        "heapq.heappush(items, (i * 7919 % 1009, word))",
        "total += sum(a * b for a, b in itertools.combinations(numbers[:4], 2))",
    ],
    "Exceptions": [
        "try: total += table[word]\nexcept KeyError: total += 1",
        "try: total += numbers[i + 99]\nexcept IndexError: total += 1",
        "try: total += int(word)\nexcept ValueError: total += 1",
        "try: total += i // (i & 0)\nexcept ZeroDivisionError: total += 1",
        "try: raise RefusedError(i)\nexcept RefusedError as error: total += error.args[0]",
        "try: refuse(i)\nexcept RefusedError: total += 1",
        "with guard: total += 1",
    ],
}
FUNCTION = """
def repeat(words, few, line, lengths, small, vocabulary, numbers, guard):
    total, text, items, table, seen, queue = 0, "", [], {{}}, set(), deque()
    counter, groups, numbers = Counter(), defaultdict(list), numbers.copy()
    for i, word in enumerate(words):
        {body}
    sizes = len(text) + len(items) + len(table) + len(seen) + len(counter) + len(groups)
    return total + sizes + numbers[0]
"""


class RefusedError(Exception):
    pass


def refuse(number):
    raise RefusedError(number)


class Guard:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return False


def loop_of(body: str):
    names = {each.__name__: each for each in (heapq, itertools, Counter, defaultdict, deque)}
    names |= {"refuse": refuse, "RefusedError": RefusedError}
    exec(FUNCTION.format(body=body.replace("\n", "\n        ")), names)
    return names["repeat"]


def arguments(count: int) -> tuple:
    draw = random.Random(1)
    known = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(3, 9))) for _ in range(500)]
    words, few, lengths = draw.choices(known, k=count), known[:8], {w: len(w) for w in known}
    small, numbers = {word: len(word) for word in few}, draw.sample(range(1000), 12)
    return words, few, " ".join(few), lengths, small, set(known[::2]), numbers, Guard()


def run(session: Session) -> None:
    session.repeats, count = min(session.repeats, 9), session.size(5000)
    given = arguments(count)
    for kind, bodies in OPERATIONS.items():
        for body in bodies:
            plain = loop_of(body)
            ways = {"compiled": packed.jit(plain), "CPython": plain}
            entrants = {way: Entrant(partial(loop, *given)) for way, loop in ways.items()}
            row = session.race(f"{kind}: `{' '.join(body.split())}`", count, "pass", entrants)
            row.at_most("compiled", 1.1, "CPython")
            row.is_detail = True
