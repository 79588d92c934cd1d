"""`Monitor`, blocking and for asyncio."""

import asyncio
import itertools
import json
import os
import statistics
import sys
import threading

import pytest
from engine.support import AMPLE, IPV4, PORT, evaluate, open_descriptors
from engine.tap import echo_reply
from lab import FAR4, FAR6, servers
from sandboxes.scene import wait_until

import rawprobe
from rawprobe import Monitor, aio

QUICK = {"interval": 0.01, "timeout": 0.3}
OTHER = "198.18.0.10"


def next_changes(monitor, count=1):
    events = itertools.islice(monitor.events(30), count)
    return sorted((event.target, event.previous, event.state) for event in events)


def test_a_target_goes_up_and_down_and_spoils_no_other(net):
    endpoint, before = f"[{FAR6}]:{PORT}", open_descriptors()
    server = net.far.serve_tcp(PORT, servers.hang_up)
    with Monitor([FAR4, OTHER, (FAR6, PORT)], **QUICK) as monitor:
        assert next_changes(monitor, 3) == [(t, "unknown", "up") for t in (OTHER, FAR4, endpoint)]
        net.router.chain("forward", f"ip daddr {FAR4} drop")
        event = next(monitor.events(30))
        assert (event.target, event.state, event.probe.outcome) == (FAR4, "down", "timeout")
        assert monitor[FAR4].since == pytest.approx(event.probe.time, abs=1e-5)
        net.router.nft("flush ruleset")
        assert next_changes(monitor) == [(FAR4, "down", "up")]
        # Losses of probes that were sent before the answer come after it, and change nothing.
        assert list(monitor.events(0.5)) == []
    assert [status.total.loss > 0 for status in monitor.statuses()] == [True, False, False]
    assert json.loads(json.dumps(event.to_dict()))["probe"]["address"] == FAR4
    assert json.loads(json.dumps(monitor[FAR6, PORT].to_dict()))["last"]["port"] == PORT
    # It runs in this process, and may still hold the last connection.
    server.close()
    assert open_descriptors() == before


def test_for_asyncio(net):
    async def main():
        threads, before, seen = threading.active_count(), open_descriptors(), []
        async with aio.Monitor([FAR4], **QUICK) as monitor:
            async for event in monitor.events(30):
                seen.append((event.target, event.state))
                if event.target == FAR4:
                    monitor.add(IPV4.dead)
                    monitor.remove(FAR4)
                    assert threading.active_count() == threads
                else:
                    await monitor.close()
        return seen, list(monitor), monitor[IPV4.dead].loss, open_descriptors() - before

    assert asyncio.run(main()) == ([(FAR4, "up"), (IPV4.dead, "down")], [IPV4.dead], 1, 0)


def test_cancelling_its_user_closes_it():
    async def watch(is_up):
        async with aio.Monitor([FAR4, f"{IPV4.dead}:80"], interval=0.01, timeout=600) as monitor:
            async for _ in monitor.events():
                is_up.set()

    async def main():
        before, is_up = open_descriptors(), asyncio.Event()
        task = asyncio.create_task(watch(is_up))
        await is_up.wait()
        task.cancel()
        await asyncio.wait([task])
        return open_descriptors() - before, len(asyncio.all_tasks())

    assert asyncio.run(main()) == (0, 1)


def test_targets_come_and_go(net):
    net.far.count("removed", f"ip daddr {FAR4}")
    with Monitor(**QUICK) as monitor:
        monitor.add([FAR4, "198.18.1.0/31"])
        wait_until(lambda: monitor[FAR4].received > 3)
        monitor.add(FAR4)
        assert monitor[FAR4].received > 3
        with pytest.raises(rawprobe.TargetError):
            monitor.add([OTHER, "198.18.0.256"])
        monitor.remove([FAR4, "198.18.1.0", OTHER])
        assert (list(monitor), FAR4 in monitor) == (["198.18.1.1"], False)
        with pytest.raises(KeyError):
            monitor[FAR4]
        arrived, sent = net.far.counters(), monitor["198.18.1.1"].total.sent
        # It takes over a number of those removed, and none of their figures or events.
        monitor.add(IPV4.dead)
        assert next_changes(monitor, 2) == [
            ("198.18.1.1", "unknown", "up"),
            (IPV4.dead, "unknown", "down"),
        ]
        assert (monitor[IPV4.dead].received, net.far.counters()) == (0, arrived)
        assert monitor["198.18.1.1"].total.sent > sent


def test_sends_are_spread_over_the_interval():
    """By the middle gap, since a stall of this process bunches a few."""
    with Monitor("198.18.1.0/26", interval=2, timeout=AMPLE) as monitor:
        times = sorted(event.probe.time for event in itertools.islice(monitor.events(30), 64))
    assert times[-1] - times[0] > 1.7
    assert statistics.median(b - a for a, b in itertools.pairwise(times)) > 0.01


def test_the_figures_roll(tap):
    """Of twelve requests, all but every third are answered. Later ones wait for ever."""
    numbers = itertools.count()

    def respond(request):
        if (number := next(numbers)) < 12 and number % 3:
            yield echo_reply(request)

    tap.respond = respond
    with Monitor(IPV4.dead, interval=0.01, timeout=3, window=10) as monitor:
        wait_until(lambda: monitor[IPV4.dead].received == 8)
        early = monitor[IPV4.dead]
        wait_until(lambda: monitor[IPV4.dead].received == 0)
    rtts, late = early.rtts, monitor[IPV4.dead]
    changes = [abs(b - a) for a, b in itertools.pairwise(rtts)]
    expected = [min(rtts), statistics.fmean(rtts), max(rtts), statistics.pstdev(rtts)]
    for figures in early, late.total:
        found = [figures.min_rtt, figures.avg_rtt, figures.max_rtt, figures.stddev, figures.jitter]
        assert found == pytest.approx([*expected, statistics.fmean(changes)], rel=1e-4)
    ninetieth = statistics.quantiles(rtts, n=10, method="inclusive")[-1]
    assert [early.percentile(n) for n in (0, 90, 100)] == pytest.approx(
        [min(rtts), ninetieth, max(rtts)]
    )
    assert (late.sent, late.loss, late.avg_rtt, late.percentile(95)) == (10, 1, None, None)
    assert late.total.loss == (late.total.sent - 8) / late.total.sent


def test_a_local_failure_is_never_loss(net):
    with Monitor([FAR4, OTHER], **QUICK) as monitor:
        next_changes(monitor, 2)
        net.sandbox.chain("output", f"ip daddr {FAR4} drop")
        event = next(monitor.events(30))
        assert (event.target, event.state, event.probe.outcome) == (FAR4, "unknown", "denied")
        status = monitor[FAR4]
        assert (status.total.loss, status.errors >= 3, monitor[OTHER].errors) == (0, True, 0)
        net.sandbox.nft("flush ruleset")
        assert next_changes(monitor) == [(FAR4, "unknown", "up")]


def test_a_closed_port_and_a_rejection_are_loss(net):
    net.router.chain("forward", f"ip daddr {OTHER} reject with icmp type admin-prohibited")
    with Monitor([FAR4, OTHER], PORT, **QUICK) as monitor:
        events = itertools.islice(monitor.events(30), 2)
        found = {event.target: (event.state, event.probe.outcome) for event in events}
    assert found == {f"{FAR4}:{PORT}": ("down", "closed"), f"{OTHER}:{PORT}": ("down", "rejected")}


def test_names_are_looked_up_again(net):
    records, is_broken = {"db.example": [FAR4]}, threading.Event()
    answer, failure = servers.resolver(records), servers.resolver(otherwise="SERVFAIL")
    dns = net.sandbox.serve_udp(
        53, lambda query: (failure if is_broken.is_set() else answer)(query), "127.0.0.1"
    )
    with Monitor(["db.example", "new.example"], resolve_every=0.05, **QUICK) as monitor:
        assert next_changes(monitor) == [("db.example", "unknown", "up")]
        assert "did not resolve" in wait_for_last(monitor, "new.example").reason
        records.update({"db.example": [OTHER], "new.example": [FAR6]})
        assert next_changes(monitor) == [("new.example", "unknown", "up")]
        wait_until(lambda: monitor["db.example"].last.responder == OTHER)

        is_broken.set()
        asked = len(dns.received)
        wait_until(lambda: len(dns.received) > asked + 40)
        assert (monitor["db.example"].address, monitor["db.example"].errors) == (OTHER, 0)

        del records["db.example"]
        is_broken.clear()
        assert next_changes(monitor) == [("db.example", "up", "unknown")]
        assert [status.total.loss for status in monitor.statuses()] == [0, 0]


def wait_for_last(monitor, target):
    wait_until(lambda: monitor[target].last)
    return monitor[target].last


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_leaves_it_to_the_parent():
    with Monitor(FAR4, interval=0.001, timeout=AMPLE) as monitor:
        if not (child := os.fork()):
            try:
                with pytest.raises(rawprobe.RawprobeError, match="fork"):
                    monitor.wait(1)
                monitor.close()
                with Monitor(FAR4, **QUICK) as own:
                    os._exit(7 if next(own.events(30)).state == "up" else 1)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        sent = monitor[FAR4].total.sent
        wait_until(lambda: monitor[FAR4].total.sent > sent + 20)
    assert monitor[FAR4].total.loss == 0


def test_with_no_thread_it_probes_while_it_is_waited_on(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Monitor(FAR4, **QUICK) as monitor:
        assert next_changes(monitor) == [(FAR4, "unknown", "up")]
        assert "no thread" in monitor.notes[0]


def test_connects_wait_for_descriptors_with_a_note_and_lose_nothing(net):
    before = f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
with rawprobe.Monitor(["203.0.113.0/27", "{FAR4}"], {PORT}, interval=0.01, timeout=0.2) as monitor:
    while min(status.sent for status in monitor.statuses()) < 2 or not monitor.notes:
        monitor.wait(0.05)
assert not any(status.errors for status in monitor.statuses())
assert "its schedule has slipped" in monitor.notes[0]
"""
    net.far.serve_tcp(PORT, servers.hang_up)
    status = evaluate(net.sandbox, f"monitor['{FAR4}']", before=before)
    assert (status["state"], status["loss"]) == ("up", 0)


def test_an_interval_that_the_rate_cannot_keep_gets_a_note():
    with Monitor("198.18.1.0/30", interval=0.1, rate=40) as monitor:
        assert monitor.notes == ()
        monitor.add(FAR4)
        assert "takes 0.125 s at a rate of 40 a second" in monitor.notes[0]
    results = rawprobe.sweep("198.18.1.0/29", count=2, interval=0.1, rate=40)
    assert "the interval of 0.1 s cannot be kept" in results.notes[0]


@pytest.mark.parametrize("icmp_socket", ["raw"])
def test_with_no_icmp_socket_it_says_so_at_once(net, icmp_socket):
    script = f"import rawprobe; rawprobe.Monitor('{FAR4}').start()"
    done = net.sandbox.run([sys.executable, "-c", script], capabilities=False)
    assert "PrivilegeError: no ICMP socket" in done.stderr


@pytest.mark.parametrize(
    ("targets", "options", "words"),
    [
        (FAR4, {"interval": 0}, "interval must be above 0"),
        (FAR4, {"window": 0}, "window must be a whole number"),
        (FAR4, {"count": 3}, "Monitor has no option 'count'"),
        (FAR4, {"port": 0}, "port must be a whole number"),
        (FAR4, {"family": 6}, "is not IPv6"),
        ("2001:db8::/64", {}, "over its limit of 1,048,576 targets"),
        ("198.18.0.256", {}, "not a valid IPv4 address"),
    ],
)
def test_bad_input(targets, options, words):
    before = open_descriptors()
    with pytest.raises(rawprobe.RawprobeError, match=words), Monitor(targets, **options):
        pass
    assert open_descriptors() == before


def test_before_the_start_and_after_the_end():
    monitor = Monitor(FAR4)
    with pytest.raises(rawprobe.RawprobeError, match="has not started"):
        next(monitor.events())
    with monitor:
        threading.Timer(0.05, monitor.close).start()
        assert len(list(monitor.events())) <= 1
    for call, words in (monitor.start, "only once"), (lambda: monitor.add(OTHER), "closed"):
        with pytest.raises(rawprobe.RawprobeError, match=words):
            call()
    assert repr(monitor) == "<Monitor of 1 target, closed>"
