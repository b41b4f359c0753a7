"""Random programs over ordinary instances, globals that change, and a dict of settings."""

import functools
import random
import textwrap
import weakref  # noqa: F401

from whole_programs import attempted, check_program, filled, in_a_loop, with_odd_ones

level, scale = 0, 0.5


class Plain:
    rate = 2

    def __init__(self, x, link=None):
        self.x, self.link = x, link

    def moved(self, by):
        self.x += by
        return self.x

    @property
    def double(self):
        return self.x * 2

    @double.setter
    def double(self, value):
        self.x = value / 2


class Slotted:
    __slots__ = ("link", "x", "y")
    rate, __init__, moved, double = 3, Plain.__init__, Plain.moved, Plain.double


class Mixed(Slotted):
    """It has both slots and a dict."""


class Derived(Plain):
    y = 0.25

    def moved(self, by):
        return super().moved(-by)


def raised():
    global level
    level += 1
    return level


def rescale(to):
    global scale
    scale = to


def state(it):
    """Its attributes, in their order."""
    slots = [getattr(it, name, "unset") for name in ("x", "y")]
    return slots, list(getattr(it, "__dict__", ()))


FORMS = {
    "number": "k | u | u | 300 | 1.5 | level | scale | Plain.rate | a.x | b.x | cfg['dt'] "
    "| cfg['n'] | {object}.x | {object}.x | {object}.y | {object}.rate | {object}.double "
    "| {object}.moved({number}) | ({number} + {number}) | ({number} * 0.5) | raised() "
    "| getattr({object}, 'y', 7) | cfg.get('extra', 0) | (u := {number})",
    "class": "Plain | Plain | Slotted | Mixed | Derived | type(b)",
    "object": "a | a | b | b | things[0] | things[-1] | cfg['owner'] | {object}.link "
    "| {class}({number}) | {class}({number}, {object}) | ({object} if {test} else {object})",
    "test": "flag | (not flag) | ({number} > 2) | ({object} is {object}) "
    "| hasattr({object}, 'y') | isinstance({object}, {class})",
    "step": "u = {number} | k += 1 | out.append({number}) | out.append({number}) "
    "| out.append({object}) | a = {object} | b = {object} | a, b = b, a | a.x += {number} "
    "| {object}.x = {number} | {object}.x += {number} | {object}.y = {number} "
    "| a.x, b.x = b.x, a.x | u, a.x = a.x, a.x * 1.5 | {object}.link = {object} "
    "| {object}.link = None | {object}.rate = {number} | {object}.double = {number} "
    "| del {object}.x | del {object}.y | {object}.moved = int | things[0] = {object} "
    "| things.append({object}) | vars({object})['x'] = {number} | out.append(state({object})) "
    "| {object}.__dict__ = dict(y=u, x=k) | weakref.ref({object}) | b.__class__ = Derived "
    # These store new objects, since what a global or a class holds is not counted.
    "| level += 1 | scale = -{number} | rescale(-{number}) | Plain.rate = -{number} "
    "| cfg['dt'] = {number} | cfg['n'] += 1 | cfg.update(dt={number}) | cfg.pop('n') "
    "| cfg['owner'] = {object} | cfg['dt'.lower()] = {number}",
    "block": "{step} | {step} | if {test}:\n    {step}\nelse:\n    {step} "
    "| for _ in range(3):\n    {step}\n    {step} "
    "| for _ in range(k + 2):\n    u += {number}\n    if {test}:\n        {step} "
    "| for _ in range(k + 8):\n    if {test}:\n        u += {number} "
    "| for b in things[:3]:\n    {step}\n    out.append({number})",
}


def source(is_looped, blocks):
    middle = in_a_loop(list(map(attempted, blocks)), is_looped)
    end = "return out, a, b, k, u, level, scale, Plain.rate"
    steps = "\n".join(["global level, scale", "out = []", *middle, end])
    return "def run(a, b, things, cfg, k, u, flag):\n" + textwrap.indent(steps, "    ")


def arguments(classes, flag):
    global level, scale
    level, scale, Plain.rate = 0, float("0.5"), 2
    a, b, c = (cls(at + 0.5) for at, cls in enumerate(classes))
    a.link, b.link, c.link = b, c, a if flag else None
    cfg = {"dt": float("0.125"), "n": 1000, "owner": c}
    return a, b if flag else a, [c, b, classes[0](4)], cfg, 1, float("2.5"), flag


def check(seed, length=4):
    chooser = random.Random(seed)
    blocks = [filled(FORMS, chooser, "block", chooser.choice([2, 2, 3])) for _ in range(length)]
    classes = [chooser.choices([Plain, Plain, Slotted, Mixed, Derived], k=3) for _ in range(2)]
    makers = [functools.partial(arguments, classes[0], flag) for flag in (True, False)]
    other = functools.partial(arguments, [*classes[0][:2], classes[1][2]], True)
    makers.append(with_odd_ones(other, seed, globals(), ["level", "scale"]))
    check_program(blocks, functools.partial(source, chooser.random() < 0.5), globals(), makers)
