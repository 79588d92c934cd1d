"""Is the network isolation real? `check` answers; `ping`, `sweep`, `tcp` and `udp` probe.

The names in `__all__` are the public interface. They load on first use, because pytest imports
this package, for its plugin, in every test run of an environment that has it installed.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Finding",
    "Host",
    "IsolationError",
    "OptionError",
    "Outcome",
    "PolicyError",
    "PrivilegeError",
    "Probe",
    "RawprobeError",
    "Report",
    "Results",
    "RuleResult",
    "Stats",
    "TargetError",
    "assert_isolated",
    "check",
    "ping",
    "sweep",
    "tcp",
    "udp",
]

if TYPE_CHECKING:
    from ._errors import OptionError, PolicyError, PrivilegeError, RawprobeError, TargetError
    from ._isolation.report import Finding, Report, RuleResult
    from ._probing.api import ping, sweep, tcp, udp
    from ._probing.outcome import Outcome
    from ._probing.probe import Probe, Stats
    from ._probing.results import Host, Results
    from ._report.api import IsolationError, assert_isolated, check
else:
    _HOMES = {
        "_errors": "OptionError PolicyError PrivilegeError RawprobeError TargetError",
        "_isolation.report": "Finding Report RuleResult",
        "_probing.api": "ping sweep tcp udp",
        "_probing.outcome": "Outcome",
        "_probing.probe": "Probe Stats",
        "_probing.results": "Host Results",
        "_report.api": "IsolationError assert_isolated check",
    }

    def __getattr__(name):
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f".{home}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted([*__all__, "__version__"])
