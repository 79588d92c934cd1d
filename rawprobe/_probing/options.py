"""The options of a run, checked before anything is sent."""

import errno
import socket
from collections.abc import Collection, Mapping
from typing import Any

from .. import _native
from .._errors import OptionError, TargetError
from .._net.addresses import SOCKET_FAMILY, Address
from .._targets.syntax import parse_target
from .._text import quoted

MAX_PAYLOAD = 65507
MAX_SECONDS = 86400
_FAMILIES = {4: 4, "ipv4": 4, socket.AF_INET: 4, 6: 6, "ipv6": 6, socket.AF_INET6: 6}


def checked_seconds(name: str, value: object, *, allow_zero: bool = False) -> float:
    lowest = 0 if allow_zero else 1e-6
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise OptionError(f"{name} must be a number of seconds, not {quoted(value)}")
    if not lowest <= value <= MAX_SECONDS:
        floor = "0 or more" if allow_zero else "above 0"
        raise OptionError(
            f"{name} must be {floor} and at most {MAX_SECONDS:,}, not {quoted(value)}"
        )
    return float(value)


def check_integer(name: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
        raise OptionError(
            f"{name} must be a whole number from {lowest} to {highest:,}, not {quoted(value)}"
        )


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be a bool, not {quoted(value)}")


def check_keywords(function: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := sorted(given.keys() - set(known)):
        raise OptionError(f"{function} has no option {unknown[0]!r}; it takes {', '.join(known)}")
    if given.get("on_results") is not None and not callable(given["on_results"]):
        raise OptionError(f"on_results must be callable, not {quoted(given['on_results'])}")


class Options:
    """Takes what it knows from the keywords. It is no dataclass, so that commands start sooner."""

    timeout: float = 1.0
    count: int = 1
    interval: float = 0.2
    retries: int = 0
    rate: float | None = 10_000
    workers: int = 1
    ttl: int | None = None
    tos: int | None = None
    size: int | None = None
    dont_fragment: bool = False
    source: object = None
    interface: str | None = None
    family: int | str | None = None

    def __init__(self, **given: Any) -> None:
        vars(self).update(
            (name, given[name]) for name in given.keys() & Options.__annotations__.keys()
        )
        checked_seconds("timeout", self.timeout)
        checked_seconds("interval", self.interval, allow_zero=True)
        check_integer("count", self.count, 1, 1 << 24)
        check_integer("retries", self.retries, 0, 100)
        check_integer("workers", self.workers, 1, _native.MAX_WORKERS)
        for name, lowest, highest in (("ttl", 1, 255), ("tos", 0, 255), ("size", 0, MAX_PAYLOAD)):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), lowest, highest)
        is_number = isinstance(self.rate, int | float) and not isinstance(self.rate, bool)
        if self.rate is not None and not (is_number and 1 / MAX_SECONDS <= self.rate <= 1e12):
            raise OptionError(
                "rate must be a positive number of probes a second, or none for no limit,"
                f" not {quoted(self.rate)}"
            )
        check_flag("dont_fragment", self.dont_fragment)
        if self.family is not None and self.family not in list(_FAMILIES):
            raise OptionError(f"family must be 4 or 6, not {quoted(self.family)}")
        if self.interface is not None:
            try:
                socket.if_nametoindex(self.interface)
            except (OSError, TypeError, ValueError):
                raise OptionError(f"there is no interface {quoted(self.interface)}") from None

    def source_address(self) -> Address | None:
        if self.source is None:
            return None
        try:
            target = parse_target(str(self.source), self.interface or "")
        except TargetError as error:
            raise OptionError(f"source: {error}") from None
        if target.first is None or target.size > 1:
            raise OptionError(f"source must be one IP address, not {quoted(target.text)}")
        if self.family is not None and _FAMILIES[self.family] != target.first.family:
            raise OptionError(f"source {target.first} is not of the family asked for")
        try:
            with socket.socket(SOCKET_FAMILY[target.first.family], socket.SOCK_DGRAM) as trial:
                trial.bind(target.first.socket_address(0))
        except OSError as error:
            # Any other refusal will show in the probes' own outcomes.
            if error.errno == errno.EADDRNOTAVAIL:
                raise OptionError(f"source {target.first} is not this machine's address") from None
        return target.first

    def only_family(self, source: Address | None) -> int | None:
        if source is not None:
            return source.family
        return None if self.family is None else _FAMILIES[self.family]
