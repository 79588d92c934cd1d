"""Lists of addresses read in C, against the parser that reads one target at a time."""

import ipaddress
import itertools
import pickle
import random

import pytest

from rawprobe import TargetError, _native
from rawprobe._net.addresses import Address
from rawprobe._net.resolver import Lookup
from rawprobe._probing.plan_builder import collect
from rawprobe._results.record_table import RecordTable
from rawprobe._results.results import Results
from rawprobe._targets import syntax
from rawprobe._targets.address_lists import AddressList, gather_addresses
from rawprobe._targets.files import read_target_file
from rawprobe._targets.syntax import parse_target, parse_targets

PLAIN = [
    *("192.0.2.1", "0.0.0.1", "255.255.255.255", "198.18.100.0", "2001:db8::1", "2001:DB8:0::A"),
    *("2001:0db8:0000:0000:0000:0000:255.255.255.255", "64:ff9b::192.0.2.1", "ff05::2", "fec0::"),
    "fe00::1",
]
NOT_PLAIN = [
    *("0.0.0.0", "::", "::1", "::ffff:192.0.2.1", "::192.0.2.1", "fe80::1", "ff02::1", "ff11::1"),
    *("[2001:db8::1]", "2001:db8::1%lo", "192.0.2.01", "192.0.2.256", "192.0.2", "192.0.2.1."),
    *("192.0.2.1\0", "2001:db8::1\0x", " 192.0.2.1", "192.0.2.1\n", "192.0.2.1/32", "192.0.2.1-2"),
    *("192.0.2.\u0661", "192.0.2.\udcff", "192.0.2.4294967297", "1" * 46, "", "db.example"),
]
LOOKUPS = {"db.example": Lookup((Address.from_text("198.18.0.9"),))}


def planned(given, ports=(0,), rounds=1, family=None):
    return collect("udp", given, ports, rounds=rounds, family=family).plan(LOOKUPS)


def probes_of(plan):
    results = Results(RecordTable(plan.new_table(), plan.spans, {}), range(plan.probe_count))
    return [(p.target, p.address, p.port) for p in pickle.loads(pickle.dumps(results))]


def is_taken(word):
    """Checks too that whatever is taken means what it does to the other parser."""
    first, *_ = gather_addresses([word, word])
    if not isinstance(first, AddressList):
        return False
    target = parse_target(word)
    assert first.run(0) == first.run(1) == (target.first, target.size)
    assert (list(first.words()), target.note) == ([target.text] * 2, "")
    return True


def test_what_is_plain():
    assert list(filter(is_taken, PLAIN + NOT_PLAIN)) == PLAIN


def test_misspelled_addresses_are_never_read_otherwise_than_by_the_parser():
    chance = random.Random(4)
    taken = 0
    for _ in range(20_000):
        word = chance.choice(PLAIN + NOT_PLAIN[:10])
        for _ in range(chance.randint(1, 2)):
            at = chance.randint(0, len(word))
            inserted = chance.choice([*"00125699afF..::", *"gx%/-+ \0[", "", ""])
            word = word[:at] + inserted + word[at + chance.randint(0, 1) :]
        taken += is_taken(word)
    assert 2000 < taken < 18_000


def test_any_mixture_gives_the_same_probes_in_the_same_order():
    chance = random.Random(5)
    stretches = [
        *([word] for word in PLAIN),
        ["198.18.0.254", "198.18.0.255", "198.18.1.0"],
        ["2001:db8::ffff", "2001:db8::1:0", "2001:DB8::1:1", "2001:db8::1:2"],
        ["255.255.255.254", "255.255.255.255", "::1:0:0"],
        ["db.example", "192.0.2.0/31", "::ffff:192.0.2.1", "fe80::1%lo"],
        [" 192.0.2.1, 192.0.2.2 db.example", ("192.0.2.3", "192.0.2.4")],
        [ipaddress.ip_address("192.0.2.5")],
    ]
    for _ in range(60):
        given = [item for stretch in chance.choices(stretches, k=8) for item in stretch]
        one_by_one = planned(list(parse_targets(given)), [7, 9], rounds=2)
        assert probes_of(planned(iter(given), [7, 9], rounds=2)) == probes_of(one_by_one)


@pytest.fixture
def parsed(monkeypatch):
    words = []
    monkeypatch.setattr(syntax, "parse_target", lambda w, z: words.append(w) or parse_target(w, z))
    return words


@pytest.fixture(scope="module")
def many():
    return [f"198.{18 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(100_000)]


def test_a_long_list_is_not_parsed_in_python_and_neighbours_share_a_span(many, parsed):
    plan = planned(many)
    assert (plan.probe_count, [span.size for span in plan.spans[:]]) == (100_000, [65536, 34464])
    assert planned(many[::-1]).spans[-1].first == Address.from_text("198.18.0.0")
    assert planned(",".join(many[:100])).address_count == 100
    assert parsed == []


def test_nor_is_a_long_file_whose_errors_still_name_their_line(many, parsed, tmp_path):
    file = tmp_path / "targets"
    file.write_text("\r\n".join(["# the fleet", *many[:20_000], "db.example"]))
    found = list(read_target_file(str(file), 1 << 24, in_bulk=True))
    assert (list(found[0].listed.words()), parsed) == (many[:20_000], ["db.example"])
    file.write_text("\n".join([*many[:20_000], "010.0.0.1", *many[:9]]))
    with pytest.raises(TargetError, match=r"line 20001: '010\.0\.0\.1' is not a valid"):
        list(read_target_file(str(file), 1 << 24, in_bulk=True))


def test_a_files_note_is_kept_when_it_ends_in_a_list(tmp_path):
    file = tmp_path / "targets"
    file.write_text("address,name\n192.0.2.1,a\n192.0.2.2,b\n")
    given = list(read_target_file(str(file), 1 << 24, in_bulk=True))
    assert "line 1 holds headings" in collect("icmp", given, [0], rounds=1).notes[0]


def test_refusals_name_the_address_at_fault():
    given = ["192.0.2.1", "192.0.2.2", "2001:DB8::1", "192.0.2.3"]
    with pytest.raises(TargetError, match="'2001:DB8::1' is not IPv4"):
        planned(given, family=4)
    with pytest.raises(TargetError, match=r"'192\.0\.2\.1' is not IPv6"):
        planned(given, family=6)
    with pytest.raises(TargetError, match=r"'192\.0\.2\.3' takes the run over its limit"):
        planned(given, rounds=_native.MAX_PROBES // 3)
    with pytest.raises(TargetError, match="over its limit"):
        planned(itertools.repeat("192.0.2.1"), rounds=1 << 20)
    assert planned(given[:2], family=4, rounds=_native.MAX_PROBES // 2).address_count == 2


def test_an_iterator_is_not_read_ahead_of_a_nested_one():
    groups = itertools.groupby(["192.0.2.1", "192.0.2.2", "2001:db8::1"], key=len)
    assert planned(group for _, group in groups).address_count == 3


def test_which_ranges_a_plan_touches():
    plan = planned(["0.0.0.10", "0.0.0.11", "0.0.0.20", "2001:db8::1", "0.0.0.32/30"])
    ranges = [(1, 9), (9, 10), (11, 19), (12, 19), (20, 20), (21, 31), (35, 99)]
    assert plan.touched(4, ranges) == [(9, 10), (11, 19), (20, 20), (35, 99)]
    assert plan.touched(6, [*ranges, (99, 1 << 126)]) == [(99, 1 << 126)]
    with pytest.raises(ValueError, match="16 bytes"):
        _native.runs_touch(b"", 4, b"", b"")
