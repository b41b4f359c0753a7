"""The benchmarks' work done without packed. This module builds and calls the C versions."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

COMPILER = shlex.split(os.environ.get("CC", "cc"))
FLAGS = ["-O3", "-march=native", "-fno-math-errno", "-fno-semantic-interposition"]


@functools.cache
def _library(pattern: str, *flags: str) -> ctypes.CDLL:
    sources = sorted(Path(__file__).parent.glob(pattern))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "peers.so")
        run = functools.partial(subprocess.run, check=True, cwd=folder)
        # In two steps, since linking with -ffast-math would change this process's arithmetic.
        run([*COMPILER, *FLAGS, *flags, "-fPIC", "-c", *sources])
        run([*COMPILER, "-shared", "-o", path, *Path(folder).glob("*.o"), "-lm"])
        return ctypes.CDLL(str(path))


def in_c(
    name: str, *arguments: Any, returns: Any = None, build: tuple[str, ...] = ("*.c",)
) -> Callable[[], Any]:
    """A call whose arguments are converted beforehand: to pointers, int64_t and double.

    `build` is a pattern for the source files, and then any more flags.
    """

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive
        return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)

    function = _library(*build)[name]
    function.restype = returns
    return functools.partial(function, *map(convert, arguments))
