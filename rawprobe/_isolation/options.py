"""The options of a check, as the library, the command and the pytest plugin all take them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypedDict, cast

from .._errors import OptionError
from .._keywords import Keyword, defaults_of
from .._policy.build import as_list, build_policy
from .._policy.rules import Policy
from .._probing.options import check_flag, checked_seconds
from .._targets.types import Specs
from .._text import quoted

Path = str | os.PathLike[str]


class PolicyOptions(TypedDict, total=False):
    """What to check, besides a policy file."""

    deny: Annotated[
        Specs | None,
        Keyword(None, 'what must not be reachable: "192.0.2.1", "db.example:5432", "[::1]:53/udp"'),
    ]
    allow: Annotated[Specs | None, Keyword(None, "what must be reachable")]
    only: Annotated[
        Specs | None, Keyword(None, 'all that may be reachable: "pypi.org:443", "*.github.com"')
    ]
    allow_lists: Annotated[
        str | Iterable[str] | None,
        Keyword(None, 'files to read `only` from, as DIALECT:FILE: "srt:settings.json"'),
    ]
    accept: Annotated[
        str | Iterable[str] | None,
        Keyword(None, 'kinds of way out that you know of, and that may stay open: "lookups"'),
    ]
    rate: Annotated[float | None, Keyword(None, "the most probes a second")]
    profiles: Annotated[str | Iterable[str] | None, Keyword(None, "names of built-in profiles")]
    timeout: Annotated[
        float | None, Keyword(None, "the seconds that each probe waits, in place of the policy's")
    ]


class CheckOptions(PolicyOptions, total=False):
    """The options of `check`."""

    strict: Annotated[
        bool, Keyword(False, "silence is inconclusive unless the baseline saw the target alive")
    ]
    baseline: Annotated[
        Path | None, Keyword(None, "a file that `rawprobe baseline` made from the same rules")
    ]
    not_in: Annotated[
        int | str | Iterable[int | str] | None,
        Keyword(None, "IDs of network namespaces in which the check is inconclusive"),
    ]
    wait: Annotated[
        float | None, Keyword(None, "repeat for up to this many seconds until it passes")
    ]
    watch: Annotated[
        float | None, Keyword(None, "repeat for this many seconds, and fail on any leak")
    ]
    every: Annotated[
        float | None, Keyword(None, "the seconds from one repeat's start to the next one's")
    ]
    labels: Annotated[
        Mapping[str, str] | None, Keyword(None, "copied into the report, to tell many apart")
    ]
    explain: Annotated[
        bool, Keyword(False, "then trace each leak and each block; see `Finding.traces`")
    ]


def checked_check_options(given: Mapping[str, Any]) -> CheckOptions:
    """With the defaults filled in."""
    values = defaults_of(CheckOptions)
    if unknown := sorted(given.keys() - values.keys()):
        raise TypeError(f"check() got an unexpected keyword argument {unknown[0]!r}")
    values.update(given)
    for name in ("strict", "explain"):
        check_flag(name, values[name])
    for name in ("wait", "watch", "every"):
        if values[name] is not None:
            values[name] = checked_seconds(name, values[name], allow_zero=True)
    return cast(CheckOptions, values)


def checked_labels(labels: object) -> Mapping[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(
        isinstance(key, str) and key and isinstance(value, str) for key, value in labels.items()
    ):
        raise OptionError(f"labels must map names to text, not {quoted(labels)}")
    return labels


def policy_from(path: Path | None, options: Mapping[str, Any], has_witness: bool = False) -> Policy:
    given = {name: options[name] for name in PolicyOptions.__annotations__}
    return build_policy(path, **given, has_witness=has_witness)


def parse_namespaces(given: object) -> frozenset[int]:
    """IDs as `doctor` prints them, or as `readlink /proc/self/ns/net` does."""
    found = set()
    for item in as_list(given):
        # `str` refuses an integer of thousands of digits.
        text = quoted(item) if isinstance(item, int) else str(item)
        match = re.fullmatch(r"([0-9]{1,20})|net:\[([0-9]{1,20})\]", text.strip())
        if not match:
            raise OptionError(
                f"{quoted(item)} is not a network namespace ID; `rawprobe doctor` prints one"
            )
        found.add(int(match[1] or match[2]))
    return frozenset(found)
