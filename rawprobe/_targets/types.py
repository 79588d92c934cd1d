"""What the library takes as targets."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import TypeAlias

OneTarget: TypeAlias = str | IPv4Address | IPv6Address | IPv4Network | IPv6Network
Targets: TypeAlias = OneTarget | Iterable["Targets"]
Specs: TypeAlias = OneTarget | Iterable[OneTarget]
