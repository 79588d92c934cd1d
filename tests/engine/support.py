"""Addresses by role, and short ways to make a probe."""

import json
import os
import sys
from typing import NamedTuple

from lab import FAR4, FAR6, ROUTER4, ROUTER6, SANDBOX4, SANDBOX6

import rawprobe

PORT = 7000
PROTOCOLS = ("icmp", "tcp", "udp")
DATAGRAM_SOCKETS = [("icmp", "ping"), ("icmp", "raw"), ("udp", "ping")]
BRIEF = 0.15  # a timeout for probes that nothing will answer
AMPLE = 10.0  # and one for probes that something must


class Family(NamedTuple):
    version: int
    own: str
    router: str
    far: str
    dead: str
    other_dead: str
    port_unreachable: tuple[int, int]
    prohibited: tuple[int, int]
    time_exceeded: tuple[int, int]
    too_big: tuple[int, int]


IPV4 = Family(
    4, SANDBOX4, ROUTER4, FAR4, "203.0.113.9", "203.0.113.10", (3, 3), (3, 13), (11, 0), (3, 4)
)
_DEAD6 = ("2001:db8:dec0::9", "2001:db8:dec0::10")
IPV6 = Family(6, SANDBOX6, ROUTER6, FAR6, *_DEAD6, (1, 4), (1, 1), (3, 0), (2, 0))


def probe(protocol, targets, **options):
    options.setdefault("timeout", AMPLE)
    if protocol == "icmp":
        return rawprobe.sweep(targets, **options)
    return getattr(rawprobe, protocol)(targets, PORT, **options)


def outcomes(results):
    return [each.outcome for each in results]


def icmp_of(result):
    return result.icmp_type, result.icmp_code


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


def evaluate(host, expression, *, before="", wrapper=(), **options):
    """`to_dict()` of an expression's value in a new process, whose limits a test may change."""
    script = f"import json, rawprobe\n{before}\nprint(json.dumps(({expression}).to_dict()))"
    done = host.run([sys.executable, "-c", script], wrapper=wrapper, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
