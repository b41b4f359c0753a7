"""The machine's own C compiler."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from packed._platform import C_COMPILER, IS_WINDOWS

_PREPROCESSED = ("-w", "-x", "cpp-output")


class Compiler:
    """gcc or clang, with a user's flags."""

    def __init__(self, flags: list[str]) -> None:
        self._command = shlex.split(os.environ.get("CC", ""), posix=not IS_WINDOWS) or [C_COMPILER]
        self._flags = flags
        self.name = self._command[0]

    def _run(self, source: bytes, *options: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                [*self._command, *self._flags, *options, "-"],
                input=source,
                capture_output=True,
                env=os.environ | {"LC_ALL": "C"},
            )
        except FileNotFoundError:
            raise FileNotFoundError(
                f"cannot find the C compiler {self.name}: install gcc or clang, or name one in CC"
            ) from None

    def libclang_flags(self) -> list[str]:
        """Flags that make libclang see the headers that this compiler would."""
        run = self._run(b"", "-E", "-v", "-x", "c")
        report = os.fsdecode(run.stderr).replace("\r\n", "\n")
        target = re.search(r"^Target: (\S+)", report, re.MULTILINE)
        search = re.search(r"<\.\.\.> search starts here:\n(.*?)End of search", report, re.DOTALL)
        if run.returncode or not target or not search:
            raise ValueError(f"{self.name} failed: {_first_error(run) or 'is it gcc or clang?'}")
        arguments = [f"--target={target[1]}", "-nostdinc", *self._command[1:]]
        for line in search[1].splitlines():
            folder = line.strip().removesuffix(" (framework directory)")
            arguments += ["-isystem" if folder == line.strip() else "-iframework", folder]
        return arguments

    def preprocess(self, source: bytes) -> tuple[bytes, str]:
        """The text, and the first error if there is one."""
        run = self._run(source, "-E", "-P", "-w", "-x", "c")
        return run.stdout, _first_error(run)

    def errors(self, preprocessed: bytes) -> str:
        """All that it reports of a text that it cannot compile; empty if it can."""
        run = self._run(preprocessed, "-fsyntax-only", *_PREPROCESSED)
        return os.fsdecode(run.stderr) if run.returncode else ""

    def object_code(self, preprocessed: bytes) -> tuple[bytes, str]:
        """The object file, and the first error if there is none."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "probe.o")
            run = self._run(preprocessed, "-c", "-fno-lto", "-o", str(path), *_PREPROCESSED)
            return b"" if run.returncode else path.read_bytes(), _first_error(run)


def _first_error(run: subprocess.CompletedProcess[bytes]) -> str:
    found = re.search(r"error: (.*)", os.fsdecode(run.stderr)) if run.returncode else None
    return found[1].strip() if found else ""
