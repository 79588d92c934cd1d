"""A call for one plain address is compiled, and gives what the general way does."""

import asyncio
import contextlib
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import pytest
from engine.support import AMPLE, BRIEF, IPV4, PORT, open_descriptors, outcomes
from engine.tap import echo_reply
from lab import FAR4, FAR6, servers
from scapy.layers.inet import IP, UDP

import rawprobe
from rawprobe import aio
from rawprobe._probing import calls


@pytest.fixture(params=["blocking", "asyncio"])
def call(request):
    def blocking(name, *arguments, **options):
        return getattr(rawprobe, name)(*arguments, **options)

    def awaited(name, *arguments, **options):
        return asyncio.run(getattr(aio, name)(*arguments, **options))

    return blocking if request.param == "blocking" else awaited


def lasting(probes):
    described = probes.to_dict()
    for probe in described["probes"]:
        del probe["rtt"], probe["time"]
    del described["stats"]["seconds"], described["stats"]["system_calls"]
    return described


def udp_reply(request, **changes):
    ports = {"sport": request.dport, "dport": request.sport} | changes
    return IP(src=request.dst, dst=request.src) / UDP(**ports) / b"answer"


@pytest.mark.parametrize("target", [FAR4, FAR6, FAR6.upper(), IPV4.dead, "127.0.0.1"])
def test_it_gives_what_the_general_way_does(net, call, target, monkeypatch):
    net.far.serve_tcp(PORT, servers.hang_up)
    net.far.serve_udp(PORT, servers.echo)
    timeout = BRIEF / 3 if target == IPV4.dead else AMPLE
    rounds = {"count": 2, "interval": 0.001, "rate": 500}
    for name, arguments, options in [
        ("ping", (), rounds),
        ("tcp", (PORT,), rounds),
        ("udp", (PORT,), {"retries": 1}),
        ("udp", (PORT + 1,), {}),
        ("udp", (PORT,), {"ttl": 1}),
    ]:
        general = call(name, target, *arguments, timeout=timeout, workers=1, **options)
        with monkeypatch.context() as patch:
            patch.delattr(calls, "_calling")
            short = call(name, target, *arguments, timeout=timeout, **options)
        general, short = (getattr(each, "probes", each) for each in (general, short))
        assert lasting(short) == lasting(general)
        assert pickle.loads(pickle.dumps(short)).to_dict() == short.to_dict()
        assert short[0].address == str(ip_address(target))
        assert short.stats.seconds > 0


@pytest.mark.parametrize(
    ("name", "arguments", "options", "named"),
    [
        *(("ping", (), {"count": bad}, "count") for bad in (True, 1.0, [1])),
        ("ping", (), {"counts": 1}, "counts"),
        *(("tcp", (bad,), {}, "port") for bad in (0, 65536, -1, 1 << 70, True, None)),
        ("tcp", (PORT,), {"size": 20}, "size"),
        ("udp", (PORT, "text"), {}, "payload"),
        ("udp", (PORT, bytes(65508)), {}, "payload"),
        ("udp", (PORT, b"data"), {"size": 4}, "payload"),
    ],
)
def test_bad_arguments_get_the_general_ways_error(name, arguments, options, named):
    assert rawprobe.ping(FAR4, count=1)
    before = open_descriptors()
    with pytest.raises(rawprobe.RawprobeError, match=named):
        getattr(rawprobe, name)(FAR4, *arguments, **options)
    assert open_descriptors() == before


def test_each_udp_call_has_its_own_payload(tap):
    async def main():
        given = [{"payload": b"first"}, {"payload": b""}, {"size": 3}, {}]
        ports = [aio.udp(FAR4, PORT, **each, timeout=AMPLE) for each in given]
        await asyncio.gather(*ports, *(aio.udp(FAR4, 123, timeout=AMPLE) for _ in range(2)))

    asyncio.run(main())
    *sent, ntp, other_ntp = (bytes(packet[UDP].payload) for packet in tap.packets(6))
    assert sent == [b"first", b"", bytes(3), b"rawprobe\n"]
    assert (len(ntp), ntp != other_ntp) == (48, True)


def test_no_udp_call_hears_what_comes_back_to_another(tap):
    """All go to one port of one host, which answers one, and another from the wrong port."""
    replies = {b"answer": [{}], b"stray": [{"sport": PORT + 1}], b"silent": []}
    tap.respond = lambda request: [udp_reply(request, **each) for each in replies[request.load]]

    async def main():
        return await asyncio.gather(*(aio.udp(IPV4.dead, PORT, data) for data in replies))

    assert [results[0].reason for results in asyncio.run(main())] == [
        "The target answered with data.",
        "A reply came back damaged, or from another address or port.",
        "Nothing came back.",
    ]


def test_a_late_reply_to_the_first_try_answers_a_retried_udp_call(call, tap):
    def respond(_):
        first, *later = tap.packets(1)
        return [udp_reply(first)] * len(later)

    tap.respond = respond
    results = call("udp", IPV4.dead, PORT, timeout=BRIEF, retries=20)
    assert (outcomes(results), results.stats.sent > 1) == (["answered"], True)


def test_one_await_after_another_keeps_the_engine_and_then_closes_it(tap):
    async def main():
        before = open_descriptors()
        for _ in range(3):
            assert await aio.ping(FAR4, count=1, timeout=AMPLE)
        await asyncio.sleep(0)
        return open_descriptors() - before

    assert asyncio.run(main()) == 0
    assert len({packet.payload.id for packet in tap.packets(3)}) == 1


def test_calls_whose_replies_have_come_end_in_one_turn(tap):
    async def main():
        calls = [asyncio.create_task(aio.ping(IPV4.dead, count=1, timeout=60)) for _ in range(20)]
        await asyncio.sleep(0)
        await asyncio.sleep(BRIEF)
        for request in tap.packets(20):
            tap.send(echo_reply(request))
        time.sleep(BRIEF)
        while not (ended := [each.result() for each in calls if each.done()]):
            await asyncio.sleep(0)
        return ended

    assert list(map(bool, asyncio.run(main()))) == [True] * 20


def test_a_task_probes_from_the_namespace_in_which_it_called(lab):
    async def main():
        waiting = asyncio.create_task(aio.ping(IPV4.dead, count=1, timeout=600))
        await asyncio.sleep(0)
        with lab.host("alone").entered():
            elsewhere = await aio.ping(FAR4, count=1, timeout=AMPLE)
        at_home = await aio.ping(FAR4, count=1, timeout=AMPLE)
        waiting.cancel()
        return outcomes(elsewhere.probes), outcomes(at_home.probes)

    assert asyncio.run(main()) == (["denied"], ["answered"])


def test_tasks_of_one_turn_each_probe_from_their_own_namespace(net, lab):
    hosts = [net.sandbox, net.sandbox, lab.host("alone")] * 3

    async def main():
        async def call(host):
            stack.enter_context(host.entered())
            return outcomes((await aio.ping(FAR4, count=1, timeout=AMPLE)).probes)

        with contextlib.ExitStack() as stack:
            return await asyncio.gather(*map(call, hosts))

    assert asyncio.run(main()) == [["answered"], ["answered"], ["denied"]] * 3


def test_a_loop_that_moves_to_another_thread_probes_from_there(lab):
    def elsewhere():
        with lab.host("alone").entered():
            return loop.run_until_complete(aio.ping(FAR4, count=1, timeout=AMPLE))

    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as pool:
        waiting = loop.create_task(aio.ping(IPV4.dead, count=1, timeout=600))
        assert loop.run_until_complete(aio.ping(FAR4, count=1, timeout=AMPLE))
        host = pool.submit(elsewhere).result()
        waiting.cancel()
        loop.run_until_complete(asyncio.wait([waiting]))
    assert outcomes(host.probes) == ["denied"]


def test_a_task_that_exits_strands_no_call_that_ended_with_its_own():
    async def leave():
        await aio.ping(FAR4, count=1, timeout=AMPLE)
        raise SystemExit

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        leaving = loop.create_task(leave())
        other = loop.create_task(aio.ping(FAR4, count=1, timeout=AMPLE))
        with pytest.raises(SystemExit):
            loop.run_until_complete(other)
        assert (type(leaving.exception()), other.done()) == (SystemExit, False)
        assert loop.run_until_complete(asyncio.wait_for(other, AMPLE))


def test_a_host_is_the_same_before_and_after_its_probes_are_read(call):
    early, late = (call("ping", FAR4, count=2, interval=0, timeout=AMPLE) for _ in range(2))
    assert early.probes is early.probes
    for host in (early, late):
        assert (bool(host), host.sent, host.loss) == (True, 2, 0)
        assert host.min_rtt == min(probe.rtt for probe in host.probes)
        assert pickle.loads(pickle.dumps(host)).to_dict() == host.to_dict()


def test_a_waiting_thread_is_not_woken_until_its_reply(tap):
    def switches(thread):
        with open(f"/proc/self/task/{thread.native_id}/status") as status:
            return next(line for line in status if line.startswith("voluntary"))

    def all_stay_asleep():
        threads = [each for each in threading.enumerate() if each.name.startswith("caller")]
        before = list(map(switches, threads))
        time.sleep(0.15)
        return list(map(switches, threads)) == before

    with ThreadPoolExecutor(4, "caller") as pool:
        waiting = [pool.submit(rawprobe.ping, IPV4.dead, count=1, timeout=60) for _ in range(4)]
        requests = tap.packets(4)
        time.sleep(0.1)
        stayed_asleep = all_stay_asleep()
        for request in requests:
            tap.send(echo_reply(request))
        assert all(each.result() for each in waiting)
    assert stayed_asleep


def test_a_thread_keeps_its_timeout_while_the_driver_sleeps_for_a_longer_one(tap):
    with ThreadPoolExecutor(2) as pool:
        driver = pool.submit(rawprobe.ping, IPV4.dead, count=1, timeout=60)
        (request,) = tap.packets(1)
        try:
            assert not pool.submit(rawprobe.ping, IPV4.dead, count=1, timeout=BRIEF).result(AMPLE)
        finally:
            tap.send(echo_reply(request))
        assert driver.result()


def test_a_signal_handler_can_make_a_call_and_end_the_one_that_it_interrupts():
    def handle(*_):
        raise ZeroDivisionError(rawprobe.ping(FAR4, count=1, timeout=AMPLE).received)

    before, usual = open_descriptors(), signal.signal(signal.SIGUSR1, handle)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1])
    try:
        timer.start()
        with pytest.raises(ZeroDivisionError, match="1"):
            rawprobe.ping(IPV4.dead, count=1, timeout=600)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, usual)
    assert open_descriptors() == before
