"""The command line: `python -m packed advise script.py [args]`."""

import argparse
import os
import sys
from pathlib import Path

from packed._tools.advise.script import compile_script, run_script


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m packed", description="Tools of packed.")
    commands = parser.add_subparsers(dest="command", required=True)
    advise = commands.add_parser(
        "advise",
        help="run a script and say which of its classes to pack",
        description="Runs a script, watching the classes that it defines, then prints how they "
        "were used and the packed declarations that could replace them.",
        epilog="The exit status is the script's, or 2 if it could not be started.",
    )
    advise.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="write the declarations to a new FILE"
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
    report, status = run_script(code, options.args)
    if status:
        print("packed advise: the script failed, so this covers only what ran", file=sys.stderr)
    print(f"\n{report}")
    source = report.source()
    if output:
        try:
            output.write_text(source, encoding="utf-8")
            return status
        except OSError as error:
            status = _refuse(f"cannot write {options.output}: {error.strerror}")
    if source.strip():
        print(f"\n{source}", end="")
    return status


if __name__ == "__main__":
    sys.exit(_main())
