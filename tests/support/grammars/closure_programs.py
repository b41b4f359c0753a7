"""Random programs over closures, generators and iterators, which the compiler tries not to make."""

import functools
import itertools
import random
import re
import textwrap

from whole_programs import attempted, check_program, filled, in_a_loop, with_odd_ones

tally = 0


def count(*_):
    global tally
    tally += 1
    return tally


def calling(function, times):
    for each in range(times):
        yield function(each)


def walk(depth, function):
    yield function(depth)
    if depth:
        yield from walk(depth - 1, function)


def getters(start):
    for number in range(start, start + 3):
        yield lambda x: x + number  # noqa: B023


def counter(total):
    def add(x):
        nonlocal total
        total += x
        return total

    return add


def call(function, argument):
    return function(argument)


def total_of(items):
    return sum(itertools.islice(items, 2))


FORMS = {
    "int": "k | j | k | 1 | 2 | tally | count() | ({int} + {int}) | (6 // {int}) "
    "| {function}({int}) | next(g) | next(h, -1) | next({items}, 0) | sum({items}) "
    "| total_of({items}) | max({items}, default=k) | call({function}, {int}) "
    "| xs[{int} % 3] | (k := {int})",
    "function": "f | f | e | count | (lambda x: x + k) | (lambda x: x * j) "
    "| (lambda x, y=k: x - y) "
    "| (lambda x: next(g, x)) | bump | counter({int}) | next(getters({int})) | fs[-1] "
    "| functools.partial(lambda x, y: x + y + k, {int}) | ({function} if {test} else {function})",
    "items": "g | h | g | (x + k for x in range(4)) | (j - x for x in {items}) | iter(xs) "
    "| calling({function}, 3) | walk(2, {function}) | map({function}, {items}) | own() "
    "| filter({function}, {items}) | ({items} if {test} else {items}) | iter((k, j)) "
    "| (x * y for x, y in zip({items}, {items})) | (x + y for x, y in enumerate({items})) "
    "| itertools.chain({items}, {items}) | itertools.islice({items}, 2) | reversed(xs) "
    "| itertools.accumulate({items}) | (each(k) for each in getters(j))",
    "test": "flag | (not flag) | ({int} > 2) | ({int} in {items})",
    "step": "k = {int} | k += 1 | j += 2 | j = {int} | out.append({int}) | out.append({int}) "
    "| out.append(list({items})) | g = {items} | h = {items} | g, h = h, g | f = {function} "
    "| e = {function} | fs.append({function}) | k, j = itertools.islice({items}, 2) "
    "| xs[0] = {int} | out.append(sorted(xs, key={function}))",
    "block": "{step} | {step} | {step} | if {test}:\n    {step}\nelse:\n    {step} "
    "| for v in {items}:\n    out.append(v)\n    {step} "
    "| for k in {items}:\n    {step}\n    if {test}:\n        break "
    "| for _ in range(2):\n    {step}\n    {step} "
    "| made = getters(k)\nf = next(made)\nfor e in made:\n    out.append(f(0))\n    {step} "
    "| if {test}:\n    {step}\n    raise KeyError({int})",
}
# What a program starts with, if it mentions the name.
PREAMBLES = {
    "bump": "def bump(x):\n    nonlocal k\n    k += 1\n    return k",
    "own": "def own():\n    yield k\n    yield j + k",
    "f": "f = lambda x: x + j",
    "e": "e = abs",
    "g": "g = (x * k for x in range(6))",
    "h": "h = iter(range(5))",
    "fs": "fs = [lambda x: k]",
}
# Python's syntax does not allow the first. The second is an `islice` that its own source may call,
# whereupon CPython frees the generator that is running.
_UNFIT = r" for \w.* in .*:=|\b[gh] = .*islice\(.*\b(e|f|fs|g|h)\b"
_LAST_USES = {"f": "f(1)", "e": "e(1)", "g": "next(g, None)", "h": "next(h, None)"}


def source(is_looped, blocks):
    def wanted(table):
        return [
            each for name, each in table.items() if re.search(rf"\b{name}\b", "\n".join(blocks))
        ]

    ends = (attempted(f"out.append({use})") for use in wanted(_LAST_USES))
    middle = in_a_loop(list(map(attempted, blocks)), is_looped)
    steps = ["out = []", *wanted(PREAMBLES), *middle, *ends]
    return "def run(k, j, xs, flag):\n" + textwrap.indent(
        "\n".join([*steps, "return out, k, j, tally"]), "    "
    )


def arguments(flag):
    global tally
    tally = 0
    return 1, 2, [3, 0, 1], flag


def check(seed, length=4):
    chooser = random.Random(seed)
    blocks = []
    while len(blocks) < length:
        block = filled(FORMS, chooser, "block", chooser.choice([2, 2, 3]))
        if not re.search(_UNFIT, block):
            blocks.append(block)
    makers = [functools.partial(arguments, flag) for flag in (True, False)]
    makers.append(with_odd_ones(chooser.choice(makers), seed, globals(), ["tally"]))
    check_program(blocks, functools.partial(source, chooser.random() < 0.5), globals(), makers)
