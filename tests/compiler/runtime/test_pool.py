"""The threads of parallel loops, driven by bodies written in C."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int, c_int64, c_void_p
from pathlib import Path

import pytest

from c_compiler import load_c
from packed import _core
from packed._compiler.runtime.threads import set_threads
from platforms import IS_QEMU
from tests.waiting import PATIENCE, in_background, wait_until

SOURCE = """
#include <Python.h>

int call_python(void *function, int64_t chunk, int64_t start, int64_t stop)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(function, "LLL", chunk, start, stop);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result ? 0 : -1;
}

int add_up(void *sums, int64_t chunk, int64_t start, int64_t stop)
{
    for (int64_t i = start; i < stop; i++) {
        ((volatile int64_t *)sums)[chunk] += i;
    }
    return 0;
}
"""
ADDRESS = _core.runtime["parallel_for"]
parallel_for = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p, c_int64, c_int64)(ADDRESS)

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    flags = ["-I", sysconfig.get_path("include")]
    if sys.platform == "win32":
        name = f"python{sys.winver.replace('.', '')}.dll"
        flags += ["-x", "none", os.path.join(sys.base_prefix, name)]
    elif sys.platform != "linux":
        pytest.skip("links to Python as Linux or Windows does")
    return load_c(SOURCE, tmp_path_factory.mktemp("pool"), *flags)


@pytest.fixture
def run(library):
    set_threads(4)
    yield lambda body, count, chunks: parallel_for(library.call_python, id(body), count, chunks)
    set_threads(os.cpu_count())


def meeting(parties):
    """A body that returns only once so many threads are in it."""
    barrier = threading.Barrier(parties, timeout=PATIENCE)
    return lambda *chunk: barrier.wait()


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(("count", "chunks"), [(10, 4), (3, 5), (0, 2), (-1, 1), (2**63 - 1, 7)])
def test_chunks_do_not_depend_on_the_threads(run, threads, count, chunks):
    set_threads(threads)
    seen = []
    assert run(lambda *chunk: seen.append(chunk), count, chunks) == 0
    size, longer = divmod(max(count, 0), chunks)
    edges = [0, *itertools.accumulate(size + (i < longer) for i in range(chunks))]
    assert sorted(seen) == [(i, edges[i], edges[i + 1]) for i in range(chunks)]


def wait_until_asleep(workers):
    if sys.platform != "linux":
        time.sleep(0.01)  # only Linux shows a thread's state
        return
    files = [Path(f"/proc/self/task/{each}/status") for each in workers]
    wait_until(lambda: all("(sleeping)" in file.read_text() for file in files))


@pytest.mark.parametrize("threads", [4, 1, 2])
def test_as_many_threads_work_as_were_set(run, threads):
    set_threads(threads)
    meet, seen, caller = meeting(threads), set(), threading.get_native_id()
    for _ in range(2):
        run(lambda *chunk: (meet(), seen.add(threading.get_native_id())), 100, 8)
        wait_until_asleep(seen - {caller})
    assert len(seen) == threads and caller in seen


def test_the_lowest_failure_is_raised_and_no_chunk_starts_after_one(run):
    meet, seen, failing = meeting(4), [], [threading.Event() for _ in range(4)]

    def body(chunk, start, stop):
        seen.append(chunk)
        meet()
        assert all(later.wait(PATIENCE) for later in failing[chunk + 1 :])
        failing[chunk].set()
        raise ValueError(chunk)

    with pytest.raises(ValueError, match=r"^0$"):
        run(body, 100, 100)
    assert sorted(seen) == [0, 1, 2, 3]
    assert run(meet, 4, 4) == 0


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_workers_exception_reaches_the_caller(run, error):
    meet, caller = meeting(2), threading.get_ident()

    def body(chunk, start, stop):
        meet()
        if threading.get_ident() != caller:
            raise error("from a worker")
        if error is KeyboardInterrupt:
            raise ValueError("from the caller")

    with pytest.raises(error, match="from a worker"):
        run(body, 2, 2)


@pytest.fixture
def alarm():
    def ring(*unused):
        raise TimeoutError

    before = signal.signal(signal.SIGTERM, ring)
    yield lambda: signal.raise_signal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, before)


def test_a_signal_handler_stops_the_loop(run, library, alarm):
    sums = (c_int64 * 10_000)()
    with pytest.raises(TimeoutError):
        ringer = in_background(lambda: wait_until(lambda: sums[0]) or alarm())
        parallel_for(library.add_up, sums, 10**10, len(sums))
    ringer.result(PATIENCE)
    assert sums[-1] == 0


def test_concurrent_callers(run, library):
    def call(count):
        for _ in range(100):
            sums = (c_int64 * 16)()
            parallel_for(library.add_up, sums, count, 16)
            assert sum(sums) == count * (count - 1) // 2
        return count

    counts = [10, 1000, 20_000, 100_000]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, counts)) == counts


def test_a_loop_within_a_loop(run):
    seen = []
    run(lambda i, *_: run(lambda j, *_: seen.append((i, j)), 8, 8), 8, 8)
    assert sorted(seen) == list(itertools.product(range(8), repeat=2))


def exit_with(check):
    try:
        signal.alarm(30)
        os._exit(not check())
    finally:
        os._exit(2)


@needs_fork
@pytest.mark.skipif(IS_QEMU, reason="QEMU aborts if the child of such a fork starts threads")
def test_a_child_has_workers_of_its_own_though_a_loop_was_running(run):
    meet = meeting(5)
    other = threading.Thread(target=run, args=(lambda *chunk: (meet(), meet()), 4, 4))
    other.start()
    meet()
    if (child := os.fork()) == 0:
        exit_with(lambda: run(meeting(4), 4, 4) == 0)
    meet()
    other.join()
    assert os.waitpid(child, 0)[1] == 0


@needs_fork
def test_a_child_forked_within_a_loop_cannot_finish_it(run):
    meet, caller, children = meeting(2), threading.get_ident(), []

    def body(*chunk):
        meet()
        if threading.get_ident() == caller:
            children.append(os.fork())
        if children != [0]:
            meet()

    message = ""
    try:
        run(body, 2, 2)
    except RuntimeError as error:
        message = str(error)
    if children == [0]:
        exit_with(lambda: "forked within a parallel loop" in message)
    assert (message, os.waitpid(children[0], 0)[1]) == ("", 0)


@pytest.mark.parametrize(
    ("value", "output"),
    [("3", "3 threads\nat exit 0"), ("many", "from 1 to 1024, not 'many'"), ("0", "not '0'")],
)
def test_the_environment_sizes_the_pool_which_lets_python_exit(library, value, output):
    program = f"""if True:
        import ctypes, os, threading
        from ctypes import c_int, c_int64, c_void_p
        from packed import _core

        body = ctypes.CDLL({library._name!r}).call_python
        prototype = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p, c_int64, c_int64)
        loop = prototype(_core.runtime["parallel_for"])
        barrier, seen = threading.Barrier(3, timeout=20), set()
        meet = lambda *chunk: (barrier.wait(), seen.add(threading.get_ident()))
        loop(body, id(meet), 9, 9)
        print(len(seen), "threads", flush=True)

        class Last:
            def __del__(self, loop=loop, body=body, function=id(max), write=os.write):
                write(1, b"at exit %d" % loop(body, function, 9999, 9999))

        last = Last()
    """
    environment = {**os.environ, "PACKED_THREADS": value}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60
    )
    assert output in result.stdout + result.stderr
    assert result.returncode == (value != "3")


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (10**30, ValueError), (2.0, TypeError)]
)
def test_a_bad_number_of_threads(count, error):
    with pytest.raises(error):
        set_threads(count)
