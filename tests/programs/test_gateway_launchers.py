"""What curl gets from the real gateways, which the checks of them take for granted."""

import pytest
from lab import FAR4, gateways
from programs.registries import LISTED, OUTSIDE, UPSTREAM, Registries


@pytest.mark.parametrize(
    ("launch", "nameserver", "arrives_at"),
    [
        (gateways.nginx, UPSTREAM, LISTED["pkg0.example"]),
        (gateways.haproxy, UPSTREAM, LISTED["pkg0.example"]),
        (gateways.haproxy, None, FAR4),
    ],
)
def test_a_listed_name_is_relayed_and_another_refused(scene, launch, nameserver, arrives_at):
    world = Registries(scene)
    scene.router_drops()
    launch(scene.router, scene.directory, LISTED, nameserver=nameserver)
    urls = [f"{s}://{name}" for name in ("pkg0.example", OUTSIDE) for s in ("https", "http")]
    assert [world.curl(url, at=FAR4) for url in urls] == ["200", "200", "000", "403"]
    assert world.visits == [arrives_at] * 2
