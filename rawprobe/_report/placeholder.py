"""The report that stands in for a check that did not run."""

from .. import __version__
from .model import NOT_RUN, Finding, Report, RuleResult, timestamp

_UNKNOWN = ("user", "capabilities", "namespace", "interfaces", "routes", "resolvers")
_NOBODY = 65534


def placeholder(reason: str) -> Report:
    finding = Finding(
        target="",
        addresses=(),
        protocol=None,
        ports=(),
        via=None,
        outcome=None,
        verdict="inconclusive",
        evidence="untested",
        responder=None,
        reason=reason.removesuffix(".") + ".",
    )
    rule = RuleResult(
        name=NOT_RUN, kind="deny", verdict="inconclusive", evidence="untested", findings=(finding,)
    )
    return Report(
        verdict="inconclusive",
        rules=(rule,),
        context=dict.fromkeys(_UNKNOWN) | {"uid": _NOBODY, "proxies": [], "notes": [NOT_RUN]},
        started=timestamp(),
        version=__version__,
    )
