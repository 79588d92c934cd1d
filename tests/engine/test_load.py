"""Full rate, scarce descriptors and buffers, and ending early."""

import contextlib
import errno
import socket
import threading
import time

import pytest
from engine.support import (
    AMPLE,
    DATAGRAM_SOCKETS,
    IPV4,
    PORT,
    PROTOCOLS,
    evaluate,
    open_descriptors,
    outcomes,
    probe,
)
from engine.tap import echo_reply, prohibited
from lab import FAR4, FAR_RANGE, seccomp

from rawprobe._net.addresses import Address
from rawprobe._probing import engines
from rawprobe._probing.calls import prepare
from rawprobe._probing.plan import Plan, pack_address
from rawprobe._results.spans import Span


def test_a_full_rate_sweep_loses_nothing_and_batches_its_calls(net, icmp_socket, tmp_path):
    summary = tmp_path / "calls"
    results = evaluate(
        net.sandbox,
        "results.stats",
        before=f"results = rawprobe.sweep({FAR_RANGE!r}, rate=None)\n"
        "assert results.counts() == {'answered': 131072}, results",
        wrapper=["strace", "--summary-only", "--summary-columns=calls", "-o", summary],
    )
    assert (results["sent"], results["kernel_drops"]) == (131072, 0)
    whole_process = int(summary.read_text().split()[-2])
    assert results["system_calls"] < whole_process < 131072 / 12


@pytest.mark.parametrize("outcome", ["answered", "rejected"])
def test_what_a_full_buffer_drops_is_probed_again(net, icmp_socket, tap, monkeypatch, outcome):
    monkeypatch.setattr(engines, "RECEIVE_BUFFER", 16384)

    def forge(request):
        return echo_reply(request) if outcome == "answered" else prohibited(request, IPV4.router)

    def burst_while_nobody_reads(batch):
        if batch[0].address != FAR4:
            return
        for request in tap.packets(129)[:128]:
            tap.send(forge(request))
        if outcome == "answered":
            net.router.ip("route add local 203.0.113.0/25 dev lo")
        else:
            net.router.chain("forward", "reject with icmpx admin-prohibited")

    targets = ["203.0.113.0/25", FAR4]
    results = probe("icmp", targets, timeout=0.5, on_results=burst_while_nobody_reads)
    assert results[:128].counts() == {outcome: 128}
    assert results.stats.sent > 129
    assert outcome == "rejected" or results.stats.kernel_drops == results.stats.sent - 129


@pytest.mark.parametrize(("protocol", "icmp_socket"), DATAGRAM_SOCKETS, indirect=["icmp_socket"])
def test_a_tiny_buffer_gets_smaller_batches(icmp_socket, monkeypatch, protocol):
    monkeypatch.setattr(engines, "RECEIVE_BUFFER", 8192)
    results = probe(protocol, "198.18.0.0/20", rate=None)
    assert results.counts() == {"answered" if protocol == "icmp" else "closed": 4096}
    assert results.stats.sent == 4096


@pytest.mark.parametrize(
    ("protocol", "icmp_socket"), [*DATAGRAM_SOCKETS, ("tcp", "ping")], indirect=["icmp_socket"]
)
def test_only_the_right_probe_of_a_batch_is_blamed(net, icmp_socket, protocol):
    # The router's rejection and the local route give the same errno.
    net.sandbox.ip(*(f"route add unreachable 198.18.0.{host}" for host in range(1, 256, 4)))
    net.router.chain("forward", "ip daddr & 0.0.0.3 == 0.0.0.0 reject with icmp host-unreachable")
    net.sandbox.chain("output", "ip daddr & 0.0.0.3 == 0.0.0.2 meta l4proto != tcp drop")
    reached = "answered" if protocol == "icmp" else "closed"
    expected = ["rejected", "denied", reached if protocol == "tcp" else "denied", reached]
    assert outcomes(probe(protocol, "198.18.0.0/24", rate=None)) == expected * 64


LIMIT = "import os, resource\nresource.setrlimit(resource.RLIMIT_NOFILE, ({0}, {0}))\n"


@pytest.mark.parametrize(
    "squeeze",
    [LIMIT.format(64), LIMIT.format(1200) + "held = [os.dup(0) for _ in range(1100)]"],
    ids=["64 descriptors", "1100 files open"],
)
def test_every_listener_is_found_with_few_descriptors(net, squeeze):
    with contextlib.ExitStack() as listeners:
        with net.far.entered():
            for port in range(2000, 2500):
                listeners.enter_context(socket.create_server((FAR4, port)))
        call = f"rawprobe.tcp({FAR4!r}, '2000-2599', rate=None, timeout={AMPLE})"
        results = evaluate(net.sandbox, call, before=squeeze)
    assert results["counts"] == {"answered": 500, "closed": 100}


def test_no_descriptor_to_spare_is_an_error(net):
    call = f"udp({FAR4!r}, '1-3')"
    results = evaluate(net.sandbox, call, before="from rawprobe import udp\n" + LIMIT.format(4))
    assert [(p["outcome"], p["errno"]) for p in results["probes"]] == [("error", errno.EMFILE)] * 3


def test_connects_wait_for_a_free_port(net):
    net.sandbox.sysctl("net.ipv4.ip_local_port_range", "40000 40003")
    results = probe("tcp", IPV4.dead, count=12, interval=0, timeout=0.05)
    assert (results.counts(), results.stats.sent) == ({"timeout": 12}, 12)


def test_only_addresses_on_a_link_count_as_neighbours(net):
    net.sandbox.ip("route add 198.19.0.0/16 dev eth0")
    # The bound itself is simulated: the real neighbour table is shared by the whole machine.
    plan = Plan(1)
    plan.add(Span(FAR_RANGE, "icmp", Address.from_text("198.18.0.0"), 131072))
    ends = map(Address.from_text, ["198.19.0.0", "198.19.255.255"])
    assert engines._on_link_ranges(plan) == b"".join(map(pack_address, ends))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("closer", ["callback", "thread"])
def test_closing_a_run_early_and_twice(protocol, closer):
    def close_twice(batch=None):
        run.close()
        run.close()

    before = open_descriptors()
    timer = threading.Timer(0.05, close_twice)
    options = {"timeout": 600, "on_results": close_twice if closer == "callback" else None}
    run = prepare(protocol, [FAR4, "203.0.113.0/28"], [0 if protocol == "icmp" else PORT], options)
    if closer == "thread":
        timer.start()
    results = run.wait()
    close_twice()
    assert results[1:].counts() == {"unsent": 16}
    assert open_descriptors() == before


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_callback_that_raises_leaves_nothing_open(protocol):
    before = open_descriptors()
    with pytest.raises(ZeroDivisionError):
        probe(protocol, [FAR4, IPV4.dead], on_results=lambda batch: 1 / 0)
    assert open_descriptors() == before


@pytest.mark.parametrize("refused", [[], ["poll"]], ids=["polled", "poll-refused"])
def test_a_flood_misses_no_error_no_other_socket_and_no_late_reply(net, refused):
    net.router.chain("forward", "ip daddr 198.18.2.0/24 reject with icmpx admin-prohibited")
    net.far.serve_udp(PORT, lambda data: time.sleep(0.1) or data, "198.18.3.255")
    net.router.ip("route add prohibit 2001:db8:f::100/120")
    net.far.serve_udp(PORT, bytes, "2001:db8:f::9")
    targets = ["198.18.0.0/23", "2001:db8:f::9", "2001:db8:f::100/120", "198.18.2.0/23"]
    call = f"rawprobe.udp({targets}, {PORT}, rate=None, timeout={AMPLE})"
    results = evaluate(net.sandbox, call, wrapper=seccomp.refusing(*refused))
    assert results["counts"] == {"answered": 2, "closed": 767, "rejected": 512}
