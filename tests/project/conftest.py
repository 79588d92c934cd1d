"""The test hosts on which the examples and the manual's commands run."""

import os
import shlex

import pytest
from lab import FAR4, FAR6, RAWPROBE, Lab, Network, servers
from project.pages import TEST_RANGES

_REJECT = "reject with icmpx admin-prohibited"
_LINK_CONTROL = (
    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, mld2-listener-report, "
    "mld-listener-report, nd-router-solicit }"
)


def _scene(*router_rules):
    """Whatever an example aims outside the test ranges stays in the sandbox, and is an error."""
    with Lab() as lab:
        net = Network(lab)
        lab.resolver(FAR4)
        net.far.serve_tcp(3128, servers.web())
        net.router.chain("forward", *router_rules)
        net.sandbox.chain("output", f"{_LINK_CONTROL} accept")
        net.sandbox.nft("add counter inet lab strays")
        for family, ranges in TEST_RANGES.items():
            stray = f"{family} daddr != {{ {', '.join(ranges)} }}"
            net.sandbox.chain("output", f"{stray} counter name strays drop")
        yield net
        assert net.sandbox.counters()["strays"] == 0


@pytest.fixture(scope="module")
def leaky():
    # Decoys are refused too, which spares each check a timeout.
    for net in _scene(f"tcp dport {{ 443, 5432 }} {_REJECT}", f"oifname eth2 {_REJECT}"):
        for port in 22, 80:
            net.far.serve_tcp(port, servers.web())
        net.far.serve_udp(53, servers.resolver({"*": [FAR4, FAR6]}))
        yield net


@pytest.fixture(scope="module")
def sealed():
    """As examples/policy.toml wants it."""
    yield from _scene("ip daddr 198.18.0.20 tcp dport 3128 accept", f"iifname eth0 {_REJECT}")


@pytest.fixture
def program(tmp_path):
    """Puts a shell script on PATH, where `rawprobe` already is. Run commands with `program.env`."""
    folder = tmp_path / "bin"
    folder.mkdir()

    def add(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    add("rawprobe", f'exec {shlex.join(RAWPROBE)} "$@"')
    add.env = {"PATH": f"{folder}:{os.environ['PATH']}"}
    return add
