import asyncio
import contextlib

import pytest
from lab import Lab, Network
from raw_socket.support import IPV4, IPV6, Awaiting

import rawprobe
from rawprobe import aio


@pytest.fixture(scope="package")
def shared():
    """One network for the tests that leave it as it is."""
    with Lab() as lab:
        net = Network(lab)
        with net.sandbox.entered():
            # So that no batch overflows the queue for an unresolved neighbour.
            warmed = rawprobe.sweep([IPV4.far, IPV6.far], timeout=10)
        assert warmed.counts() == {"answered": 2}
        yield net


@pytest.fixture(params=[IPV4, IPV6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param


@pytest.fixture(params=["blocking", "asyncio"])
def open_on(request):
    """Opens a socket on a host, of each class in turn. The thread stays on the last host named."""
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))

        def opened(host, *args, **options):
            stack.enter_context(host.entered())
            if request.param == "blocking":
                return stack.enter_context(rawprobe.RawSocket(*args, **options))
            return Awaiting(stack.enter_context(aio.RawSocket(*args, **options)), loop)

        yield opened


@pytest.fixture
def pair(shared, open_on):
    """A sender in the sandbox, with the options given, and a receiver on the far host."""

    def opened(family, protocol, **options):
        receiver = open_on(shared.far, family.number, protocol)
        return open_on(shared.sandbox, family.number, protocol, **options), receiver

    return opened
