"""Writes and reads the file of a baseline."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import PolicyError
from .._evidence.experiments import Topic
from .._policy.fingerprint import fingerprint
from .._policy.rules import Policy
from .._text import MEBIBYTE, printable
from .._text_file import read_text
from .baseline import Baseline

BASELINE_SCHEMA = 1
_KIND = "rawprobe baseline"
_MAX_BYTES = 256 * MEBIBYTE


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
