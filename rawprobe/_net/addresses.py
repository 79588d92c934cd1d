"""IP addresses as plain numbers, which is how ranges and the engine want them."""

import socket
from typing import NamedTuple

BITS = {4: 32, 6: 128}
SOCKET_FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}


class Address(NamedTuple):
    family: int
    value: int
    zone: str = ""

    @classmethod
    def from_packed(cls, packed: bytes, zone: str = "") -> "Address":
        """The zone is kept only where the address needs one."""
        address = cls(4 if len(packed) == 4 else 6, int.from_bytes(packed))
        return address._replace(zone=zone) if address.needs_zone else address

    @classmethod
    def from_text(cls, text: str) -> "Address":
        """For text that the system wrote. What users write goes through `parse_target`."""
        host, _, zone = text.partition("%")
        packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
        return cls.from_packed(packed, zone).unmapped()

    def unmapped(self) -> "Address":
        if self.family == 6 and self.value >> 32 == 0xFFFF:
            return Address(4, self.value & 0xFFFFFFFF)
        return self

    def network(self, prefix: int) -> tuple[int, int]:
        """The first and last values of the block that holds this address."""
        host_bits = (1 << BITS[self.family] - prefix) - 1
        return self.value & ~host_bits, self.value | host_bits

    @property
    def is_loopback(self) -> bool:
        return self.value >> 24 == 127 if self.family == 4 else self.value == 1

    @property
    def is_sinkhole(self) -> bool:
        """What a resolver gives for a name that it blocks."""
        return not self.value or self.is_loopback

    @property
    def is_multicast(self) -> bool:
        return self.value >> 28 == 0xE if self.family == 4 else self.value >> 120 == 0xFF

    @property
    def needs_zone(self) -> bool:
        top = self.value >> 112
        return top >> 6 == 0x3FA or top & 0xFF0F in (0xFF01, 0xFF02)

    @property
    def packed(self) -> bytes:
        return self.value.to_bytes(BITS[self.family] // 8)

    @property
    def host(self) -> str:
        """Without the zone."""
        return socket.inet_ntop(SOCKET_FAMILY[self.family], self.packed)

    def zone_index(self) -> int:
        if not self.zone:
            return 0
        is_index = self.zone.isascii() and self.zone.isdigit() and len(self.zone) < 10
        return int(self.zone) if is_index else socket.if_nametoindex(self.zone)

    def socket_address(self, port: int) -> tuple[str, int] | tuple[str, int, int, int]:
        return (self.host, port) if self.family == 4 else (self.host, port, 0, self.zone_index())

    def __str__(self) -> str:
        return f"{self.host}%{self.zone}" if self.zone else self.host


def zone_name(index: int) -> str:
    """Empty for 0. An interface that has gone keeps its number."""
    try:
        return socket.if_indextoname(index) if index else ""
    except OSError:
        return str(index)


def with_port(host: object, port: object) -> str:
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
