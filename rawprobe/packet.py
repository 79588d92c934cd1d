"""Build and parse IPv4, IPv6, ICMP, ICMPv6, TCP and UDP packets."""

from ._wire import checksum

__all__ = ["checksum"]
