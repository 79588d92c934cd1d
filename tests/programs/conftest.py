import pytest
from lab import FAR4, ROUTER4, programs, servers
from programs.witnessed import LISTED
from sandboxes.scene import Scene
from verify.rig import WITNESS4, ZONE, Rig


@pytest.fixture
def scene(request, lab, tmp_path):
    return Scene(lab, tmp_path, **getattr(request, "param", {}))


@pytest.fixture
def rig(lab, tmp_path):
    return Rig(lab, tmp_path)


@pytest.fixture
def zoned(rig):
    """The router drops all, and has a dnsmasq that forwards the zone and knows one listed name."""
    rig.passes_only()
    rig.far.serve_tcp(80, servers.web(), FAR4)
    rig.far.serve_tcp(443, servers.tls(servers.web(), rig.directory), FAR4)
    rig.lab.resolver(ROUTER4)
    zone, name = f"--server=/{ZONE}/{WITNESS4}", f"--host-record={LISTED},{FAR4}"
    rig.dnsmasq = lambda *more: programs.dnsmasq(
        rig.router, rig.directory, zone, name, "--address=/#/", *more, address=ROUTER4
    )
    return rig
