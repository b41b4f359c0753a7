"""Compiles C for the tests that use the compiler as their oracle."""

import ctypes
import shutil
import subprocess
from functools import cache
from itertools import count

import pytest

_numbers = count()


@cache
def _is_gcc(compiler):
    macros = subprocess.run([compiler, "-dM", "-E", "-"], input="", capture_output=True, text=True)
    return "__clang__" not in macros.stdout


def run_compiler(source, *flags, compiler="gcc"):
    if shutil.which(compiler) is None or _is_gcc(compiler) != (compiler == "gcc"):
        pytest.skip(f"needs {compiler}")
    command = [compiler, "-x", "c", "-", *map(str, flags)]
    return subprocess.run(command, input=source, capture_output=True, encoding="utf-8")


def check_c(source, compiler="gcc"):
    """Fails on any error or warning."""
    result = run_compiler(source, "-fsyntax-only", "-Wall", "-Wextra", "-Werror", compiler=compiler)
    assert result.returncode == 0, result.stderr[:3000]


def load_c(source, folder, *flags):
    path = folder / f"library{next(_numbers)}.so"  # a path that is loaded is not read again
    result = run_compiler(source, "-shared", "-fPIC", "-w", "-o", path, *flags)
    assert result.returncode == 0, result.stderr[:3000]
    return ctypes.CDLL(str(path))
