"""`rawprobe.aio`."""

import asyncio
import inspect
import socket
import threading
import time

import pytest
from engine.support import AMPLE, BRIEF, IPV4, PORT, open_descriptors, outcomes
from engine.tap import echo_reply
from lab import FAR4, servers

import rawprobe
from rawprobe import aio

FUNCTIONS = ["ping", "sweep", "tcp", "udp", "trace", "check", "assert_isolated"]
ENDLESS = {
    "ping": lambda: aio.ping(IPV4.dead, timeout=600),
    "workers": lambda: aio.sweep("203.0.113.0/28", timeout=600, workers=2),
    "tcp": lambda: aio.tcp(IPV4.dead, "1-50", timeout=600),
    "syn": lambda: aio.tcp(IPV4.dead, "1-50", syn=True, timeout=600),
    "udp": lambda: aio.udp(IPV4.dead, PORT, timeout=600),
    "trace": lambda: aio.trace(IPV4.dead, "udp", timeout=600),
    "pause": lambda: aio.trace(FAR4, interval=600),
    "check": lambda: aio.check(deny=IPV4.dead, timeout=600),
    "watch": lambda: aio.check(deny=IPV4.dead, timeout=0.01, watch=600),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_signatures_are_those_of_the_blocking_calls(name):
    assert inspect.iscoroutinefunction(getattr(aio, name))
    assert inspect.signature(getattr(aio, name)) == inspect.signature(getattr(rawprobe, name))


def test_every_call_at_once(net, family):
    net.far.serve_tcp(PORT, servers.hang_up)
    net.sandbox.serve_udp(53, servers.resolver({"far.example": [family.far]}), "127.0.0.1")

    async def main():
        return await asyncio.gather(
            aio.ping("far.example", interval=0.01, timeout=AMPLE),
            aio.sweep([family.far, family.dead], timeout=BRIEF, workers=2),
            aio.tcp(family.far, [PORT, PORT + 1], timeout=AMPLE),
            aio.tcp(family.far, [PORT, PORT + 1], syn=True, timeout=AMPLE),
            aio.udp(family.far, PORT, timeout=AMPLE),
            aio.trace(family.far, "tcp", PORT, interval=0.01, timeout=AMPLE),
            aio.check(deny=family.far, timeout=BRIEF),
            aio.assert_isolated(deny=family.dead, timeout=BRIEF),
        )

    host, swept, connects, syns, datagrams, path, leaky, sealed = asyncio.run(main())
    assert (host.received, outcomes(swept)) == (4, ["answered", "timeout"])
    assert outcomes(connects) == outcomes(syns) == ["answered", "closed"]
    assert outcomes(datagrams) == ["closed"]
    assert [hop.address for hop in path.hops] == [family.router, family.far]
    assert (leaky.verdict, sealed.verdict) == ("fail", "pass")


def test_errors_are_the_blocking_calls():
    with pytest.raises(rawprobe.TargetError):
        asyncio.run(aio.sweep("010.0.0.1"))
    with pytest.raises(rawprobe.IsolationError):
        asyncio.run(aio.assert_isolated(deny=FAR4, timeout=BRIEF))


@pytest.mark.parametrize("name", ENDLESS)
def test_cancelling_closes_everything(name):
    async def main():
        before = open_descriptors(), threading.enumerate()
        task = asyncio.create_task(ENDLESS[name]())
        await asyncio.sleep(0.1)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.wait_for(task, AMPLE)
        assert open_descriptors() == before[0]
        for thread in set(threading.enumerate()) - set(before[1]):
            thread.join(AMPLE)
            assert not thread.is_alive()
        # A reader left on a descriptor's old number would break the next call.
        assert await aio.ping(FAR4, count=2, interval=0.01, timeout=AMPLE)

    asyncio.run(main())


def test_a_resolver_that_never_answers_holds_up_neither_the_loop_nor_a_cancel(lab, net):
    lab.resolver("127.0.0.1", options="timeout:1 attempts:1")

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(aio.ping("slow.example", timeout=600), 0.1)

    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 53))
        asyncio.run(main())
    for thread in threading.enumerate():
        if thread.name == "rawprobe-lookup":
            thread.join(AMPLE)


def test_a_sweep_at_full_rate_gives_the_loop_a_turn_after_every_batch():
    async def main():
        task, turns = asyncio.create_task(aio.sweep("198.18.0.0/17", rate=None, timeout=AMPLE)), 0
        while not task.done():
            turns += 1
            await asyncio.sleep(0)
        return task.result(), turns

    results, turns = asyncio.run(main())
    assert results.counts() == {"answered": 32768}
    assert turns >= 32768 / 64


def test_waiting_does_not_spin():
    results = asyncio.run(aio.sweep(IPV4.dead, timeout=0.3))
    assert (outcomes(results), results.stats.system_calls < 40) == (["timeout"], True)


def test_a_blocked_loop_does_not_lengthen_the_rtt(tap):
    async def main():
        began = time.monotonic()
        task = asyncio.create_task(aio.ping(IPV4.dead, count=1, timeout=AMPLE))
        (request,) = await asyncio.to_thread(tap.packets, 1)
        tap.send(echo_reply(request))
        answered_after = time.monotonic() - began
        time.sleep(0.2)
        assert 0 < (await task).max_rtt < answered_after + 0.1

    asyncio.run(main())


def test_on_results_may_be_a_coroutine_function_and_may_raise():
    seen = []

    async def keep(batch):
        await asyncio.sleep(0)
        seen.extend(outcomes(batch))

    async def main():
        await aio.sweep([FAR4, IPV4.dead], timeout=BRIEF, on_results=keep)
        before = open_descriptors()
        with pytest.raises(ZeroDivisionError):
            await aio.sweep([FAR4, IPV4.dead], timeout=600, on_results=lambda batch: 1 / 0)
        assert open_descriptors() == before

    asyncio.run(main())
    assert seen == ["answered", "timeout"]
