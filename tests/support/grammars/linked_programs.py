"""Random programs that link, unlink and drop records, for comparing compiled code with Python."""

import functools
import gc
import random
import textwrap

from linked import Node, Point, chain
from packed import Array, Pile
from whole_programs import check_program, filled, in_a_loop, with_odd_ones


class Heavy(Node):
    weight: float = 2.0

    def worth(self):
        churn()
        return self.weight + self.value


class Impostor:
    """Has a record's fields, but is not the record that annotations promise."""

    __slots__ = (*Node.__match_args__, *Point.__match_args__)

    def __init__(self, record):
        for name in self.__slots__:
            setattr(self, name, getattr(record, name, None))


def churn():
    """Frees what has been given up, and reuses its memory."""
    for value in range(3):
        Node(-value, point=Point(-1.0, -1.0))


def detach(node):
    rest, node.next = node.next, None
    churn()
    return rest


def gather(node, found, depth):
    if node is not None and depth > 0:
        found.append(node)
        gather(detach(node), found, depth - 1)


FORMS = {
    "node": "a | b | a | b | {node}.next | xs[{index}] | {nodes}[{index}] | Node({int}, {node}) "
    "| Heavy({int}) | detach({node}) | xs.pop() | ({node} if {test} else {node}) | ({node} or b) "
    "| max({nodes}, key=lambda n: n.value) | ({node}, {node})[1]",
    "nodes": "xs | xs | {node}.children | [Node({int}), Heavy()] | {nodes}[1:] | (xs + {nodes}) "
    "| [n for n in {nodes} if n.value != {int}] | sorted({nodes}, key=lambda n: -n.value)",
    "point": "p | p | {node}.point | Point(1.0, {int}) | points[{index}]",
    "int": "1 | 2 | {node}.value | len({nodes})",
    "index": "0 | -1 | 1",
    "test": "{node} is {node} | {node} in {nodes} | isinstance({node}, Heavy) | {nodes} "
    "| {node}.point is {point} | {node}.next is None | {nodes} is {nodes}",
    "step": "a = {node} | b = {node} | a, b = {node}, a | xs = {nodes} | p = {point} "
    "| {node}.next = {node} | {node}.next = None | {node}.children = {nodes} "
    "| {node}.point = {point} | {node}.anything = {node}, {point} | {node}.value += {int} "
    "| {point}.x += 1 | {nodes}.append(Node({int})) | xs.append({node} or a) | {nodes}.clear() "
    "| del {nodes}[{index}] | {nodes}[{index}] = Heavy(5) | churn() | points.emplace(7.0, 7.0) "
    "| gather({node}, {nodes}, 2) | {nodes}.reverse() | xs.extend({nodes}[:2])",
    "block": "{step} | {step} | {step} | if {test}:\n    {step}\nelse:\n    {step} "
    "| for n in {nodes}[:3]:\n    {step}\n    churn()\n    n.value += 1 "
    "| for _ in range(2):\n    {step}\n    {step}",
}
_ATTEMPT = "try:\n{}\nexcept (AttributeError, IndexError, ValueError):\n    failures += 1"


def source(is_looped, blocks):
    attempts = in_a_loop([_ATTEMPT.format(textwrap.indent(b, "    ")) for b in blocks], is_looped)
    body = "\n".join(["failures = 0", *attempts, "return a, b, xs, p, failures"])
    return "def run(a, b, xs, p, points):\n" + textwrap.indent(body, "    ")


def live_nodes():
    gc.collect()
    return sum(issubclass(type(each), Node) for each in gc.get_objects())


def check(seed, length=6):
    chooser = random.Random(seed)
    blocks = [filled(FORMS, chooser, "block", 2) for _ in range(length)]
    family = chooser.choice([Array, Pile])

    def make():
        a, points = chain(4), family[Point]([(1, 2), (3, 4)])
        a.children, a.point, a.next.point = [Heavy(8, chain(2)), a.next], Point(), points[1]
        return a, Heavy(9, a.next, [a]), [Node(5, chain(3)), Heavy(6), a], Point(5.0), points

    odd = with_odd_ones(make, seed, globals(), (), dict.fromkeys((Node, Heavy, Point), Impostor))
    check_program(blocks, functools.partial(source, chooser.random() < 0.7), globals(), [make, odd])
