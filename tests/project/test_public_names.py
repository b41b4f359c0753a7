"""Each public name explains itself, and is found under every name that a release gave it."""

import doctest
import inspect
import pickle
from typing import Annotated, get_origin

import pytest

import packed

# Annotations such as `i32` are not objects of ours, so the module's docstring describes them.
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (packed, packed.ffi)
    for name in module.__all__
    if get_origin(getattr(module, name)) is not Annotated
}

# Where each release defined its public functions, as a pickle of one says.
RELEASED = """
    _c_source c_source
    _compile jit
    _containers.mapped view
    _derived.functions load record_class
    _ffi.ctypes_types ctypes_type
    _ffi.define define
    _ffi.include include
    _ffi.sharing declare pointer wrap
    _functions alignof asdict astuple offsetof replace sizeof store zero
    _interop.c_source c_source
    _interop.methods dtype load save
    _jit.decorator jit
    _layout_report layout
    _mapped view
    _profile profile
    _records.byte_order with_byteorder
    _records.functions alignof asdict astuple fields offsetof replace sizeof store zero
    _reports.layout layout
"""


def test_each_name_and_method_has_a_docstring():
    found = dict(PUBLIC)
    for name, value in PUBLIC.items():
        if inspect.isclass(value) and not issubclass(value, BaseException):
            found |= {
                f"{name}.{each}": getattr(value, each) for each in dir(value) if each[0] != "_"
            }
    assert len(found) > 150
    assert [name for name, value in found.items() if len((value.__doc__ or "").split()) < 3] == []


def test_the_module_describes_the_annotations():
    annotations = {name for name in packed.__all__ if f"packed.{name}" not in PUBLIC}
    assert "i32" in annotations
    assert [name for name in annotations if f"`{name}" not in packed.__doc__] == []


def test_the_examples_in_docstrings_run():
    runner, names = (
        doctest.DocTestRunner(),
        {name: getattr(packed, name) for name in packed.__all__},
    )
    for name, value in {"packed": packed, **PUBLIC}.items():
        scope = {**names, "Annotated": Annotated, "packed": packed, "__name__": "example"}
        runner.run(doctest.DocTestParser().get_doctest(value.__doc__ or "", scope, name, None, 0))
    assert runner.tries > 15 and runner.failures == 0


@pytest.mark.parametrize("line", RELEASED.strip().splitlines(), ids=lambda line: line.split()[0])
def test_a_pickled_function_loads_from_where_a_release_had_it(line):
    module, *names = line.split()
    for name in names:
        loaded = pickle.loads(f"cpacked.{module}\n{name}\n.".encode())
        assert loaded is getattr(packed.ffi if module.startswith("_ffi") else packed, name)


def test_a_moved_module_is_found_before_the_package_is_imported(run_script):
    finished = run_script("""
        import pickle
        print(pickle.loads(b"cpacked._ffi.classes\\nincluded_struct\\n.").__name__)
    """)
    assert finished.stdout == "included_struct\n", finished.stderr
