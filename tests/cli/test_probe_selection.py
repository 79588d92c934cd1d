"""Exclusions, dry runs and summaries of `ping`, `tcp` and `udp`."""

import csv
import json
import signal

import pytest
from cli.test_probe_commands import SILENT, timeless
from lab import FAR4, FAR6, RAWPROBE, servers

from rawprobe._cli.main import main

TIMES = "round trip: min _ ms, avg _ ms, max _ ms, jitter _ ms"
SUMMARY_COLUMNS = (
    "target,address,is_alive,sent,received,loss,min_rtt,avg_rtt,max_rtt,jitter,stddev,ports,"
    "answered_ports,reason"
)
ROUNDS = ("-c", "4", "--interval", "0")


@pytest.fixture
def lossy(net):
    """FAR4 loses every second ping."""
    net.router.chain("forward", f"ip daddr {FAR4} numgen inc mod 2 == 1 drop")
    return net.sandbox


def test_a_ping_of_several_hosts_ends_with_a_line_for_each(lossy):
    lossy.serve_udp(53, servers.resolver({"far.example": [FAR6]}))
    done = lossy.rawprobe("ping", FAR4, "far.example", SILENT, *ROUNDS)
    assert len(done.stdout.splitlines()) == 12
    assert timeless(done.stderr) == [
        f"{FAR4}: 4 sent, 2 answered, 50.0% loss; {TIMES}",
        f"far.example ({FAR6}): 4 sent, 4 answered, 0.0% loss; {TIMES}",
        f"{SILENT}: 4 sent, 0 answered, 100.0% loss; Nothing came back.",
        "12 probes in _ s: 6 answered, 6 timeout",
        "2 of 3 addresses answered",
    ]


def test_too_many_hosts_for_a_line_each_are_left_to_summary(net):
    words = ("ping", "198.18.0.0/23", "-c", "2", "--interval", "0")
    assert net.sandbox.rawprobe(*words).stderr.startswith("note: --summary gives the loss")
    assert len(net.sandbox.rawprobe(*words, "--summary").stdout.splitlines()) == 512


@pytest.mark.parametrize("output_format", ["jsonl", "csv"])
def test_a_summary_has_a_row_for_each_host(lossy, output_format):
    done = lossy.rawprobe("ping", FAR4, SILENT, *ROUNDS, "--summary", "--format", output_format)
    lines = done.stdout.splitlines()
    half, silent = map(json.loads, lines) if output_format == "jsonl" else csv.DictReader(lines)
    assert ",".join(half) == SUMMARY_COLUMNS
    assert [float(half[key]) for key in ("sent", "received", "loss")] == [4, 2, 0.5]
    least, mean, most, spread = (
        float(half[f]) for f in ("min_rtt", "avg_rtt", "max_rtt", "stddev")
    )
    assert 0 < least <= mean <= most
    assert spread == pytest.approx((most - least) / 2, abs=2e-9)
    assert (silent["address"], silent["reason"]) == (SILENT, "Nothing came back.")
    assert silent["avg_rtt"] in (None, "")
    assert [str(row["is_alive"]).lower() for row in (half, silent)] == ["true", "false"]
    assert done.returncode == 1


def test_a_summary_of_ports_names_those_that_answered(net):
    for port in (80, 82):
        net.far.serve_tcp(port, servers.hang_up)
    words = ("tcp", FAR4, f"[{FAR6}]:81", "-p", "80-83", "--summary")
    assert timeless(net.sandbox.rawprobe(*words).stdout) == [
        f"{FAR4} ports 80-83: 4 sent, 2 answered, 50.0% loss; answered on 80 82; {TIMES}",
        f"[{FAR6}] port 81: 1 sent, 0 answered, 100.0% loss;"
        " A TCP reset came back, from the target or from a firewall.",
    ]
    rows = map(json.loads, net.sandbox.rawprobe(*words, "--format", "jsonl").stdout.splitlines())
    assert [(r["ports"], r["answered_ports"]) for r in rows] == [("80-83", [80, 82]), ("81", [])]


def test_show_chooses_lines_and_changes_neither_counts_nor_status(lossy):
    done = lossy.rawprobe("ping", FAR6, SILENT, "--show", "timeout,error", "--show", "denied")
    assert done.stdout == f"timeout   {SILENT}  Nothing came back.\n"
    assert (done.returncode, timeless(done.stderr)[-1]) == (1, "1 of 2 addresses answered")
    done = lossy.rawprobe("ping", FAR4, SILENT, *ROUNDS, "--show", "answered", "--summary")
    assert timeless(done.stdout) == [f"{FAR4}: 4 sent, 2 answered, 50.0% loss; {TIMES}"]


def test_after_ctrl_c_a_probe_that_is_still_out_is_not_a_loss(net):
    process = net.sandbox.popen(
        [*RAWPROBE, "ping", FAR4, SILENT, "-c", "2", "--interval", "600", "--timeout", "600"]
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    assert timeless(process.stderr.read())[:2] == [
        f"{FAR4}: 1 sent, 1 answered, 0.0% loss; {TIMES}",
        "4 probes in _ s: 1 answered, 3 unsent",
    ]


def test_exclusions_come_from_arguments_and_files(net, tmp_path):
    net.far.count("excluded", "ip daddr 198.18.0.1-198.18.0.6")
    (tmp_path / "fragile").write_bytes("IP Address\r\n198.18.0.5\r\n".encode("utf-16"))
    done = net.sandbox.rawprobe(
        *("ping", "198.18.0.0/29", "--exclude", "198.18.0.1,198.18.0.2", "--exclude"),
        *("198.18.0.3-4", "--exclude-file", tmp_path / "fragile", "--exclude-file", "-"),
        input="198.18.0.6",
    )
    assert sorted(line.split()[1] for line in done.stdout.splitlines()) == [
        "198.18.0.0",
        "198.18.0.7",
    ]
    assert "note: 6 hosts excluded" in done.stderr
    assert (done.returncode, net.far.counters()) == (0, {"excluded": 0})


def test_an_exclusion_file_that_is_empty_does_not_go_unremarked(capsys):
    assert main(["ping", FAR4, "--exclude-file", "/dev/null", "--dry-run"]) == 0
    assert "note: 0 hosts excluded" in capsys.readouterr().err


def test_a_dry_run_lists_what_the_real_run_sends_and_sends_nothing(net):
    net.sandbox.serve_udp(53, servers.resolver({"far.example": [FAR6]}))
    net.far.count("arrived", "meta l4proto tcp")
    words = ("tcp", "198.18.0.0/29", "far.example:443", "-p", "80-81,22", "-c2", "--exclude")
    done = net.sandbox.rawprobe(*words, "198.18.0.2-6", "--dry-run")
    assert done.stdout.splitlines() == [
        "tcp  198.18.0.0-198.18.0.1  ports 22 80-81  2 addresses  from 198.18.0.0/29",
        "tcp  198.18.0.7  ports 22 80-81  from 198.18.0.0/29",
        f"tcp  {FAR6}  port 443  from far.example",
    ]
    assert done.stderr == "note: 5 hosts excluded\ndry run: 20 probes would be sent\n"
    assert (done.returncode, net.far.counters()) == (0, {"arrived": 0})
    net.sandbox.rawprobe(*words, "198.18.0.2-6")
    assert net.far.counters() == {"arrived": 20}


def test_a_dry_run_needs_no_icmp_socket_and_says_which_names_are_unknown(lab):
    host = lab.host("alone", ping_sockets=False)
    host.serve_udp(53, servers.resolver())
    words = ("ping", FAR4, "typo.example", "--dry-run", "--format", "csv")
    done = host.rawprobe(*words, capabilities=False)
    assert done.stdout.splitlines() == [
        "target,first,last,addresses,protocol,ports,probes,reason",
        f"{FAR4},{FAR4},{FAR4},1,icmp,,1,",
        "typo.example,,,1,icmp,,1,The name did not resolve: the resolver has no address for it.",
    ]
    assert (done.returncode, done.stderr) == (3, "dry run: 1 probe would be sent\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ping 127.0.0.1 --exclude 127.0.0.0/8", "every target is excluded"),
        ("tcp 127.0.0.1:9 --exclude 127.0.0.1 --dry-run", "every target is excluded"),
        ("tcp 127.0.0.1:9 --exclude 127.0.0.1:9", "only whole hosts can be left out"),
        ("ping 127.0.0.1 --exclude-file missing", "cannot read the target file missing"),
        ("ping -f - --exclude-file -", "cannot hold both"),
        ("ping 127.0.0.1 --column ip", "--column chooses a column of a file"),
        ("ping 127.0.0.1 --show alive", "'alive' is not one of answered"),
        ("ping 127.0.0.1:80", "has a port"),
    ],
)
def test_bad_usage(words, message, capsys):
    assert main([*words.split(), "--format", "csv"]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
