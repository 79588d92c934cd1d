"""Target expressions."""

import ipaddress

import pytest

import rawprobe
from rawprobe._targets.syntax import parse_targets


def read(targets):
    return [(t.name or str(t.first), t.size) for t in parse_targets(targets)]


@pytest.mark.parametrize(
    ("given", "first", "size"),
    [
        ("192.0.2.7", "192.0.2.7", 1),
        (" 192.0.2.7\n", "192.0.2.7", 1),
        ("192.0.2.0/24", "192.0.2.0", 256),
        ("192.0.2.6/31", "192.0.2.6", 2),
        ("192.0.2.7/32", "192.0.2.7", 1),
        ("192.0.2.7-192.0.2.9", "192.0.2.7", 3),
        ("192.0.2.7 - 192.0.2.9", "192.0.2.7", 3),
        ("192.0.2.7\u2013192.0.2.9", "192.0.2.7", 3),
        ("192.0.2.7-9", "192.0.2.7", 3),
        ("2001:DB8::A", "2001:db8::a", 1),
        ("[2001:db8::a]", "2001:db8::a", 1),
        ("2001:db8::/127", "2001:db8::", 2),
        ("2001:db8::ffff-2001:db8::1:1", "2001:db8::ffff", 3),
        ("::ffff:192.0.2.7", "192.0.2.7", 1),
        ("::ffff:192.0.2.0/120", "192.0.2.0", 256),
        ("fe80::1%lo", "fe80::1%lo", 1),
        ("[fe80::1%lo]", "fe80::1%lo", 1),
        ("fe80::%lo/126", "fe80::%lo", 4),
        ("fe80::1%lo-fe80::3%lo", "fe80::1%lo", 3),
        ("DB.Example.", "db.example.", 1),
        ("b\u00fccher.example", "xn--bcher-kva.example", 1),
        ("192.0.2.1-a.example", "192.0.2.1-a.example", 1),
        (ipaddress.ip_address("2001:db8::1"), "2001:db8::1", 1),
        (ipaddress.ip_network("198.18.0.0/15"), "198.18.0.0", 131072),
    ],
)
def test_accepted(given, first, size):
    assert read(given) == [(first, size)]


def test_iterables_nest_and_keep_their_order():
    nested = ("192.0.2.3", iter([["192.0.2.1, 192.0.2.3"]]), {"a.example"})
    assert read(nested) == [("192.0.2.3", 1), ("192.0.2.1", 1), ("192.0.2.3", 1), ("a.example", 1)]


def test_a_block_with_host_bits_means_its_network_and_says_so():
    (target,) = parse_targets("192.0.2.7/24")
    assert (str(target.first), target.size) == ("192.0.2.0", 256)
    assert "192.0.2.0/24" in target.note


MISREADABLE = ["010.0.0.1", "1.2.3", "0x7f.1", "2130706433", "0X7F000001", "192.0.2.256"]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        *((text, "a resolver might read it") for text in MISREADABLE),
        ("192.0.2.1.", "not a valid IPv4 address"),
        ("\uff11\uff12\uff17.1", "not a valid IPv4 address"),
        ("192.0.2.0/33", "from 0 to 32"),
        ("192.0.2.0/255.255.255.0", "from 0 to 32"),
        ("192.0.2/24", "not a CIDR block"),
        ("192.0.2.9-7", "runs backwards"),
        ("192.0.2.1-2001:db8::1", "must end in an IPv4 address"),
        ("192.0.2.1:80", "has a port"),
        ("[2001:db8::1]:80", "has a port"),
        ("2001:db8:::1", "not a valid IPv6 address"),
        ("fe80::1", "needs one zone"),
        ("fe80::1%nowhere0", "no interface"),
        ("2001:db8::1%lo", "only link-local"),
        ("0.0.0.0", "unspecified"),
        ("::", "unspecified"),
        ("a..example", "not an address"),
        ("a\0.example", "not an address"),
        ("\x1b[31m.example", "not an address"),
        ("\ud800.example", "not an address"),
        ("2001:db8::/32", "limit of 16,777,216"),
        (2130706433, "give a string"),
        (b"192.0.2.1", "give a string"),
        (None, "give a string"),
    ],
)
def test_refused_by_name(given, advice):
    with pytest.raises(rawprobe.TargetError, match=advice) as refusal:
        rawprobe.sweep([given])
    assert repr(given) in str(refusal.value)
    assert str(refusal.value).isprintable()


def test_the_whole_address_space_is_a_range_and_not_a_list():
    assert read("::/0") == [("::", 1 << 128)]


def test_the_limit_counts_ports_and_rounds():
    with pytest.raises(rawprobe.TargetError, match="limit of 16,777,216"):
        rawprobe.tcp("198.18.0.0/15", "1-43", count=3)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://a.example/path?q=1", "a.example"),
        ("http://[2001:db8::1]:8080/", "2001:db8::1"),
        ("https://me:secret@a.example:8443", "a.example"),
        ("https://me:secret,and;more@a.example", "a.example"),
        ("192.0.2.1, https://a.example 192.0.2.2", "a.example"),
    ],
)
def test_a_url_gets_the_right_spelling_and_keeps_its_password(url, host):
    with pytest.raises(rawprobe.TargetError, match=f"write '{host}', without 'https?'") as refusal:
        read(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("given", ["", " , "])
def test_an_empty_string_is_refused(given):
    with pytest.raises(rawprobe.TargetError, match="empty"):
        read(given)


@pytest.mark.parametrize("given", ["192.0.2.0/31", ["192.0.2.1", "192.0.2.2"], []])
def test_ping_takes_one_host(given):
    with pytest.raises(rawprobe.TargetError, match="use sweep"):
        rawprobe.ping(given)


def test_one_bad_target_stops_the_run_before_any_packet(net):
    net.sandbox.count("sent", "meta nfproto ipv4", hook="output")
    with net.sandbox.entered(), pytest.raises(rawprobe.TargetError):
        rawprobe.sweep(["198.18.0.9", "a.example", "1.2.3"])
    assert net.sandbox.counters() == {"sent": 0}
