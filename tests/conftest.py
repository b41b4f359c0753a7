"""Command-line options and fixtures for the whole suite."""

import collections
import faulthandler
import gc
import os
import subprocess
import sys
import textwrap
import time
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

import sampling

THOROUGH_FACTOR = 25
QUICK_EXAMPLES = 60
HANG_SECONDS = 1800
LAST_OF_GROUPS = {"unroll_short_loops", "stack_records", "count_references", "take_gil"}
# The threads of NumPy's BLAS spin as they start, in each of the many processes that tests run.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "quick",
    max_examples=QUICK_EXAMPLES,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=QUICK_EXAMPLES * THOROUGH_FACTOR
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=QUICK_EXAMPLES // 5)


class Watchdog:
    """Prints every thread's stack and ends the process if a test hangs.

    pytest's own starts a thread for each test and waits for it to end, which on a busy machine
    takes longer than most tests do. This one is wound up only now and then.
    """

    def __init__(self):
        self.stderr, self.due = os.dup(2), 0.0  # a copy, which is not captured

    def pytest_runtest_logstart(self):
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + 60
            faulthandler.dump_traceback_later(HANG_SECONDS + 60, file=self.stderr, exit=True)

    def pytest_exception_interact(self):
        self.due = 0.0  # pytest has stopped it, for the sake of a debugger

    def pytest_unconfigure(self):
        faulthandler.cancel_dump_traceback_later()
        os.close(self.stderr)


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="have Hypothesis make fewer cases")
    parser.addoption("--thorough", action="store_true", help="generate many more cases")
    parser.addoption("--packaging", action="store_true", help="also build and install the package")
    parser.addoption("--released", action="store_true", help="also test against past releases")
    parser.addoption("--cpython", action="store_true", help="also compile CPython's own tests")
    parser.addoption(
        "--sample-compiled",
        type=int,
        default=1,
        metavar="N",
        help="run one in N of the tests that are marked `compiled`",
    )
    parser.addoption(
        "--sample-seed", help="which sample to run; by default, a digest of the source files"
    )


def pytest_configure(config):
    config.pluginmanager.register(Watchdog())
    chosen = (name for name in ("thorough", "brief") if config.getoption(name))
    settings.load_profile(next(chosen, "quick"))
    if hasattr(config, "workerinput"):
        config.option.sample_seed = config.workerinput["sample_seed"]
    elif config.option.sample_compiled > 1 and config.option.sample_seed is None:
        config.option.sample_seed = sampling.seed_of(config.rootpath)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """xdist's workers must all collect the same tests, even if a file is saved as they start."""
    node.workerinput["sample_seed"] = node.config.option.sample_seed


def pytest_terminal_summary(terminalreporter, config):
    if (step := config.option.sample_compiled) > 1:
        options = f"--sample-compiled={step} --sample-seed={config.option.sample_seed}"
        terminalreporter.write_line(f"To repeat this sample of the compiled tests: {options}")


def is_wanted(item):
    for slow in ("packaging", "released", "cpython"):
        if item.get_closest_marker(slow):
            return item.config.getoption(f"--{slow}")
    if item.get_closest_marker("compiled"):
        option = item.config.option
        return sampling.is_chosen(item.nodeid, option.sample_seed, option.sample_compiled)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that importing the tests makes is kept, so the collector would walk it in vain."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Every other worker starts from the far end, so that each finds half of the files compiled."""
    report = yield
    worker = getattr(collector.config, "workerinput", {"workerid": "gw0"})["workerid"]
    if isinstance(collector, pytest.Directory) and int(worker.removeprefix("gw")) % 2:
        report.result.reverse()
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: item.path.parts)  # workers must agree on the order
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    for name in list(sys.modules):
        if name.startswith("tests.") and ".test_" in name:
            del sys.modules[name]


@pytest.fixture(scope="module", autouse=True)
def only_module_of_tests(request):
    """Of the modules of tests, `sys.modules` has only the one that is running.

    Each compilation searches the program's modules for stores. The others would make that slow, and
    what it finds would depend on which files were collected.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, request.module.__name__, request.module)
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Spares each collection a walk over every import, and all that earlier tests have kept."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def verified_ir(request):
    """Has the verifier check every function between the compiler's passes.

    Checking after each pass doubles the time to compile. So only the compiler's own tests, the
    generated programs and --thorough do that, and the others check after each group of passes.
    """
    if not find_spec("llvmlite"):
        yield
        return
    from packed._compiler import pipeline
    from packed._compiler.ir.verifier import verify

    is_full = request.config.getoption("--thorough") or request.module.__name__.startswith(
        ("tests.compiler.", "tests.jit.test_")
    )

    def observe(stage, function):
        if is_full or stage in LAST_OF_GROUPS:
            verify(function)

    pipeline.observers.append(observe)
    yield
    pipeline.observers.remove(observe)


@pytest.fixture
def final_forms(monkeypatch):
    """The functions that are compiled during a test, as IR that has been through every pass."""
    from packed._compiler import pipeline

    found = []

    def note(stage, function):
        if stage == "remove_dead_code":
            found.append(function)

    monkeypatch.setattr(pipeline, "observers", [*pipeline.observers, note])
    return found


@pytest.fixture(scope="session")
def effort(pytestconfig):
    """What a seeded test that does not use Hypothesis multiplies its number of cases by."""
    return THOROUGH_FACTOR if pytestconfig.getoption("--thorough") else 1


@pytest.fixture(scope="session")
def machine_runs():
    """How many times to run a state machine, which takes far longer than other examples."""
    return settings().max_examples * 25 // QUICK_EXAMPLES


@pytest.fixture
def run_script(tmp_path):
    """Runs source text as a program in a fresh interpreter, and returns the finished process."""

    def run(source, *arguments, **environment):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(source))
        return subprocess.run(
            [sys.executable, script, *arguments],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture
def run_forked(tmp_path):
    """As `run_script`, but far cheaper. `fork_server` says which programs it does not suit."""
    from tests.fork_server import run_python

    def run(source, *arguments, server=0, **environment):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(source))
        imports = [name for name in ("numpy", "distributed") if f"import {name}" in source]
        options = {"environment": environment, "imports": imports, "server": server}
        return run_python(script, *arguments, **options)

    return run


@pytest.fixture
def run_apart(run_forked):
    """As `run_forked`, but each run with the same arguments has other addresses and hash seeds."""
    runs = collections.Counter()

    def run(source, *arguments, **environment):
        runs[arguments] += 1
        return run_forked(source, *arguments, server=runs[arguments] - 1, **environment)

    return run
