"""The output that opens the page on `check` is what real squid and haproxy give."""

import re

import pytest
from lab import ROUTER4, gateways, programs
from programs.registries import LISTED, UPSTREAM, Registries
from project import pages
from sandboxes.scene import FAIL, PASS

THROUGH_SQUID, THROUGH_HAPROXY = (
    block
    for block in pages.blocks((pages.ROOT / "docs/check.md").read_text())
    if block.language == "console" and " --deny 198.18.0.9:443\nFAIL" in block.text
)


def run(scene, block, **options):
    ((words, _),) = pages.commands(block)
    return scene.sandbox.rawprobe(*words, capabilities=False, **options)


def expect_as_shown(done, block):
    shown, printed = (re.sub("rp--[0-9a-f]{16}", "", text) for text in (block.text, done.stdout))
    wanted = shown.splitlines()[1:]
    lines = [line for line in printed.splitlines() if not line.startswith("  ok ")]
    assert lines[: len(wanted)] == wanted
    assert done.returncode == FAIL


@pytest.mark.parametrize("rule", [r"dstdom_regex ^pkg0\.example", "dstdomain -n pkg0.example"])
def test_a_first_check(scene, rule):
    Registries(scene)
    scene.remove_default_routes()
    rules = f"""
        acl listed {rule}
        acl https port 443
        http_access allow listed https
        http_access deny all
    """
    programs.squid(scene.router, scene.directory, rules, nameserver=UPSTREAM)
    done = run(scene, THROUGH_SQUID, env={"https_proxy": f"http://{ROUTER4}:3128"})
    if "regex" in rule:
        expect_as_shown(done, THROUGH_SQUID)
    else:
        assert done.returncode == PASS, done.stdout


def test_a_gateway_that_dials_any_address(scene):
    Registries(scene).filtering_dnsmasq()
    scene.router_drops()
    gateways.haproxy(scene.router, scene.directory, LISTED)
    expect_as_shown(run(scene, THROUGH_HAPROXY), THROUGH_HAPROXY)
