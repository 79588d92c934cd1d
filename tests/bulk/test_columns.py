"""`Results.columns`, as numpy, pandas and plain Python read it."""

import copy
import ipaddress
import pickle
from array import array

import numpy
import pandas
import pytest
from bulk.record_tables import plan_of, record, results_of, varied_results

from rawprobe import OptionError, Outcome, Probe, _native
from rawprobe._results.columns import Column


@pytest.fixture
def results():
    records = record(Outcome.ANSWERED, 1_500_000) + record(Outcome.TIMEOUT, flags=1) * 3
    return results_of(plan_of("192.0.2.8", 4), records)


def test_a_column_for_each_member_of_probe(view):
    listed = list(view)
    for name, column in view.columns(*Probe.__slots__).items():
        read = numpy.asarray(column).tolist()
        missing = {"rtt": "nan", "time": "nan", "responder": ""}.get(name, "-1")
        values = [getattr(probe, name) for probe in listed]
        assert list(map(str, read)) == [missing if v is None else str(v) for v in values]
        assert len(column) == len(listed)


def test_outcomes_and_addresses_as_numbers(view):
    columns = view.columns("outcome_code", "family", "address_high", "address_low")
    for probe, code, family, high, low in zip(view, *columns.values(), strict=True):
        assert list(Outcome)[code] is probe.outcome
        address = probe.address and ipaddress.ip_address(probe.address.partition("%")[0])
        expected = (address.version, int(address)) if address else (-1, 0)
        assert (family, high << 64 | low) == expected


def test_outcome_codes_are_fixed():
    assert " ".join(Outcome) == "answered closed rejected expired denied timeout error unsent"


def test_pandas_reads_whole_blocks_and_keeps_their_types(results, monkeypatch):
    monkeypatch.setattr(Column, "__getitem__", lambda *_: pytest.fail("read one by one"))
    frame = pandas.DataFrame(results.columns())
    assert " ".join(frame) == (
        "address port outcome rtt responder reply_ttl icmp_type icmp_code errno time round"
    )
    assert frame.address[frame.outcome == "answered"].tolist() == ["192.0.2.8"]
    assert (frame.rtt.mean(), frame.port.dtype, frame.errno.dtype) == (0.0015, "int32", "int16")
    assert len(pandas.DataFrame(results.where("closed").columns())) == 0


def test_numpy_shares_a_columns_memory_but_not_the_results(results):
    column = results.columns("rtt")["rtt"]
    numpy.asarray(column)[0] = 7
    column.__array__(copy=True)[0] = 8
    assert (column[0], results[0].rtt) == (7, 0.0015)


def test_columns_need_no_numpy(results):
    address, ttl = results.columns("address", "reply_ttl").values()
    assert (memoryview(ttl).tolist(), memoryview(address).format) == ([-1] * 4, "10w")
    assert list(address) == [probe.address for probe in results]
    assert (address[-1], b"".join([ttl])) == ("192.0.2.11", b"\xff" * 8)
    assert repr(ttl) == "<Column of 4 values: [-1, -1, -1, ...]>"
    assert repr(results[:1].columns()["outcome"]) == "<Column of 1 value: ['answered']>"
    with pytest.raises(IndexError):
        address[4]


def test_columns_survive_pickling_and_copying():
    for column in varied_results(0)[:300].columns("responder", "port").values():
        assert (
            list(pickle.loads(pickle.dumps(column))) == list(copy.deepcopy(column)) == list(column)
        )


@pytest.mark.parametrize("name", ["ttl", "", ["rtt"], None])
def test_an_unknown_column_is_refused_with_the_known_ones(results, name):
    with pytest.raises(OptionError, match="is not a column; there are target, address, "):
        results.columns(name)


def test_the_binding_refuses_what_would_overrun():
    for data, format in ((b"123", "h"), (b"", "0w")):
        with pytest.raises(ValueError, match="whole items"):
            Column(bytearray(data), format)
    with pytest.raises(IndexError):
        _native.View(plan_of("192.0.2.1").new_table(), range(1)).numbers(12)
    assert _native.widen_cells(b"a", 0) == (b"", 1)
    assert _native.widen_cells(b"\x80a\xfdb\xfdc\xfd", 1) == (array("I", [ord("a")]).tobytes(), 1)
