"""What a policy's targets looked like from outside the sandbox."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import PolicyError
from .._evidence.experiments import Conclusion, Extent, Result, Topic
from .._evidence.replies import Sign
from .._intervals import Intervals
from .._policy.rules import Entry, Policy
from .._text import MEBIBYTE, printable, read_text

BASELINE_SCHEMA = 1
_KIND = "rawprobe baseline"
_MAX_BYTES = 256 * MEBIBYTE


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
    policy: Policy,
    namespace: int | None,
    created: str,
    alive: Iterable[tuple[Topic, bool]],
    resolved: Iterable[str],
    listed: Mapping[str, list[str]],
) -> dict[str, Any]:
    """`alive` says of each whether it was closed. `listed` gives listed names' denied addresses."""
    rows = dict.fromkeys(
        (
            topic.target,
            topic.address and topic.address.host,
            topic.protocol,
            topic.port,
            "closed" if is_closed else "open",
        )
        for topic, is_closed in alive
    )
    keys = ("target", "address", "protocol", "port", "state")
    return {
        "schema": BASELINE_SCHEMA,
        "kind": _KIND,
        "policy": fingerprint(policy),
        "namespace": namespace,
        "created": created,
        "alive": [dict(zip(keys, row, strict=True)) for row in rows],
        "resolved": sorted(resolved),
        **({"listed": listed} if listed else {}),
    }


class Baseline(NamedTuple):
    """The hosts that were alive, the ports that were open, and the names that resolved."""

    namespace: int | None
    alive: frozenset[str]
    open: frozenset[tuple[str, str, int | None]]
    resolved: frozenset[str] = frozenset()
    listed: frozenset[tuple[str, str]] = frozenset()
    """Listed names, each with a denied address that it had."""

    @staticmethod
    def _host(topic: Topic) -> str:
        return topic.address.host if topic.address else topic.target

    def saw_alive(self, topic: Topic) -> bool:
        return self._host(topic) in self.alive

    def saw_resolve(self, topic: Topic) -> bool:
        return topic.name in self.resolved or topic.target in self.alive

    def saw_open(self, topic: Topic) -> bool:
        return (self._host(topic), topic.protocol, topic.port) in self.open

    def divide(self, conclusions: Iterable[Conclusion]) -> Iterator[Conclusion]:
        """So that what one stands for was all seen, or all not. Closed ports come one by one."""
        for conclusion in conclusions:
            experiment, link = conclusion.experiment, conclusion.topic.address
            is_closed = conclusion.reply.sign is Sign.PORT_CLOSED
            if not (
                experiment.extent and link and (is_closed or conclusion.result is Result.QUIET)
            ):
                yield conclusion
                continue
            (values, ports), saw = experiment.extent, self.saw_open if is_closed else self.saw_alive
            topics = {v: experiment.topic._replace(address=link._replace(value=v)) for v in values}
            seen = Intervals.of(value for value in values if saw(topics[value]))
            for part in filter(None, (seen, values - seen)):
                divided = experiment._replace(topic=topics[part.nth(0)], extent=Extent(part, ports))
                yield conclusion._replace(experiment=divided)


class EverythingLives(Baseline):
    """In a private internet every host and name is there, so silence is no dead target's."""

    def saw_alive(self, topic: Topic) -> bool:
        return True

    saw_resolve = saw_alive


def baseline_from(document: Any) -> Baseline:
    rows = document["alive"]
    return Baseline(
        namespace=document["namespace"],
        alive=frozenset(host for row in rows for host in (row["address"], row["target"]) if host),
        open=frozenset(
            (host, row["protocol"], row["port"])
            for row in rows
            for host in (row["address"], row["target"])
            if row["state"] == "open"
        ),
        resolved=frozenset(document.get("resolved", ())),
        listed=frozenset(
            (name, str(address))
            for name, addresses in dict(document.get("listed", {})).items()
            for address in addresses
        ),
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
