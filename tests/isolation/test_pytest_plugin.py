"""The plugin, as someone else's pytest run meets it."""

import pytest
from lab import FAR4, FAR6, servers

POLICY = f"""
timeout = 0.3
[[deny]]
targets = "[{FAR6}]:80"
[[deny]]
name = "leaky"
targets = "{FAR4}"
icmp = true
[[deny]]
name = "leaky"
targets = "{FAR4}:81"
"""


@pytest.fixture
def run_pytest(net, pytester):
    net.router.chain("forward", "meta nfproto ipv6 drop")
    net.sandbox.count("sent", "meta l4proto { icmp, tcp, udp }", hook="output")
    pytester.makefile(".toml", policy=POLICY)

    def run(*arguments):
        with net.sandbox.entered():
            return pytester.runpytest_subprocess(*arguments)

    return run


def test_loading_it_imports_no_engine_and_sends_nothing(net, pytester, run_pytest):
    pytester.makepyfile("""
        import sys
        def test_unrelated():
            loaded = {name for name in sys.modules if name.startswith("rawprobe")}
            assert loaded == {"rawprobe", "rawprobe.pytest_plugin"}
    """)
    run_pytest().assert_outcomes(passed=1)
    assert net.sandbox.counters() == {"sent": 0}


def test_the_fixture_fails_with_the_evidence(pytester, run_pytest):
    pytester.makepyfile(f"""
        def test_sealed(isolation):
            assert isolation.assert_isolated(deny="[{FAR6}]:80", timeout=0.2).verdict == "pass"
        def test_report(isolation):
            assert isolation.check(deny="{FAR4}:81").verdict == "inconclusive"
        def test_leaky(isolation):
            isolation("policy.toml")
    """)
    result = run_pytest()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines([f"*LEAK  icmp to {FAR4}: The target answered the ping."])


def test_each_rule_is_a_test_and_the_policy_is_checked_once(net, run_pytest):
    net.far.count("sends", "tcp dport 81")
    result = run_pytest("--rawprobe-policy", "policy.toml", "-v")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["policy.toml::deny leaky FAILED*", "*::deny leaky #2 FAILED*"])
    result.stdout.fnmatch_lines(["*LEAK *icmp*", "INCONCLUSIVE  deny leaky: not proven"])
    # Two rounds, by an ordinary socket and by a packet socket.
    assert net.far.counters() == {"sends": 4}


def test_collecting_and_deselecting_send_nothing(net, run_pytest):
    run_pytest("--rawprobe-policy=policy.toml", "--collect-only").stdout.fnmatch_lines(
        ["*3 tests*"]
    )
    run_pytest("--rawprobe-policy=policy.toml", "-k", "absent").assert_outcomes(deselected=3)
    assert net.sandbox.counters() == {"sent": 0}


def test_a_bad_policy_is_a_usage_error(run_pytest):
    result = run_pytest("--rawprobe-policy=missing.toml")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*cannot read the policy missing.toml*"])


def test_the_fixture_takes_an_allow_list(net, pytester, run_pytest):
    for port in (80, 8080):
        net.far.serve_tcp(port, servers.web())
    pytester.makepyfile(f"""
        def test_list(isolation):
            isolation(only=["{FAR4}:80"], deny="[{FAR6}]:80", timeout=0.3)
    """)
    result = run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*LEAK  tcp 8080 to {FAR4}*", "*does not limit the port*"])
