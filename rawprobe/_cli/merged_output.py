"""Writing many reports as one, in the format asked for, and the exit code that follows."""

import argparse
import os
from collections.abc import Iterable, Sequence

from .._errors import OptionError, RawprobeError
from .._report.merged.as_json import is_merged_json
from .._report.merged.files import is_report_name, read_sandboxes
from .._report.merged.merge import MergedReport
from .._report.merged.pairing import with_earlier
from .._report.merged.sandboxes import Sandbox
from .._text import file_label
from . import exits, streams
from .formats import add_format_arguments, format_for, render_merged
from .output import Output
from .report_output import EXIT_CODES


def add_merged_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        metavar="FILE_OR_FOLDER",
        action="append",
        help="earlier reports, or their merged JSON: show what opened, closed or is missing",
    )
    add_format_arguments(parser)


def _read_earlier(paths: Sequence[str], left_out: Sequence[str]) -> list[Sandbox]:
    sandboxes = read_sandboxes(paths, left_out)
    has_no_report = all(sandbox.report is None for sandbox in sandboxes)
    for sandbox in (each for each in sandboxes if not each.merged_file):
        if has_no_report or (sandbox.status == "missing" and sandbox.file in paths):
            raise OptionError(f"--since {file_label(sandbox.file)}: {sandbox.problem}")
    # One that was gone already is not missing again each day.
    return [sandbox for sandbox in sandboxes if sandbox.file]


def _refuse_to_overwrite_a_report(path: str, inputs: Iterable[str]) -> None:
    """In a folder of reports, only the merged report of an earlier run may be replaced."""
    real = os.path.realpath(path)
    folders = tuple(os.path.join(os.path.realpath(each), "") for each in inputs)
    if is_report_name(os.path.basename(real)) and real.startswith(folders) and os.path.isfile(real):
        with open(real, "rb") as file:
            if not is_merged_json(file.read(1024)):
                raise OptionError(f"-o would overwrite the input {file_label(path)}")


class MergedOutput:
    """Reads the earlier reports when it is made, so new ones may then take their place."""

    def __init__(
        self, args: argparse.Namespace, path: str | None = None, inputs: Sequence[str] = ()
    ) -> None:
        self._since: list[str] = args.since or []
        if [*inputs, *self._since].count("-") > 1:
            raise OptionError("standard input can be read only once")
        self._output = Output(path, [*inputs, *self._since])
        self._own = [self._output.path] if self._output.path else []
        for own in self._own:
            _refuse_to_overwrite_a_report(own, [*inputs, *self._since])
        self._format = format_for(args.format, path)
        self._is_verbose = args.verbose
        self._earlier = _read_earlier(self._since, [*inputs, *self._own])

    def _merge(self, paths: Sequence[str]) -> MergedReport:
        sandboxes = read_sandboxes(paths, [*self._since, *self._own])
        if not self._since:
            return MergedReport(sandboxes)
        named = [*paths, *self._since]
        is_one_pair = len(paths) == len(self._since) == 1 and not any(map(os.path.isdir, named))
        return MergedReport(with_earlier(sandboxes, self._earlier, is_one_pair), is_compared=True)

    def deliver(self, paths: Sequence[str]) -> int:
        """Returns the exit code. A leak is a leak even if its report cannot be written."""
        merged = self._merge(paths)
        status = EXIT_CODES[merged.verdict]
        try:
            self._output.write(render_merged(merged, self._format, self._is_verbose))
        except BrokenPipeError:
            return status or exits.INCONCLUSIVE
        except (RawprobeError, OSError) as error:
            streams.tell(f"{merged.headline()}.")
            streams.tell(f"rawprobe: {error}")
            self._output.discard()
            return status or exits.INCONCLUSIVE
        if self._output.path:
            streams.tell(f"{merged.headline()}. The report is in {self._output.path}.")
        return status
