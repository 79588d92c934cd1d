"""Differences of addresses with their ports, held against plain sets."""

import random

import pytest

from rawprobe._intervals import Intervals
from rawprobe._policy.dialects.kubernetes import destinations
from rawprobe._policy.dialects.kubernetes.destinations import Destination, without
from rawprobe._policy.rules import Methods


def probes(listed):
    return {
        (address, protocol, port)
        for addresses, methods in listed
        for address in addresses
        for protocol, ports in methods.protocols()
        for port in ports
    }


@pytest.mark.parametrize("most", [2, 4096])
def test_it_leaves_exactly_what_is_not_taken(most, monkeypatch):
    monkeypatch.setattr(destinations, "_MAX_INDEXED", most)
    rng = random.Random(most)

    def some():
        return Intervals.of(rng.sample(range(1, 9), rng.randrange(5)))

    for _ in range(200):
        listed = [
            Destination(some(), Methods(rng.random() < 0.3, some(), some())) for _ in range(9)
        ]
        assert probes(without(listed[:4], listed[4:])) == probes(listed[:4]) - probes(listed[4:])
