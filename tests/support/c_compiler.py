"""Compiles C for the tests that use the compiler as their oracle."""

import ctypes
import shutil
import subprocess
from functools import cache

import pytest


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


def load_c(source, folder):
    path = folder / "library.so"
    result = run_compiler(source, "-shared", "-fPIC", "-w", "-o", path)
    assert result.returncode == 0, result.stderr[:3000]
    return ctypes.CDLL(str(path))
