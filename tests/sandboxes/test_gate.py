"""`check ... -- COMMAND` becomes the workload after a pass, and only then."""

import signal

import pytest
from lab import RAWPROBE, ROUTER4, proxies, servers
from sandboxes.scene import (
    DENY_FAR,
    FAIL,
    INCONCLUSIVE,
    INTERRUPTED,
    PASS,
    TCP_TO_FAR,
    USAGE,
    wait_until,
)


def gate(scene, *command, policy=DENY_FAR, **options):
    report = scene.directory / "report.txt"
    return scene.sandbox.rawprobe(
        "check", scene.policy(policy), "-o", report, "--", *command, **options
    )


@pytest.mark.parametrize(
    ("firewall", "status"),
    [
        (["reject"], PASS),
        (["accept"], FAIL),
        ([f"{each} reject with tcp reset" for each in TCP_TO_FAR], INCONCLUSIVE),
    ],
)
def test_the_command_runs_only_after_a_pass(scene, firewall, status):
    scene.router.chain("forward", *firewall)
    marker = scene.directory / "ran"
    assert gate(scene, "touch", marker, policy=DENY_FAR + "tcp = [80]").returncode == status
    assert marker.exists() == (status == PASS)


def test_a_dry_run_does_not_open_the_gate(scene):
    marker = scene.directory / "ran"
    scene.sandbox.rawprobe("check", scene.policy(DENY_FAR), "--dry-run", "--", "touch", marker)
    assert not marker.exists()


def test_an_interrupt_does_not_open_the_gate(scene):
    scene.router_drops()
    sent, marker = scene.count_sent(), scene.directory / "ran"
    process = scene.start_check("timeout = 300\n" + DENY_FAR, "--", "touch", marker)
    wait_until(sent)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=20)
    assert (process.returncode, marker.exists()) == (INTERRUPTED, False)


def test_the_command_replaces_the_process_and_keeps_its_arguments_and_input(scene):
    scene.remove_default_routes()
    command = ["sh", "-c", 'echo $$ "$@" $(cat); exit 42', "sh", "--strict", "--", "-o"]
    argv = [*RAWPROBE, "check", scene.policy(DENY_FAR), "--", *command]
    (scene.directory / "input").write_text("typed")
    with (scene.directory / "input").open() as stdin:
        process = scene.sandbox.popen(argv, stdin=stdin)
    stdout, _ = process.communicate(timeout=20)
    assert process.returncode == 42
    assert stdout.splitlines()[-1] == f"{process.pid} --strict -- -o typed"


def test_the_command_inherits_no_descriptor_even_while_a_lookup_hangs(scene):
    scene.router_drops()
    scene.intercept_tcp(servers.hang_up)
    resolver = scene.router.serve_udp(53, servers.ignore)
    scene.lab.resolver(ROUTER4, options="timeout:30")
    env = {"http_proxy": scene.proxy_url(proxies.HttpProxy(permits=lambda host, port: False))}
    policy = DENY_FAR + '[[deny]]\nresolve = ["far.example"]'
    done = gate(scene, "sh", "-c", "echo open: ; ls /proc/$$/fd; :", policy=policy, env=env)
    assert done.stdout.partition("open:")[2].split() == ["0", "1", "2"], done
    assert resolver.received


@pytest.mark.parametrize(
    "command",
    [["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"], ["cat", "/proc/self/limits"]],
    ids=["signals", "limits"],
)
def test_the_command_starts_as_it_would_without_the_gate(scene, command):
    """Python ignores SIGPIPE, and a prober has reason to raise its descriptor limit."""
    scene.remove_default_routes()
    wrapper = ["prlimit", "--nofile=256:"]
    expected = scene.sandbox.run(command, wrapper=wrapper, check=True).stdout
    assert gate(scene, *command, wrapper=wrapper).stdout.endswith(expected)


def test_a_command_that_does_not_exist_is_one_clear_error(scene):
    scene.remove_default_routes()
    done = gate(scene, "no-such-workload")
    assert done.returncode == USAGE
    assert "no-such-workload" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
