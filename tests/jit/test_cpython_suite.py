"""CPython's own tests of the language pass when each is compiled. It runs only with --cpython."""

import importlib
import inspect
import unittest

import pytest

import packed

pytestmark = pytest.mark.cpython
pytest.importorskip("llvmlite")

MODULES = ["list", "dict", "set", "generators", "exceptions", "with", "scope", "patma"]
# The second takes time exponential in the depth that recursion can reach.
NEVER_ENDS = {"test_memory_error_in_PyErr_PrintEx", "test_recursion_in_except_handler"}
# The tests that fail, under their rows in the manual's table of differences.
DIFFERENCES = {
    "An integer result past 64 bits": ["test_overflow"],
    "Frames": [
        "testSettingException",
        "test_memory_error_cleanup",
        "test_name_error_suggestions",
        "test_name_error_suggestions_from_globals",
    ],
    "The identity of an immutable value": ["test_patma_144"],
}


def cases_in(suite):
    for each in suite:
        yield from cases_in(each) if isinstance(each, unittest.TestSuite) else [each]


def result_of(case):
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    return result


@pytest.mark.parametrize("topic", MODULES)
def test_compiled_tests_pass_but_for_the_listed_differences(topic):
    pytest.importorskip("test.support")
    module = importlib.import_module(f"test.test_{topic}")
    compiled, failures, count = {}, {}, 0
    for case in cases_in(unittest.TestLoader().loadTestsFromModule(module)):
        name = case.id().rpartition(".")[2]
        plain = inspect.getattr_static(case, name, None)
        if name in NEVER_ENDS or not inspect.isfunction(plain):
            continue
        if not (result := result_of(type(case)(name))).wasSuccessful() or result.skipped:
            continue
        if plain not in compiled:
            compiled[plain] = packed.jit(plain)
        setattr(case, name, compiled[plain].__get__(case))
        result, count = result_of(case), count + 1
        failures |= {case.id(): text for _, text in result.errors + result.failures}
    print(f"{topic}: {count - len(failures)} of {count} agree")
    listed = {name for names in DIFFERENCES.values() for name in names}
    unlisted = [
        f"{k}\n{text}" for k, text in failures.items() if k.rpartition(".")[2] not in listed
    ]
    assert count > 0 and not unlisted, "\n".join(unlisted)


def test_each_difference_is_in_the_manual(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/compiled-loops.md").read_text("utf-8")
    assert [row for row in DIFFERENCES if f"\n| {row} |" not in page] == []
