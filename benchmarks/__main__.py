"""Times rawprobe beside bare C loops and its peers, on hosts sealed from the machine's network.

Exits 0 if every target of the chosen rows is met, and 1 if not.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from lab import Lab, seal

from . import machine, page, report
from .rig import Rig, install_cleanly
from .rows import ROWS
from .samples import RunError, Series
from .scoring import Table, Target


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:15}{row.title}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="the rows to run (all)")
    add("--quick", action="store_true", help="small sizes and two rounds, for a rough look")
    add("--rounds", type=int, metavar="N", help="how often each contender runs")
    add("--write", action="store_true", help="put the figures in docs/benchmarks.md and its chart")
    add(
        "--python", type=Path, metavar="PATH", help="measure this Python's rawprobe; build no wheel"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"{unknown[0]!r} is not a row; there are {', '.join(ROWS)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.write and (arguments.rows or arguments.python):
        parser.error("the page holds one run of the checkout, so --write takes no ROW or --python")
    if arguments.python and not arguments.python.is_file():
        parser.error(f"--python: there is no file {arguments.python}")
    return arguments


def _run_row(name: str, directory: Path, python: Path, arguments: argparse.Namespace) -> Table:
    with Lab() as lab:
        rig = Rig(lab, directory, python, is_quick=arguments.quick, rounds=arguments.rounds)
        try:
            return ROWS[name].run(rig)
        except RunError as error:
            runs = Target("Runs", lambda _: 1, name, at_least=1)
            return Table("Nothing was measured.", {name: Series(failure=str(error))}, [], [runs])


def _run(arguments: argparse.Namespace, directory: Path) -> int:
    watch = machine.Watch()
    if arguments.python:
        python = arguments.python.absolute()
    else:
        print("Building a wheel and installing it alone", file=sys.stderr)
        for name in [name for name in os.environ if name.startswith("PYTHON")]:
            del os.environ[name]
        python = install_cleanly(directory)
    hardware = machine.describe(python) if arguments.write else ""

    tables = {}
    for name in dict.fromkeys(arguments.rows or ROWS):
        print(f"## {name}: {ROWS[name].title}\n", flush=True)
        began = time.monotonic()
        tables[name] = _run_row(name, directory, python, arguments)
        print(f"{report.figures(tables[name])}\n\n{time.monotonic() - began:.0f} s\n", flush=True)

    met, total = report.score(tables)
    run = f"This {'quick ' * arguments.quick}run met {met} of {total} targets. {watch}"
    print(f"## Targets\n\n{report.targets(tables)}\n\n{run}")
    if arguments.write:
        page.write(tables, f"{hardware} {'The sizes were small. ' * arguments.quick}{watch}")
    return 0 if met == total else 1


def main() -> int:
    arguments = _arguments()
    try:
        if not seal.was_entered():
            seal.restart_inside()
        seal.verify()
    except seal.SealError as error:
        print(f"refusing to run benchmarks that send packets: {error}", file=sys.stderr)
        return 2
    # A shell's background job ignores Ctrl-C, and so would the endless ping that it is to end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="rawprobe-bench-") as directory:
            return _run(arguments, Path(directory))
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
