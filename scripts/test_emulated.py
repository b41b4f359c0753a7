"""Builds for another platform and runs the tests there, under emulation.

    python scripts/test_emulated.py arm|windows [pytest's arguments]

Needs Debian on x86-64, and micromamba. It installs the emulator and the cross compiler with
apt-get if they are missing, and keeps all else in build/arm or build/windows.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PYTHON = "3.12"
OPTIONAL = ("llvmlite", "pyarrow", "pandas", "libclang")
COPIED = ("packed", "csrc", "tests", "examples", "benchmarks", "docs", "scripts")
C_FLAGS = (
    *("-std=c11", "-O2", "-fno-strict-aliasing", "-fwrapv", "-Wall", "-Wextra", "-Werror"),
    *("-Wvla", "-Wpointer-arith"),  # what MSVC lacks
    *("-Wno-unused-parameter", "-Wno-missing-field-initializers"),
)


class Platform(NamedTuple):
    emulator: str
    compiler: str
    debian: str
    conda: str
    wheel_tags: tuple[str, ...]
    site_packages: str
    headers: str
    extension: str


PLATFORMS = {
    "arm": Platform(
        "qemu-aarch64",
        "aarch64-linux-gnu-gcc",
        "qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
        "linux-aarch64",
        ("manylinux2014_aarch64", "manylinux_2_27_aarch64", "manylinux_2_28_aarch64"),
        f"lib/python{PYTHON}/site-packages",
        f"include/python{PYTHON}",
        "_core.so",
    ),
    "windows": Platform(
        "wine",
        "x86_64-w64-mingw32-gcc",
        "wine wine64 gcc-mingw-w64-x86-64-win32",
        "win-64",
        ("win_amd64",),
        "Lib/site-packages",
        "include",
        "_core.pyd",
    ),
}


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def install(platform, prefix):
    if not (shutil.which(platform.emulator) and shutil.which(platform.compiler)):
        run("apt-get", "update", "-qq")
        run(
            "apt-get",
            "install",
            "-qq",
            "--yes",
            "--no-install-recommends",
            *platform.debian.split(),
        )
    groups = PROJECT["dependency-groups"]
    wanted = [*PROJECT["project"]["dependencies"], *groups["test"]]
    wanted += [each for each in groups["optional"] if each.startswith(OPTIONAL)]
    wanted += ["colorama", "tzdata", "setuptools"]  # pip reads markers as for this machine
    stamp = prefix / "installed.txt"
    if stamp.exists() and stamp.read_text() == str(wanted):
        return
    shutil.rmtree(prefix, ignore_errors=True)
    run(
        *("micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix),
        *("--platform", platform.conda, "--override-channels", "-c", "conda-forge"),
        f"python={PYTHON}",
        env=os.environ | {"CONDA_OVERRIDE_GLIBC": "2.28"},
    )
    run(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"),
        *(f"--platform={tag}" for tag in platform.wheel_tags),
        *("--python-version", PYTHON, "--upgrade", "--target", prefix / platform.site_packages),
        *wanted,
    )
    stamp.write_text(str(wanted))


def build(platform, prefix, tree):
    """Makes `tree` a copy of the project, with its extension."""
    for file in tree.rglob("*"):
        if file.is_file() and file.suffix != ".pyc":  # bytecode takes minutes to make again
            file.unlink()
    for folder in COPIED:
        built = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(ROOT / folder, tree / folder, ignore=built, dirs_exist_ok=True)
    for pattern in ("*.py", "*.md", "*.toml"):
        for file in ROOT.glob(pattern):
            shutil.copy2(file, tree)

    extension = tree.with_name(platform.extension)
    newest = max(file.stat().st_mtime for file in ROOT.glob("csrc/**/*.[ch]"))
    if not extension.exists() or extension.stat().st_mtime < newest:
        library = prefix / f"python{PYTHON.replace('.', '')}.dll"
        is_dll = library.exists()
        flags = ["-D_UCRT"] if is_dll else ["-fPIC", "-fvisibility=hidden"]
        flags += [*C_FLAGS, "-isystem", prefix / platform.headers, "-I", ROOT / "csrc"]
        objects = []
        for source in sorted(ROOT.glob("csrc/**/*.c")):  # one at a time, so that ccache can help
            objects.append(tree.parent / source.relative_to(ROOT).with_suffix(".o"))
            objects[-1].parent.mkdir(parents=True, exist_ok=True)
            run(platform.compiler, *flags, "-c", source, "-o", objects[-1])
        libraries = ["-static-libgcc", library, "-lucrt"] if is_dll else []
        run(platform.compiler, "-shared", *objects, *libraries, "-o", extension)
    shutil.copy(extension, tree / "packed")


def write_launcher(path, *command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


def start_on_arm(platform, prefix, tools, tree):
    """`python` is a script, so that tests can start another, and `gcc` is the cross compiler."""
    python = prefix / "bin" / "emulated-python"
    emulator = [platform.emulator, "-L", "/usr/aarch64-linux-gnu", "-0", python]
    write_launcher(python, *emulator, prefix / "bin" / f"python{PYTHON}")
    for name in ("cc", "gcc"):  # not links, as ccache goes by the name that it is called by
        write_launcher(tools / name, platform.compiler)
    return [python], {"PATH": f"{tools}:{os.environ['PATH']}", "PYTHONPATH": str(tree)}


def start_on_windows(platform, prefix, tools, tree):
    run(platform.compiler, ROOT / "scripts" / "wine_gcc.c", "-o", tools / "gcc.exe")
    (prefix / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)  # it hangs under Wine, and is optional
    if not (headers := prefix / "Include").exists():  # Python's spelling, for Linux's compiler
        headers.symlink_to(platform.headers)
    return [platform.emulator, prefix / "python.exe"], {
        "WINEPREFIX": str(prefix.with_name("wine")),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe=",
        "WINEPATH": f"Z:{tools};Z:{prefix / 'Library' / 'bin'}",
        "PYTHONPATH": f"Z:{tree}",
    }


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in PLATFORMS:
        sys.exit(__doc__)
    name, *arguments = sys.argv[1:]
    prefix, tools, tree = (ROOT / "build" / name / part for part in ("python", "tools", "tree"))
    platform, start = PLATFORMS[name], start_on_arm if name == "arm" else start_on_windows
    install(platform, prefix)
    build(platform, prefix, tree)
    shutil.rmtree(tools, ignore_errors=True)
    tools.mkdir()
    python, environment = start(platform, prefix, tools, tree)
    environment |= {"TEST_EMULATOR": platform.emulator, "PYTHONDONTWRITEBYTECODE": ""}
    command = [*python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    # Through pipes, as Python under Wine cannot start on every kind of standard stream.
    with subprocess.Popen(
        command,
        cwd=tree,
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
    ) as tests:
        shutil.copyfileobj(tests.stdout, open(sys.stdout.fileno(), "wb", 0, closefd=False))  # noqa: SIM115
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
