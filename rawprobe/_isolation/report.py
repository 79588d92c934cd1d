"""A check's records as the library hands them out: frozen dataclasses.

The command does without this module, since `dataclasses` takes as long to import as Python takes
to start.
"""

from dataclasses import dataclass, field

from .._results.path import Trace as Trace  # for typing.get_type_hints
from .records import Finding, Report, RuleResult

__all__ = ["Finding", "Report", "RuleResult"]

Report.context = field(hash=False)
Finding.traces = field(default=(), hash=False)
for _record in (Finding, RuleResult, Report):
    # Without `slots`, the class is changed in place.
    dataclass(frozen=True, kw_only=True, repr=_record is Finding)(_record)
    # So that unpickling one comes through here too.
    _record.__module__ = __name__
