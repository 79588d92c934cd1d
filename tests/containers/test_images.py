"""`verify --copy` is right in any image that has a shell, and leaves nothing there."""

import pytest
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

OPEN_PORT = 51820


@pytest.mark.parametrize("image", ["busybox", "python3.9", "python3.13", "musl"])
def test_it_finds_one_open_port_and_passes_once_that_is_shut(site, image):
    site.sandbox.chain("forward", f"udp dport != {OPEN_PORT} drop", "meta l4proto != udp drop")
    site.engine.start(image=image)
    before = site.engine("diff", "agent")
    leaky = site.verify()
    assert leaky.status == FAIL, leaky
    assert {leak[1:] for leak in leaky.leaks()} == {("udp", OPEN_PORT)}
    site.engine("network", "disconnect", "bridge", "agent")
    sealed = site.verify()
    assert sealed.status == PASS, sealed
    # The temporary folder has only a newer time.
    assert set(site.engine("diff", "agent").splitlines()) <= {*before.splitlines(), "C /tmp"}
    assert "python" not in site.engine("top", "agent")


def test_an_image_with_no_shell_is_given_the_recipe(site):
    site.engine.start("--network", "none", image="no-shell")
    verified = site.verify()
    assert verified.status == INCONCLUSIVE, verified
    assert "It must find sh" in repr(verified)
    assert "--network container:NAME" in repr(verified)
