"""Concurrent calls share an engine, and each still gets just what it would get alone."""

import asyncio
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from engine.support import AMPLE, BRIEF, IPV4, PORT, evaluate, open_descriptors, outcomes
from engine.tap import echo_reply
from lab import FAR4, ROUTER4
from sandboxes.scene import wait_until

import rawprobe
from rawprobe import aio

FOREVER = 600
HOSTS = [f"198.18.{number >> 8}.{number & 255}" for number in range(2000)]


def gathered(*calls):
    async def main():
        return await asyncio.gather(*calls)

    return asyncio.run(main())


def run_script(net, script, descriptors):
    before = f"""
import asyncio, collections, concurrent.futures, resource, types
from rawprobe import aio
resource.setrlimit(resource.RLIMIT_NOFILE, ({descriptors}, {descriptors}))
hosts = [f"198.18.{{n >> 8}}.{{n & 255}}" for n in range(5000)]
async def gather(calls):
    return await asyncio.gather(*calls)
{script}
counted = collections.Counter(probe.outcome for results in found for probe in results)
"""
    return evaluate(net.sandbox, "types.SimpleNamespace(to_dict=lambda: counted)", before=before)


def test_pings_in_one_gather_share_a_socket_and_its_batches(icmp_socket):
    async def main():
        before = open_descriptors()
        calls = asyncio.gather(*(aio.ping(host, count=1, timeout=AMPLE) for host in HOSTS))
        await asyncio.sleep(0)
        return open_descriptors() - before, await calls, open_descriptors() - before

    during, hosts, after = asyncio.run(main())
    assert (during, after) == (3, 0)  # the poller, the socket, and the link to the namespace
    assert [host.probes[0].responder for host in hosts] == HOSTS
    assert {(host.probes.stats.sent, host.probes.stats.socket_type) for host in hosts} == {
        (1, icmp_socket)
    }
    assert max(host.probes.stats.system_calls for host in hosts) < len(HOSTS) / 4


@pytest.mark.parametrize(
    ("call", "count", "outcome"),
    [
        ("aio.sweep([host], timeout=30)", 5000, "answered"),
        ("aio.tcp(host, 9, timeout=30)", 2000, "closed"),
        ("aio.tcp(host, 9, syn=True, timeout=30)", 300, "closed"),
        ("aio.udp(host, 9, timeout=30)", 2000, "closed"),
        ("aio.udp([host], 9, timeout=30)", 300, "closed"),
        ("aio.sweep(host, timeout=30, ttl=10 + hosts.index(host) % 100)", 300, "answered"),
    ],
    ids=["ping", "tcp", "syn", "udp", "udp alone", "a hundred hubs"],
)
def test_calls_wait_their_turn_for_descriptors(net, call, count, outcome):
    script = f"found = asyncio.run(gather({call} for host in hosts[:{count}]))"
    assert run_script(net, script, descriptors=64) == {outcome: count}


def test_threads_wait_their_turn_for_descriptors(net):
    script = f"""
def call(number):
    return (rawprobe.tcp, rawprobe.udp)[number % 2]("203.0.113.9", 9, timeout={BRIEF})
found = list(concurrent.futures.ThreadPoolExecutor(120).map(call, range(120)))
"""
    assert run_script(net, script, descriptors=64) == {"timeout": 120}


def test_a_callback_can_make_a_call_while_descriptors_are_short(net):
    script = """
found = []
async def again(batch):
    found.append(await aio.udp(batch[0].address, 9, timeout=30))
asyncio.run(gather(aio.udp(host, 9, timeout=30, on_results=again) for host in hosts[:100]))
"""
    assert run_script(net, script, descriptors=256) == {"closed": 100}


def test_a_blocking_call_does_not_wait_for_the_loop_that_it_blocks(net):
    script = """
async def main():
    calls = asyncio.gather(*(aio.udp([host], 9, timeout=30) for host in hosts[:200]))
    await asyncio.sleep(0)
    return [rawprobe.udp(hosts[0], 9, timeout=30), *await calls]
found = asyncio.run(main())
"""
    assert run_script(net, script, descriptors=256) == {"closed": 201}


def test_each_call_keeps_its_own_options(net, tap):
    slow, quick, retried, short, marked = gathered(
        aio.ping(FAR4, count=3, interval=0, rate=5, timeout=AMPLE),
        aio.sweep("198.18.1.0/26", rate=None, timeout=AMPLE),
        aio.ping(IPV4.dead, count=1, retries=2, timeout=BRIEF),
        aio.ping("198.18.0.1", count=1, ttl=1, timeout=AMPLE),
        aio.ping("198.18.0.2", count=1, tos=0x20, size=100, timeout=AMPLE),
    )
    times = [probe.time for probe in slow.probes]
    assert times[2] - times[0] > 0.35
    assert max(probe.time for probe in quick) < times[2]
    assert (outcomes(retried.probes), retried.probes.stats.sent) == (["timeout"], 3)
    assert (outcomes(short.probes), short.probes[0].responder) == (["expired"], ROUTER4)
    assert marked.is_alive
    unusual = [p.dst for p in tap.packets(72) if (p.tos, p.len) != (0, 84) or p.ttl != 64]
    assert sorted(unusual) == ["198.18.0.1", "198.18.0.2"]


def test_a_calls_rate_holds_its_retries_and_no_other_calls_probes(tap):
    slow, quick = gathered(
        aio.sweep("203.0.113.0/30", rate=10, retries=1, timeout=0.001),
        aio.sweep("198.18.1.0/26", rate=None, timeout=AMPLE),
    )
    times = [packet.time for packet in tap.packets(72) if packet.dst.startswith("203.")]
    assert (outcomes(slow), len(times)) == (["timeout"] * 4, 8)
    assert times[-1] - times[0] > 0.6
    assert max(probe.time for probe in quick) < times[-1]


def test_no_call_takes_a_reply_to_another(tap):
    """The same host is asked twenty times, and answers every other request twice."""
    copies = itertools.cycle([0, 2])
    tap.respond = lambda request: [echo_reply(request)] * next(copies)
    hosts = gathered(*(aio.ping(IPV4.dead, count=1, timeout=2) for _ in range(20)))
    assert [host.received for host in hosts] == [0, 1] * 10
    assert {(h.probes.stats.duplicates, h.probes.stats.late) for h in hosts[::2]} == {(0, 0)}


def test_a_late_reply_to_a_call_that_has_ended_answers_no_later_one(tap):
    async def main():
        holder = asyncio.create_task(aio.ping(IPV4.other_dead, count=1, timeout=FOREVER))
        await aio.ping(IPV4.dead, count=1, timeout=0.01)
        first = next(packet for packet in tap.packets(2) if packet.dst == IPV4.dead)
        tap.respond = lambda _: [echo_reply(first)]
        second = await aio.ping(IPV4.dead, count=1, timeout=1)
        holder.cancel()
        return second

    second = asyncio.run(main()).probes
    assert outcomes(second) == ["timeout"]
    assert second.stats.ignored > 0


def test_cancelling_one_call_leaves_the_others(net, tap):
    batches = []

    async def main():
        before = open_descriptors()
        options = {"count": 2, "interval": FOREVER, "timeout": FOREVER}
        calls = [
            aio.ping(IPV4.dead, count=1, timeout=FOREVER),
            aio.ping(IPV4.other_dead, **options),
            aio.ping(IPV4.other_dead, **options, on_results=batches.append),
        ]
        kept, *cancelled = map(asyncio.create_task, calls)
        requests = await asyncio.to_thread(tap.packets, 3)
        for task in cancelled:
            task.cancel()
        await asyncio.wait(cancelled)
        assert all(task.cancelled() for task in cancelled)
        for request in requests:
            tap.send(echo_reply(request))
        return await kept, open_descriptors() - before

    host, left_open = asyncio.run(main())
    assert (host.received, left_open) == (1, 0)
    assert [outcomes(batch) for batch in batches] == [["unsent", "unsent"]]


def test_a_callback_that_raises_ends_only_its_own_call():
    def fail(_):
        raise ZeroDivisionError

    async def main():
        return await asyncio.gather(
            aio.ping(FAR4, count=200, on_results=fail),
            aio.ping(FAR4, count=3, interval=0.1, timeout=AMPLE),
            return_exceptions=True,
        )

    failure, host = asyncio.run(main())
    assert (type(failure), host.received) == (ZeroDivisionError, 3)


def test_threads_share_one_engine(net, tap):
    """Each in turn is answered and leaves, so every one that drives must hand that on."""
    addresses = [f"203.0.113.{number}" for number in range(1, 13)]

    def call(address):
        return rawprobe.ping(address, count=1, timeout=60)

    def icmp_sockets():
        with open("/proc/thread-self/net/icmp") as table:
            return len(table.readlines()) - 1

    with ThreadPoolExecutor(len(addresses)) as pool:
        futures = {address: pool.submit(call, address) for address in addresses}
        requests = tap.packets(len(addresses))
        assert icmp_sockets() == 1
        for request in requests:
            tap.send(echo_reply(request))
            assert futures[request.dst].result(30).probes[0].responder == request.dst
    assert icmp_sockets() == 0


def test_many_threads_each_get_their_own_results(net):
    def call(host):
        probe = rawprobe.ping(host, count=1, timeout=AMPLE).probes[0]
        return probe.responder, rawprobe.tcp(host, PORT, timeout=AMPLE)[0].responder

    before = open_descriptors()
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(call, HOSTS[:600])) == [(host, host) for host in HOSTS[:600]]
    assert open_descriptors() == before


def test_threads_in_different_namespaces_share_nothing(net, lab, tap):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rawprobe.ping, IPV4.dead, count=1, timeout=60)
        (request,) = tap.packets(1)
        with lab.host("alone").entered():
            assert outcomes(rawprobe.ping(FAR4, count=1).probes) == ["denied"]
        tap.send(echo_reply(request))
        assert waiting.result()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_takes_none_of_its_parents_replies(net, tap):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rawprobe.ping, IPV4.dead, count=1, timeout=60)
        (request,) = tap.packets(1)
        if not (child := os.fork()):
            try:
                os._exit(rawprobe.ping(FAR4, count=20, interval=0.01, timeout=AMPLE).received)
            finally:
                os._exit(1)
        childs = tap.packets(2)[1]
        tap.send(echo_reply(request))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 20
        assert waiting.result().received == 1
    assert childs.payload.id != request.payload.id


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_call_does_not_go_on_in_a_forked_child():
    parent, children = os.getpid(), []

    def fork_once(_):
        if not children:
            children.append(os.fork())

    try:
        host = rawprobe.ping(FAR4, count=5, interval=0.1, timeout=AMPLE, on_results=fork_once)
    except rawprobe.RawprobeError as error:
        if os.getpid() != parent:
            os._exit(7 if "fork" in str(error) else 1)
        raise
    finally:
        if os.getpid() != parent:
            os._exit(1)
    assert (host.received, os.waitstatus_to_exitcode(os.waitpid(children[0], 0)[1])) == (5, 7)


def test_a_loop_that_is_blocked_holds_up_no_thread(tap):
    async def main():
        waiting = asyncio.create_task(aio.ping(IPV4.dead, count=1, timeout=60))
        (request,) = await asyncio.to_thread(tap.packets, 1)
        found = []
        threading.Thread(target=lambda: found.append(rawprobe.ping(FAR4, count=1))).start()
        wait_until(lambda: found)
        tap.send(echo_reply(request))
        return found[0].received, (await waiting).received

    assert asyncio.run(main()) == (1, 1)
