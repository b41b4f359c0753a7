"""Fails each allocation of an operation in turn."""

import itertools

import pytest

_testcapi = pytest.importorskip("_testcapi")


def attempt(operation, container, number):
    """Whether the operation raised MemoryError, with only its `number`th allocation failing."""
    try:
        _testcapi.set_nomemory(number, number + 1)
        operation(container)
    except MemoryError:
        return True
    finally:
        _testcapi.remove_mem_hooks()
    return False


def sweep(operation, make):
    """Returns how many failures there were. Some allocations may fail without harm."""
    untouched, changed = make(), make()
    operation(changed)
    failures = successes = 0
    for number in itertools.count():
        container = make()
        view = container[len(container) - 1]
        if attempt(operation, container, number):
            failures, successes = failures + 1, 0
            assert container == untouched, f"after allocation {number} failed"
            assert view == untouched[-1]
            operation(container)
        else:
            successes += 1
        assert container == changed, f"after allocation {number} failed"
        if successes == 8:
            return failures
