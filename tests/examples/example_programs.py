"""Runs the examples in this process, so that each is compiled once for all of its tests."""

import contextlib
import importlib.util
import io
import sys
from pathlib import Path
from unittest import mock

import pytest


def load_example(name):
    pytest.importorskip("llvmlite")
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(f"example_{name}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def output_of(example, *arguments):
    with (
        mock.patch.object(sys, "argv", [example.__file__, *map(str, arguments)]),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        example.main()
    return output.getvalue().splitlines()


def refusal_of(example, *arguments):
    """The one line with which the program exits."""
    with pytest.raises(SystemExit) as stop:
        output_of(example, *arguments)
    (line,) = stop.value.code.splitlines()
    return line
