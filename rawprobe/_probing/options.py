"""The options of a run, checked before anything is sent."""

import errno
import socket
from collections.abc import Callable, Mapping
from ipaddress import IPv4Address, IPv6Address
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, cast

from .. import _native
from .._errors import OptionError, TargetError
from .._integers import as_integer
from .._keywords import Keyword, defaults_of
from .._net.addresses import SOCKET_FAMILY, Address
from .._targets.syntax import parse_target
from .._targets.types import Targets
from .._text import plural, quoted

if TYPE_CHECKING:
    from .._results.results import Results

OnResults = Callable[["Results"], object]

MAX_PAYLOAD = 65507
MAX_SECONDS = 86400
_INTEGERS = {
    "count": (1, 1 << 24),
    "retries": (0, 100),
    "workers": (1, _native.MAX_WORKERS),
    "ttl": (1, 255),
    "tos": (0, 255),
    "size": (0, MAX_PAYLOAD),
}
_FAMILIES = {4: 4, "ipv4": 4, socket.AF_INET: 4, 6: 6, "ipv6": 6, socket.AF_INET6: 6}


def _as_number(value: object) -> float | None:
    if isinstance(value, Real) and not hasattr(value, "__index__"):
        return float(value)
    return as_integer(value)


def checked_seconds(name: str, value: object, *, allow_zero: bool = False) -> float:
    lowest = 0 if allow_zero else 1e-6
    if (seconds := _as_number(value)) is None:
        raise OptionError(f"{name} must be a number of seconds, not {quoted(value)}")
    if not lowest <= seconds <= MAX_SECONDS:
        floor = "0 or more" if allow_zero else "above 0"
        raise OptionError(
            f"{name} must be {floor} and at most {MAX_SECONDS:,}, not {quoted(value)}"
        )
    return float(seconds)


def checked_rate(rate: object) -> float | None:
    if rate is None:
        return None
    if (number := _as_number(rate)) is not None and 1 / MAX_SECONDS <= number <= 1e12:
        return float(number)
    raise OptionError(
        "rate must be a positive number of probes a second, or none for no limit,"
        f" not {quoted(rate)}"
    )


def pace_notes(slots: int, interval: float, rate: float | None) -> tuple[str, ...]:
    """A note if the rate cannot send a round within the interval."""
    if not (rate and 0 < interval < slots / rate):
        return ()
    return (
        f"a round of {plural(slots, 'probe')} takes {slots / rate:.3g} s at a rate of"
        f" {rate:,g} a second, so the interval of {interval:g} s cannot be kept",
    )


def check_integer(name: str, value: object, lowest: int, highest: int) -> int:
    """Returns it as a plain `int`, since anything with `__index__` is taken."""
    if (number := as_integer(value)) is None or not lowest <= number <= highest:
        raise OptionError(
            f"{name} must be a whole number from {lowest} to {highest:,}, not {quoted(value)}"
        )
    return number


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be a bool, not {quoted(value)}")


class CommonOptions(TypedDict, total=False):
    """The options of every probing call."""

    timeout: Annotated[float, Keyword(1.0, "the seconds that each probe waits")]
    count: Annotated[int, Keyword(1, "how many rounds of probes")]
    interval: Annotated[float, Keyword(0.2, "the seconds from one round's start to the next")]
    retries: Annotated[int, Keyword(0, "how often a silent probe is sent again")]
    rate: Annotated[float | None, Keyword(10_000, "probes a second; None for no limit")]
    ttl: Annotated[int | None, Keyword(None, "the TTL or hop limit")]
    tos: Annotated[int | None, Keyword(None, "the type of service or traffic class")]
    source: Annotated[
        str | IPv4Address | IPv6Address | None, Keyword(None, "the address to send from")
    ]
    interface: Annotated[str | None, Keyword(None, "the interface to send by")]
    family: Annotated[int | str | None, Keyword(None, "4 or 6, to choose among a name's addresses")]
    on_results: Annotated[
        OnResults | None, Keyword(None, "called with each batch of settled probes, as `Results`")
    ]


class PayloadOptions(TypedDict, total=False):
    """The options of probes that carry data."""

    size: Annotated[int | None, Keyword(None, "the payload's bytes; 56 for a ping")]
    dont_fragment: Annotated[bool, Keyword(False, "forbid fragmenting the packet")]


class StreamOptions(CommonOptions, total=False):
    """The options of `tcp`."""

    workers: Annotated[
        int, Keyword(1, "how many threads send, each on its own sockets, within the one rate")
    ]
    link: Annotated[
        bool, Keyword(False, "send by a packet socket, round this machine's own firewall")
    ]
    exclude: Annotated[Targets | None, Keyword(None, "targets to leave out")]


class Options(StreamOptions, PayloadOptions, total=False):
    """The options of `ping`, `sweep` and `udp`, which are all that a run has."""


DEFAULTS = defaults_of(Options)


def check_keywords(function: str, given: Mapping[str, Any], options: type) -> None:
    known = options.__annotations__
    if unknown := sorted(given.keys() - known.keys()):
        raise OptionError(f"{function} has no option {unknown[0]!r}; it takes {', '.join(known)}")


def checked_options(**given: Any) -> Options:
    """With the defaults filled in. Keywords that are no option of a run are left out."""
    values = {name: given.get(name, default) for name, default in DEFAULTS.items()}
    options = cast(Options, values)
    if options["on_results"] is not None and not callable(options["on_results"]):
        raise OptionError(f"on_results must be callable, not {quoted(options['on_results'])}")
    options["timeout"] = checked_seconds("timeout", options["timeout"])
    options["interval"] = checked_seconds("interval", options["interval"], allow_zero=True)
    for name, bounds in _INTEGERS.items():
        if values[name] is not None or DEFAULTS[name] is not None:
            values[name] = check_integer(name, values[name], *bounds)
    options["rate"] = checked_rate(options["rate"])
    if (number := as_integer(options["family"])) is not None:
        options["family"] = number
    family, interface = options["family"], options["interface"]
    check_flag("dont_fragment", options["dont_fragment"])
    check_flag("link", options["link"])
    if family is not None and family not in list(_FAMILIES):
        raise OptionError(f"family must be 4 or 6, not {quoted(family)}")
    if interface is not None:
        try:
            socket.if_nametoindex(interface)
        except (OSError, TypeError, ValueError):
            raise OptionError(f"there is no interface {quoted(interface)}") from None
    return options


def call_options(protocol: str, given: Mapping[str, Any]) -> Options:
    """The checked options of `ping`, `sweep`, `tcp` or `udp`. The protocol may also be "syn"."""
    is_tcp = protocol in ("tcp", "syn")
    check_keywords("tcp" if is_tcp else protocol, given, StreamOptions if is_tcp else Options)
    if protocol == "tcp" and given.get("link") is True:
        raise OptionError("a packet socket cannot connect; with link, give syn too")
    return checked_options(**given)


def source_address(options: Options) -> Address | None:
    if options["source"] is None:
        return None
    try:
        target = parse_target(str(options["source"]), options["interface"] or "")
    except TargetError as error:
        raise OptionError(f"source: {error}") from None
    if target.first is None or target.size > 1:
        raise OptionError(f"source must be one IP address, not {quoted(target.text)}")
    if only_family(options, None) not in (None, target.first.family):
        raise OptionError(f"source {target.first} is not of the family asked for")
    try:
        with socket.socket(SOCKET_FAMILY[target.first.family], socket.SOCK_DGRAM) as trial:
            trial.bind(target.first.socket_address(0))
    except OSError as error:
        # Any other refusal will show in the probes' own outcomes.
        if error.errno == errno.EADDRNOTAVAIL:
            raise OptionError(f"source {target.first} is not this machine's address") from None
    return target.first


def only_family(options: Options, source: Address | None) -> int | None:
    if source is not None:
        return source.family
    return None if options["family"] is None else _FAMILIES[options["family"]]
