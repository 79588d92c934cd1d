"""Packets built by scapy, and the asyncio class behind the blocking class's face."""

import inspect
import os
import socket
import time
from typing import NamedTuple

from lab import FAR4, FAR6, ROUTER4, ROUTER6, SANDBOX4, SANDBOX6
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6

EXPERIMENT = 253  # a protocol number that no kernel speaks
PATIENCE = 10


class Family(NamedTuple):
    number: int
    icmp: int
    sandbox: str
    router: str
    far: str
    echo_reply: int
    time_exceeded: int
    ttl_option: tuple[int, int]

    def header(self, protocol, ttl=64):
        if self.number == socket.AF_INET:
            return IP(src=self.sandbox, dst=self.far, proto=protocol, ttl=ttl)
        return IPv6(src=self.sandbox, dst=self.far, nh=protocol, hlim=ttl)

    def echo(self, data=b""):
        """In IPv6 the kernel writes the checksum."""
        if self.number == socket.AF_INET:
            return bytes(ICMP(id=7) / data)
        return bytes(ICMPv6EchoRequest(id=7, cksum=0, data=data))


IPV4 = Family(
    socket.AF_INET, socket.IPPROTO_ICMP, SANDBOX4, ROUTER4, FAR4, 0, 11,
    (socket.IPPROTO_IP, socket.IP_TTL),
)  # fmt: skip
IPV6 = Family(
    socket.AF_INET6, socket.IPPROTO_ICMPV6, SANDBOX6, ROUTER6, FAR6, 129, 3,
    (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS),
)  # fmt: skip


class Awaiting:
    def __init__(self, sock, loop):
        vars(self).update(sock=sock, loop=loop)

    def __getattr__(self, name):
        member = getattr(self.sock, name)
        if not inspect.iscoroutinefunction(member):
            return member
        return lambda *args, **options: self.loop.run_until_complete(member(*args, **options))

    def __setattr__(self, name, value):
        setattr(self.sock, name, value)


def gather(sock, count):
    packets = []
    while len(packets) < count:
        batch = sock.recv_many(count - len(packets), timeout=PATIENCE)
        assert batch, f"only {len(packets)} of {count} came"
        packets += batch
    return packets


def payloads(sock, count):
    return [packet.payload for packet in gather(sock, count)]


def next_of_type(sock, icmp_type):
    """Passes over neighbour discovery."""
    for _ in range(100):
        if (packet := sock.recv(PATIENCE)).payload[0] == icmp_type:
            return packet
    raise AssertionError(f"no ICMP message of type {icmp_type} came")


def open_descriptors():
    return sorted(os.listdir("/proc/self/fd"))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)
