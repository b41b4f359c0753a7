"""Builds the C extension; the rest of the package's description is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "packed._core",
            sources=sorted(glob("csrc/*/*.c")),
            depends=sorted(glob("csrc/*/*.h")),
            extra_compile_args=["-std=c11", "-O3", "-fvisibility=hidden", "-fno-strict-aliasing"],
        )
    ]
)
