"""On the macOS platform layer too, a local failure never looks like silence."""

import errno

import pytest
from lab import FAR4
from platforms.scenes import (
    AMPLE,
    BRIEF,
    CLOSED,
    OPEN,
    REFUSED,
    REFUSED_THERE,
    endings,
    spec,
    verdict,
)

_FAIL_EACH_CALL = """
def attempt():
    variable("calls").value = 0
    try:
        return [str(probe.outcome) for probe in {call}]
    except (rawprobe.RawprobeError, MemoryError):
        return []

right, calls = attempt(), variable("calls").value
before, seen = held(), set()
for doomed in range(1, calls + 1):
    variable("doomed_call").value = doomed
    seen |= set(zip(right, attempt()))
variable("doomed_call").value = 0
"""


@pytest.mark.parametrize("error", [errno.ENOMEM, errno.EINTR], ids=errno.errorcode.get)
@pytest.mark.parametrize(
    ("call", "right"),
    [
        (f"sweep('{FAR4}'", ["answered"]),
        (f"udp('{FAR4}', [{CLOSED}, {REFUSED}]", ["closed", "rejected"]),
        (f"tcp('{FAR4}', [{OPEN}, {CLOSED}]", ["answered", "closed"]),
        (f"tcp('{FAR4}', [{OPEN}, {REFUSED}], syn=True", ["answered", "rejected"]),
    ],
    ids=["ping", "udp", "tcp", "syn"],
)
def test_each_call_and_allocation_fails_in_turn(darwin, world, call, right, error):
    """Every reply here is a kernel's, and so is in before the send returns."""
    script = _FAIL_EACH_CALL.format(call=f"rawprobe.{call}, timeout=0.03, rate=None)")
    found, calls, seen, leaks = darwin.evaluate(
        world.sandbox, "right, calls, sorted(seen), before != held()", script,
        is_root=1, doomed_errno=error,
    )  # fmt: skip
    assert (found, leaks) == (right, False)
    assert calls > 20
    assert {got for wanted, got in seen if got != wanted} == {"error"}


@pytest.mark.parametrize("hides_limit", [0, 1])
def test_replies_lost_to_a_full_buffer_are_not_silence(darwin, world, hides_limit):
    """Another program's replies fill the listener's buffer while the engine is kept away.

    They use up its memory, when their bytes and our allowance for each are under its size.
    """
    before = f"""
import socket
from rawprobe.packet import ICMP

def flood(_):
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as other:
        for _ in range(200):
            other.sendto(bytes(ICMP(type=0)), ("127.0.0.1", 0))

results = rawprobe.sweep(["{FAR4}", "203.0.113.9"], timeout={BRIEF}, on_results=flood)
"""
    results = darwin.evaluate(
        world.sandbox, "results", before, most_memory=1 << 18, hides_limit=hides_limit
    )
    # The silent probe could have lost its reply, so it was sent again.
    assert results["stats"]["sent"] == 3
    assert results["stats"]["kernel_drops"] > 0


def test_a_small_buffer_loses_no_reply(darwin, world):
    call = f"rawprobe.sweep('198.18.4.0/24', rate=None, timeout={AMPLE})"
    results = darwin.evaluate(world.sandbox, call, most_memory=18432)
    assert {each[0] for each in endings(results)} == {"answered"}


def test_with_no_icmp_socket_evidence_is_weaker_and_never_a_pass(darwin, world):
    def check(port, protocol):
        return verdict(darwin, world.sandbox, spec(FAR4, port, protocol), 0.3, refuses_icmp=1)

    assert check(CLOSED, "udp") == ("inconclusive", "untested")
    assert check(REFUSED_THERE, "tcp") == ("inconclusive", "reset")
    assert check(OPEN, "tcp")[0] == "fail"


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_errors_are_sorted_though_bind_is_refused(darwin, world, protocol):
    call = f"rawprobe.{protocol}('{FAR4}', {REFUSED}, timeout={AMPLE})"
    assert endings(darwin.evaluate(world.sandbox, call, refuses_bind=1))[0][0] == "rejected"


def test_ipv6_pings_cannot_forbid_fragments_without_root(darwin, world):
    call = "rawprobe.sweep('2001:db8:f::9', dont_fragment=True)"
    (probe,) = darwin.evaluate(world.sandbox, call)["probes"]
    assert (probe["outcome"], probe["errno"]) == ("error", errno.EPERM)
