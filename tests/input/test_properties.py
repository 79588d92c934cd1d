"""The target and port parsers on generated input, with `ipaddress` as the oracle."""

import csv
import io
import ipaddress
import socket

import pytest
from generated import examples, made_of
from hypothesis import given
from hypothesis import strategies as st

from rawprobe import TargetError
from rawprobe._intervals import Intervals
from rawprobe._targets.files import read_target_file
from rawprobe._targets.ports import format_ports, parse_ports
from rawprobe._targets.syntax import parse_target, parse_targets

PIECES = (
    *("192.0.2.1", "192.0.2.", "2001:db8::", "fe80::1", "::ffff:", "a.example", "xn--", "255."),
    *("0", "1", "24", "0x", "f", "\u00b2", "\u0668", "\uff11", "\u3002", "\ud800", "\0", "lo"),
    *(*".:/-%[]@, ", "::", "://", " - ", " to "),
)
FILE_PIECES = (*PIECES, *'\n\n\n\r\t"#;|=', "ip", "name", "Host", "start", "end", "  ", "sep=;")

# Short of 255.x.x.x, which after an address is read as its netmask.
ipv4 = st.integers(1, (255 << 24) - 1).map(ipaddress.IPv4Address)
ipv6 = st.one_of(
    st.integers(0x2000 << 112, (0x4000 << 112) - 1),
    st.integers(0, 1 << 32).map(lambda low: 0x20010DB8 << 96 | low),
).map(ipaddress.IPv6Address)
addresses = ipv4 | ipv6
names = st.from_regex(r"[a-z]([a-z0-9-]{0,6}[a-z0-9])?\.example", fullmatch=True)


def span(target):
    return target.first.family, target.first.value, target.last


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "list"

    def targets(data):
        path.write_bytes(data)
        return list(read_target_file(str(path), 1 << 24))

    return targets


@examples(100)
@given(addresses)
def test_every_spelling_of_an_address(address):
    bracketed = f"[{address}]" if address.version == 6 else f"::ffff:{address}"
    for spelling in (address, str(address), address.exploded.upper(), bracketed):
        (target,) = parse_targets(spelling)
        assert span(target) == (address.version, int(address), int(address))
        assert str(target.first) == str(address)


@examples(100)
@given(addresses, st.integers(3, 128))
def test_a_block_is_its_network(address, prefix):
    text = f"{address}/{min(prefix, address.max_prefixlen)}"
    network, target = ipaddress.ip_network(text, strict=False), parse_target(text)
    assert span(target) == (network.version, int(network[0]), int(network[-1]))
    assert bool(target.note) == (network[0] != address)


@examples(100)
@given(st.tuples(ipv4, ipv4) | st.tuples(ipv6, ipv6), st.sampled_from(["-", " - ", "\u2013"]))
def test_a_range_holds_both_ends(ends, dash):
    first, last = sorted(ends)
    (target,) = parse_targets(f"{first}{dash}{last}")
    assert span(target) == (first.version, int(first), int(last))


@examples(500)
@given(made_of(*PIECES, most=6))
def test_any_text_is_refused_or_read_as_the_oracles_read_it(text):
    try:
        targets = list(parse_targets(text))
    except TargetError as refusal:
        message = str(refusal)
        assert not {"\n", "\x1b", "\0"} & set(message)
        return
    for target in targets:
        if target.name:
            with pytest.raises(socket.gaierror):
                socket.getaddrinfo(target.name.encode(), None, flags=socket.AI_NUMERICHOST)
        elif not set(target.text) & set("/-%["):
            address = ipaddress.ip_address(target.text)
            assert target.last == int(getattr(address, "ipv4_mapped", None) or address)
        assert target.size >= 1


@examples(100)
@given(st.lists(st.tuples(st.integers(1, 65535), st.integers(0, 40)), min_size=1), st.data())
def test_ports_keep_their_order_and_survive_printing(runs, data):
    ranges = [(first, min(first + more, 65535)) for first, more in runs]
    separator = data.draw(st.sampled_from([",", ", ", " ", ";"]))
    ports = parse_ports(separator.join(f"{first}-{last}" for first, last in ranges))
    assert ports == list(dict.fromkeys(p for first, last in ranges for p in range(first, last + 1)))
    assert parse_ports(format_ports(Intervals(ranges))) == sorted(ports)


@examples(200)
@given(
    st.recursive(
        made_of("80", "0", "65535", "-", ",", " ", "\u00b2", most=5) | st.integers() | st.floats(),
        st.lists,
        max_leaves=3,
    )
)
def test_anything_is_refused_or_gives_real_ports(given_ports):
    try:
        ports = parse_ports(given_ports)
    except TargetError:
        return
    assert 1 <= min(ports) <= max(ports) <= 65535


@examples(150)
@given(
    st.lists(addresses.map(str) | names, min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\r", " ", ", ", ";\n", "\u00a0\n\n", " # a, b\n"]),
    st.sampled_from(["{}", '"{}"', "\u201c{}\u201d", " {}\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_a_list_reads_back_however_it_is_saved(read, targets, separator, wrapping, encoding):
    data = separator.join(map(wrapping.format, targets)).encode(encoding)
    assert [target.text for target in read(data)] == targets


@examples(150)
@given(
    st.lists(st.tuples(st.text('ab.: ,;"\n\t-|', max_size=5), addresses), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, -1]),
)
def test_no_row_of_a_table_is_lost(read, rows, delimiter, quoting, order):
    table = io.StringIO()
    writer = csv.writer(table, delimiter=delimiter, quoting=quoting)
    writer.writerows(row[::order] for row in [("Notes", "IP Address"), *rows])
    targets = read(table.getvalue().encode())
    assert [target.text for target in targets] == [str(address) for _, address in rows]


@examples(400)
@given(made_of(*FILE_PIECES, most=20).map(lambda text: text.encode(errors="replace")) | st.binary())
def test_any_file_is_read_or_refused_by_place(read, data):
    try:
        targets = read(data)
    except TargetError as refusal:
        message = str(refusal)
        assert "line" in message or "save it as plain text" in message
        return
    assert all(target.size >= 1 for target in targets)
