"""`ping --forever`."""

import gc
import re
import signal
import time

import pytest
from lab import FAR4, RAWPROBE, servers

from rawprobe import _native
from rawprobe._cli.main import main
from rawprobe._probing import endless
from rawprobe._probing.run import Run
from rawprobe._targets.syntax import parse_targets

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


def test_rounds_begin_on_time_while_earlier_ones_wait(net, monkeypatch):
    """On a clock that moves only in waits, so that no run ever times out."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    clock, began = Clock(), []
    monkeypatch.setattr(endless, "time", clock)
    monkeypatch.setattr(endless, "wait_for_any", lambda _, s: setattr(clock, "now", clock.now + s))
    with net.sandbox.entered():
        pings = endless.EndlessPing(list(parse_targets(SILENT)), {"timeout": 600, "interval": 100})
        monkeypatch.setattr(endless, "Run", lambda *a, **k: began.append(clock.now) or Run(*a, **k))
        runs = list(pings.runs(lambda _: None, lambda: clock.now > 650))
    assert (began, len(runs)) == ([0, 100, 200, 300, 400, 500, 600], 7)


def test_it_holds_only_the_latest_runs(net):
    def open_runs():
        return sum(isinstance(each, Run) for each in gc.get_objects())

    deadline, before = time.monotonic() + 30, open_runs()
    with net.sandbox.entered():
        options = {"timeout": 0.005, "interval": 0.001}
        pings = endless.EndlessPing(list(parse_targets([FAR4, SILENT])), options)
        runs = pings.runs(lambda _: None, lambda: time.monotonic() > deadline)
        assert {len(next(runs)) for _ in range(200)} == {2}
        assert open_runs() - before < 20
        runs.close()


def test_a_long_timeout_makes_no_run_too_large(lab):
    with lab.host("alone").entered():
        targets = list(parse_targets("198.18.0.0/15"))
        pings = endless.EndlessPing(targets, {"timeout": 86400, "rate": None})
    assert 1 <= pings.rounds * 12 * 2**17 <= _native.MAX_PROBES


def test_it_ends_at_once_if_no_name_resolves(net, capsys):
    net.sandbox.serve_udp(53, servers.resolver())
    with net.sandbox.entered():
        assert main(["ping", "nowhere.example", "--forever"]) == 3
    assert capsys.readouterr().out.startswith("error     nowhere.example")


@pytest.mark.parametrize("flags", [["-c", "0"], ["-c", "3", "--forever"]])
def test_a_count_and_forever(flags, capsys):
    assert main(["ping", "127.0.0.1", *flags]) == 2
    assert "--forever" in capsys.readouterr().err
