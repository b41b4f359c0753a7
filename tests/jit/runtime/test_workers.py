"""A compiled function reaches another process as its plain function does."""

import copy
import pickle

import cloudpickle
import pytest

import packed
from platforms import EXECUTORS_HANG, linux_only
from tests.jit.agreement import same_output

machine_code = pytest.importorskip("packed._compiler.llvm.machine_code")

pytestmark = pytest.mark.compiled

POOL = """
    def workers(count=1):
        import concurrent.futures, multiprocessing

        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        return concurrent.futures.ProcessPoolExecutor(count, context)
"""
DASK = """
    import distributed

    def workers():
        return distributed.Client(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
"""
TRADES = """
    import enum

    class Side(enum.Enum):
        BUY = 1
        SELL = 2

    class Limit(packed.PackedObject):
        price: float

    class Market(packed.PackedObject):
        size: int

    class Trade(packed.PackedObject):
        side: Side
        order: Limit | Market

    trades = packed.Array[Trade](
        [Trade(Side.BUY, Limit(1.0)), Trade(Side.BUY, Market(2)), Trade(Side.SELL, Limit(3.0))]
    )
"""


@pytest.fixture(params=["pool", "dask"])
def workers(request):
    """The source of a function that starts a worker process on this machine."""
    if EXECUTORS_HANG:
        pytest.skip("needs more than Wine has")
    if request.param == "dask":
        pytest.importorskip("distributed")
    return {"pool": POOL, "dask": DASK}[request.param]


def test_a_worker_has_the_classes_and_globals_of_the_main_module(run_forked, workers):
    """In one program, as starting workers takes far longer than these tasks."""
    program = f"""{workers}{TRADES}
    SCALE = 2

    @jit
    def buys(trades):
        return sum(1 for t in trades if t.side is Side.BUY)

    @jit
    def limits(trades):
        return sum(1 for t in trades if isinstance(t.order, Limit))

    @jit
    def scaled(n):
        return n * SCALE

    if __name__ == "__main__":
        with workers() as pool:
            print(pool.submit(buys, trades).result(), pool.submit(limits, trades).result())
            print(pool.submit(scaled, 1).result())
            SCALE = 3
            print(pool.submit(scaled, 10).result())
    """
    # A pool finds the function by name, in the module as its worker has it.
    rescaled = "20" if workers is POOL else "30"
    assert same_output(run_forked, program).split() == ["2", "2", "2", rescaled]


@pytest.mark.skipif(EXECUTORS_HANG, reason="needs more than Wine has")
def test_each_worker_draws_its_own_random_numbers(run_forked):
    program = f"""{POOL}
    from random import random

    @jit
    def draw():
        return random()

    if __name__ == "__main__":
        numbers = set()
        for _ in range(2):
            with workers() as pool:
                numbers.update(pool.submit(draw).result() for _ in range(2))
        print(len(numbers))
    """
    assert same_output(run_forked, program) == "4"


@linux_only
def test_a_parallel_loop_runs_again_in_a_forked_worker(run_forked):
    program = f"""{POOL}
    from packed import prange

    @jit(parallel=True)
    def total(count):
        result = 0
        for n in prange(count):
            result += n
        return result

    def task():
        return total(100_000)

    print(task(), flush=True)
    with workers() as pool:
        print(pool.submit(task).result())
    """
    assert same_output(run_forked, program, PACKED_THREADS="2").split() == ["4999950000"] * 2


@packed.jit
def doubled(n):
    return 2 * n


def tripled(n):
    return 3 * n


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_a_function_that_a_module_holds_goes_by_name(pickler, protocol):
    assert pickle.loads(pickler.dumps(doubled, protocol)) is doubled
    assert pickle.loads(pickler.dumps(packed.jit(tripled), protocol)).py_func is tripled


def test_a_copy_is_the_function_itself():
    compiled = packed.jit(lambda n: n)
    assert copy.copy(compiled) is copy.deepcopy(compiled) is compiled


def test_pickle_refuses_what_it_would_refuse_plain():
    for function in (lambda n: n, packed.jit(lambda n: n)):
        with pytest.raises((pickle.PicklingError, AttributeError), match=r"local|lambda"):
            pickle.dumps(function)


def test_a_function_that_calls_itself_travels_with_its_defaults():
    @packed.jit
    def factorial(n, least=1):
        return least if n <= 1 else n * factorial(n - 1, least)

    received = pickle.loads(cloudpickle.dumps(factorial))
    assert (received(5), received.__qualname__) == (120, factorial.__qualname__)


def test_options_travel():
    received = pickle.loads(cloudpickle.dumps(packed.jit(exact=False)(lambda x: x * x)))
    assert received(2**32) == 0


def scaling(scale):
    def helper(n):
        return n * scale

    @packed.jit
    def scaled(n):
        return helper(n)

    def rescale(new):
        nonlocal scale
        scale = new

    return scaled, rescale


def test_equal_functions_are_compiled_once_and_stay_apart():
    scaled, rescale = scaling(2)
    first, second = (pickle.loads(cloudpickle.dumps(scaled)) for _ in range(2))
    assert first(5) == 10
    generated = machine_code._generate.cache_info().misses
    assert second(5) == 10
    assert machine_code._generate.cache_info().misses == generated
    rescale(3)
    assert (pickle.loads(cloudpickle.dumps(scaled))(5), first(5)) == (15, 10)


def test_a_task_may_set_a_global_before_it_calls(run_forked):
    program = """
        import pickle, cloudpickle

        SCALE = 1

        @jit
        def scaled(n):
            return n * SCALE

        def task(scale):
            global SCALE
            before, SCALE = scaled(10), scale
            return before, scaled(10)

        print([pickle.loads(cloudpickle.dumps(task))(scale) for scale in (2, 3)])
    """
    assert same_output(run_forked, program) == "[(10, 20), (10, 30)]"
