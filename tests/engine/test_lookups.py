"""Name lookups neither starve each other nor hold up addresses."""

import asyncio
import socket
import threading

import pytest
from engine.support import AMPLE, PORT, open_descriptors, outcomes
from lab import FAR4, servers
from sandboxes.scene import wait_until

import rawprobe
from rawprobe import aio

ANSWER = servers.resolver({"*": [FAR4]})


def lookup_threads():
    return [each for each in threading.enumerate() if each.name == "rawprobe-lookup"]


@pytest.fixture
def dns(net, lab):
    """Names with "dead" in them get no answer until `revive`. They are asked for over 20 s."""

    def answer(query):
        return ANSWER(query) if is_revived.is_set() or b"dead" not in query else None

    def revive():
        is_revived.set()
        wait_until(lambda: not lookup_threads())

    is_revived = threading.Event()
    lab.resolver(*["127.0.0.1"] * 3, options="timeout:2 attempts:5")
    server = net.sandbox.serve_udp(53, answer, "127.0.0.1")
    server._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    server.revive = revive
    yield server
    revive()


@pytest.mark.parametrize(
    "pattern", ["{}{}.example", "h{1}.{0}.example", "h.{}{}.example"], ids=["one", "two", "many"]
)
def test_names_that_hang_keep_no_other_from_its_answer(dns, pattern):
    """In one zone, in a dead zone and a good one, or each in a zone of its own."""
    names = [pattern.format(kind, number) for kind in ("dead", "good") for number in range(150)]
    results = rawprobe.sweep(names, timeout=2.5)
    assert outcomes(results) == ["error"] * 150 + ["answered"] * 150
    assert [probe.target for probe in results] == names
    blamed = {probe.target for probe in results if "did not answer in time" in probe.reason}
    dns.revive()
    assert blamed == set(names[:150]) <= servers.names_asked(dns)


def test_calls_whose_names_hang_hold_up_no_other_call(dns):
    async def main():
        hanging = [
            asyncio.create_task(aio.ping(f"h{number}.dead.example", timeout=60))
            for number in range(150)
        ]
        hosts = await asyncio.gather(
            *(aio.ping(f"h{number}.good.example", count=1, timeout=AMPLE) for number in range(150))
        )
        return [host.received for host in hosts], [task.cancel() for task in hanging]

    assert asyncio.run(main()) == ([1] * 150, [True] * 150)


@pytest.mark.parametrize("way", ["blocking", "asyncio", "workers"])
def test_an_address_is_probed_before_a_slow_name_is_known(net, way):
    """The resolver answers only once the address's result is in."""
    has_result, order = threading.Event(), []
    net.sandbox.serve_udp(53, lambda query: has_result.wait(30) and ANSWER(query), "127.0.0.1")

    def note(batch):
        order.extend(probe.target for probe in batch)
        has_result.set()

    targets = ["slow.example", "198.18.1.0/31", "also.example"]
    options = {"timeout": AMPLE, "on_results": note, "workers": 2 if way == "workers" else 1}
    if way == "asyncio":
        results = asyncio.run(aio.tcp(targets, PORT, **options))
    else:
        results = rawprobe.tcp(targets, PORT, **options)
    assert (order[0], len(order), results.stats.sent) == (targets[1], 4, 4)
    assert outcomes(results) == ["closed"] * 4
    assert [probe.address for probe in results] == [FAR4, "198.18.1.0", "198.18.1.1", FAR4]


def test_cancelling_leaves_a_name_that_is_still_unknown_unsent(dns):
    batches = []

    async def main():
        before, has_result = open_descriptors(), asyncio.Event()
        note = lambda batch: (batches.append(batch), has_result.set())  # noqa: E731
        task = asyncio.create_task(aio.sweep(["dead.example", FAR4], timeout=60, on_results=note))
        await has_result.wait()
        task.cancel()
        await asyncio.wait([task])
        dns.revive()
        return open_descriptors() - before

    assert asyncio.run(main()) == 0
    assert [outcomes(batch) for batch in batches] == [["answered"], ["unsent"]]
