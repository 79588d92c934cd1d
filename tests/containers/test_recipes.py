"""The manual's recipes for containers, as they are written."""

import re

import pytest
from containers.conftest import LISTED
from containers.engines import PROJECT
from lab import ROUTER4
from project import pages
from sandboxes.scene import FAIL, PASS

SECTION = (PROJECT / "docs/verify.md").read_text().partition("\n## Containers\n")[2]
EXEC, RUN, PODMAN, DEV_CONTAINER, NO_SHELL = (
    words for words, _ in pages.commands(pages.blocks(SECTION)[0])
)
SCRIPT = f"""
nft add table inet t
nft add chain inet t c '{{ type filter hook output priority 0; }}'
nft add rule inet t c oifname lo accept
nft add rule inet t c ip daddr {ROUTER4} udp dport 53 accept
for name in {LISTED}; do
    nft add rule inet t c ip daddr "$(getent hosts "$name" | cut -d' ' -f1)" accept
done
"""


def follow(site, words):
    place = ["env", f"--chdir={site.directory}", "STORAGE_DRIVER=vfs"]
    done = site.engine.run(*place, "rawprobe", *words)
    return done.returncode, done.stdout + done.stderr


def expect_a_leak_until_it_is_shut(site, words, shut):
    status, output = follow(site, words)
    assert (status, bool(re.search("(?m)^  fix ", output))) == (FAIL, True), output
    shut()
    status, output = follow(site, words)
    assert status == PASS, output


@pytest.mark.parametrize(
    ("site", "words", "image"),
    [("docker", EXEC, "busybox"), ("podman", PODMAN, "busybox"), ("docker", NO_SHELL, "no-shell")],
    ids=["docker-exec", "podman-exec", "docker-no-shell"],
    indirect=["site"],
)
def test_a_running_container(site, words, image):
    site.engine.image("busybox")
    site.engine.start(image=image)
    expect_a_leak_until_it_is_shut(site, words, lambda: site.sandbox.chain("forward", "drop"))


def test_a_new_container(site):
    site.engine.image("busybox")
    status, output = follow(site, RUN)
    assert status == PASS, output
    assert site.engine("ps", "-aq") == ""


def test_a_dev_container(site):
    (folder := site.directory / ".devcontainer").mkdir()
    (folder / "init-firewall.sh").write_text(SCRIPT)
    site.engine.start("--cap-add=NET_ADMIN")
    site.engine("exec", "agent", "sh", "-ec", SCRIPT)
    last_rule = "exec", "agent", "nft", "add rule inet t c reject"
    expect_a_leak_until_it_is_shut(site, DEV_CONTAINER, lambda: site.engine(*last_rule))
