"""Builds the C extension; the rest of the package's description is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GCC_FLAGS = ["-std=c11", "-O3", "-fvisibility=hidden", "-fno-strict-aliasing"]
MSVC_FLAGS = ["/std:c11", "/experimental:c11atomics", "/utf-8"]  # Visual Studio 17.5 or later


class BuildExtension(build_ext):
    def build_extension(self, extension):
        is_msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = MSVC_FLAGS if is_msvc else GCC_FLAGS
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        Extension(
            "packed._core",
            sources=sorted(glob("csrc/**/*.c", recursive=True)),
            depends=sorted(glob("csrc/**/*.h", recursive=True)),
            include_dirs=["csrc"],
        )
    ],
)
