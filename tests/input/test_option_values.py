"""Options that cannot be used are refused before anything is opened."""

import math

import pytest

import rawprobe

BAD = {
    "timeout": [-1, 0, math.nan, math.inf, "1", None, True],
    "interval": [-0.1, math.nan],
    "count": [0, 1.5, 1 << 40],
    "retries": [-1, 101],
    "rate": [0, -5, math.nan, math.inf, "fast"],
    "ttl": [0, 256],
    "tos": [-1, 256],
    "size": [-1, 65508],
    "dont_fragment": ["yes"],
    "family": [5, "six", [4]],
    "interface": ["nowhere0", "", 1],
    "source": ["1.2.3", "a.example", "192.0.2.0/24", "192.0.2.99"],
    "on_results": [[]],
}


@pytest.mark.parametrize(("name", "value"), [(name, v) for name in BAD for v in BAD[name]])
def test_a_bad_value_is_named(name, value):
    with pytest.raises(rawprobe.OptionError, match=name) as refusal:
        rawprobe.sweep("127.0.0.1", **{name: value})
    assert str(value) in str(refusal.value)


@pytest.mark.parametrize("name", ["timout", "size", "dont_fragment"])
def test_an_unknown_option_lists_the_known_ones(name):
    with pytest.raises(rawprobe.OptionError, match=f"tcp has no option '{name}'; it takes timeout"):
        rawprobe.tcp("127.0.0.1", 80, **{name: 1})


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"payload": "text"}, "must be bytes"),
        ({"payload": bytes(65508)}, "limit of 65,507"),
        ({"payload": b"x", "size": 1}, "not both"),
        ({"source": "127.0.0.1", "family": 6}, "not of the family"),
        ({"family": 6}, "is not IPv6"),
        ({"source": "::1"}, "is not IPv6"),
    ],
)
def test_options_that_do_not_fit(options, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        rawprobe.udp("127.0.0.1", 53, **options)
    assert isinstance(refusal.value, rawprobe.RawprobeError)


def test_a_connect_is_never_passed_off_as_a_syn_probe():
    assert rawprobe.tcp("127.0.0.1", 9, syn=False)[0].outcome == "closed"
    assert rawprobe.tcp("127.0.0.1", 9, syn=False).stats.socket_type == "tcp"
    assert rawprobe.tcp("127.0.0.1", 9, syn=True).stats.socket_type == "syn"
