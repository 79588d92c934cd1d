"""The options of a monitor."""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Any, NamedTuple, TypedDict

from .._keywords import Keyword, defaults_of
from .._probing.options import (
    Options,
    PayloadOptions,
    check_integer,
    check_keywords,
    checked_options,
    checked_seconds,
)

_MAX_WINDOW = 100_000


class _OwnOptions(TypedDict, total=False):
    interval: Annotated[float, Keyword(1.0, "the seconds from one probe of a target to the next")]
    window: Annotated[int, Keyword(100, "how many of a target's latest probes its figures cover")]
    timeout: Annotated[float, Keyword(1.0, "the seconds that each probe waits")]
    down_after: Annotated[int, Keyword(3, "how many losses in a row make a target down")]
    resolve_every: Annotated[
        float | None, Keyword(300.0, "the seconds after which a name is looked up again; or None")
    ]
    retries: Annotated[int, Keyword(0, "how often a silent probe is sent again")]
    rate: Annotated[float | None, Keyword(None, "the most probes a second")]
    ttl: Annotated[int | None, Keyword(None, "the TTL or hop limit")]
    tos: Annotated[int | None, Keyword(None, "the type of service or traffic class")]
    source: Annotated[
        str | IPv4Address | IPv6Address | None, Keyword(None, "the address to send from")
    ]
    interface: Annotated[str | None, Keyword(None, "the interface to send by")]
    family: Annotated[int | str | None, Keyword(None, "4 or 6, to choose among a name's addresses")]


class MonitorOptions(_OwnOptions, PayloadOptions, total=False):
    """The options of `Monitor`."""


_DEFAULTS = defaults_of(MonitorOptions)


class Settings(NamedTuple):
    """The checked options: those that any run has, and a monitor's own."""

    options: Options
    window: int = _DEFAULTS["window"]
    down_after: int = _DEFAULTS["down_after"]
    resolve_every: float | None = _DEFAULTS["resolve_every"]


def checked_settings(given: Mapping[str, Any]) -> Settings:
    check_keywords("Monitor", given, MonitorOptions)
    values = {**_DEFAULTS, **given}
    checked_seconds("interval", values["interval"])
    again = values["resolve_every"]
    return Settings(
        checked_options(**values),
        check_integer("window", values["window"], 1, _MAX_WINDOW),
        check_integer("down_after", values["down_after"], 1, _MAX_WINDOW),
        None if again is None else checked_seconds("resolve_every", again),
    )
