"""The folder in which `fleet` keeps a report for each workload."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence

from .._errors import OptionError, RawprobeError
from .._fleet.rows import Row
from .._report.model import Report
from .._text import abridged, plural
from .output import Output

_UNFINISHED = "The run ended before this workload was checked."


class ReportFolder:
    """Each row has its file from the start, so no earlier run's pass outlives an unfinished run."""

    def __init__(
        self,
        path: str,
        rows: Sequence[Row],
        inputs: Sequence[str | None],
        withdrawn: Mapping[str, str] = {},
    ) -> None:
        """Of the passes that were `withdrawn`, those of other workloads are put back."""
        try:
            os.makedirs(path, exist_ok=True)
            held = {name for name in os.listdir(path) if name.endswith(".json")}
        except OSError as error:
            problem = "it is a file" if os.path.isfile(path) else error.strerror
            raise OptionError(f"-o needs a folder, and {path!r} cannot be one: {problem}") from None
        self._outputs = {r.file_name: Output(os.path.join(path, r.file_name), inputs) for r in rows}
        self.paths = [os.path.join(path, name) for name in self._outputs]
        self._others = sorted(held - self._outputs.keys())
        self._problems: list[str] = []
        for row in rows:
            self.save(row, row.untested(row.reason or _UNFINISHED))
        if self._problems:
            raise RawprobeError(self._problems[0])
        for name in withdrawn.keys() - self._outputs.keys():
            Output(os.path.join(path, name)).write([withdrawn[name]])

    def save(self, row: Row, report: Report) -> None:
        output = self._outputs[row.file_name]
        try:
            output.write([json.dumps(report.to_dict(), indent=2), "\n"])
        except RawprobeError as error:
            output.discard()
            self._problems.append(f"{error}; its verdict was {report.verdict}")

    def remarks(self) -> Iterator[str]:
        yield from (f"rawprobe: {problem}" for problem in self._problems)
        if self._others:
            count, names = plural(len(self._others), "other JSON file"), abridged(self._others, 3)
            yield f"The folder also holds {count}, which this run did not count: {names}"
