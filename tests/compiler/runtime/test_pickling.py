"""A compiled function is pickled and copied as its plain function would be."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from packed._compiler.options import Options
from packed._compiler.runtime.dispatcher import Dispatcher
from tests.compiler.runtime.callbacks import echo, jit, run_plainly


@jit
def decorated(x):
    return x


def undecorated(x):
    return x


class Owner:
    @jit
    def method(self):
        pass

    @classmethod
    @jit
    def of_class(cls):
        pass


@pytest.fixture(params=["pickle", "cloudpickle"])
def pickler(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_by_name(pickler, protocol):
    for function in (decorated, Owner.method):
        assert pickle.loads(pickler.dumps(function, protocol)) is function
    assert pickle.loads(pickler.dumps(Owner.of_class, protocol)) == Owner.of_class


def test_a_named_function_with_equal_options_is_compiled_once(pickler):
    first, second, other = (
        pickle.loads(pickler.dumps(Dispatcher(undecorated, Options(nogil=nogil), echo)))
        for nogil in (True, True, False)
    )
    assert first is second is not other
    assert (first.py_func, first.options, other.options.nogil) == (
        undecorated,
        Options(nogil=True),
        False,
    )


def test_copies_are_the_function_itself():
    function = jit(lambda: None)
    assert copy.copy(function) is copy.deepcopy(function) is function


def test_pickle_refuses_a_local_function():
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        pickle.dumps(jit(lambda: None))


def test_a_recursive_closure_by_value():
    cloudpickle = pytest.importorskip("cloudpickle")

    def factorial(n: int, one=1):
        """Its docstring."""
        return n * function(n - 1) if n else one

    function = jit(factorial, run_plainly)
    function.note = "kept"
    factorial.__defaults__ = (2,)
    loaded = pickle.loads(cloudpickle.dumps(function))
    assert loaded is not function and loaded(4) == 48
    assert loaded.py_func.__closure__[0].cell_contents is loaded
    assert loaded.__qualname__ == loaded.py_func.__qualname__ == factorial.__qualname__
    assert (loaded.__doc__, loaded.note) == ("Its docstring.", "kept")
    assert loaded.py_func.__annotations__ == {"n": int}


def run(program, given=b""):
    root = Path(__file__).parents[3]
    command = [sys.executable, "-c", program]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, cwd=root).stdout


def test_a_function_of_the_main_module():
    pytest.importorskip("cloudpickle")
    sender = """if True:
        import cloudpickle, pickle, sys
        from tests.compiler.runtime.callbacks import jit, run_plainly

        def scaled(x):
            return x * SCALE

        scaled = jit(scaled, run_plainly)
        assert pickle.loads(pickle.dumps(scaled)) is scaled
        SCALE = 3
        sys.stdout.buffer.write(cloudpickle.dumps(scaled))
    """
    receiver = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2))"
    assert run(receiver, run(sender)).strip() == b"6"


def test_a_name_is_found_in_a_process_that_has_pickled_nothing():
    receiver = """if True:
        import pickle, sys
        function = pickle.load(sys.stdin.buffer)
        print(function is sys.modules[function.__module__].decorated)
    """
    assert run(receiver, pickle.dumps(decorated)).strip() == b"True"
