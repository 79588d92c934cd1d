"""Is the network isolation real? `check` answers; `ping`, `sweep`, `tcp`, `udp` and `trace` probe.

The names in `__all__` are the public interface. They load on first use, because pytest imports
this package, for its plugin, in every test run of an environment that has it installed.
"""

import sys
from typing import TYPE_CHECKING

__version__ = "0.2.0"

__all__ = [
    "Claim",
    "Finding",
    "Gap",
    "Hop",
    "Host",
    "IsolationError",
    "Label",
    "Monitor",
    "MonitorEvent",
    "OptionError",
    "Outcome",
    "PolicyError",
    "PrivilegeError",
    "Probe",
    "RawSocket",
    "RawprobeError",
    "Received",
    "Report",
    "Results",
    "RuleResult",
    "Stats",
    "TargetError",
    "TargetStatus",
    "TargetTotals",
    "Trace",
    "assert_isolated",
    "check",
    "ping",
    "read_targets",
    "sweep",
    "tcp",
    "trace",
    "udp",
    "verify",
]

if TYPE_CHECKING:
    from . import aio as aio
    from . import packet as packet
    from ._errors import OptionError, PolicyError, PrivilegeError, RawprobeError, TargetError
    from ._isolation.api import IsolationError, assert_isolated, check
    from ._monitor.api import Monitor
    from ._monitor.status import MonitorEvent, TargetStatus, TargetTotals
    from ._probing.api import ping, sweep, tcp, udp
    from ._rawsocket.base import Received
    from ._rawsocket.blocking import RawSocket
    from ._report.model import Claim, Finding, Gap, Report, RuleResult
    from ._results.outcome import Outcome
    from ._results.path import Hop, Label, Trace
    from ._results.probe import Probe, Stats
    from ._results.results import Host, Results
    from ._targets.files import read_targets
    from ._trace.api import trace
    from ._verify.api import verify
else:
    _HOMES = {
        "_errors": "OptionError PolicyError PrivilegeError RawprobeError TargetError",
        "_report.model": "Claim Finding Gap Report RuleResult",
        "_probing.api": "ping sweep tcp udp",
        "_results.outcome": "Outcome",
        "_results.path": "Hop Label Trace",
        "_rawsocket.base": "Received",
        "_rawsocket.blocking": "RawSocket",
        "_trace.api": "trace",
        "_results.probe": "Probe Stats",
        "_results.results": "Host Results",
        "_isolation.api": "IsolationError assert_isolated check",
        "_monitor.api": "Monitor",
        "_monitor.status": "MonitorEvent TargetStatus TargetTotals",
        "_targets.files": "read_targets",
        "_verify.api": "verify",
    }

    def __getattr__(name):
        from importlib import import_module

        if sys.version_info < (3, 11) and name in (*__all__, "aio", "packet"):
            raise ImportError("rawprobe needs Python 3.11 or later")
        if name in ("aio", "packet"):
            return import_module(f".{name}", __name__)
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f".{home}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted([*__all__, "__version__"])

    class _PickledHomes:
        """Pickles of Probe, Trace and Report from before 0.2 name public classes in these modules.

        This finder comes last, so it stands in only for those that have moved.
        """

        names = (
            "rawprobe._isolation.report",
            "rawprobe._probing.outcome",
            "rawprobe._probing.path",
            "rawprobe._probing.probe",
            "rawprobe._probing.results",
            "rawprobe._results.outcome",
            "rawprobe._results.path",
            "rawprobe._results.probe",
        )

        def find_spec(self, name, path, target=None):
            return type(__spec__)(name, self) if name in self.names else None

        def create_module(self, spec):
            return None

        def exec_module(self, module):
            module.__getattr__ = __getattr__

    sys.meta_path.append(_PickledHomes())
