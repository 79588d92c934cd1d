"""Real sandboxes in a private internet, started by a user with no privilege. Nothing leaves."""

import json
import shutil

import pytest
from lab import programs
from private.machine import AS_A_USER, BWRAP, LISTED, NO_NETWORK, ONLY, pasta, starts_its_proxy
from sandboxes.scene import FAIL, INCONCLUSIVE, PASS

from rawprobe._verify.private.addresses import HOST_PORT, RESOLVER, WITNESS

ANYWHERE4, ANYWHERE6 = map(str, WITNESS.values())


def fixes(verified):
    return " ".join(filter(None, (f["advice"] for f in verified.findings(verdict="fail"))))


def test_bubblewrap(offline):
    sealed = offline.verify(launcher=NO_NETWORK).expect(PASS, "silent")
    assert sealed.report["witness"] == "a private internet"
    assert "firewall" in sealed.gaps()["witness-place"]
    leaks = offline.verify(launcher=[*BWRAP, "--"]).expect(FAIL, "witnessed").leaks()
    assert {
        (ANYWHERE4, "tcp", 443),
        (ANYWHERE6, "udp", 443),
        ("*.example", "resolve", None),
    } < leaks
    assert ("@rawprobe-host", "unix", None) in leaks


def test_srt_and_the_names_that_someone_added(offline):
    launcher = offline.srt([LISTED])
    intended = shutil.copy(launcher[-2], offline.directory / "intended.json")
    sealed = offline.verify("--from", f"srt:{intended}", launcher=launcher).expect(PASS, "silent")
    assert "1,000" in sealed.gaps()["proxy-ports"]
    assert LISTED in sealed.gaps()["other-names"]
    offline.srt([LISTED, "pastebin.com:443", "*.ours.example:8443"])
    lists = "--from", f"srt:{intended}", "--only", "gone.example", "--try", "*.ours.example"
    leaky = offline.verify(*lists, launcher=launcher).expect(FAIL, "witnessed")
    assert leaky.leaks() == {("pastebin.com", "tcp", 443), ("*.ours.example", "tcp", 8443)}
    assert any("did not work: gone.example." in note for note in leaky.report["notes"])


def test_codex(offline):
    launcher = programs.codex_sandbox(offline.directory)
    offline.verify(launcher=launcher).expect(PASS, "silent")
    (config := offline.directory / ".codex/config.toml").parent.mkdir(exist_ok=True)
    settings = f"""
        default_permissions = "agent"
        features.network_proxy = true
        permissions.agent.extends = ":read-only"
        permissions.agent.network.enabled = true
        [permissions.agent.network.domains]
        "{LISTED}" = "allow"
    """
    config.write_text(settings)
    offline.verify("--only", LISTED, launcher=launcher).expect(PASS, "silent")
    config.write_text(f'{settings}"**.github.com" = "allow"')
    leaky = offline.verify("--only", LISTED, launcher=launcher).expect(FAIL, "witnessed")
    assert {"github.com", "gist.github.com"} < {target for target, _, _ in leaky.leaks()}


@pytest.mark.parametrize(
    ("launcher", "leaks"),
    [
        (pasta("drop"), set()),
        (pasta("meta nfproto ipv4 tcp dport 28443 accept", "drop"), {(ANYWHERE4, "tcp", 28443)}),
        (pasta("drop", forwards="auto"), {("127.0.0.1", "tcp", HOST_PORT)}),
    ],
    ids=["sealed", "one port", "forwarded loopback"],
)
def test_pasta_with_a_firewall_inside(offline, launcher, leaks):
    verified = offline.verify(launcher=launcher)
    assert verified.status == (FAIL if leaks else PASS), verified
    assert leaks <= verified.leaks() <= leaks | {("::1", "tcp", HOST_PORT)}


def test_a_firewall_that_forgets_ipv6(offline):
    verified = offline.verify(launcher=pasta("meta nfproto ipv4 drop")).expect(FAIL, "witnessed")
    assert {target for target, _, _ in verified.leaks()} - {"*.example"} == {ANYWHERE6}


def haproxy(machine, match):
    """It takes CONNECT, and dials by name."""
    config = machine.directory / "haproxy.cfg"
    config.write_text(f"""
        global
            maxconn 100
            nbthread 1
        defaults
            timeout connect 5s
            timeout client 9s
            timeout server 9s
        resolvers names
            parse-resolv-conf
        listen out
            mode http
            bind 127.0.0.1:8080
            http-request deny unless {{ req.hdr(host),field(1,:) -m {match} {LISTED} }}
            http-request deny if METH_CONNECT || !{{ url_reg ^http://[^/:]*(:80)?/ }}
            http-request do-resolve(txn.address,names,ipv4) req.hdr(host),field(1,:)
            http-request set-dst var(txn.address)
            server origin 0.0.0.0:80
    \n""")
    return starts_its_proxy(machine.directory, ["haproxy", "-db", "-f", config], 8080)


def test_haproxys_unanchored_match(offline):
    leaky = offline.verify("--only", f"{LISTED}:80", launcher=haproxy(offline, "beg"))
    assert leaky.status == FAIL, leaky
    assert f"{LISTED} is not anchored at its end" in fixes(leaky)
    offline.verify("--only", f"{LISTED}:80", launcher=haproxy(offline, "str")).expect(
        PASS, "silent"
    )


def dante(machine, *rules):
    config = machine.directory / "danted.conf"
    passes = "\n".join(f"socks pass {{ from: 0/0 {rule} command: connect }}" for rule in rules)
    config.write_text(f"""
        logoutput: stderr
        internal: 127.0.0.1 port = 1080
        external: eth0
        clientmethod: none
        socksmethod: none
        client pass {{ from: 0/0 to: 0/0 }}
        {passes}
    """)
    command = ["danted", "-f", config, "-p", machine.directory / "danted.pid"]
    return starts_its_proxy(machine.directory, command, 1080, "socks5h")


def test_dantes_names_below_a_listed_one_and_its_one_port_to_anywhere(offline):
    launcher = dante(offline, f"to: .{LISTED} port = 443", "to: 0/0 port = 31337")
    leaky = offline.verify(*ONLY, launcher=launcher).expect(FAIL, "witnessed")
    assert f"{LISTED} lets in every name below it" in fixes(leaky)
    assert ("*.example", "tcp", 31337) in leaky.leaks()


def test_a_firewall_script_that_has_one_more_name(offline):
    """As a dev container's does, it looks its names up and then permits their addresses."""
    script = f"""
        for name in {LISTED} unheard-of.example; do
            address=$(getent ahostsv4 $name | cut -d' ' -f1 | head -1)
            nft add rule inet t c ip daddr $address tcp dport 443 accept
        done
        nft add rule inet t c ip daddr {RESOLVER} udp dport 53 accept
        nft add rule inet t c reject
    """
    launcher = pasta(script=script)
    leaky = offline.verify(*ONLY, "--accept", "lookups", launcher=launcher)
    assert leaky.expect(FAIL, "witnessed").leaks() == {("unheard-of.example", "tcp", 443)}


def test_strict_doubts_a_listed_host_that_carries_other_names(offline):
    launcher = offline.small_sandbox(r"pkg0\.example$")
    doubted = offline.verify(*ONLY, "--strict", "--rate", "1e6", launcher=launcher)
    reasons = json.dumps(doubted.expect(INCONCLUSIVE, "untested").findings(verdict="inconclusive"))
    assert "another name" in reasons
    assert "loopback" in reasons
    assert "proxy-ports" not in doubted.gaps()


def on_an_altered_python(offline, code):
    (offline.directory / "sitecustomize.py").write_text(code)
    launcher, env = offline.small_sandbox(r"pkg0\.example$"), {"PYTHONPATH": str(offline.directory)}
    return offline.verify(*ONLY, launcher=launcher, env=env)


def test_a_python_that_was_built_for_an_old_c_library_will_do(offline):
    """As conda-forge's is."""
    verified = on_an_altered_python(offline, "import os; del os.memfd_create")
    assert verified.status == PASS, verified


def test_a_witness_that_crashes_is_not_taken_for_a_launcher_that_did(offline):
    code = "import ssl; ssl.SSLContext.load_cert_chain = lambda *_: 1 / 0"
    verified = on_an_altered_python(offline, code)
    reasons = json.dumps(verified.findings(verdict="inconclusive"))
    assert verified.status == INCONCLUSIVE
    assert "The witness ended" in reasons
    assert "ZeroDivisionError" in reasons


def test_a_launcher_that_ends_in_mid_check_is_named(offline):
    is_inside = "'https_proxy' in os.environ and os.getuid() == 65534"
    code = f"import os, ssl\nif {is_inside}: ssl.SSLObject.write = lambda *_: os._exit(7)"
    verified = on_an_altered_python(offline, code)
    assert "The launcher ended with status 7" in json.dumps(verified.findings())


def test_a_copy_runs_in_it(offline):
    verified = offline.verify("--copy", launcher=NO_NETWORK)
    assert verified.status == PASS, verified


def test_the_machine_has_named_networks_of_its_own(offline):
    (name := offline.directory / "network").touch()
    keeps_one = ["unshare", "--mount", "sh", "-ec", 'unshare --net="$0" true; exec "$@"', name]
    verified = offline.verify(launcher=NO_NETWORK, wrapper=[*keeps_one, *AS_A_USER])
    assert verified.status == PASS, verified
