"""What the library takes as targets and ports."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import SupportsIndex, TypeAlias

OneTarget: TypeAlias = str | IPv4Address | IPv6Address | IPv4Network | IPv6Network
Targets: TypeAlias = OneTarget | Iterable["Targets"]
Ports: TypeAlias = SupportsIndex | str | Iterable["Ports"]
Endpoints: TypeAlias = OneTarget | tuple[OneTarget, Ports] | Iterable["Endpoints"]
Specs: TypeAlias = OneTarget | Iterable[OneTarget]


class FileTargets(list[str]):
    """The targets of a file. `notes` says what was passed over."""

    notes: tuple[str, ...] = ()
