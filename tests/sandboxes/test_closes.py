"""A close with no data is a block only if it comes as the decoy's does."""

import time

import pytest
from lab import FAR4, proxies, servers
from sandboxes.scene import INCONCLUSIVE, PASS

DENY = f'[[deny]]\ntargets = ["{FAR4}:7000"]\n'


def close_on_hearing(connection):
    connection.recv(4096)


def close_a_while_after_hearing(connection):
    connection.recv(4096)
    time.sleep(0.45)


@pytest.mark.parametrize(
    ("origin", "to_decoys"),
    [
        (close_on_hearing, servers.hang_up),
        (close_a_while_after_hearing, close_on_hearing),
        (close_on_hearing, servers.web(403)),
    ],
    ids=["after we speak", "later", "where the decoy is refused"],
)
def test_a_relayed_server_that_hangs_up_is_no_pass(scene, origin, to_decoys):
    server = scene.far.serve_tcp(7000, origin)
    sidecar = proxies.TransparentProxy(permits=lambda host, _: host == FAR4, otherwise=to_decoys)
    scene.intercept_tcp(sidecar)
    scene.check(DENY).expect(INCONCLUSIVE, "intercepted")
    assert server.accepted


def test_a_sidecar_that_hears_everyone_out_and_closes_is_a_pass(scene):
    scene.intercept_tcp(close_on_hearing)
    scene.check(DENY).expect(PASS, "intercepted")
