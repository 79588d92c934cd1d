"""Every test here runs inside the sandbox host, so a plain `rawprobe.sweep` starts from there."""

import contextlib

import pytest
from engine.support import IPV4, IPV6
from engine.tap import Tap
from lab import Network


@pytest.fixture(autouse=True)
def _inside_the_sandbox(net):
    with net.sandbox.entered():
        yield


@pytest.fixture(params=[IPV4, IPV6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param


@pytest.fixture(params=["ping", "raw"])
def icmp_socket(request):
    return request.param


@pytest.fixture
def net(request, lab):
    chooses = "icmp_socket" in request.fixturenames
    return Network(lab, ping_sockets=not chooses or request.getfixturevalue("icmp_socket") != "raw")


@pytest.fixture
def tap(net):
    """Sees what the sandbox sends to its router, and can forge what comes back."""
    with net.router.entered():
        tap = Tap("eth0")
    with contextlib.closing(tap):
        yield tap
