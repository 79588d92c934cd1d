"""The lab itself, held against plain sockets, so that other tests can trust it."""

import errno
import os
import socket
import sys
from pathlib import Path

import pytest

from lab import FAR4, FAR6, ROUTER4, proxies, seal, seccomp, servers


def head(address, port):
    with socket.create_connection((address, port), 5) as connection:
        connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        return connection.recv(4096)


def test_the_suite_has_no_route_anywhere():
    for address in (FAR4, FAR6):
        with pytest.raises(OSError, match=r"unreachable|Cannot assign"):
            socket.create_connection((address, 80), 1)


def test_a_host_with_a_link_is_not_taken_for_the_seal(net):
    with net.sandbox.entered(), pytest.raises(seal.SealError, match="eth0"):
        seal.verify()


@pytest.mark.parametrize("address", [FAR4, FAR6, "198.19.255.254"])
def test_the_far_host_answers_from_the_address_asked(net, address):
    net.far.serve_tcp(80, servers.web())
    net.far.serve_udp(7, servers.echo)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with net.sandbox.entered(), socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.settimeout(5)
        udp.connect((address, 7))
        udp.send(b"hello")
        assert udp.recv(100) == b"hello"
        assert head(address, 80).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("address", ["203.0.113.7", "2001:db8:dec0::7"])
def test_decoys_arrive_at_the_void_and_get_no_answer(net, address):
    net.void.count("arrived", "tcp dport 80", hook="prerouting")
    with net.sandbox.entered(), pytest.raises(TimeoutError):
        socket.create_connection((address, 80), 0.2)
    assert net.void.counters() == {"arrived": 1}


@pytest.mark.parametrize("address", [FAR4, FAR6])
def test_the_transparent_proxy_relays_to_the_original_destination(net, address):
    proxy = proxies.TransparentProxy()
    net.far.serve_tcp(80, servers.web())
    net.router.serve_tcp(15001, proxy)
    net.router.chain("prerouting", "iifname eth0 tcp dport 80 redirect to :15001", kind="nat")
    with net.sandbox.entered():
        assert b"lab-origin" in head(address, 80)
    assert proxy.asked == [("redirect", address, 80)]


def test_the_resolver_file_is_the_one_that_libc_reads(lab, net):
    server = net.router.serve_udp(53, servers.resolver({"far.example": [FAR4, FAR6]}))
    lab.resolver(ROUTER4)
    with net.sandbox.entered():
        assert {info[4][0] for info in socket.getaddrinfo("far.example", 80)} == {FAR4, FAR6}
    assert servers.names_asked(server) == {"far.example"}


def test_capabilities_can_be_dropped(lab):
    status = lab.host("alone").run(["cat", "/proc/self/status"], capabilities=False).stdout
    assert "CapEff:\t0000000000000000" in status


def test_seccomp_refuses_only_what_it_is_told_to(lab):
    script = "import socket; socket.socket(); print('inet'); socket.socket(socket.AF_UNIX)"
    wrapper = seccomp.refusing("socket", error=errno.EACCES, first_argument=socket.AF_UNIX)
    done = lab.host("alone").run([sys.executable, "-c", script], wrapper=wrapper)
    assert done.stdout == "inet\n"
    assert os.strerror(errno.EACCES) in done.stderr


@pytest.fixture
def run_inner_suite(lab, tmp_path):
    """Runs pytest with this suite's conftest.py on one file."""
    tests = Path(__file__).parents[1]
    (tmp_path / "conftest.py").write_text((tests / "conftest.py").read_text())

    def run(source, env, wrapper=()):
        (tmp_path / "test_inner.py").write_text(f"import os, pytest\n{source}\n")
        env = {"PYTHONPATH": str(tests), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **env}
        argv = [sys.executable, "-m", "pytest"]
        return lab.host("alone").run(argv, cwd=tmp_path, env=env, wrapper=wrapper)

    return run


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_a_skipped_test_fails_the_run_in_ci(run_inner_suite, ci, status):
    assert run_inner_suite("def test(): pytest.skip()", {"CI": ci}).returncode == status


def test_the_seal_removes_proxy_variables(run_inner_suite):
    variables = {"HTTPS_PROXY": f"http://{ROUTER4}:3128", "KUBERNETES_SERVICE_HOST": FAR4}
    source = f"def test(): assert not os.environ.keys() & {set(variables)}"
    done = run_inner_suite(source, variables, ["env", "-u", "RAWPROBE_LAB_OUTER_NAMESPACE"])
    assert "1 passed" in done.stdout


def test_nothing_runs_when_sealing_fails(run_inner_suite):
    wrapper = ["env", "-u", "RAWPROBE_LAB_OUTER_NAMESPACE", *seccomp.refusing("unshare")]
    done = run_inner_suite("def test(): pass", {}, wrapper)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "refusing to run" in done.stderr
    assert "passed" not in done.stdout
