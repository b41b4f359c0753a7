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
def _library() -> ctypes.CDLL:
    sources = sorted(Path(__file__).parent.glob("*.c"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "peers.so")
        subprocess.run([*COMPILER, *FLAGS, "-shared", "-fPIC", "-o", path, *sources], check=True)
        return ctypes.CDLL(str(path))


def in_c(name: str, *arguments: Any, returns: Any = None) -> Callable[[], Any]:
    """A call whose arguments are converted beforehand: to pointers, int64_t and double."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive
        return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)

    function = _library()[name]
    function.restype = returns
    return functools.partial(function, *map(convert, arguments))
