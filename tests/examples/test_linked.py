"""The programs of linked objects, each beside the plain Python that it was made from."""

import ast
import math
import random
from pathlib import Path

import pytest

from tests.examples.example_programs import load_example, output_of

RUNS = {
    "barnes_hut": ["--bodies", 60, "--steps", 5],
    "predators": ["--side", 20, "--steps", 60],
    "job_shop": ["--machines", 10, "--until", 500],
}
each_program = pytest.mark.parametrize("name", RUNS)


class WithoutDeclarations(ast.NodeTransformer):
    """Removes what moving to packed may change, and counts the functions that were decorated."""

    decorated = 0

    def visit_Import(self, node):
        return None if node.names[0].name == "packed" else node

    def visit_ImportFrom(self, node):
        return None if node.module == "packed" else node

    def visit_ClassDef(self, node):
        node.bases = [base for base in node.bases if ast.unparse(base) != "PackedObject"]
        node.keywords = []
        return self.generic_visit(node)

    def visit_AnnAssign(self, node):
        node.annotation = ast.Constant(None)
        return node

    def visit_FunctionDef(self, node):
        kept = [d for d in node.decorator_list if ast.unparse(d) != "packed.jit"]
        self.decorated += len(node.decorator_list) - len(kept)
        node.decorator_list = kept
        return self.generic_visit(node)


def logic_of(name):
    source = (Path(__file__).parents[2] / "examples" / f"{name}.py").read_text()
    stripper = WithoutDeclarations()
    return ast.unparse(stripper.visit(ast.parse(source))), stripper.decorated


@each_program
def test_only_declarations_and_one_decorator_differ(name):
    plain, decorated = logic_of(f"plain/{name}")
    assert decorated == 0
    assert logic_of(name) == (plain, 1)


def output_and_next_random_number(name, example):
    return output_of(example, *RUNS[name]), random.random()


@each_program
def test_interpreted_it_gives_the_plain_output(name, monkeypatch):
    example = load_example(name)
    monkeypatch.setattr(example, "simulate", example.simulate.py_func)
    expected = output_and_next_random_number(name, load_example(f"plain/{name}"))
    assert output_and_next_random_number(name, example) == expected


@pytest.mark.compiled
@each_program
def test_compiled_it_gives_the_plain_output(name):
    expected = output_and_next_random_number(name, load_example(f"plain/{name}"))
    assert output_and_next_random_number(name, load_example(name)) == expected


def test_the_tree_approximates_the_sum_over_all_pairs():
    program = load_example("plain/barnes_hut")
    before, after = program.galaxy(200, 1), program.galaxy(200, 1)
    program.simulate(after, 1, 1.0)
    errors = []
    for old, new in zip(before, after, strict=True):
        offsets = [complex(other.x - old.x, other.y - old.y) for other in before]
        pull = sum(d / (abs(d) ** 2 + program.SOFTENING) ** 1.5 for d in offsets) / 200
        errors.append(abs(complex(new.vx - old.vx, new.vy - old.vy) - pull) / abs(pull))
    assert math.fsum(errors) / 200 < 0.03
