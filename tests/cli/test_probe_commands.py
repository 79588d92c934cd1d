"""`ping`, `tcp` and `udp`."""

import json
import re
import resource
import signal
import time
from collections import Counter

import pytest
from lab import FAR4, FAR6, RAWPROBE, ROUTER4, servers

from rawprobe._cli.main import main

SILENT = "203.0.113.7"
MEMBERS = (
    "target,address,protocol,port,outcome,rtt,responder,reply_ttl,icmp_type,icmp_code,errno,reason"
    ",time,round"
)


def timeless(text):
    return re.sub(r"\d+\.\d+ (m?s)\b", r"_ \1", text).splitlines()


def test_a_lone_target_gets_four_pings(net):
    done = net.sandbox.rawprobe("ping", FAR4, "--interval", "0", capabilities=False)
    assert timeless(done.stdout) == [f"answered  {FAR4}  _ ms  ttl 63"] * 4
    assert timeless(done.stderr) == [
        "4 probes in _ s: 4 answered",
        "round trip: min _ ms, avg _ ms, max _ ms, jitter _ ms",
    ]
    assert done.returncode == 0


def test_several_targets_get_one_ping_each(net):
    done = net.sandbox.rawprobe("ping", "198.18.0.3/31", "--timeout", "0.3", FAR6, SILENT)
    assert sorted(timeless(done.stdout)) == [
        "answered  198.18.0.2  _ ms  ttl 63",
        "answered  198.18.0.3  _ ms  ttl 63",
        f"answered  {FAR6}  _ ms  ttl 63",
        f"timeout   {SILENT}  Nothing came back.",
    ]
    assert timeless(done.stderr) == [
        "note: 198.18.0.3/31 means its whole network, 198.18.0.2/31",
        "4 probes in _ s: 3 answered, 1 timeout",
        "3 of 4 addresses answered",
    ]
    assert done.returncode == 1


def test_one_answered_round_is_enough(net):
    net.router.chain("forward", "icmp type echo-request numgen inc mod 2 0 drop")
    done = net.sandbox.rawprobe("ping", FAR4, "-c", "2", "--interval", "0", "--timeout", "0.3")
    assert timeless(done.stderr)[0] == "2 probes in _ s: 1 answered, 1 timeout"
    assert done.returncode == 0


@pytest.mark.parametrize(("flag", "address"), [("-4", FAR4), ("-6", FAR6)])
def test_a_name_is_shown_with_its_address(lab, net, flag, address):
    net.sandbox.serve_udp(53, servers.resolver({"far.example": [FAR4, FAR6]}))
    done = net.sandbox.rawprobe("ping", "-c1", flag, "far.example")
    assert timeless(done.stdout) == [f"answered  far.example ({address})  _ ms  ttl 63"]


def test_an_unknown_name_exits_3(net):
    net.sandbox.serve_udp(53, servers.resolver())
    done = net.sandbox.rawprobe("ping", FAR4, SILENT, "nowhere.example", "--timeout", "0.1")
    reason = "The name did not resolve: the resolver has no address for it."
    assert f"error     nowhere.example  {reason}" in timeless(done.stdout)
    assert done.returncode == 3


def test_no_icmp_socket_names_both_fixes(lab):
    host = lab.host("alone", ping_sockets=False)
    done = host.rawprobe("ping", "127.0.0.1", "--format", "csv", capabilities=False)
    assert (done.returncode, done.stdout) == (3, "")
    assert re.fullmatch("rawprobe: .*ping_group_range.*CAP_NET_RAW\n", done.stderr)


def test_tcp_tells_open_closed_and_rejected_apart(net):
    net.far.serve_tcp(80, servers.hang_up)
    net.router.chain("forward", "tcp dport 82 reject with icmpx admin-prohibited")
    done = net.sandbox.rawprobe("tcp", "-p", "80-81", FAR4, "-p", "82", capabilities=False)
    assert sorted(timeless(done.stdout)) == [
        f"answered  {FAR4}:80  _ ms",
        f"closed    {FAR4}:81  _ ms  A TCP reset came back, from the target or from a firewall.",
        f"rejected  {FAR4}:82  _ ms  {ROUTER4} sent ICMP administratively prohibited"
        " (type 3, code 13).",
    ]
    assert timeless(done.stderr)[-1] == "1 of 3 ports answered"
    assert done.returncode == 1


def test_json_lines_hold_the_members_of_a_probe(net):
    net.far.serve_udp(7, servers.echo)
    began = time.time()
    done = net.sandbox.rawprobe("udp", FAR6, "-p", "7", "--format", "jsonl")
    probe = json.loads(done.stdout)
    assert ",".join(probe) == MEMBERS
    assert probe.pop("rtt") > 0
    assert (began < probe.pop("time") < time.time(), probe.pop("round")) == (True, 0)
    assert list(probe.values()) == [
        *(FAR6, FAR6, "udp", 7, "answered", FAR6, 63, None, None, None),
        "The target answered with data.",
    ]
    assert done.returncode == 0


def test_csv(lab):
    done = lab.host("alone").rawprobe("tcp", FAR4, "-p", "22", "--format", "csv")
    row = f"{FAR4},{FAR4},tcp,22,denied,,,,,,101,There is no route to it (ENETUNREACH)."
    released = re.sub(r",\d{10}\.\d+,0$", "", done.stdout)
    assert (done.returncode, released) == (1, f"{MEMBERS}\n{row}\n")


@pytest.mark.parametrize(
    ("flags", "payload"),
    [
        (["--payload", "h\xe9llo"], b"h\xc3\xa9llo"),
        (["--payload", ""], b""),
        (["--payload-hex", "00 FF:10"], b"\x00\xff\x10"),
        (["--size", "3"], bytes(3)),
    ],
)
def test_udp_payloads(lab, flags, payload):
    host = lab.host("alone")
    server = host.serve_udp(7, lambda datagram: b"ok")
    assert host.rawprobe("udp", "127.0.0.1", "-p", "7", *flags).returncode == 0
    assert server.received == [payload]


def test_packet_options_reach_the_wire(net):
    net.sandbox.ip("address add 192.0.2.77/24 dev eth0")
    fields = "ip saddr 192.0.2.77 ip ttl 8 ip dscp 46 ip length 128 ip frag-off & 0x4000 != 0"
    net.far.count("matching", fields)
    net.far.chain("input", "icmp type echo-request drop")
    flags = "--source 192.0.2.77 --interface eth0 --ttl 9 --tos 0xb8 --size 100 --dont-fragment"
    timing = "-c 2 --interval 0 --retries 2 --timeout 0.05 --rate none"
    done = net.sandbox.rawprobe("ping", FAR4, *flags.split(), *timing.split())
    assert (done.returncode, net.far.counters()) == (1, {"matching": 6})


def test_targets_come_from_arguments_files_and_stdin(net, tmp_path):
    path = tmp_path / "hosts.txt"
    path.write_bytes("# hosts\r\n198.18.0.2, 198.18.0.3\r\n".encode("utf-16"))
    done = net.sandbox.rawprobe(
        "ping", "198.18.0.1", "-f", path, "-f", "-", "--rate", "0", input="198.18.0.4"
    )
    assert sorted(timeless(done.stdout)) == [
        f"answered  198.18.0.{last}  _ ms  ttl 63" for last in range(1, 5)
    ]


def test_bad_input_gets_one_line_and_sends_nothing(net, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo").write_text(f"{FAR4}\n1.2.3\n")
    (tmp_path / "empty").write_text("# nothing\n")
    net.sandbox.count("sent", f"ip daddr {FAR4}", hook="output")
    refusals = {
        "ping": "give at least one TARGET",
        "ping -f empty": "there are no targets in 'empty'",
        "ping -f typo": "typo, line 2: '1.2.3' is not a valid IPv4 address",
        f"ping {FAR4} -f missing": "cannot read the target file missing",
        f"ping {FAR4} 010.0.0.1": "'010.0.0.1' is not a valid IPv4 address",
        f"ping {FAR4} 2001:db8::/32": "'2001:db8::/32' takes the run over its limit",
        f"ping {FAR4} --timeout -1": "not -1",
        f"ping {FAR4} --timeout -inf": "not -inf",
        f"ping {FAR4} --timeout nan": "not nan",
        f"ping {FAR4} --timeout soon": "'soon'",
        f"ping {FAR4} --time 1": "unrecognized arguments: --time",
        f"ping {FAR4} -c -4": "not -4",
        f"ping {FAR4} --workers 0": "workers must be",
        f"ping {FAR4} --rate fast": "'fast' is not a number or `none`",
        f"ping {FAR4} --tos low": "'low' is not a number",
        f"ping {FAR4} --interface nope": "there is no interface 'nope'",
        f"ping {FAR4} -4 -6": "not allowed with argument -4",
        f"ping {FAR4} -6": "is not IPv6",
        f"tcp {FAR4}": "required: -p/--ports",
        f"tcp {FAR4} -p 80,70000": "port 70000 is out of range",
        f"tcp {FAR4} -p 80 --size 1": "unrecognized arguments: --size",
        f"udp {FAR4} -p 53 --payload-hex f": "'f' is not pairs of hex digits",
        f"udp {FAR4} -p 53 --payload a --payload-hex 00": "not allowed with argument --payload",
        f"udp {FAR4} -p 53 --payload a --size 1": "give a payload or a size, not both",
    }
    for command, message in refusals.items():
        with net.sandbox.entered():
            status = main([*command.split(), "--format", "csv"])
        out, err = capsys.readouterr()
        assert (status, out, err.count("\n")) == (2, "", 1), command
        assert message in err
    assert net.sandbox.counters() == {"sent": 0}


def test_piping_into_head_gives_no_traceback(net):
    script = '"$@" | head -1; exit "${PIPESTATUS[0]}"'
    done = net.sandbox.run(["bash", "-c", script, "bash", *RAWPROBE, "ping", "198.18.0.0/16"])
    assert re.fullmatch(r"answered  198\.18\.0\.\d+ .*\n", done.stdout)
    assert (done.returncode, done.stderr) == (3, "")


def interrupted_after_one_line(host, *args):
    process = host.popen([*RAWPROBE, *args])
    first = process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    return timeless(first + process.stdout.read()), timeless(process.stderr.read())


def test_ctrl_c_lists_each_probe_once(net):
    out, err = interrupted_after_one_line(net.sandbox, "ping", FAR4, SILENT, "--timeout", "600")
    assert out == [
        f"answered  {FAR4}  _ ms  ttl 63",
        f"unsent    {SILENT}  The run was interrupted first.",
    ]
    assert err == ["2 probes in _ s: 1 answered, 1 unsent", "1 of 2 addresses answered"]


def test_ctrl_c_only_counts_a_great_many_unsent_probes(net):
    out, err = interrupted_after_one_line(net.sandbox, "ping", "198.18.0.0/15", "--rate", "0.01")
    assert out == ["answered  198.18.0.0  _ ms  ttl 63"]
    assert err[0] == "note: 131,071 unsent probes are not listed"


def test_ctrl_c_reads_no_more_of_a_huge_plan_than_was_used(net):
    """Touching the records of 13 million probes, which is what took time, faults 100,000 pages."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    _, err = interrupted_after_one_line(net.sandbox, "ping", FAR4, "-c", "13000000")
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before < 40_000
    assert re.match(r"13,000,000 probes in _ s: \d+ answered, 12,999,\d+ unsent", err[1])
    assert err[2].startswith("round trip: ")


def test_syn_probes_finish_no_handshake_and_need_privilege(net):
    net.far.serve_tcp(80, servers.hang_up)
    net.far.count("acks", "tcp flags == ack")
    done = net.sandbox.rawprobe("tcp", "--syn", FAR4, "-p", "80-81")
    assert sorted(line.split()[0] for line in done.stdout.splitlines()) == ["answered", "closed"]
    assert net.far.counters() == {"acks": 0}
    done = net.sandbox.rawprobe("tcp", "--syn", FAR4, "-p", "80", capabilities=False)
    assert (done.returncode, "connect probes" in done.stderr) == (3, True)


def test_workers_list_each_probe_once(net):
    done = net.sandbox.rawprobe("ping", "198.18.0.0/24", "--workers", "3", "-c2", "--interval", "0")
    lines = Counter(line.split()[1] for line in done.stdout.splitlines())
    assert (len(lines), set(lines.values()), done.returncode) == (256, {2}, 0)
    assert timeless(done.stderr)[-1] == "256 of 256 addresses answered"
