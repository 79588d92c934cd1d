"""Build and parse IPv4, IPv6, ICMP, ICMPv6, TCP and UDP packets.

>>> packet = IPv4(src="192.0.2.1", dst="198.18.0.9") / TCP(dport=80, flags="S") / b"data"
>>> parse(bytes(packet))[TCP].dport
80

A length or checksum left out is computed; one that is given is kept.
"""

from ._decode.pcap import read_pcap, write_pcap
from ._packet.errors import PacketError
from ._packet.fragments import fragment, reassemble
from ._packet.icmp import ICMP, ICMPv6
from ._packet.icmp_extensions import MPLSLabel
from ._packet.ipv4 import IPv4
from ._packet.ipv6 import (
    IPv6,
    IPv6Authentication,
    IPv6DestinationOptions,
    IPv6Fragment,
    IPv6HopByHop,
    IPv6Routing,
)
from ._packet.layer import Layer
from ._packet.parsing import parse
from ._packet.transport import TCP, UDP
from ._wire import checksum

__all__ = [
    "ICMP",
    "TCP",
    "UDP",
    "ICMPv6",
    "IPv4",
    "IPv6",
    "IPv6Authentication",
    "IPv6DestinationOptions",
    "IPv6Fragment",
    "IPv6HopByHop",
    "IPv6Routing",
    "Layer",
    "MPLSLabel",
    "PacketError",
    "checksum",
    "fragment",
    "parse",
    "read_pcap",
    "reassemble",
    "write_pcap",
]
