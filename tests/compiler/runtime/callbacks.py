"""Compilers for the dispatcher's tests, whose machine code is a ctypes callback."""

import ctypes
import inspect

from packed import _core
from packed._compiler.options import Options
from packed._compiler.runtime.dispatcher import Dispatcher, Version

MISMATCH = _core.runtime["mismatch"]
ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(ctypes.py_object))


def version_for(arguments, watches=(), body=lambda *bound: ("compiled", *bound)):
    """Takes arguments of the same classes as these."""
    classes = tuple(map(type, arguments))

    @ENTRY
    def entry(args):
        bound = args[: len(classes)]
        return body(*bound) if tuple(map(type, bound)) == classes else MISMATCH

    names = tuple(cls.__name__ for cls in classes)
    address = ctypes.cast(entry, ctypes.c_void_p).value
    return Version(address, tuple(watches), names, lambda: f"; {names}", entry)


def echo(function, arguments, options, changed):
    return version_for(arguments)


def run_plainly(function, arguments, options, changed):
    assert len(arguments) == len(inspect.signature(function).parameters)
    return version_for(arguments, body=function)


def jit(function, compile=echo):
    return Dispatcher(function, Options(), compile)


class Recorder:
    """Notes the `changed` of each compilation, and gives it the watches that `watch` returns."""

    def __init__(self, watch=tuple, **keywords):
        self.watch, self.keywords, self.changes = watch, keywords, []

    def __call__(self, function, arguments, options, changed):
        self.changes.append(changed)
        return version_for(arguments, self.watch(), **self.keywords)

    @property
    def count(self):
        return len(self.changes)
