"""Target expressions. A range stays two numbers, and nothing here touches the network."""

import itertools
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._errors import TargetError
from .._net.addresses import BITS, Address, with_port
from .._text import UNDECODABLE, quoted
from .address_lists import AddressList, gather_addresses
from .endpoints import PortsFrom, TableEndpoint, as_pair, own_ports, split_endpoints, split_ports
from .tokenize import MAX_NESTED, prefix_of, refuse_url, split_targets
from .types import FileTargets, OneTarget

MAX_TARGET_LENGTH = 1024
"""Characters. A name has at most 253, though more before IDNA has composed them."""

# Patterns are compiled on first use, since most runs need none of them.
_NUMBER = "[0-9]+|0x[0-9a-f]*"
_LABEL = "(?!-)[a-z0-9_-]{1,63}(?<!-)"
_ZONE = r"%([^/\]%]+?)(?=$|/|\]|-(?:\[?[0-9a-fA-F]*:))"


class Target(NamedTuple):
    """A name, the addresses from `first` to the value `last`, or many `listed` addresses."""

    text: str
    first: Address | None = None
    last: int = 0
    name: str = ""
    note: str = ""
    listed: AddressList | None = None
    ports: Sequence[int] = ()
    """Of an endpoint, whose `text` is only the host."""

    @property
    def size(self) -> int:
        if self.listed:
            return self.listed.size
        return 1 if self.first is None else self.last - self.first.value + 1

    def ranges(self) -> Iterator[tuple[Address, int]]:
        """The first address and the size of each stretch of addresses. A name has none."""
        if self.listed:
            yield from map(self.listed.run, range(self.listed.run_count))
        elif self.first:
            yield self.first, self.size

    @classmethod
    def at(cls, address: Address) -> "Target":
        return cls(str(address), address, address.value)


def _parse_address(text: str) -> Address | None:
    try:
        if ":" not in text:
            packed = socket.inet_pton(socket.AF_INET, text)
            # Some C libraries let leading zeros through.
            return Address(4, int.from_bytes(packed)) if socket.inet_ntoa(packed) == text else None
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        return Address.from_packed(socket.inet_pton(socket.AF_INET6, text))
    except (OSError, ValueError):
        return None


def _parse_block(text: str, base: str, prefix: str) -> Target:
    address = _parse_address(base)
    if address is None:
        raise TargetError(f"{quoted(text)} is not a CIDR block such as 192.0.2.0/24")
    bits = BITS[address.family]
    if not re.fullmatch("[0-9]{1,3}", prefix) or int(prefix) > bits:
        advice = f"; write {quoted(f'{base}/{length}')}" if (length := prefix_of(prefix)) else ""
        raise TargetError(f"{quoted(text)} needs a prefix length from 0 to {bits}{advice}")
    first, last = address.network(int(prefix))
    network = address._replace(value=first)
    note = "" if network == address else f"{text} means its whole network, {network}/{prefix}"
    return Target(text, network, last, note=note)


def _parse_range(text: str, first: Address, end: str) -> Target:
    if first.family == 4 and end.isdigit():
        end = f"{first.host.rpartition('.')[0]}.{end}"
    last = _parse_address(end)
    if last is None or last.family != first.family:
        raise TargetError(f"the range {quoted(text)} must end in an IPv{first.family} address")
    if last.value < first.value:
        raise TargetError(f"the range {quoted(text)} runs backwards; put the lower address first")
    return Target(text, first, last.value)


def _parse_name(text: str) -> Target:
    if text.endswith(".*"):
        raise TargetError(f"{quoted(text)} has a wildcard; write a block such as 192.0.2.0/24")
    if ":" in text:
        host, _, port = text.rpartition(":")
        if port.isdigit() and (":" not in host or host.endswith("]")):
            raise TargetError(f"{quoted(text)} has a port; write {quoted(host)} and give it apart")
        raise TargetError(f"{quoted(text)} is not a valid IPv6 address")
    try:
        name = text.lower() if text.isascii() else text.encode("idna").decode()
    except UnicodeError:
        name = ""
    labels = name.removesuffix(".").split(".")
    is_numeric = re.fullmatch(_NUMBER, labels[-1]) and re.fullmatch(r"\w[\w.-]*", name)
    if is_numeric or (len(labels) > 3 and re.fullmatch("[0-9][0-9.-]+", name)):
        raise TargetError(
            f"{quoted(text)} is not a valid IPv4 address, and a resolver might read it as some"
            " other one; write four numbers from 0 to 255 without leading zeros"
        )
    if len(name.removesuffix(".")) > 253 or not all(
        re.fullmatch(_LABEL, label) for label in labels
    ):
        raise TargetError(f"{quoted(text)} is not an address, a range or a host name")
    # Python follows IDNA 2003, which replaces these letters. Registries now keep them apart.
    is_doubtful = "\u00df" in text or "\u03c2" in text
    note = f"{text} is read as {name}; if that is another name, write its xn-- form"
    return Target(text, name=name, note=note if is_doubtful else "")


def _parse_unzoned(text: str, body: str) -> Target:
    if address := _parse_address(body):
        return Target(text, address, address.value)
    if "/" in body:
        return _parse_block(text, *body.split("/", 1))
    start, dash, end = body.partition("-")
    # "192.0.2.1-a.example" is a name.
    if dash and (address := _parse_address(start)) and not re.search("[g-zG-Z]", end):
        return _parse_range(text, address, end)
    return _parse_name(text)


def parse_target(text: str, default_zone: str = "") -> Target:
    refuse_url(text)
    if len(text) > MAX_TARGET_LENGTH and "@" not in text:
        raise TargetError(f"{quoted(text)} is too long to be a target")
    if UNDECODABLE in text and "@" not in text:
        raise TargetError(f"{quoted(text)} has a byte that is not UTF-8; save the file as UTF-8")
    if "@" in text and ("%" not in text or len(text) > MAX_TARGET_LENGTH):
        host = quoted(text.rpartition("@")[2])
        raise TargetError(f"a target has no user name: write {host}, without the part before @")
    zones = set(re.findall(_ZONE, text)) if "%" in text else set()
    target = _parse_unzoned(text, re.sub(_ZONE, "", text) if zones else text)
    if target.first is None:
        return target
    first, last = target.first, target.first._replace(value=target.last).unmapped()
    if first.unmapped().family == last.family != first.family:
        first = first.unmapped()
        target = target._replace(first=first, last=last.value)
    if target.last == 0:
        raise TargetError(f"{quoted(text)} is the unspecified address, which names no host")
    if not first.needs_zone:
        if zones:
            raise TargetError(f"{quoted(text)} has a zone, which only link-local addresses take")
        return target
    zones = zones or {default_zone}
    if len(zones) > 1 or zones == {""}:
        raise TargetError(f"{quoted(text)} is link-local and needs one zone, as in fe80::1%eth0")
    first = first._replace(zone=zones.pop())
    try:
        first.zone_index()
    except (OSError, ValueError):
        raise TargetError(f"{quoted(text)}: there is no interface {quoted(first.zone)}") from None
    return target._replace(first=first)


def is_one_target(value: object) -> bool:
    return isinstance(value, OneTarget)


def parse_word(word: str, default_zone: str, ports_from: PortsFrom) -> Target:
    """A target or, where the call takes them, an endpoint."""
    if isinstance(word, TableEndpoint):
        target = parse_word(word.host, default_zone, ports_from)
        if ports_from is not PortsFrom.ENDPOINTS_AND_TABLES:
            return target
        if target.ports:
            raise TargetError(f"{quoted(word.host)} has a port, and so has the port column")
        return target._replace(ports=word.own_ports())
    if ports_from is PortsFrom.NONE:
        return parse_target(word, default_zone)
    refuse_url(word, with_port=True)
    host, ports = split_ports(word)
    target = parse_target(host, default_zone)
    try:
        return target if ports is None else target._replace(ports=own_ports(ports))
    except TargetError as error:
        raise TargetError(f"{quoted(word)}: {error}") from None


def parse_words(
    words: Iterable[str], default_zone: str, in_bulk: bool, ports_from: PortsFrom
) -> Iterator[Target]:
    for word in gather_addresses(words) if in_bulk else words:
        if isinstance(word, str):
            yield parse_word(word, default_zone, ports_from)
        else:
            yield Target("", listed=word)


def parse_targets(
    targets: object,
    default_zone: str = "",
    *,
    in_bulk: bool = False,
    ports_from: PortsFrom = PortsFrom.NONE,
    depth: int = 0,
) -> Iterator[Target]:
    """`in_bulk` lets a stretch of plain addresses come as one target, which has them `listed`."""
    takes_ports = ports_from is not PortsFrom.NONE
    if isinstance(targets, Target):
        yield targets
    elif isinstance(targets, AddressList):
        yield Target("", listed=targets)
    elif isinstance(targets, TableEndpoint):
        yield parse_word(targets, default_zone, ports_from)
    elif isinstance(targets, str):
        words = split_endpoints(targets) if takes_ports else split_targets(targets)
        if not words:
            raise TargetError("a target is empty")
        yield from parse_words(words, default_zone, in_bulk and len(words) > 1, ports_from)
    elif is_one_target(targets):
        yield parse_target(str(targets), default_zone)
    elif isinstance(targets, FileTargets):
        found = parse_targets(iter(targets), default_zone, in_bulk=in_bulk, ports_from=ports_from)
        yield from (with_notes(first, targets.notes) for first in itertools.islice(found, 1))
        yield from found
    elif takes_ports and (pair := as_pair(targets)):
        ports = own_ports(pair[1])
        yield from (each._replace(ports=ports) for each in parse_targets(pair[0], default_zone))
    elif isinstance(targets, Iterable) and not isinstance(targets, bytes | bytearray):
        if depth == MAX_NESTED:
            raise TargetError(f"the targets are in lists nested more than {MAX_NESTED} deep")
        for item in gather_addresses(targets) if in_bulk else targets:
            yield from parse_targets(
                item, default_zone, in_bulk=in_bulk, ports_from=ports_from, depth=depth + 1
            )
    else:
        raise TargetError(
            f"{quoted(targets)} is not a target; give a string or an ipaddress object"
        )


def with_notes(target: Target, notes: Iterable[str]) -> Target:
    return target._replace(note="; ".join(filter(None, [target.note, *notes])))


def missing_port(target: Target, option: str) -> TargetError:
    host = next(target.listed.words()) if target.listed else target.text
    example = quoted(with_port(host.strip("[]"), 443))
    return TargetError(
        f"{quoted(host)} has no port of its own, as {example} has, so this is required: {option}"
    )


def too_many(target: Target, limit: int) -> TargetError:
    return TargetError(
        f"{quoted(target.text)} takes the run over its limit of {limit:,} probes; split the work"
    )
