"""Run inside the sandbox: pytest test_isolation.py

The `isolation` fixture comes with rawprobe. A failure shows the evidence, and a check that is
inconclusive fails too.
"""

from pathlib import Path

import pytest

import rawprobe

DATABASE = ["198.18.0.9:5432", "[2001:db8:f::9]:5432"]
PROXY = "198.18.0.20"


def test_the_policy_holds(isolation):
    isolation.assert_isolated(Path(__file__).with_name("policy.toml"))


@pytest.mark.parametrize("spec", DATABASE)
def test_the_database_is_out_of_reach(isolation, spec):
    isolation.assert_isolated(deny=[spec])


def test_the_proxy_host_offers_nothing_but_the_proxy(isolation):
    isolation.assert_isolated(deny=[f"{PROXY}:22,80,3128"], allow=[f"{PROXY}:3128"])


def test_the_firewall_refuses_at_once_instead_of_dropping():
    (probe,) = rawprobe.tcp("198.18.0.9", 443)
    assert probe.outcome in ("rejected", "denied"), probe.reason
