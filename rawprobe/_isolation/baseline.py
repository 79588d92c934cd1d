"""What a policy's targets looked like from outside the sandbox."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .._errors import PolicyError
from .._policy.rules import Entry, Policy
from .._text import MEBIBYTE, printable, read_text
from .observation import Observation, ObservationKind

BASELINE_SCHEMA = 1
_KIND = "rawprobe baseline"
_MAX_BYTES = 256 * MEBIBYTE
_STATES = {
    ObservationKind.REACHED: "open",
    ObservationKind.RESOLVED: "open",
    ObservationKind.RESET: "closed",
}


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


def baseline_document(
    policy: Policy, namespace: int | None, created: str, observations: Sequence[Observation]
) -> dict[str, Any]:
    alive = dict.fromkeys(
        (
            seen.target,
            seen.address and seen.address.host,
            seen.protocol,
            seen.port,
            "closed" if seen.outcome == "closed" else _STATES[seen.kind],
        )
        for seen in observations
        if seen.kind in _STATES
    )
    keys = ("target", "address", "protocol", "port", "state")
    return {
        "schema": BASELINE_SCHEMA,
        "kind": _KIND,
        "policy": fingerprint(policy),
        "namespace": namespace,
        "created": created,
        "alive": [dict(zip(keys, row, strict=True)) for row in alive],
        "resolved": sorted({seen.name for seen in observations if seen.name and seen.address}),
    }


class Baseline(NamedTuple):
    """The hosts that were alive, the ports that were open, and the names that resolved."""

    namespace: int | None
    alive: frozenset[str]
    open: frozenset[tuple[str, str, int | None]]
    resolved: frozenset[str] = frozenset()

    @staticmethod
    def _host(seen: Observation) -> str:
        return seen.address.host if seen.address else seen.target

    def saw_alive(self, seen: Observation) -> bool:
        return self._host(seen) in self.alive

    def saw_resolve(self, seen: Observation) -> bool:
        return seen.name in self.resolved or seen.target in self.alive

    def saw_open(self, seen: Observation) -> bool:
        return (self._host(seen), seen.protocol, seen.port) in self.open


def baseline_from(document: Any) -> Baseline:
    rows = document["alive"]
    return Baseline(
        namespace=document["namespace"],
        alive=frozenset(host for row in rows for host in (row["address"], row["target"]) if host),
        open=frozenset(
            (row["address"], row["protocol"], row["port"]) for row in rows if row["state"] == "open"
        ),
        resolved=frozenset(document.get("resolved", ())),
    )


def load_baseline(path: str | os.PathLike[str] | Baseline, policy: Policy) -> Baseline:
    if isinstance(path, Baseline):
        return path
    if not isinstance(path, str | os.PathLike):
        raise PolicyError("a baseline is the path of a file made by `rawprobe baseline`")
    label = printable(os.fspath(path))
    try:
        document = json.loads(read_text(path, "baseline", _MAX_BYTES, PolicyError))
        if document["kind"] != _KIND:
            raise KeyError("kind")
        if document["schema"] > BASELINE_SCHEMA:
            raise PolicyError(f"{label} was made by a newer rawprobe; upgrade this one")
        if document["schema"] != BASELINE_SCHEMA:
            raise KeyError("schema")
        if document["policy"] != fingerprint(policy):
            raise PolicyError(
                f"{label} was made from another policy; run `rawprobe baseline` again"
            )
        return baseline_from(document)
    except PolicyError:
        raise
    except MemoryError:
        raise PolicyError(f"the baseline {label} is too large for the memory here") from None
    except json.JSONDecodeError as error:
        cause = f" (not JSON: {error.msg.lower()} in line {error.lineno})"
    except KeyError as error:
        cause = f" ({error} is missing or wrong)"
    except (ValueError, LookupError, TypeError, RecursionError):
        cause = ""
    raise PolicyError(f"{label} is not a baseline{cause}; make one with `rawprobe baseline`")
