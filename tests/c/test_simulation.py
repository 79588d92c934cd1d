"""The real engine on random plans, networks and mishaps. A failure says how to replay its seed."""

import json

from c.toolchain import run, simulation

RUNS = 12_000
KINDS = ["icmp", "connect", "udp", "syn"]
OUTCOMES = ["unsent", "answered", "closed", "rejected", "expired", "denied", "timeout", "error"]


def test_the_promises_hold():
    totals = json.loads(run(simulation(), "0", str(RUNS)))
    cells = [(kind, outcome) for kind in KINDS for outcome in OUTCOMES]
    never_seen = [cell for cell, seen in zip(cells, totals["outcomes"], strict=True) if not seen]
    assert never_seen == [("icmp", "closed")]
    cells = [(feed, outcome) for feed in ("calls", "monitor") for outcome in OUTCOMES]
    never_seen = [cell for cell, seen in zip(cells, totals["fed"], strict=True) if not seen]
    assert never_seen == [("monitor", "unsent")]
    at_link = zip(OUTCOMES, totals["at_link"], strict=True)
    assert [outcome for outcome, seen in at_link if not seen] == ["denied"]
    assert totals["overflows"] > 0
    assert totals["stops"] > 0


def test_a_seed_repeats_exactly():
    assert run(simulation(), "77", "50") == run(simulation(), "77", "50")
