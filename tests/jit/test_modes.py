"""`checked` and `exact` hold wherever a function's code ends up."""

import pickle

import pytest

import packed
from compiling import both_compilers
from packed import PackedObject, u8

pytestmark = pytest.mark.compiled


class Gauge(PackedObject):
    level: u8 = 250

    @packed.jit(checked=True)
    def raise_by(self, amount):
        self.level += amount


def add_ten(gauge):
    gauge.level += 10


@both_compilers
@pytest.mark.parametrize("inline", ["never", "always", lambda *call: True])
def test_a_checked_function_is_checked_in_an_unchecked_caller(compiler, inline):
    callee, gauge = packed.jit(checked=True, inline=inline)(add_ten), Gauge()
    with pytest.raises(OverflowError):
        compiler(lambda gauge: callee(gauge))(gauge)
    assert gauge.level == 250


def test_a_checked_method_is_checked_in_an_unchecked_caller():
    with pytest.raises(OverflowError):
        packed.jit(lambda gauge: gauge.raise_by(10))(Gauge())


def test_exact_reaches_functions_that_were_compiled_without_it():
    callee, gauge = packed.jit(add_ten), Gauge()
    with pytest.raises(OverflowError):
        packed.jit(exact=True)(lambda gauge: callee(gauge))(gauge)
    callee(gauge)
    assert gauge.level == 4


def test_a_pickled_function_keeps_its_mode(run_script):
    data = pickle.dumps(packed.jit(exact=True, inline="always")(lambda a: a))
    mode = run_script(f"import pickle; print(tuple(pickle.loads({data!r}).mode)[:2])")
    assert mode.stdout == "(True, True)\n", mode.stderr


@pytest.mark.parametrize("option", [{"fastmath": True}, {"error_model": "numpy"}], ids=str)
def test_exact_refuses_options_that_change_answers(option):
    with pytest.raises(ValueError, match="one or the other"):
        packed.jit(exact=True, **option)(add_ten)
