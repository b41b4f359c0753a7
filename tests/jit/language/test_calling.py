"""Recursion through variants, and functions as values."""

import pytest

import packed
from compiling import agree
from packed import Array, PackedObject, f64, i32

pytestmark = pytest.mark.compiled


class Constant(PackedObject):
    number: f64

    def evaluate(self, nodes):
        return self.number


class Sum(PackedObject):
    left: i32
    right: i32

    def evaluate(self, nodes):
        return nodes[self.left].evaluate(nodes) + nodes[self.right].evaluate(nodes)


class Square(PackedObject):
    operand: i32

    def evaluate(self, nodes):
        return nodes[self.operand].evaluate(nodes) ** 2


class Negation(PackedObject):
    operand: i32

    def evaluate(self, nodes):
        return -nodes[self.operand].evaluate(nodes)


def evaluate(nodes):
    return nodes[0].evaluate(nodes)


def test_a_variants_method_recurses_to_a_member_that_does_not():
    rows = [Sum(1, 2), Constant(0.5), Square(3), Negation(4), Sum(1, 5), Constant(2.0)]
    nodes = Array[Sum | Square | Constant | Negation](rows)
    assert agree(evaluate, nodes) == 6.75


def test_a_variant_with_no_base_case_runs_out_of_stack():
    assert agree(evaluate, Array[Sum | Square]([Square(0)])) is RecursionError


@packed.jit
def doubled(constant):
    return constant.number * 2


@packed.jit
def halved(constant):
    return constant.number / 2


def test_a_loop_over_a_tuple_of_compiled_functions():
    first, second = packed.jit(lambda x: x + 1), packed.jit(lambda x: x * 2)

    def on_numbers(x):
        for step in (first, second):
            x = step(x)
        return x

    def on_records(constant):
        total = 0.0
        for measure in (doubled, halved):
            total += measure(constant)
        return total

    def as_an_argument(steps, x):
        for step in steps:
            x = step(x)
        return x

    assert agree(on_numbers, 3) == second(first(3)) == agree(on_numbers, 3) == 8
    assert agree(as_an_argument, [first, second], 3) == 8
    assert agree(on_records, Constant(4.0)) == 10.0
    assert packed.jit(as_an_argument)((first, second), 3) == 8
