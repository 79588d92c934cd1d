"""Each system call and each allocation of a run fails in turn, on the real kernel."""

import pytest
from faults.conftest import FAULTS
from lab import FAR4, FAR6, Network

BOTH = [FAR4, FAR6]
QUICK = "timeout=0.2"  # the far host's kernel answers inside the send call
LOCAL_FAILURES = {"RawprobeError", "OSError", "MemoryError"}
RUNS = {
    "ping socket": (f"sweep({BOTH}, {QUICK})", "answered"),
    "raw socket": (f"sweep({BOTH}, {QUICK})", "answered"),
    "connect": (f"tcp({BOTH}, 80, {QUICK})", "closed"),
    "syn": (f"tcp({BOTH}, 80, syn=True, {QUICK})", "closed"),
    "udp": (f"udp({BOTH}, 53, {QUICK})", "closed"),
    "one ping": (f"ping({FAR4!r}, count=2, interval=0.01, {QUICK}).probes", "answered"),
    "one connect": (f"tcp({FAR4!r}, 80, {QUICK})", "closed"),
    "one datagram": (f"udp({FAR6!r}, 53, {QUICK})", "closed"),
    "link": (f"sweep({BOTH}, link=True, {QUICK})", "answered"),
    "syn at the link": (f"tcp({FAR4!r}, 80, syn=True, link=True, {QUICK})", "closed"),
    "workers": (f"sweep({BOTH}, workers=2, {QUICK})", "answered"),
}


def expect_only(truth, trials):
    faulty, clean = trials
    assert clean["value"] == sorted(truth)
    for trial in faulty:
        if trial["raised"]:
            is_pythons_own = "can't allocate lock" in trial["output"]
            assert LOCAL_FAILURES & set(trial["raised"]) or is_pythons_own, trial["output"]
        else:
            assert set(trial["value"]) <= {*truth, "error"}, trial


@pytest.mark.parametrize("kind", RUNS)
def test_a_probe_gets_its_true_outcome_or_an_error(lab, in_turn, kind):
    call, truth = RUNS[kind]
    net = Network(lab, ping_sockets=kind != "raw socket")
    expect_only([truth], in_turn(net.sandbox, f"rawprobe.{call}"))


@pytest.mark.parametrize("protocol", ["icmp", "udp", "tcp"])
def test_no_hop_of_a_trace_falls_silent(net, in_turn, protocol):
    call = f"rawprobe.trace({FAR4!r}, {protocol!r}, count=1, ttl=3, {QUICK})"
    expect_only(
        ["expired", "answered" if protocol == "icmp" else "closed"], in_turn(net.sandbox, call)
    )


# asyncio itself loses a task's wake-up if it gets no memory for a small object.
@pytest.mark.parametrize("in_turn", [each for each in FAULTS if each != "objects"], indirect=True)
def test_calls_that_share_an_engine_on_an_event_loop(net, in_turn):
    expect_only(["answered", "closed"], in_turn(net.sandbox, f"gathered({BOTH})"))


def test_a_monitor_counts_no_fault_as_loss(net, in_turn):
    targets = [*BOTH, f"{FAR4}:80"]
    expect_only(["answered", "closed"], in_turn(net.sandbox, f"monitored({targets})"))
