"""Deadlines and round trips when this process, or the link, is busy with something else."""

import signal
import sys
import time

import pytest
from engine.support import AMPLE, IPV4, PORT, outcomes, probe
from engine.tap import echo_reply
from lab import FAR4, servers

import rawprobe


def test_a_blocked_caller_does_not_stretch_the_rtt(icmp_socket, family, tap):
    def answer_then_block(batch):
        if batch[0].address == family.far:
            tap.send(echo_reply(tap.packets(2)[0]))
            answered_after.append(time.monotonic() - began)
            time.sleep(0.2)

    answered_after, began = [], time.monotonic()
    result = probe("icmp", [family.dead, family.far], on_results=answer_then_block)[0]
    assert result.outcome == "answered"
    assert 0 < result.rtt < answered_after[0] + 0.1


@pytest.mark.parametrize("protocol", ["udp", "tcp"])
def test_a_reply_that_waited_for_a_blocked_caller_is_no_timeout(net, protocol):
    # The first target's reply is held back until the second's result has blocked the caller.
    def release_then_block(batch):
        if batch[0].address == FAR4:
            net.router.nft("flush ruleset")
            released.append(True)
            time.sleep(timeout + 0.2)

    def answer_once_released(datagram):
        while not released and time.monotonic() < give_up:
            time.sleep(0.01)
        return datagram

    released, give_up = [], time.monotonic() + AMPLE
    timeout = 1.5 if protocol == "tcp" else 0.5  # the kernel repeats a SYN after a second
    net.far.serve_udp(PORT, answer_once_released, "198.18.0.1")
    net.far.serve_tcp(PORT, servers.stay_silent, "198.18.0.1")
    net.router.chain("forward", "ip daddr 198.18.0.1 meta l4proto tcp drop")
    targets = ["198.18.0.1", FAR4]
    results = probe(protocol, targets, timeout=timeout, on_results=release_then_block)
    assert outcomes(results) == ["answered", "closed"]


def test_the_last_probe_on_a_slow_link_gets_its_whole_timeout(tap):
    def answer_the_last_slowly(request):
        if request.dst == "203.0.113.7":
            time.sleep(0.3)
        return [echo_reply(request)]

    tap.respond = answer_the_last_slowly
    results = rawprobe.sweep("203.0.113.0/29", rate=10, timeout=0.8)
    assert results.counts() == {"answered": 8}
    assert results[-1].rtt >= 0.3


NOISE = """
import sys, rawprobe
def announce(batch): print(flush=True)
rawprobe.sweep(sys.argv[1:], count=200_000, interval=0, rate=4000, on_results=announce)
"""


def test_a_dead_target_ends_at_its_deadline_amid_other_traffic(net, icmp_socket, family):
    net.router.ip(f"route add prohibit {family.other_dead}")
    noise = net.sandbox.popen([sys.executable, "-c", NOISE, family.far, family.other_dead])
    assert noise.stdout.readline()
    results = rawprobe.sweep(family.dead, timeout=0.3)
    assert noise.poll() is None
    assert (outcomes(results), results.stats.sent) == (["timeout"], 1)


WAITER = f"""
import rawprobe
def show(batch): print(*(probe.outcome for probe in batch), flush=True)
rawprobe.sweep([{FAR4!r}, {IPV4.dead!r}], timeout=600, on_results=show)
"""


def test_ctrl_c_ends_a_wait_and_reports_what_is_left(net):
    waiter = net.sandbox.popen([sys.executable, "-c", WAITER])
    assert waiter.stdout.readline() == "answered\n"
    waiter.send_signal(signal.SIGINT)
    output, errors = waiter.communicate(timeout=AMPLE)
    assert (output, errors.splitlines()[-1]) == ("unsent\n", "KeyboardInterrupt")


def test_a_signal_that_is_handled_does_not_end_the_run():
    ticks = []
    previous = signal.signal(signal.SIGALRM, lambda *_: ticks.append(True))
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        results = rawprobe.sweep([IPV4.dead, FAR4], timeout=0.3)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert outcomes(results) == ["timeout", "answered"]
    assert ticks
    assert results.stats.seconds >= 0.3
