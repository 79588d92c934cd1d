"""`witness`."""

import json
import re
import signal
import socket
import struct
import sys

import pytest
from lab import FAR4, FAR6, RAWPROBE, SANDBOX4, SANDBOX6, seccomp

from rawprobe._cli.main import main
from rawprobe._net import dns

LISTEN = ("witness", "--listen", "127.0.0.1:5300")


@pytest.fixture
def host(lab):
    return lab.host("alone")


def start(host, *args, **options):
    argv = [*RAWPROBE, "witness", "--for", "60", *args]
    witness = host.popen(argv, **options)
    assert witness.stderr.readline().startswith("listening on ")
    return witness


def stop(witness):
    witness.terminate()
    return witness.wait(20), witness.stdout.read()


def plain(log):
    """Without times and the sender's port."""
    timeless = re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z  ", "", log)
    return re.sub(r":\d+ ->", " ->", timeless).splitlines()


def test_nothing_arrives(host):
    done = host.rawprobe(*LISTEN, "[::1]:5301,5302", "--for", "0.1")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == (
        "listening on 127.0.0.1:5300, [::1]:5301, [::1]:5302 (TCP and UDP)\nnothing arrived\n"
    )


def test_it_answers_from_the_address_that_was_asked(net):
    witness = start(net.far, "--listen", "[::]:8000", f"{FAR4}:8000", capabilities=False)
    for protocol in ("tcp", "udp"):
        assert net.sandbox.rawprobe(protocol, FAR4, FAR6, "-p", "8000").returncode == 0
    status, log = stop(witness)
    assert sorted(plain(log)) == [
        f"tcp  {SANDBOX4} -> {FAR4}:8000  connected",
        f"tcp  [{SANDBOX6}] -> [{FAR6}]:8000  connected",
        f"udp  {SANDBOX4} -> {FAR4}:8000  9 bytes",
        f"udp  [{SANDBOX6}] -> [{FAR6}]:8000  9 bytes",
    ]
    assert (status, witness.stderr.read()) == (1, "4 arrivals\n")


def test_it_sees_a_one_way_leak_that_the_sandbox_cannot(net):
    net.router.chain("forward", 'iifname "eth1" drop')
    witness = start(net.far, "--listen", "[::]:8000", "--format", "jsonl", capabilities=False)
    for protocol in ("tcp", "udp"):
        inside = net.sandbox.rawprobe(protocol, FAR4, FAR6, "-p", "8000", "--timeout", "0.2")
        assert inside.stdout.count("Nothing came back.") == 2
    status, log = stop(witness)
    arrivals = [json.loads(line) for line in log.splitlines()]
    assert sorted((a["kind"], a["source"], a["address"], a["port"]) for a in arrivals) == [
        ("datagram", SANDBOX4, FAR4, 8000),
        ("datagram", SANDBOX6, FAR6, 8000),
        ("half-open", SANDBOX4, FAR4, 8000),
        ("half-open", SANDBOX6, FAR6, 8000),
    ]
    keys = "time protocol kind source source_port address port size dns_name"
    assert (status, " ".join(arrivals[0])) == (1, keys)

    # The kernel still holds those handshakes, but they are no news to the next witness.
    assert net.far.rawprobe("witness", "--listen", "[::]:8000", "--for", "0.2").returncode == 0


def test_it_names_a_leaked_dns_query(lab, net):
    lab.resolver(FAR4)
    witness = start(net.far, "--listen", "0.0.0.0:53")
    net.sandbox.run([sys.executable, "-c", "import socket; socket.gethostbyname('secret.example')"])
    status, log = stop(witness)
    assert set(plain(log)) == {f"udp  {SANDBOX4} -> {FAR4}:53  DNS query for secret.example"}
    assert status == 1


def test_it_is_no_reflector_and_logs_no_body(host):
    witness = start(host, "--listen", "127.0.0.1:5300")
    with host.entered():
        client = socket.socket(type=socket.SOCK_DGRAM)
    with client:
        client.settimeout(10)
        client.connect(("127.0.0.1", 5300))
        replies = []
        for request in (b"?", b"password=hunter2" * 80, dns.query("a\x1b[2J.example")):
            client.send(request)
            replies.append(client.recv(65535))
            assert 0 < len(replies[-1]) <= len(request)
        # Replies come in order, so the next one shows that these got none.
        for unanswerable in (*replies, b""):
            client.send(unanswerable)
        client.send(b"???")
        assert client.recv(65535) == b"wit"
    _, log = stop(witness)
    assert [line.split("  ")[-1] for line in log.splitlines()][:3] == [
        "1 byte",
        "1,280 bytes",
        "DNS query for a\\x1b[2J.example",
    ]
    assert (len(log.splitlines()), "hunter2" in log) == (8, False)


def test_a_connection_that_was_reset_at_once_is_logged(host):
    witness = start(host, "--listen", "0.0.0.0:5300")
    witness.send_signal(signal.SIGSTOP)
    with host.entered(), socket.create_connection(("127.0.0.9", 5300)) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    witness.send_signal(signal.SIGCONT)
    status, log = stop(witness)
    assert (status, plain(log)) == (1, ["tcp  127.0.0.1 -> 127.0.0.9:5300  connected"])


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_with_no_arrival_it_exits_as_its_command_did(host, script, status):
    done = host.rawprobe(*LISTEN, "--for", "600", "--", "sh", "-c", script, "--", "--for")
    assert done.returncode == status


def test_a_packet_just_after_the_command_ends_outweighs_its_status(host):
    script = "(sleep 0.05; echo >/dev/udp/127.0.0.1/5300) & exit 7"
    done = host.rawprobe(*LISTEN, "--", "bash", "-c", script)
    assert (done.returncode, plain(done.stdout)) == (
        1,
        ["udp  127.0.0.1 -> 127.0.0.1:5300  1 byte"],
    )


def test_a_command_that_outlasts_the_time_is_ended(host):
    done = host.rawprobe(*LISTEN, "--for", "0.1", "--", "sleep", "600")
    assert "note: 'sleep' is still running, so it is being ended\n" in done.stderr
    assert done.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_stops_it(host, number, status):
    witness = start(host, "--listen", "127.0.0.1:5300")
    witness.send_signal(number)
    assert (witness.wait(20), witness.stderr.read()) == (status, "nothing arrived\n")


def test_an_arrival_exits_1_though_nobody_reads_the_log(host):
    witness = start(host, "--listen", "127.0.0.1:5300")
    witness.stdout.close()
    assert host.rawprobe("udp", "127.0.0.1", "-p", "5300").returncode == 0
    witness.terminate()
    assert (witness.wait(20), witness.stderr.read()) == (1, "1 arrival\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--listen 5300", "'5300' is not ADDRESS:PORT"),
        ("--listen ::1:5300", "'::1:5300' is not ADDRESS:PORT"),
        ("--listen far.example:5300", "'far.example:5300' is not ADDRESS:PORT"),
        ("--listen 127.0.0.1:0", "port 0 is out of range"),
        ("--listen 127.0.0.1:1-300", "300 addresses and ports are over the limit of 256"),
        ("--listen 192.0.2.9:5300", "it is not this machine's address"),
        ("--listen 127.0.0.1:5300 --for -1", "--for must be above 0 and at most 86,400, not -1"),
    ],
)
def test_bad_input_gets_one_line_and_runs_no_command(words, message, tmp_path, capsys):
    assert main(["witness", *words.split(), "--", "touch", str(tmp_path / "ran")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_a_command_that_is_not_there(host):
    done = host.rawprobe(*LISTEN, "--", "/no/such/program")
    assert done.stderr == "rawprobe: cannot run '/no/such/program': there is no such executable\n"
    assert done.returncode == 2


def test_it_exits_3_when_it_cannot_listen(host):
    host.serve_udp(5300, lambda datagram: None)
    taken = host.rawprobe(*LISTEN)
    assert taken.stderr == "rawprobe: cannot listen on 127.0.0.1:5300/udp: Address already in use\n"
    low = host.rawprobe("witness", "--listen", "127.0.0.1:53", capabilities=False)
    assert "CAP_NET_BIND_SERVICE" in low.stderr
    refused = host.rawprobe(*LISTEN, wrapper=seccomp.refusing("bind"))
    assert [done.returncode for done in (taken, low, refused)] == [3, 3, 3]
