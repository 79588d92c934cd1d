"""Ports and port ranges."""

import pytest

from rawprobe import TargetError
from rawprobe._targets.ports import parse_ports


@pytest.mark.parametrize(
    ("given", "ports"),
    [
        (80, [80]),
        ("80", [80]),
        ("80, 443", [80, 443]),
        ("443 80\u00a0443,", [443, 80]),
        ("1,65535", [1, 65535]),
        ("80 - 82", [80, 81, 82]),
        ("80\u201382", [80, 81, 82]),
        ([22, "8000-8001", range(21, 23)], [22, 8000, 8001, 21]),
    ],
)
def test_accepted_in_order_without_repeats(given, ports):
    assert parse_ports(given) == ports


@pytest.mark.parametrize(
    "given", [70000, 0, -1, "70000", "-1", "80-", "90-80", "http", "\u0668", 80.0, True, None, b"P"]
)
def test_refused_by_name(given):
    with pytest.raises(TargetError) as refusal:
        parse_ports([443, given])
    assert str(given) in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "advice"),
    [([], "no ports"), ("", "not a port"), (range(1, 1 << 60), "65536"), ([10**5000], "huge")],
    ids=["none", "empty", "endless", "huge"],
)
def test_nothing_and_too_much(given, advice):
    with pytest.raises(TargetError, match=advice):
        parse_ports(given)
