"""The digest by which reports and baselines name their policy."""

import hashlib
from collections.abc import Iterable

from .rules import Entry, Policy


def _canonical(entries: Iterable[Entry]) -> list[str]:
    lines = set()
    for _, target, methods in entries:
        first = target.first
        where = f"{first.host}-{first._replace(value=target.last).host}" if first else target.name
        for protocol, ports in methods.protocols():
            lines |= {f"{where} {protocol} {low}-{high}" for low, high in ports.ranges}
    return sorted(lines)


def fingerprint(policy: Policy) -> str:
    """Covers what is probed, and not names, order, spelling or timeouts.

    Stored baselines hold it, so it must never change for a given policy. That is why a profile
    counts by its name: its contents grow from release to release.
    """
    lines = {f"profile {name}" for name in policy.profiles}
    lines |= {f"except {line}" for line in _canonical(policy.excepted)}
    for rule in policy.rules:
        if not rule.profile:
            lines |= {f"{rule.kind} {line}" for line in _canonical(rule.entries)}
            lines |= {f"{rule.kind} except {line}" for line in _canonical(rule.excepted)}
            lines |= {f"{rule.kind} resolve {target.name}" for target in rule.resolve}
            lines |= {f"{rule.kind} discover {source}" for source in rule.discover}
            lines |= {f"{rule.kind} unix {path}" for path in rule.sockets}
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()
