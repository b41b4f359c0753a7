"""The IR that inference builds, before any pass has been over it."""

import re

import pytest

from compiling import agree
from packed import Array, PackedObject, Ref, i32, u8
from packed._compiler import ops
from packed._compiler.infer.assumptions import Assumptions
from packed._compiler.infer.program import infer
from packed._compiler.ir import reachable_functions
from packed._compiler.ir.printer import show
from packed._compiler.ir.verifier import verify
from packed._compiler.options import Options

pytestmark = pytest.mark.compiled

TOTAL = START = 0


class Pixel(PackedObject):
    red: u8
    green: u8
    sum: i32


class CountingAssumptions(Assumptions):
    attempts = 0

    def start_again(self):
        super().start_again()
        self.attempts += 1


class Inferred:
    """`text` is the IR of all but the entry, which only unboxes and boxes."""

    def __init__(self, function, *arguments):
        ops.load()
        assumptions = CountingAssumptions()
        entry, _, findings = infer(function, arguments, Options(), assumptions, with_findings=True)
        self.functions = [each for each in reachable_functions(entry) if each is not entry]
        for each in self.functions:
            verify(each)
        self.attempts = assumptions.attempts
        self.text = "".join(map(show, self.functions))
        self.results = {f.name.rpartition(".")[2]: f.results for f in self.functions}
        self.checks = re.findall(r"check \w+, &<?(\w+)", self.text)
        self.calls_python = bool(re.search(r"\binvoke\b|routine\[Py", self.text))
        self.types = {
            name: str(held)
            for variables in findings.variables.values()
            for (_, name), held in variables.items()
        }


def test_arithmetic_on_any_integers_is_checked():
    assert Inferred(lambda a, b: a * b, 1, 2).checks
    assert Inferred(lambda a, b: a // b, 1, 2).checks


def test_intervals_remove_checks():
    def blend(pixel):
        pixel.sum = pixel.red * pixel.green - 1000
        pixel.red = (pixel.red + pixel.green) // 2
        return pixel.sum // (pixel.green + 1)

    def brighten(pixel):
        pixel.red = pixel.red + 1

    assert Inferred(blend, Pixel()).checks == []
    assert Inferred(brighten, Pixel()).checks == ["method"]  # the codec's `refuse`
    assert agree(blend, Pixel(255, 254)) == 250


@pytest.mark.parametrize(
    "mix",
    [
        lambda state, byte: ((state ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF,
        lambda state, byte: (state * 6364136223846793005 + byte) % 2**64,
        lambda state, byte: ((state << 5) + state + byte) & 0xFFFFFFFF,
    ],
)
def test_a_masked_hash_has_no_check(mix):
    inferred = Inferred(mix, 2**64 - 1, 255)
    assert (inferred.checks, inferred.calls_python) == ([], False)
    assert agree(mix, 2**64 - 1, 255) > 0


def test_branches_of_different_types_make_a_union_in_registers():
    def choose(n):
        value = None if n < 0 else 0.5 if n else n
        return value

    inferred = Inferred(choose, 1)
    assert set(inferred.types["value"].split(" | ")) == {"None", "float", "int"}
    assert sorted(inferred.results["choose"]) == ["f64", "i32", "i64"]
    assert "routine" not in inferred.text


def test_tests_narrow_a_union():
    def sort_out(n):
        value = None if n < 0 else 0.5 if n else n
        if value is None:
            absent = value
            return absent
        present = value
        if not isinstance(value, float):
            whole = value
            return whole
        real = value
        return real + present

    types = Inferred(sort_out, 1).types
    assert (types["absent"], types["whole"], types["real"]) == ("None", "int", "float")
    assert set(types["present"].split(" | ")) == {"float", "int"}


def test_a_loop_is_built_again_when_a_variable_takes_a_new_type():
    def shift(count):
        oldest = older = 0
        for _ in range(count):
            oldest, older = older, 0.5
        result = oldest
        return result

    assert Inferred(shift, 1).types["result"] == "int | float"
    assert [repr(agree(shift, count)) for count in (1, 2)] == ["0", "0.5"]


def test_code_that_a_type_rules_out_is_not_built():
    assert not Inferred(lambda n: print(n) if n is None else n, 1).calls_python
    assert Inferred(lambda n: print(n) if n is None else n, None).calls_python


def test_a_closure_is_passed_as_the_values_of_its_cells():
    def twice(function, x):
        return function(function(x))

    def work(scale, x):
        return twice(lambda y: y * scale, x)

    inferred = Inferred(work, 2.0, 3.0)
    assert "ref" not in inferred.text
    assert inferred.results == dict.fromkeys(("work", "twice", "<lambda>"), ("f64",))


def test_generators_are_fused_into_the_loop_that_takes_them():
    def halves(count):
        for n in range(count):
            yield n * 0.5
            yield -1.0

    def work(count):
        total = 0.0
        for square in (half * half for half in halves(count)):
            total += square
        return total

    inferred = Inferred(work, 3)
    assert inferred.results == {"work": ("f64",)}
    assert "ref" not in inferred.text
    assert agree(work, 3) == 4.25


def test_a_generator_that_yields_within_try_is_left_to_the_interpreter():
    def guarded(log):
        try:
            yield 1
        finally:
            log.append("closed")

    def work(log):
        for item in guarded(log):
            log.append(item)
        return log

    assert "next_of_any" in Inferred(work, []).text
    assert agree(work, []) == [1, "closed"]


def test_recursion_starts_from_no_value():
    def halve(n):
        return halve(n - 1) / 2 if n else 1.0

    def for_ever(n):
        return for_ever(n) + 1

    assert Inferred(halve, 3).results == {"halve": ("f64",)}
    assert Inferred(for_ever, 3).results == {"for_ever": ()}


def test_a_recursive_result_grows_until_it_settles():
    def halve(n):
        return halve(n - 1) * 0.5 if n else 1

    inferred = Inferred(halve, 3)
    assert sorted(inferred.results["halve"]) == ["f64", "i32", "i64"]
    assert not inferred.calls_python


def test_recursion_on_ever_deeper_arguments_ends():
    def wrap(value, depth):
        return wrap((value,), depth - 1) if depth else value

    assert agree(wrap, 1, 3) == (((1,),),)


def test_inference_starts_again_when_a_closure_turns_out_to_escape():
    def called(n):
        return (lambda: n)()

    def returned(n):
        return lambda: n

    assert Inferred(called, 1).attempts == 1
    inferred = Inferred(returned, 1)
    assert inferred.attempts > 1
    assert "routine[new_function]" in inferred.text


def test_inference_starts_again_when_a_global_turns_out_to_be_assigned():
    def reads():
        return START

    def assigns():
        global TOTAL
        before = TOTAL
        TOTAL = before + 1

    constant, variable = Inferred(reads), Inferred(assigns)
    assert (constant.attempts, "load_global" in constant.text) == (1, False)
    assert (variable.attempts, "load_global" in variable.text) == (2, True)


def test_inference_starts_again_when_a_captured_variable_turns_out_to_change():
    def work(n):
        def read():
            return n

        n += 1
        return read()

    assert Inferred(work, 1).attempts == 2
    assert agree(work, 1) == 2


def defined(source):
    namespace = {"__name__": "generated"}
    exec(source, namespace)
    return namespace


@pytest.mark.parametrize("length", [30, 300])
def test_a_chain_of_helpers_has_one_function_for_each(length):
    helpers = (f"def f{n}(x): return f{n + 1}(x) + 0.5\n" for n in range(length))
    first = defined("".join(helpers) + f"def f{length}(x): return x")["f0"]
    inferred = Inferred(first, 1.0)
    assert (len(inferred.functions), inferred.calls_python) == (length + 1, False)
    assert agree(first, 1.0) == 1 + length / 2


def test_seven_methods_that_call_each_other_have_one_function_for_each():
    def method(number):
        others = " + ".join(f"self.m{n}(depth - 1)" for n in range(7) if n != number)
        return f"""
    def m{number}(self, depth):
        if depth == 0:
            return self.weight
        return {others}"""

    heading = "import packed\nclass Web(packed.PackedObject):\n    weight: float"
    web = defined(heading + "".join(map(method, range(7))))["Web"]
    inferred = Inferred(web.m0, web(0.5), 3)
    assert (len(inferred.functions), inferred.calls_python) == (7, False)
    assert agree(web.m0, web(0.5), 3) == 108


@pytest.mark.parametrize(
    ("count", "lines"),
    [
        (1000, " if x == {n}: total += {n}\n"),
        (200, " try: total += 9 // (x - {n})\n except ZeroDivisionError: total -= {n}\n"),
    ],
    ids=["if", "try"],
)
def test_the_ir_of_a_long_function_grows_as_its_source_does(count, lines, effort):
    count //= 1 if effort > 1 else 4

    def made(count):
        body = "".join(lines.format(n=n) for n in range(count))
        return defined(f"def f(x):\n total = 0\n{body} return total")["f"]

    half, whole = (Inferred(made(each), 7).text.count("\n") for each in (count // 2, count))
    assert whole < 2.1 * half
    assert isinstance(agree(made(count), 7), int)


def test_the_item_of_a_loop_is_one_object_however_often_it_is_used():
    class Pair(PackedObject, frozen=True):
        low: int

    class Holder(PackedObject):
        pair: Ref[Pair]

    def work(pairs):
        for pair in pairs:
            first, second = Holder(pair), Holder(pair)
            if first.pair is not pair or second.pair is not pair:
                return False
        return True

    def through_dict(pairs, table):
        for pair in pairs:
            table[0] = pair
        return table[0] is pair

    assert agree(work, Array[Pair].zeros(2)) is True
    assert agree(through_dict, Array[Pair].zeros(2), {}) is True
