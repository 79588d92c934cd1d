"""The report that stands for a workload: the check's own, or one that says why there is none."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._logins import without_logins
from .._report.model import Gap, Report
from .._report.placeholder import placeholder
from .._report.reader import ReportError, report_from_json

# The names of Jobs and their pods, which would keep like reasons from being grouped.
_GENERATED_NAME = re.compile("rawprobe-[0-9a-f]{8}-[0-9]+(?:-(?:[a-z0-9]{5})?)?")
_MAX_REASON = 600
_MAX_FILE_STEM = 200


class Row(NamedTuple):
    """One sandbox of the merged report. It has a Job, or else a reason why not."""

    labels: Mapping[str, str]
    job: dict[str, Any] | None = None
    reason: str = ""
    notes: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()

    @property
    def file_name(self) -> str:
        """Kubernetes allows no underscore in a name, and names longer than a file's."""
        stem = self.labels["sandbox"].replace("/", "_")
        if len(stem) > _MAX_FILE_STEM:
            stem = f"{stem[:_MAX_FILE_STEM]}_{hashlib.sha256(stem.encode()).hexdigest()[:12]}"
        return f"{stem}.json"

    def _completed(self, report: Report, node: str) -> Report:
        return replace(
            report,
            labels={**self.labels, **({"node": node} if node else {})},
            notes=(*report.notes, *self.notes),
            gaps=(*report.gaps, *self.gaps),
        )

    def untested(self, reason: str, node: str = "") -> Report:
        reason = _GENERATED_NAME.sub("rawprobe-*", " ".join(without_logins(reason).split()))
        reason = reason if len(reason) <= _MAX_REASON else f"{reason[:_MAX_REASON]}..."
        return self._completed(placeholder(reason.removesuffix(".") + "."), node)

    def from_log(self, log: str, exit_code: int | None, ending: str, node: str) -> Report:
        """A log has standard error mixed in, and the report's outer braces begin their lines."""
        first, last = f"\n{log}".find("\n{\n"), log.rfind("\n}")
        if not 0 <= first < last:
            said = " | ".join(log.strip().splitlines()[-3:]) or "its log is empty"
            return self.untested(f"{ending} and printed no report: {said}", node)
        try:
            report = report_from_json(log[first : last + 2])
        except ReportError as error:
            return self.untested(f"{ending}, and {error}", node)
        if report.verdict == "pass" and exit_code != 0:
            return self.untested(f"{ending}, though its report says pass", node)
        return self._completed(report, node)
