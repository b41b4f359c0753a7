"""Random programs over Python's collections, closures and NumPy's arrays, with much aliasing.

Their integers stay small, so no difference from the interpreter is allowed.
"""

import bisect  # noqa: F401
import functools
import itertools  # noqa: F401
import random
import re
import textwrap
from collections import Counter, deque  # noqa: F401

import numpy

import packed  # noqa: F401
from packed import Array, PackedObject, Pile, i32
from whole_programs import attempted, check_program, filled, in_a_loop, with_odd_ones


class Cell(PackedObject):
    x: i32 = 0
    y: float = 0.0

    def nudge(self):
        self.x += 1
        return self.x


class Token:
    __slots__ = ("items", "value")

    def __init__(self, value):
        self.value, self.items = value, [value]

    def bump(self):
        self.value += 1
        return self.value


tally, history = 0, []


# Each of these changes something that its caller may be in the middle of using.
def count():
    global tally
    tally += 1
    return tally


def counted(match):
    return "a" * count()


def forget():
    global history
    history = [7]
    return 0


def drop(items):
    items.clear()
    return 0


def grow(items):
    items.extend(range(9))
    return len(items)


def rotate(items):
    items.append(items.pop(0))
    return 1


def poke(array):
    array[0] += 1
    return 1


def both(first, second):
    first.append(1)
    return len(second)


def draining(items):
    while items:
        yield items.pop()


def call(function, *arguments):
    return function(*arguments)


FORMS = {
    "int": "n | m | n | 0 | 1 | 2 | -1 | 5 | tally | ({int} + {int}) | ({int} - {int}) "
    "| ({int} * {int} % 97) | ({int} // {int}) | ({int} + {effect}) | ({effect} - {int}) "
    "| {effect} | len({sized}) | {list}[{index}] | {list}[{index}] | {list}.pop() "
    "| {list}.pop({index}) | {list}.index({int}) | {list}.count({int}) | sum({ints}) "
    "| min({ints}) | max({ints}, default={int}) | max({ints}, key=lambda k: -k % 3) "
    "| {dict}[{key}] | {dict}.get({key}, {int}) | {dict}.pop({key}) "
    "| {dict}.setdefault({key}, {int}) | {text}.find({text}) | ord({text}[{index}]) "
    "| int({text}[:3]) | {text}.count({text}) | int({array}[{index}]) "
    "| int(grid[{index}, {index}]) | int({array}.sum()) | {list}[{array}[{index}] % 3] "
    "| {cell}.x | {token}.value | ({int} if {test} else {int}) | ({int} or {int}) "
    "| {function}({int}) | call({function}, {int}) | next(iter({ints})) | (m := {int}) "
    "| ({int}, {int})[{index}] | int({test}) | Counter({ints})[{int}] | pairs[{index}][{index}] "
    "| (len(re.sub('.', counted, t)) + tally) | bisect.bisect({list}, {int})",
    "effect": "count() | take() | forget() | drop(xs) | grow(xs) | drop({sized_mutable}) "
    "| grow({list}) | rotate({list}) | rotate(rows) | poke({array}) | {cell}.nudge() "
    "| {token}.bump() | both({list}, {list}) | rebind()",
    "index": "0 | 0 | 1 | -1 | -2 | 3 | n | {int} | {effect}",
    "slice": "1: | :2 | ::-1 | ::2 | : | {index}: | :{index} | {index}:{index} | ::{int} "
    "| {index}:{index}:{index}",
    "list": "xs | xs | ys | history | rows[{index}] | {token}.items | [{int}, {int}] | [] "
    "| {list}[{slice}] | ({list} + {list}) | ({list} * 2) | list({ints}) | sorted({ints}) "
    "| sorted({ints}, key={function}) | [k + {int} for k in {list}[:4]] | {list}.copy() "
    "| [k for k in {list}[:4] if k != {int}] | ({list} if {test} else {list}) | ({list} or ys) "
    "| groups.setdefault({key}, []) | ({list}, {list})[1]",
    "ints": "xs | ys | {list} | {list} | {set} | {dict}.values() | range({int} % 5) "
    "| reversed({list}) | (k * 2 for k in {list}) | draining({list}) | ({int}, {int}) "
    "| map(abs, {list}) | (a - b for a, b in zip({list}, {list})) | {array}.tolist() "
    "| (a + b for a, b in enumerate({list})) | itertools.chain({list}, {ints}) "
    "| itertools.islice({ints}, {int}) | itertools.accumulate({ints}) | deque({ints}, 3) "
    "| itertools.takewhile({function}, {ints}) | (a * b for a, b in pairs) "
    "| (a - b for a, b in itertools.combinations({list}[:3], 2)) | (ord(k) for k in {text})",
    "dict": "d | d | e | {{key}: {int}} | dict({dict}) | {dict}.copy() | ({dict}|{dict}) "
    "| {k: {int} for k in {list}[:3]} | dict(zip({text}, {list})) | ({dict} or e)",
    "key": "'a' | 'b' | 1 | n | t | {int} | {text} | ({int}, 'a') | 1.0 | True",
    "set": "s | s | z | {{int}, {int}} | set({ints}) | ({set}&{set}) | ({set}|{set}) "
    "| ({set} - {set}) | ({set}^{set}) | {k % 3 for k in {list}}",
    "text": "t | u | t | '' | 'a' | '12' | 'é€😀' | ({text} + {text}) | {text}[{index}] "
    "| {text}[{slice}] | str({int}) | ({text} * 2) | {text}.upper() | {text}.strip() "
    "| f'{n}:{t!r:>5}' | ('%d,%s' % ({int}, {text})) | {text}.join({text}[:3]) "
    "| {text}.replace('a', 'bb') | {text}.split()[{index}] | chr(97 + {int} % 26) "
    "| repr({list}) | min({text}, {text})",
    "array": "v | v | w | {array}[{slice}] | grid[{index}] | grid[:, {index}] | grid.T[{index}]",
    "cell": "c | c | cells[{index}] | Cell({int})",
    "token": "o | o | tokens[{index}] | Token({int})",
    "function": "f | f | abs | (lambda k: k + n) | (lambda k, j={int}: k - j) "
    "| (lambda k: k + len(xs)) | (lambda k: take()) | fs[{index}] | adder({int})",
    "sized_mutable": "xs | d | s | {list} | {dict} | {set} | rows | tokens",
    "sized": "xs | {sized_mutable} | {text} | {array}",
    "any": "n | t | None | 0.5 | real | {int} | {text} | {list} | {dict} | {set} | {token} "
    "| {test} | ({any}, {any}) | pairs[{index}] | [{any}, {any}] | mixed[{index}] | {cell}.y "
    "| float(reals[{index}])",
    "test": "({int} < {int}) | ({int} == {int}) | ({int} in {ints}) | ({key} in {dict}) "
    "| ({int} not in {set}) | ({text} in {text}) | ({text} < {text}) | ({list} == {list}) "
    "| ({list} < {list}) | ({list} is {list}) | ({dict} == {dict}) | ({set} <= {set}) "
    "| (not {sized_mutable}) | bool({text}) | ({token} is {token}) | ({token} in tokens) "
    "| any(k > {int} for k in {ints}) | {text}.startswith({text}) | ({any} == {any}) "
    "| isinstance({any}, (int, list)) | ({int} < {int} <= {int})",
    "step": "n = {int} | m += {int} | n -= {effect} | n, m = {int}, n | xs = {list} | ys = xs "
    "| xs, ys = {list}, xs | d = {dict} | e = d | s = {set} | t = {text} | t += {text} "
    "| v = {array} | c = {cell} | o = {token} | f = {function} | fs.append({function}) "
    "| out.append({any}) | out.append({any}) | out.append(({int}, {effect})) | mixed.append({any}) "
    "| {list}.append({int}) | {list}[{index}] = {int} | {list}[{index}] += {int} "
    "| {list}[{slice}] = {ints} | del {list}[{index}] | del {list}[{slice}] | xs += {list} "
    "| {list}.insert({index}, {int}) | {list}.remove({int}) | {list}.sort() | {list}.reverse() "
    "| {list}.extend({list}) | xs[0], xs[{index}] = xs[{index}], xs[0] | n, m = {ints} "
    "| pairs.append(({int}, {int})) | n, m = pairs[{index}] | pairs[{index}] = pairs[0][::-1] "
    "| n, *ys = {ints} | rows.append({list}) | rows[{index}] = {list} | rows[0:0] = [{list}] "
    "| xs.append(0.5) | {dict}[{key}] = {int} | {dict}[{key}] += {int} | del {dict}[{key}] "
    "| {dict}.update({dict}) | {set}.add({int}) | {set}.discard({int}) | {set}.remove({int}) "
    "| s -= {set} | s|={set} | {array}[{index}] = {int} | {array}[{index}] += {int} % 9 "
    "| grid[{index}, {index}] = {int} | {array}[{slice}] = {int} | v[::-1] = v | v[1:] = v[:-1] "
    "| small[{index}] = {int} * 99 | reals[{index}] = {int} / 3 | {cell}.x += {int} "
    "| {cell}.y = {int} | cells.append({cell}) | {token}.value += {int} | {token}.items = {list} "
    "| tokens[{index}] = {token} | {effect}",
    "iterable": "{ints} | {ints} | {list} | {dict} | {dict}.items() | {set} | {text} | rows "
    "| enumerate({list}) | zip({list}, {text}) | tokens",
    "lane": "lanes[i] = i * m | lanes[i] += source[i] + n | m += int(source[i]) "
    "| n = max(n, int(source[i]) - i) | m ^= i | lanes[m % 9] = i; m += 1 "
    "| lanes[i] = i - n; n = i | out.append(i % 2) | many[i].x = i + n | many[i].nudge() "
    "| k = i % 7; lanes[i] = k * k | m += len(xs) | lanes[i] = len(t) + tally | real += i * 0.5 "
    "| lanes[i] = lanes[i - 1] + 1 | lanes[source[i]] += 1 | lanes[i // 2] = i | lanes[-i] += i "
    "| many[i].x += many[i - 1].x | many[i].y = many[39 - i].x | v[0] += 1 | c.x += 1",
    "block": "{step} | {step} | {step} | {step} | {step} | {step} "
    "| if {test}:\n    {step}\nelse:\n    {step} "
    "| for item in {iterable}:\n    {step}\n    out.append(item)\n    if len(out) % 5 == 0:\n"
    "        break\nelse:\n    {step} "
    "| for j in range(3):\n    fs.append(lambda k: k + j)\n    {step} "
    "| for j in range(2):\n    {step}\n    {step} "
    "| for i in range(len(lanes)):\n    for j in range(3):\n        {lane} "
    "| i = 0\nwhile i < len(lanes):\n    {lane}\n    i += 1 "
    "| it = iter({iterable})\nout.append(next(it))\n{step}\nout.append(next(it, None)) "
    "| for value in {array}:\n    {step}\n    out.append(int(value)) "
    "| try:\n    {step}\nfinally:\n    {step} "
    "| for i in packed.prange(len(lanes)):\n    {lane}\n    for _ in range(i % 3):\n        {lane} "
    "| for i in packed.prange(len(lanes)):\n    {lane}\n    {lane}",
}

# What a program starts with, if it mentions the name. An argument may be a local instead.
PREAMBLES = {
    "take": "def take():\n    nonlocal n\n    n += 1\n    return n",
    "rebind": "def rebind():\n    nonlocal xs\n    xs = [8, 9]\n    return 0",
    "adder": "def adder(step):\n    return lambda k: k + step",
    "f": "f = lambda k: k * 2 % 7",
    "fs": "fs = [lambda k: k - m]",
    "groups": "groups = {}",
    "pairs": "pairs = [(n, m), (2, 1)]",
}
LOCALS = [
    "xs = [3, 1, 2]",
    "d = {'a': 1}",
    "s = {1, 5}",
    "rows = [[1], [2, 3]]",
    "n = 2",
    "ys = xs",
]
PARAMETERS = (
    "n, m, real, xs, ys, rows, mixed, d, e, s, z, t, u, v, w, grid, small, reals, c, cells, o, "
    "tokens, source, lanes, many"
)


def source(results, is_looped, blocks):
    text = "\n".join(blocks)
    starts = [start for name, start in PREAMBLES.items() if re.search(rf"\b{name}\b", text)]
    middle = in_a_loop([attempted(block) for block in blocks if block not in LOCALS], is_looped)
    blocks = [*filter(LOCALS.__contains__, blocks), *middle]
    body = "\n".join(["out = []", *starts, *blocks, f"return out, tally, history, {results}"])
    return f"def run({PARAMETERS}):\n" + textwrap.indent(body, "    ")


def arguments(family, is_aliased):
    global tally, history
    xs, d, s, v = [4, 0, 2, 1], {"a": 1, 1: 2, "b": 0}, {0, 1, 2, 9}, numpy.array([2, 0, 1, 5])
    tally, history = 0, xs if is_aliased else [1, 2]
    cells, tokens = family[Cell]([Cell(1), Cell(2), Cell(0)]), [Token(1), Token(2)]
    texts, grid = ["é a".lower(), "a€b 7".lower()], numpy.arange(6).reshape(2, 3)
    if is_aliased:
        ys, e, z, w, c, o = xs, d, s, v[::-1], cells[0], tokens[1]
    else:
        ys, e, z, w, c, o = [], {}, {2, 3}, numpy.array([1, 1, 3]), Cell(3), Token(0)
    return (
        *(int(is_aliased), 3, float("1.5"), xs, ys, [xs, [5, 6], ys], [1, texts[0], None, [0.5]]),
        *(d, e, s, z, *texts, v, w, grid, numpy.zeros(3, "u1"), numpy.ones(3, "f4"), c, cells, o),
        *(tokens, numpy.arange(40) % 11, numpy.zeros(40, "i8"), family[Cell].zeros(40)),
    )


def check(seed, length=4):
    chooser = random.Random(seed)
    blocks = [each for each in LOCALS if chooser.random() < 0.25]
    blocks += [filled(FORMS, chooser, "block", chooser.choice([1, 2, 2, 3])) for _ in range(length)]
    # What is not returned may never need to be an object.
    results = ", ".join(["n", "m", "real", "t", *chooser.sample(["xs", "ys", "d", "s", "rows"], 2)])
    family = chooser.choice([Array, Pile])
    makers = [functools.partial(arguments, family, is_aliased) for is_aliased in (False, True)]
    options = {"parallel": True} if "prange" in "".join(blocks) else {}
    makers.append(with_odd_ones(chooser.choice(makers), seed, globals(), ["tally", "history"]))
    written = functools.partial(source, results, chooser.random() < 0.5)
    check_program(blocks, written, globals(), makers, **options)
