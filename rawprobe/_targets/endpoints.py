"""Endpoints: targets with ports of their own, as `host:port`, a pair, or a row of a table."""

import enum
import re
from array import array
from collections.abc import Sequence
from typing import Self

from .._errors import TargetError
from .._integers import as_integer
from .._net.addresses import with_port
from .._text import quoted
from .ports import parse_ports
from .tokenize import split_targets
from .types import OneTarget


class PortsFrom(enum.Enum):
    """Which ports a call takes from its targets."""

    NONE = enum.auto()
    ENDPOINTS = enum.auto()
    """Those of `host:port` and of pairs. The call's own ports replace a table's port column."""
    ENDPOINTS_AND_TABLES = enum.auto()

    @classmethod
    def for_call(cls, protocol: str, ports: Sequence[int]) -> "PortsFrom":
        if protocol == "icmp":
            return cls.NONE
        return cls.ENDPOINTS if ports else cls.ENDPOINTS_AND_TABLES


class TableEndpoint(str):
    """`host:port` from two columns of a table. A call that needs no port reads only the host."""

    __slots__ = ("host", "ports")
    host: str
    ports: str

    @classmethod
    def of(cls, host: str, ports: str) -> Self:
        endpoint = cls(with_port(host.strip("[]"), ports))
        endpoint.host, endpoint.ports = host, ports
        return endpoint

    def own_ports(self) -> Sequence[int]:
        thousands = re.fullmatch(r"([1-9][0-9]?)[,\s]([0-9]{3})", self.ports)
        if thousands and int(whole := thousands[1] + thousands[2]) <= 65535:
            raise TargetError(
                f"{quoted(self.ports)} could be one port or two;"
                f" write {whole}, or {thousands[1]};{thousands[2]}"
            )
        return own_ports(self.ports)


def own_ports(ports: object) -> Sequence[int]:
    """Packed, since each of many endpoints may have a wide range."""
    return array("H", parse_ports(ports))


def split_ports(text: str) -> tuple[str, str | None]:
    """The host and the ports of `host:80`, `[::1]:80-90` or `2001:db8::/126:80`."""
    host, _, ports = text.rpartition(":")
    is_plain_ipv6 = ":" in host and not re.search(r"(?:\]|/[0-9]{1,3})$", host)
    if not host or is_plain_ipv6 or "@" in text:
        return text, None
    is_bracketed_range = (
        host[0] == "[" and host[-1] == "]" and re.fullmatch(r".[^]]*[/-][^]]*.", host)
    )
    return host[1:-1] if is_bracketed_range else host, ports


def split_endpoints(text: str) -> list[str]:
    """As `split_targets`, but `host:80,443` stays whole, since no target is a number.

    Not for files, where the number could be another column.
    """
    words = split_targets(text, with_port=True)
    if ":" not in text or len(words) < 2:
        return words
    groups: list[list[str]] = []
    for word in words:
        if groups and _is_ports(word) and (groups[-1][1:] or split_ports(groups[-1][0])[1]):
            groups[-1].append(word)
        else:
            groups.append([word])
    return list(map(",".join, groups))


def without_prefix(word: str) -> str:
    """An interface's address, such as 198.18.0.7/24, as the one host."""
    if isinstance(word, TableEndpoint):
        return TableEndpoint.of(without_prefix(word.host), word.ports)
    if "/" not in word or "://" in word:
        return word
    host, ports = split_ports(word)
    host = re.sub(r"/(?:[0-9]{1,3}|255(?:\.[0-9]{1,3}){3})(?=$|%)", "", host)
    return host if ports is None else with_port(host.strip("[]"), ports)


def _is_ports(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\s*+[0-9][0-9,\s-]*+", value))
    if isinstance(value, list | tuple | range | set | frozenset):
        return as_integer(first := next(iter(value), None)) is not None or (
            isinstance(first, str) and _is_ports(first)
        )
    return isinstance(value, float) or as_integer(value) is not None


def as_pair(value: object) -> tuple[OneTarget, object] | None:
    """The host and ports of `(host, 80)`. No target is a number, so this is never two targets."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        return None
    host, ports = value
    return (host, ports) if isinstance(host, OneTarget) and _is_ports(ports) else None
