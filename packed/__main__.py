"""The command line: `python -m packed advise script.py [args]`."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from packed._tools.advise.patch import unified_diff
from packed._tools.advise.report import Report
from packed._tools.advise.script import compile_script, root_of, run_script
from packed._tools.advise.timing import Timing


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m packed", description="Tools of packed.")
    commands = parser.add_subparsers(dest="command", required=True)
    advise = commands.add_parser(
        "advise",
        help="run a script and say which of its classes to pack",
        description="Runs a script, watching the classes of its own modules, then prints how they "
        "were used and the packed declarations that could replace them.",
        epilog="The exit status is the script's, 1 if --time rejects the patch, or 2 if the script "
        "could not be started.",
    )
    advise.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help="write the declarations or the patch to a new FILE",
    )
    advise.add_argument(
        "--diff",
        action="store_true",
        help="print a patch with the declarations and the decorator; the rest goes to stderr",
    )
    advise.add_argument(
        "--time",
        action="store_true",
        help="also run the program with and without that patch, and compare outputs and times",
    )
    advise.add_argument("script", help="a Python file")
    advise.add_argument("args", nargs=argparse.REMAINDER, help="passed to the script")
    return parser


def _refuse(reason: str) -> int:
    print(f"packed advise: {reason}", file=sys.stderr)
    return 2


def _main() -> int:
    options = _parser().parse_args()
    output = options.output and options.output.absolute()  # the script may change directory
    if output and output.exists():
        return _refuse(f"{options.output} already exists")
    try:
        code = compile_script(os.path.abspath(options.script))
    except OSError as error:
        return _refuse(f"cannot read {options.script}: {error.strerror}")
    except (SyntaxError, ValueError) as error:
        return _refuse(f"{options.script} is not valid Python: {error}")
    if options.diff:
        with _stdout_to_stderr():
            advice, status = _patch(code, options.args, options.time)
    elif options.time:
        advice, status = _patch(code, options.args, is_timed=True)
        advice *= bool(output)
    else:
        report, status = _report(code, options.args, inlines=True)
        source = report.source()
        advice = (source if output else f"\n{source}" * bool(source.strip())).encode()
    if output and (advice or not (options.diff or options.time)):
        try:
            output.write_bytes(advice)
            return status
        except OSError as error:
            status = _refuse(f"cannot write {options.output}: {error.strerror}")
    sys.stdout.flush()
    sys.stdout.buffer.write(advice)
    return status


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """By descriptor, so that it holds for C code and child processes too."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _report(code: CodeType, arguments: list[str], inlines: bool) -> tuple[Report, int]:
    report, status = run_script(code, arguments, inlines)
    if status:
        print("packed advise: the script failed, so this covers only what ran", file=sys.stderr)
    print(f"\n{report}", flush=True)
    return report, status


def _patch(code: CodeType, arguments: list[str], is_timed: bool) -> tuple[bytes, int]:
    root, folder = root_of(code.co_filename), os.getcwd()
    report, status = _report(code, arguments, inlines=False)
    files = report._changed_files()
    if not files:
        if report._was_sampled:
            print("There is no patch, as compiling would not make this run faster.")
        else:
            print("There is no patch, as the run was too short to show where its time goes.")
        return b"", status
    if is_timed:
        print("\nRunning the program as it is, and then patched.", flush=True)
        files = _tried(Timing(code.co_filename, arguments, folder), report, status)
        if not files:
            return b"", 1
    print(f"The patch applies in {root}, with patch -p1 or git apply.")
    return unified_diff(files, root), status


def _tried(timing: Timing, report: Report, status: int) -> dict[Path, bytes]:
    """The changed files, or none if they make the program wrong or slower."""
    if timing.original.status != status:
        print(f"The program did not run the same way a second time:\n{timing.original.errors}")
        return {}
    files = report._changed_files()
    patched = timing.run(files)
    if "bigint=True" in patched.errors:
        print("An integer grew past 64 bits, so the decorator gets bigint=True.", flush=True)
        files = report._changed_files(with_bigint=True)
        patched = timing.run(files)
    if difference := timing.difference(patched):
        print(f"{difference}\nThere is no patch, as it would change what the program does.")
        return {}
    print(*timing.summary(patched), sep="\n")
    if timing.is_slower(patched):
        print("There is no patch, as it would not make this run faster.")
        print("To work on its slow lines yourself, get it with --diff alone.")
        return {}
    return files


if __name__ == "__main__":
    sys.exit(_main())
