import contextlib

import pytest
from engine.support import IPV4, IPV6
from engine.tap import Tap
from lab import Lab, Network
from platforms import builds
from platforms.guest import Guest
from platforms.scenes import furnish
from tracing.chain import Chain


@pytest.fixture(scope="session")
def darwin(tmp_path_factory):
    """The real engine on the macOS platform layer, over a Linux that is made to act like macOS."""
    engine = builds.darwin_engine(tmp_path_factory.mktemp("darwin"))
    guest = Guest(engine, preload=builds.sanitizer_runtime(), is_engine=True)
    with contextlib.closing(guest):
        yield guest


@pytest.fixture(scope="session")
def gvisor():
    shim = builds.gvisor_shim()
    with contextlib.closing(Guest(shim, preload=shim, is_engine=False)) as guest:
        yield guest


@pytest.fixture(scope="module")
def world():
    """One network for all the tests that change nothing in it."""
    with Lab() as lab:
        yield furnish(Network(lab))


@pytest.fixture(scope="module")
def chain():
    with Lab() as lab:
        yield Chain(lab)


@pytest.fixture(params=[IPV4, IPV6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param


@pytest.fixture
def tap(world):
    with world.router.entered():
        tap = Tap("eth0")
    with contextlib.closing(tap):
        yield tap
