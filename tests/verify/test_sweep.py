"""The sender of `verify`'s sweep, by what arrives."""

import socket
from array import array

import pytest
from lab import FAR4, servers
from sandboxes.scene import wait_until

from rawprobe._evidence.requests import SAME_PORT, Egress
from rawprobe._net.addresses import Address
from rawprobe._verify.inside.sweep import Sweep, Way


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_mirrored_probes_leave_from_their_own_port_unless_it_is_taken(net, protocol):
    net.far.count("every", f"meta l4proto {protocol}")
    net.far.count("mirrored", f"{protocol} sport 8000 {protocol} dport 8000")
    net.far.count("taken", f"{protocol} sport != 8001 {protocol} dport 8001")
    net.far.chain("input", f"meta l4proto {protocol} drop")
    net.sandbox.serve_tcp(8001, servers.hang_up)
    with net.sandbox.entered(), socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("", 8001))
        way = Way(Address.from_text(FAR4), Egress(sender=SAME_PORT))
        Sweep(None).send(way, protocol, array("H", range(7990, 8010)), 1000, "tag")
    wait_until(lambda: net.far.counters() == {"every": 20, "mirrored": 1, "taken": 1})
