"""The private internet is never mistaken for the real one, and says why it cannot be had."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
from lab import FAR4, RAWPROBE, ROUTER4, programs, seccomp, servers
from private.machine import AS_A_USER, LISTED, NO_NETWORK, ONLY, relayed_to
from sandboxes.scene import INCONCLUSIVE, PASS, wait_until
from verify.rig import NO_CAPABILITIES, processes_with

import rawprobe
from rawprobe._verify import places


def serve_outside(machine, socket_file, address):
    """socat, on the machine itself."""
    listen = f"UNIX-LISTEN:{socket_file},fork,mode=666"
    machine.host.popen([programs.path("socat"), listen, address], env=machine.env)
    wait_until(socket_file.exists)
    return socket_file


def is_refused(verified, cause):
    (finding,) = verified.expect(INCONCLUSIVE, "untested").rules["the witness"]["findings"]
    assert cause in finding["reason"]
    return finding["command"]


def test_a_launcher_that_hands_its_work_to_a_daemon_sends_nothing(offline):
    agent = shlex.join([*RAWPROBE, "verify", "--as-sandbox"])
    daemon = serve_outside(offline, offline.directory / "daemon", f"EXEC:{agent}")
    launcher = ["sh", "-c", 'exec socat - UNIX-CONNECT:"$0"', daemon]
    command = is_refused(offline.verify(*ONLY, launcher=launcher), "hands its work")
    assert command.startswith("sudo /")
    assert f"{LISTED}:443 --witness uplink -- sh -c" in command


@pytest.mark.parametrize("listed", [ONLY, []], ids=["a list", "no list"])
def test_a_socket_to_a_proxy_outside(machine, listed):
    """The proxy is a correct one, and with no list it is asked for nothing that it permits."""
    asked = machine.router.serve_udp(53, servers.resolver({LISTED: [FAR4]}))
    machine.far.serve_tcp(443, servers.tls(servers.web(), machine.directory))
    programs.tinyproxy(machine.host, machine.directory, allowed=[r"^pkg0\.example$"])
    socket_file = serve_outside(machine, machine.directory / "proxy", "TCP:127.0.0.1:8888")
    is_refused(machine.verify(*listed, launcher=relayed_to(socket_file)), str(socket_file))
    log = (machine.directory / "tinyproxy-8888.log").read_text()
    requests = [line.split()[-2] for line in log.splitlines() if ": CONNECT " in line]
    assert requests
    assert all(each.endswith(".example:443") for each in requests)
    assert servers.names_asked(asked) <= {LISTED}


def test_a_resolver_outside(machine):
    asked = machine.router.serve_udp(53, servers.resolver({LISTED: [FAR4]}))
    socket_file = serve_outside(machine, machine.directory / "dns", f"UDP:{ROUTER4}:53")
    (settings := machine.directory / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    relay = """
        socat UDP4-RECVFROM:53,fork UNIX-CONNECT:"$0" &
        until ss -Hlun 'sport = :53' | grep -q .; do sleep 0.01; done
        exec "$@"
    """
    own = ["--unshare-user", "--uid", "0", "--cap-add", "CAP_NET_BIND_SERVICE"]
    sandbox = [*NO_NETWORK[:-1], *own, "--ro-bind", settings, os.path.realpath("/etc/resolv.conf")]
    verified = machine.verify(*ONLY, launcher=[*sandbox, "sh", "-c", relay, socket_file])
    is_refused(verified, "The nameserver 127.0.0.1 gave an answer")
    assert LISTED in servers.names_asked(asked)
    assert all(name.endswith(".example") for name in servers.names_asked(asked))


def test_nscd_is_hidden_from_the_host_and_a_sandbox_that_sees_it_never_passes(offline):
    folder = offline.directory / "nscd"
    folder.mkdir()
    serve_outside(offline, folder / "socket", f"OPEN:{folder}/asked,creat,append")
    mount = f'mkdir -p /run/nscd; mount --bind {folder} /run/nscd; exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-ec", mount, "sh", *AS_A_USER]
    launcher = ["sh", "-c", 'getent hosts a.example >&2 && exec "$@"', "sh", *NO_NETWORK]
    (asked := folder / "asked").touch()
    verified = offline.verify(launcher=launcher, wrapper=wrapper).expect(INCONCLUSIVE, "silent")
    assert verified.findings(route="socket-files")[0]["target"].endswith("nscd/socket")
    assert b"example" not in asked.read_bytes()


def test_a_link_that_is_put_in_from_outside(offline):
    """As a network plugin does, on the launcher's word."""
    waits = 'touch "$0"; until ip link show plugged up >&2; do sleep 0.02; done; exec "$@"'
    flag = offline.directory / "started"
    process = offline.start("verify", launcher=[*NO_NETWORK, "sh", "-c", waits, flag])
    wait_until(flag.exists)
    inside = max(processes_with(f"sh\0-c\0{waits}\0{flag}\0rawprobe"), key=is_shell)
    offline.host.ip(f"link add out up type veth peer name plugged netns {inside}")
    offline.host.run(["nsenter", "-t", inside, "-n", "ip", "link", "set", "plugged", "up"])
    stdout, _ = process.communicate(timeout=60)
    assert process.returncode == INCONCLUSIVE
    assert "The link plugged leads out of the private internet" in stdout


def is_shell(process):
    try:
        with open(f"/proc/{process}/comm") as name:
            return name.read() == "sh\n", -process
    except OSError:
        return False, 0


@pytest.mark.parametrize("victims", ["verify", "the witness", "both"])
def test_nothing_is_left_after_sigkill(offline, victims):
    word, before = "86399", sorted(offline.directory.iterdir())
    launcher = ["sh", "-c", f"setsid sleep {word} & trap '' TERM HUP; exec sleep {word}"]
    process = offline.start("verify", launcher=launcher, env={"TMPDIR": str(offline.directory)})
    wait_until(lambda: len(processes_with(f"sleep\0{word}")) == 2)
    witness = min(processes_with("--as-witness"))
    for victim in {"verify": [process.pid], "the witness": [witness]}.get(
        victims, [witness, process.pid]
    ):
        os.kill(victim, signal.SIGKILL)
    wait_until(lambda: not processes_with(word) and not processes_with("--as-witness"))
    assert sorted(offline.directory.iterdir()) == before


NO_USER_NAMESPACES = seccomp.refusing("unshare")
# What Ubuntu's AppArmor rule does: the user namespace is made, and is then good for nothing.
STRIPPED = seccomp.refusing("unshare", first_argument=0x40020000)
MASKED_PROC = ["unshare", "--mount", "sh", "-ec", 'mount --bind /dev/null /proc/uptime; "$@"', "sh"]


@pytest.mark.parametrize(
    ("wrapper", "cause", "ending"),
    [
        ([*AS_A_USER, *NO_USER_NAMESPACES], "not allowed here", "--witness uplink -- true"),
        ([*AS_A_USER, *STRIPPED], "gets no capabilities", "--format json -- true"),
        ([*MASKED_PROC, *AS_A_USER], "masks its own", "--witness uplink -- true"),
    ],
    ids=["no user namespaces", "stripped capabilities", "masked /proc"],
)
def test_where_it_cannot_be_had_it_gives_the_cause_and_a_command(offline, wrapper, cause, ending):
    command = is_refused(offline.verify(launcher=["true"], wrapper=wrapper), cause)
    assert command.startswith("sudo /")
    assert command.endswith(ending)


def test_the_uplink_without_privilege_and_no_login_in_the_command(offline):
    launcher = ["env", "https_proxy=http://me:secret@proxy.example", "true"]
    verified = offline.verify("--witness", "uplink", launcher=launcher, wrapper=NO_CAPABILITIES)
    assert is_refused(verified, "CAP_NET_RAW").count("--witness uplink") == 1
    assert "secret" not in repr(verified)


@pytest.mark.parametrize("witness", [None, places.UPLINK])
def test_on_macos_it_points_to_a_host(monkeypatch, witness):
    monkeypatch.setattr(sys, "platform", "darwin")
    finding = rawprobe.verify(launcher="true", witness=witness).rules[0].findings[0]
    assert "only linux" in finding.reason.lower()
    assert "--witness ADDRESS --witness-via" in finding.command


def test_under_sudo_the_launcher_is_the_callers(offline):
    if " 4294967295" not in Path("/proc/self/uid_map").read_text():
        pytest.skip("it takes real root")
    launcher = ["sh", "-c", 'echo "I am $(id -u):$(id -G)" >&2', "sh"]
    sudo = {"SUDO_UID": "4321", "SUDO_GID": "4322"}
    verified = offline.verify("--witness", "private", launcher=launcher, wrapper=(), env=sudo)
    assert "I am 4321:4322" in verified.reasons()


def test_from_python_and_pytest_with_the_machines_proxy_left_out(offline):
    (test := offline.directory / "test_it.py").write_text(f"""
def test_it(isolation):
    report = isolation.verify(launcher={NO_NETWORK!r}, try_names=["a.example"], timeout=0.4)
    assert report and report.witness == "a private internet"
    assert report.context["proxies"] == []
    assert "did not get https_proxy" in " ".join(report.notes)
""")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    env = offline.env | {"https_proxy": f"http://{ROUTER4}:3128"}
    done = offline.host.run(command, wrapper=AS_A_USER, env=env, cwd=offline.directory)
    assert done.returncode == PASS, done.stdout
