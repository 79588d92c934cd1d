"""Counting, filtering and sums in C, against the same done over `Probe` objects."""

import copy
import itertools
import pickle
import random
import statistics
import threading
import tracemalloc
from array import array
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from bulk.record_tables import RECORD, plan_of, record, results_of, varied_results

import rawprobe
from rawprobe import Outcome, _native
from rawprobe._report import probes
from rawprobe._results import results as results_module


def test_counts_and_where(view):
    listed = list(view)
    assert view.counts() == Counter(probe.outcome for probe in listed)
    for outcomes in (["closed"], ["unsent", "error"], list(Outcome)):
        assert list(view.where(*outcomes)) == [p for p in listed if p.outcome in outcomes]


def test_hosts_come_in_order_of_appearance_with_their_sums(view):
    gathered = {}
    for index in view._indices:
        gathered.setdefault(view._records.row(index)[:2], []).append(index)
    for host, indices in zip(view.hosts(), gathered.values(), strict=True):
        own = list(rawprobe.Results(view._records, indices))
        rtts = [probe.rtt or 0 for probe in own if probe.outcome == "answered"]
        steps = [abs(b - a) for a, b in itertools.pairwise(rtts)] or [0]
        assert list(host.probes) == own
        assert (host.target, host.address) == (own[0].target, own[0].address)
        assert host.sent == sum(view._records.row(index).was_sent for index in indices)
        assert host.received == len(rtts)
        if rtts:
            assert (host.min_rtt, host.max_rtt) == (min(rtts), max(rtts))
            assert host.avg_rtt == pytest.approx(statistics.mean(rtts), abs=1e-13)
            assert host.jitter == pytest.approx(statistics.mean(steps), abs=1e-13)
        else:
            assert host.min_rtt is host.avg_rtt is host.max_rtt is host.jitter is None


def test_a_million_probes_are_counted_and_summed_without_a_list_of_them():
    records = record(Outcome.ANSWERED, 5) + record(Outcome.TIMEOUT) * 999_999
    results = results_of(plan_of("198.18.0.0", 10, rounds=100_000), records)
    tracemalloc.start()
    try:
        assert results[::-1][1:].counts() == {"timeout": 999_998, "answered": 1}
        assert len(results[:-1].where("answered")) == 1
        assert len(results[1:].where("timeout")) == 999_999
        assert [host.received for host in results.hosts()] == [1] + [0] * 9
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("state", [0, 8, 9, 255])
def test_a_probe_in_flight_shows_nothing_of_its_record(state):
    in_flight = RECORD.pack(b"\xff" * 16, 2**60, 9, state, 0xFF, 1, 2, 3, 4, 5)
    results = results_of(plan_of("192.0.2.1"), in_flight)
    blank = record(Outcome.UNSENT, flags=1)
    assert list(results) == list(results_of(plan_of("192.0.2.1"), blank))
    assert results._records.table.__reduce__()[2] == blank


@pytest.mark.parametrize(
    "indices",
    [range(5), range(4, 0, -1), range(3, -2, -1), range(0, 2**33, 2**32), array("I", [0, 4])],
    ids=repr,
)
def test_indices_outside_the_table_are_refused(indices):
    table = plan_of("192.0.2.0", 4).new_table()
    with pytest.raises(IndexError):
        _native.View(table, indices)
    with pytest.raises(IndexError):
        table.row(4)


def test_indices_of_another_type_are_refused():
    table = plan_of("192.0.2.0", 4).new_table()
    for indices in ([0], b"\0\0\0\0", array("H", [0]), memoryview(bytes(5))[1:].cast("I")):
        with pytest.raises(TypeError):
            _native.View(table, indices)


def test_indices_that_change_under_a_view_stay_inside_the_table():
    indices = array("I", [0])
    view = _native.View(plan_of("192.0.2.0", 4).new_table(), indices)
    indices[0] = 2**32 - 1
    assert sum(view.count_outcomes()) == 1
    with pytest.raises(BufferError):
        indices.pop()


def test_a_table_takes_its_own_records_once():
    table = plan_of("192.0.2.0", 2).new_table()
    for wrong in (bytes(RECORD.size), bytes(3 * RECORD.size)):
        with pytest.raises(ValueError, match="do not match"):
            table.__setstate__(wrong)
    table.__setstate__(bytes(2 * RECORD.size))
    with pytest.raises(RuntimeError, match="only once"):
        table.__setstate__(bytes(2 * RECORD.size))


def test_a_damaged_pickle_raises_or_reads_but_never_crashes():
    chance = random.Random(3)
    original = varied_results(0)
    _, (spans, ports, rounds), records = original._records.table.__reduce__()
    results = pickle.loads(pickle.dumps(original[::7]))
    readers = [
        repr,
        lambda results: [host.jitter for host in results.where(*list(Outcome)[1:]).hosts()],
        lambda results: results.columns("address_low", "rtt", "responder"),
        lambda results: list(probes.as_csv(results)),
    ]
    endings = Counter()

    def damaged(data, places):
        changed = bytearray(data)
        for _ in range(places):
            changed[chance.randrange(len(data))] = chance.choice([0, 1, 6, 0x80, 0xFF])
        return bytes(changed)

    for read in readers * 40:
        try:
            results._records.table = table = _native.Table(damaged(spans, 2), ports, rounds)
            table.__setstate__(damaged(records, 300))
            read(results)
            endings["read"] += 1
        except (ValueError, LookupError, OverflowError):
            endings["raised"] += 1
    assert endings["read"] > 20 < endings["raised"]


def test_pickles_of_the_first_release_find_probe_and_stats():
    for name in ("Probe", "Stats"):
        stored = f"crawprobe._probing.results\n{name}\n.".encode()
        assert pickle.loads(stored) is getattr(rawprobe, name)
    assert not hasattr(results_module, "Row")


def test_threads_read_one_table_and_only_one_claims_it():
    original = varied_results(0)
    _, arguments, records = original._records.table.__reduce__()
    results = copy.copy(original)
    results._records = copy.copy(original._records)
    results._records.table = table = _native.Table(*arguments)
    tried = threading.Barrier(4)

    def read(results):
        sums = [host._totals for host in results.where("answered").hosts()]
        return sums, list(results.columns()["address"]), list(probes.as_csv(results))

    def work(_):
        tried.wait(60)
        try:
            table.__setstate__(records)
        except RuntimeError:
            has_claimed = False
        else:
            has_claimed = True
        tried.wait(60)
        return has_claimed, read(results)

    with ThreadPoolExecutor(4) as pool:
        claims, readings = zip(*pool.map(work, range(4)), strict=True)
    assert (sum(claims), readings) == (1, (read(original),) * 4)
