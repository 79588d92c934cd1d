"""Endpoints and exclusions, judged by what arrived at the far host."""

import asyncio
import ipaddress
import random

import numpy
import pandas
import pytest
from engine.support import AMPLE, IPV4, IPV6
from lab import servers

import rawprobe
from rawprobe import TargetError, aio
from rawprobe._probing.plan_builder import collect
from rawprobe._targets import exclusions

A, B, C = "198.18.0.7", IPV4.far, IPV6.far


def places(results):
    return [(probe.address, probe.port) for probe in results]


def addresses(results):
    return [probe.address for probe in results]


@pytest.fixture
def names(net):
    records = {"db.example": [B], "alias.example": [B], "both.example": [A, C]}
    return net.sandbox.serve_udp(53, servers.resolver(records))


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_each_endpoint_is_probed_on_its_own_port_only(net, names, protocol):
    net.far.count("sum", f"meta l4proto {protocol}")
    for number, (address, port) in enumerate([(A, 80), (B, 5432), (C, 443)]):
        family = "ip6" if ":" in address else "ip"
        net.far.count(f"n{number}", f"{family} daddr {address} {protocol} dport {port}")
    results = getattr(rawprobe, protocol)([(A, 80), "db.example:5432", f"[{C}]:443"], timeout=AMPLE)
    assert places(results) == [(A, 80), (B, 5432), (C, 443)]
    assert results.counts() == {"closed": 3}
    assert results[1].target == "db.example"
    assert net.far.counters() == {"sum": 3, "n0": 1, "n1": 1, "n2": 1}


def test_ways_to_write_endpoints():
    frame = pandas.DataFrame({"ip": [A, B], "port": [80, 81]})
    for given in (
        f"{A}:80, {B}:81",
        [[A, "80"], (ipaddress.ip_address(B), [81])],
        {A: 80, B: 81}.items(),
        zip(frame.ip, frame.port.to_numpy(), strict=True),
        frame.itertuples(index=False),
    ):
        assert places(rawprobe.tcp(given)) == [(A, 80), (B, 81)]
    assert places(rawprobe.tcp((A, 80))) == [(A, 80)]
    assert places(rawprobe.tcp((A, B), 80)) == [(A, 80), (B, 80)]
    assert places(rawprobe.tcp([f"{A}:1-2", B], 22)) == [(A, 1), (A, 2), (B, 22)]
    several = [(A, 80), (A, 1), (A, 2), (B, 22), (C, 81), (C, 82)]
    assert places(rawprobe.tcp(f"{A}:80,1-2,{B},[{C}]:81, 82", 22)) == several
    assert places(rawprobe.tcp("198.18.0.6/31:80")) == [("198.18.0.6", 80), (A, 80)]
    assert places(rawprobe.tcp([(A, 80), (B, 81)], syn=True, workers=2)) == [(A, 80), (B, 81)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([f"{A}:80", B], f"'{B}' has no port of its own"),
        ([A, B], f"'{A}' has no port of its own"),
        (f"{C}:80", rf"has no port of its own, as '\[{C}:80\]:443' has"),
        (f"{A}:", "is not a port"),
        (f"{C},443", "has no port of its own"),
        ((A, 0), "port 0 is out of range"),
        ((A, 80.5), "80.5 is not a port"),
        ((f"{A}:80", 81), "has a port"),
        ("https://db.example/", "write 'db.example:443'"),
    ],
)
def test_a_bad_endpoint_is_refused(given, message):
    with pytest.raises(TargetError, match=message):
        rawprobe.tcp(given)


def test_a_table_serves_every_call_and_its_notes_reach_the_results(tmp_path):
    (tmp_path / "hosts.csv").write_text(f"name,ip,port\nweb,{A},80\ndb,{C},5432\n")
    targets = rawprobe.read_targets(tmp_path / "hosts.csv")
    assert places(rawprobe.tcp(targets)) == [(A, 80), (C, 5432)]
    assert places(rawprobe.udp(targets, 53)) == [(A, 53), (C, 53)]
    assert places(results := rawprobe.sweep(targets)) == [(A, None), (C, None)]
    assert results.notes == targets.notes != ()
    assert rawprobe.ping(targets[0], count=1).address == A
    assert addresses(rawprobe.sweep([A, B], exclude=targets)) == [B]


class Index:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


@pytest.mark.parametrize("integer", [numpy.int64, numpy.uint8, Index])
def test_anything_with_an_index_is_an_integer(integer):
    options = {"count": integer(2), "ttl": integer(9), "interval": integer(0), "family": integer(4)}
    for targets, ports in ((B, integer(80)), (B, [integer(80)]), ([(B, integer(80))], None)):
        results = rawprobe.tcp(targets, ports, **options)
        assert places(results) == [(B, 80)] * 2
        assert type(results[0].port) is int
    assert type(rawprobe.trace(B, "tcp", integer(80), count=integer(1)).port) is int


def test_an_array_of_ports_is_taken_and_a_truth_value_is_not():
    assert places(rawprobe.tcp(B, numpy.arange(80, 82))) == [(B, 80), (B, 81)]
    for port in (True, numpy.True_, numpy.float64(80)):
        with pytest.raises(TargetError, match="is not a port"):
            rawprobe.tcp(B, port)


@pytest.mark.parametrize("call", ["sweep", "tcp", "udp", "aio.sweep"])
def test_nothing_reaches_an_excluded_address(net, call):
    net.far.count("excluded", "ip daddr { 198.18.0.0/25, 198.18.0.200-198.18.0.209 }")
    net.far.count("sum", "ip daddr 198.18.0.0/24")
    options = {"exclude": ["198.18.0.0/25", "198.18.0.200-209", C], "timeout": 0.2}
    if call == "aio.sweep":
        results = asyncio.run(aio.sweep("198.18.0.0/24", **options))
    else:
        ports = [] if call == "sweep" else [9]
        results = getattr(rawprobe, call)("198.18.0.0/24", *ports, **options)
    assert addresses(results) == [f"198.18.0.{n}" for n in (*range(128, 200), *range(210, 256))]
    assert results.notes == ("138 hosts excluded",)
    assert net.far.counters() == {"excluded": 0, "sum": 118}


def test_an_exclusion_holds_however_either_side_is_written(net, names):
    net.far.count("arrived", f"ip daddr {B}")
    spellings = [B, f"::ffff:{B}", f"{B}/32", "db.example", "DB.example.", "alias.example"]
    for excluded in [*spellings, ipaddress.ip_address(B)]:
        assert addresses(rawprobe.sweep([*spellings, A], exclude=excluded)) == [A], excluded
    assert net.far.counters() == {"arrived": 0}


def test_an_excluded_name_takes_out_all_its_addresses(names):
    assert addresses(rawprobe.sweep([A, B, C], exclude="both.example")) == [B]


def test_an_excluded_name_must_resolve_unless_it_is_a_target_too(net, names):
    net.far.count("arrived", "icmp type echo-request")
    with pytest.raises(TargetError, match=r"cannot exclude 'typo\.example'"):
        rawprobe.sweep([A, B], exclude="typo.example")
    assert net.far.counters() == {"arrived": 0}
    assert addresses(rawprobe.sweep([A, "gone.example"], exclude="gone.example")) == [A]


@pytest.mark.parametrize(
    ("excluded", "message"),
    [
        (f"{B}:80", "only whole hosts can be left out"),
        ([(B, 80)], "only whole hosts can be left out"),
        ("", "a target is empty"),
        ("198.18.0", "not a valid IPv4 address"),
    ],
)
def test_a_bad_exclusion_is_refused(excluded, message):
    with pytest.raises(TargetError, match=message):
        rawprobe.tcp(B, 80, exclude=excluded)


def test_too_many_exclusions(monkeypatch):
    monkeypatch.setattr(exclusions, "MAX_EXCLUSIONS", 100)
    with pytest.raises(TargetError, match="more than 100 exclusions"):
        rawprobe.sweep(B, exclude=iter(lambda: A, None))


def test_when_every_target_is_excluded():
    assert len(rawprobe.sweep([A, B], exclude="198.18.0.0/15")) == 0
    with pytest.raises(TargetError, match="the only target is excluded"):
        rawprobe.ping(A, exclude=A)


def test_the_limit_of_probes_counts_what_is_left():
    around = ["2001:db8:f::-2001:db8:f::8", "2001:db8:f::a-2001:db8:f:1::"]
    assert addresses(rawprobe.sweep("2001:db8:f::/64", exclude=around)) == [C]


def test_random_exclusions_agree_with_a_set():
    chance = random.Random(16)

    def some():
        """Expressions, with the addresses that they stand for."""
        firsts = chance.choices(range(60), k=chance.randrange(1, 12))
        runs = [range(first, first + chance.choice([1, 1, 1, 2, 9])) for first in firsts]
        texts = [f"198.18.0.{r[0]}" + f"-{r[-1]}" * (len(r) > 1) for r in runs]
        return texts, [f"198.18.0.{n}" for run in runs for n in run]

    for _ in range(300):
        (targets, wanted), (excluded, unwanted) = some(), some()
        spans = collect("icmp", targets, [0], rounds=1, exclude=excluded).plan({}).spans
        planned = [
            str(ipaddress.ip_address(s.first.value + n)) for s in spans for n in range(s.size)
        ]
        assert planned == [address for address in wanted if address not in unwanted]
