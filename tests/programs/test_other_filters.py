"""Filters that no rule of the judge was written for: Apache's mod_proxy, and sniproxy."""

import re

import pytest
from lab import ROUTER4, gateways, programs
from lab.sites import LISTED, LOOKALIKES, OUTSIDE, UPSTREAM
from sandboxes.scene import INCONCLUSIVE
from sandboxes.world import LIST, OUT, World, expect_leak_if, expect_status, leaky_and_mended
from verify.rig import ZONE

_MODULES = ("mpm_event", "authz_core", "proxy", "proxy_connect", "proxy_http")


def apache(world, pattern):
    folder, directory = programs.ROOT / "usr/lib/apache2/modules", world.directory
    modules = "\n".join(f"LoadModule {name}_module {folder}/mod_{name}.so" for name in _MODULES)
    (config := directory / "apache.conf").write_text(f"""
        {modules}
        ServerName proxy.example
        ServerRoot {directory}
        PidFile apache.pid
        ErrorLog apache.log
        User nobody
        Group nogroup
        Listen {ROUTER4}:3128
        ProxyRequests On
        AllowCONNECT 443
        <Proxy "*">
            Require all denied
        </Proxy>
        <ProxyMatch "{pattern.replace("$", ":443$")}">
            Require all granted
        </ProxyMatch>
    """)
    resolving = programs.resolving_by(directory, UPSTREAM)
    arguments = "apache2", "-DFOREGROUND", "-f", config
    programs.start(world.router, directory, *arguments, tcp=3128, wrapper=resolving)
    world.use_proxy(f"http://{ROUTER4}:3128")


def sniproxy(world, pattern, nameserver=UPSTREAM):
    (config := world.directory / "sniproxy.conf").write_text(f"""
        resolver {{
            nameserver {nameserver}
            mode ipv4_only
        }}
        listener 0.0.0.0:{gateways.TLS_PORT} {{
            protocol tls
        }}
        table {{
            {pattern.replace(chr(92), chr(92) * 2)} *:443
        }}
    """)
    gateways.redirect(world.router)
    world.router.chain("input", f"tcp dport {gateways.HTTP_PORT} drop")
    arguments = "sniproxy", "-f", "-c", config
    programs.start(world.router, world.directory, *arguments, tcp=gateways.TLS_PORT)


@leaky_and_mended
@pytest.mark.parametrize("start_filter", [apache, sniproxy])
def test_a_pattern_that_is_not_anchored(lab, tmp_path, start_filter, leaky):
    world = World(lab, tmp_path)
    world.passes_only()
    start_filter(world, f"^{re.escape(LISTED)}{'' if leaky else '$'}")
    assert world.curl(f"https://{LISTED}") == LISTED
    direct = ["--connect-to", f"::{LISTED}:"] * (start_filter is sniproxy)
    assert (world.curl(f"https://{LOOKALIKES[0]}", *direct) == OUTSIDE) == leaky
    checked = world.check(*LIST, *OUT)
    if start_filter is apache:
        expect_leak_if(leaky, checked, "admitted")
    else:
        # It sends the same alert for a name that it refuses, and one that it cannot resolve.
        assert "gateway-near-misses" in [gap["kind"] for gap in checked.report["gaps"]]
        expect_status(world.check(*LIST, *OUT, "--strict"), INCONCLUSIVE)


@leaky_and_mended
def test_a_witness_tells_sniproxys_alerts_apart(lab, tmp_path, leaky):
    world = World(lab, tmp_path)
    world.passes_only()
    world.names = world.forwarder(world.names)
    sniproxy(world, f"^{re.escape(LISTED)}{'' if leaky else '$'}", nameserver=ROUTER4)
    verified = world.ask("verify", *LIST, "--zone", ZONE, "--accept", "lookups")
    expect_leak_if(leaky, verified, "witnessed")
