"""`trace`, and its live view."""

import io
import json
import re
import signal

import pytest
from cli.terminal import COLOUR, WITHOUT_RICH, Terminal, command
from lab import FAR4, FAR6, RAWPROBE, Lab, servers
from rich.console import Console
from sandboxes.scene import wait_until
from tracing.chain import V4, V6, Chain

from rawprobe import Label, Outcome
from rawprobe._cli import trace_live
from rawprobe._cli.main import main
from rawprobe._report import drawing, trace_table
from rawprobe._trace import tracer
from rawprobe._trace.assembly import HopReply, Subject, Width, assemble

HOSTILE = "[bold red]x[/]\x1b[2J:smile:"


@pytest.fixture(scope="module")
def chain():
    """TCP 443 is rejected, and TCP 22 dropped, at the second router. The last link is narrow."""
    with Lab() as lab:
        chain = Chain(lab)
        chain.routers[1].chain(
            "forward", "tcp dport 443 reject with icmpx admin-prohibited", "tcp dport 22 drop"
        )
        chain.routers[2].ip("link set eth1 mtu 1300")
        yield chain


@pytest.fixture
def trace(chain, capsys):
    def run(*arguments, timeout="10"):
        with chain.sandbox.entered():
            status = main(["trace", "--timeout", timeout, "--no-progress", *arguments])
        return status, capsys.readouterr().out

    return run


def timeless(text):
    return re.sub(r" +\d+\.\d{3}\b(?!\.)| +(?=best|avg|worst)", " _", text).splitlines()


def test_the_table(chain):
    done = chain.sandbox.rawprobe("trace", FAR4, "--timeout", "10", capabilities=False)
    assert timeless(done.stdout) == [
        f"Trace to {FAR4} by icmp",
        "hop  address        loss  sent _best _avg _worst  (ms)",
        "  1  198.51.100.2     0%     3 _ _ _",
        "  2  198.51.100.6     0%     3 _ _ _",
        "  3  198.51.100.10    0%     3 _ _ _",
        "  4  198.18.0.9       0%     3 _ _ _",
        "Reached in 4 hops. The target answered the ping.",
    ]
    assert done.returncode == 0


@pytest.mark.parametrize(("flag", "port"), [("--icmp", None), ("--udp", 33434), ("--tcp", 80)])
def test_json(trace, flag, port):
    status, out = trace(FAR6, flag, "-c", "2", "--flows", "2", "--format", "json")
    found = json.loads(out)
    assert (status, found["schema"], found["interrupted"]) == (0, 1, False)
    assert (found["protocol"], found["port"]) == (flag[2:], port)
    assert [(hop["address"], hop["sent"]) for hop in found["hops"]] == [(a, 4) for a in V6.hops]


def test_a_rejection_a_drop_and_a_low_ttl_exit_1(trace):
    status, out = trace(FAR4, "--tcp", "-p", "443")
    assert status == 1
    assert re.search(r"  3  198.51.100.6 .* administratively prohibited \(type 3, code 13\)\n", out)
    status, out = trace(FAR4, "--tcp", "-p", "22", "--ttl", "4", timeout="0.3")
    assert (status, out.splitlines()[-1]) == (1, "Nothing answered beyond hop 2 (198.51.100.6).")
    status, out = trace(FAR4, "--ttl", "2")
    assert (status, out.splitlines()[-1]) == (1, "The target is more than 2 hops away.")
    status, out = trace("203.0.113.5")
    assert (status, out.splitlines()[1:]) == (1, ["There is no route to it (ENETUNREACH)."])


def test_the_mtu(trace):
    assert "Path MTU: 1300 bytes." in trace(FAR4, "--mtu")[1]


def test_names_come_from_the_resolver_and_a_missing_one_exits_3(net, monkeypatch, capsys):
    net.sandbox.serve_udp(53, servers.resolver({"far.example": [FAR4]}))
    monkeypatch.setattr(tracer, "look_up_names", lambda found, _: dict.fromkeys(found, HOSTILE))
    with net.sandbox.entered():
        assert main(["trace", "far.example", "--reverse-dns", "--timeout", "10"]) == 0
        out = capsys.readouterr().out
        assert main(["trace", "nowhere.example", "--live", "--timeout", "10"]) == 3
    assert out.startswith(f"Trace to far.example ({FAR4}) by icmp\n")
    assert out.count("  [bold red]x[/]\\x1b[2J:smile:\n") == 2
    assert "The name did not resolve" in capsys.readouterr().out


def test_no_icmp_socket_exits_3(lab):
    host = lab.host("alone", ping_sockets=False)
    done = host.rawprobe("trace", "127.0.0.1", capabilities=False)
    assert (done.returncode, done.stdout, "ping_group_range" in done.stderr) == (3, "", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("198.18.0.0/24", "takes one host"),
        (f"{FAR4} -p 80", "add --tcp or --udp"),
        (f"{FAR4} --tcp --udp", "not allowed with"),
        (f"{FAR4} --tcp --mtu", "a SYN has one size"),
        (f"{FAR4} --flows 33", "from 1 to 32"),
        (f"{FAR4} --live -c 0", "leave it out for no end"),
    ],
)
def test_bad_usage(arguments, message, capsys):
    assert main(["trace", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_ctrl_c_gives_the_hops_so_far(chain):
    chain.routers[1].count("last", "tcp dport 22 ip ttl 29", hook="prerouting")
    arguments = ("trace", FAR4, "--tcp", "-p", "22", "--timeout", "600", "--format", "json")
    process = chain.sandbox.popen([*RAWPROBE, *arguments])
    wait_until(lambda: chain.routers[1].counters()["last"])
    process.send_signal(signal.SIGINT)
    found = json.loads(process.communicate(timeout=20)[0])
    assert (process.returncode, found["interrupted"], found["outcome"]) == (130, True, "unsent")
    assert [hop["address"] for hop in found["hops"]] == V4.routers[:2]


@pytest.fixture
def eventful():
    """Two branches, a silent hop, labels, a narrow link, a hostile name and some loss."""
    expired = Outcome.EXPIRED
    replies = [
        HopReply(1, 0, expired, "192.0.2.1", 0.001, mpls=(Label(16014, 5, True, 1),)),
        HopReply(1, 1, expired, "192.0.2.5", 0.003),
        *(HopReply(2, flow, Outcome.TIMEOUT) for flow in (0, 1)),
        *(
            HopReply(3, flow, Outcome.ANSWERED, FAR4, 0.008, reason="It answered.")
            for flow in (0, 1)
        ),
        HopReply(3, 0, Outcome.TIMEOUT),
    ]
    width = Width(1400, (HopReply(30, 0, Outcome.REJECTED, "192.0.2.1", mtu=1400),), ("Odd.",))
    return assemble(Subject(FAR4, FAR4, "icmp", None), replies, width, {"192.0.2.5": HOSTILE})


def test_all_that_a_table_can_hold(eventful):
    assert trace_table.as_table(eventful).splitlines()[1:] == [
        "hop  address     loss  sent   best    avg  worst  (ms)",
        "  1  192.0.2.1     0%     2  1.000  2.000  3.000"
        "  next link's MTU 1400; MPLS 16014 (class 5, TTL 1)",
        "     192.0.2.5                                    [bold red]x[/]\\x1b[2J:smile:",
        "  2  *           100%     2",
        "  3  198.18.0.9   33%     3  8.000  8.000  8.000",
        "Branch 1: 192.0.2.1 > * > 198.18.0.9",
        "Branch 2: 192.0.2.5 > * > 198.18.0.9",
        "Reached in 3 hops. It answered.",
        "Loss from end to end: 33%.",
        "Path MTU: 1400 bytes.",
        "Note: Odd.",
    ]


def drawn(trace, width, height=40):
    console = Console(file=io.StringIO(), width=width, height=height, color_system=None)
    console.print(drawing.PathView(trace, "Round 1"))
    return console.file.getvalue().splitlines()


def test_the_view_scales_its_bars_and_keeps_names_as_text(eventful):
    first, silent, last = drawn(eventful, 200)[3:6]
    assert [line.count("━") for line in (first, silent, last)] == [10, 0, 40]
    assert "192.0.2.1 +1" in first
    assert "[bold red]x[/]\\x1b[2J:smile:" in first


def test_the_view_fits_any_terminal(eventful):
    for width in (1, 5, *range(20, 130, 7)):
        lines = drawn(eventful, width, height=9)
        assert max(map(len, lines)) <= width
        assert len(lines) < 9
        assert width < 41 or re.search(rf"{FAR4} +33% .*8\.000 +━", "\n".join(lines)), lines


@pytest.mark.parametrize(("columns", "env"), [(100, {}), (60, {"NO_COLOR": "1"})])
def test_live_updates_in_place_until_ctrl_c(chain, columns, env):
    live = command("trace", FAR4, "--live", "--interval", "0.1", "--timeout", "10")
    terminal = Terminal(chain.sandbox, live, columns, env)
    seen = terminal.wait_for(r"Round ([3-9]|\d\d+);.*\n(.*\n){5}Reached")
    assert len(seen) == 8
    for hop, line in zip(V4.hops, seen[3:], strict=False):
        assert re.search(rf"{hop} +0% .*━", line)
    assert terminal.finish(interrupt=True) == 130
    assert [line.split()[1] for line in terminal.screen] == ["to", "address", *V4.hops, "in"]
    assert bool(COLOUR.search(terminal.output)) == (not env)


def test_live_without_rich_gives_a_line_a_round(chain):
    arguments = ("trace", FAR4, "--live", "-c", "2", "--interval", "0.1", "--timeout", "10")
    terminal = Terminal(chain.sandbox, command(*arguments, before=WITHOUT_RICH), 200)
    assert terminal.finish() == 0
    way = " > ".join(f"{hop} _ ms" for hop in V4.hops)
    assert timeless("\n".join(terminal.screen))[:4] == [
        "note: the updating view needs the [ui] extra: pip install rich",
        f"round 1 of 2: {way}",
        f"round 2 of 2: {way}",
        f"Trace to {FAR4} by icmp",
    ]
    assert "\x1b" not in terminal.output


def test_live_keeps_only_its_latest_rounds(trace, monkeypatch):
    for module in (tracer, trace_live):
        monkeypatch.setattr(module, "MAX_ROUNDS", 5)
    found = json.loads(trace(FAR4, "--live", "-c", "8", "--interval", "0", "--format", "json")[1])
    assert [hop["sent"] for hop in found["hops"]] == [5] * 4
    assert found["notes"] == ["The figures are those of the last 5 of 8 rounds."]
