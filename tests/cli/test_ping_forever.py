"""`ping --forever`."""

import json
import re
import signal
import threading

import pytest
from lab import FAR4, RAWPROBE, servers
from sandboxes.scene import wait_until

from rawprobe._cli.main import main

SILENT = "203.0.113.7"


def test_it_streams_past_a_silent_target_and_sums_up_the_whole_time(net):
    arguments = ("ping", FAR4, SILENT, "--forever", "--interval", "0.002", "--timeout", "0.3")
    process = net.sandbox.popen([*RAWPROBE, *arguments])
    lines = [process.stdout.readline() for _ in range(400)]
    process.send_signal(signal.SIGINT)
    lines += process.stdout
    answered, lost = (sum(line.startswith(word) for line in lines) for word in ("ans", "timeout"))
    assert (process.wait(20), answered + lost) == (130, len(lines))
    assert answered >= lost > 0
    assert re.sub(r"\d+\.\d+ (m?s)\b", r"_ \1", process.stderr.read()).splitlines() == [
        f"{len(lines)} probes in _ s: {answered} answered, {lost} timeout",
        "1 of 2 addresses answered",
        f"{FAR4}: {answered} sent, {answered} answered, 0.0% loss;"
        " round trip: min _ ms, avg _ ms, max _ ms, jitter _ ms",
        f"{SILENT}: {lost} sent, 0 answered, 100.0% loss",
    ]


def interrupted_after(process, is_enough):
    """The lines of standard output, and of standard error."""
    lines = []
    while not is_enough(lines):
        lines.append(process.stdout.readline())
        assert lines[-1], process.stderr.read()
    process.send_signal(signal.SIGINT)
    lines += process.stdout
    assert process.wait(20) == 130
    return lines, process.stderr.read().splitlines()


def forever(net, *arguments):
    return net.sandbox.popen([*RAWPROBE, "ping", "--forever", *arguments])


def test_rounds_go_on_while_earlier_ones_wait(net):
    process = forever(net, SILENT, FAR4, "--interval=0.001", "--timeout=600", "--format=jsonl")
    lines, _ = interrupted_after(process, lambda lines: len(lines) == 100)
    probes = list(map(json.loads, lines))
    assert [(probe["address"], probe["round"]) for probe in probes] == [
        (FAR4, number) for number in range(len(probes))
    ]
    assert sorted(times := [probe["time"] for probe in probes]) == times


def test_a_name_that_resolves_later_is_then_probed_and_holds_up_no_address(net):
    may_answer, answer = threading.Event(), servers.resolver({"slow.example": ["198.18.0.10"]})
    net.sandbox.serve_udp(53, lambda query: may_answer.wait(30) and answer(query), "127.0.0.1")
    process = forever(net, "slow.example", FAR4, "--interval=0.01", "--timeout=30")
    assert process.stdout.readline().startswith(f"answered  {FAR4} ")
    may_answer.set()
    lines, summary = interrupted_after(process, lambda lines: "slow" in "".join(lines[-1:]))
    assert {line.split("  ")[1] for line in lines} == {FAR4, "slow.example (198.18.0.10)"}
    assert summary[1] == "2 of 2 addresses answered"


def test_exclusions_and_a_summary_of_those_shown(net):
    net.far.count("excluded", "ip daddr 198.18.0.1")
    net.far.count("last", "ip daddr 198.18.0.2")
    flags = "--exclude=198.18.0.1 --summary --show=answered --format=jsonl --interval=0.01"
    process = forever(net, "198.18.0.0-198.18.0.2", SILENT, "--timeout=0.5", *flags.split())
    wait_until(lambda: net.far.counters()["last"] > 3)
    lines, _ = interrupted_after(process, lambda _: True)
    assert [json.loads(line)["address"] for line in lines] == ["198.18.0.0", "198.18.0.2"]
    assert net.far.counters()["excluded"] == 0


def test_an_interval_that_the_rate_cannot_keep_gets_a_note(net):
    process = forever(net, "198.18.0.0/28", "--interval=0.1", "--rate=100")
    _, errors = interrupted_after(process, bool)
    assert errors[0] == (
        "note: a round of 16 probes takes 0.16 s at a rate of 100 a second,"
        " so the interval of 0.1 s cannot be kept"
    )


def test_it_ends_at_once_if_all_is_excluded(capsys):
    assert main(["ping", "127.0.0.1", "--exclude=127.0.0.1", "--forever"]) == 2
    assert "excluded" in capsys.readouterr().err


def test_it_ends_at_once_if_no_name_resolves(net, capsys):
    net.sandbox.serve_udp(53, servers.resolver())
    with net.sandbox.entered():
        assert main(["ping", "nowhere.example", "--forever"]) == 3
    assert capsys.readouterr().out.startswith("error     nowhere.example")


@pytest.mark.parametrize("flags", [["-c", "0"], ["-c", "3", "--forever"]])
def test_a_count_and_forever(flags, capsys):
    assert main(["ping", "127.0.0.1", *flags]) == 2
    assert "--forever" in capsys.readouterr().err
