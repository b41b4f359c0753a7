"""Fails each allocation of an operation in turn."""

import ctypes
import functools
import itertools
import tempfile
from pathlib import Path

from c_compiler import load_c

NEEDED = "PyMem_GetAllocator PyMem_SetAllocator PyThread_get_thread_ident PyObject_CallOneArg"


@functools.cache
def _call_failing():
    source = Path(__file__).with_name("failing_allocator.c").read_text("utf-8")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = load_c(source, Path(folder), "-O1")
    arguments = ctypes.c_void_p, ctypes.py_object, ctypes.py_object, ctypes.c_longlong
    call = ctypes.PYFUNCTYPE(ctypes.py_object, *arguments)(("call_failing", library))
    functions = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p) for name in NEEDED.split()]
    return functools.partial(call, (ctypes.c_void_p * len(functions))(*functions))


def attempt(operation, container, number):
    """Whether the operation raised MemoryError, with only its `number`th allocation failing."""
    call = _call_failing()
    try:
        call(operation, container, number)
    except MemoryError:
        return True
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
