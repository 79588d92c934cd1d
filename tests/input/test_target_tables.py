"""Which columns of a table are read, by `read_targets` and by the commands' `--dry-run`."""

import copy
import json
import pickle
import re

import numpy
import pandas
import pytest

from rawprobe import OptionError, TargetError, read_targets
from rawprobe._cli.main import main

A, B, C = "198.18.0.7", "198.18.0.9", "2001:db8:f::9"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="hosts.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


@pytest.fixture
def planned(capsys):
    """The first address, the number of addresses and the ports of each row of a dry run."""

    def rows(*words):
        status = main([*map(str, words), "--dry-run", "--format", "jsonl"])
        out, rows.said = capsys.readouterr()
        assert status == 0, rows.said
        return [(r["first"], r["addresses"], r["ports"]) for r in map(json.loads, out.splitlines())]

    return rows


AMBIGUOUS = {
    "source ip,destination": (f"192.0.2.2,{B}", "destination", "'source ip', 'destination'"),
    "host,dns ip": (f"{B},198.18.0.53", "host", "'host', 'dns ip'"),
    "name,ip,gateway ip": (f"web,{B},198.18.0.1", "ip", "'ip', 'gateway ip'"),
    "src_ip,dst_ip": (f"192.0.2.2,{B}", "dst_ip", "'src_ip', 'dst_ip'"),
    "Name;Gateway IP": (f"{B};198.18.0.1", "name", "'Name', 'Gateway IP'"),
    "peer,NAT IP": (f"{B},198.18.0.1", "peer", "'peer', 'NAT IP'"),
}


@pytest.mark.parametrize("heading", AMBIGUOUS)
def test_an_ambiguous_table_is_refused_until_a_column_is_chosen(heading, saved, planned, capsys):
    row, column, rivals = AMBIGUOUS[heading]
    path = saved(f"{heading}\n{row}\n")
    with pytest.raises(TargetError, match=f"line 1: .*ambiguous.*{rivals}; choose with --column"):
        read_targets(path)
    assert main(["ping", "-f", str(path), "--dry-run"]) == 2
    assert "ambiguous" in capsys.readouterr().err
    assert read_targets(path, column=column) == [B]
    assert planned("ping", "-f", path, "--column", column) == [(B, 1, None)]


@pytest.mark.parametrize(
    "content",
    [
        f"name,Management IP\nweb,{B}\n",
        f"site,gateway ip\nLisbon,{B}\n",
        f"name,ip,gateway\nweb,{B},198.18.0.1\n",
        f"DNS Name,IP,MAC Address\nweb.example,{B},02:00:00:00:00:01\n",
    ],
)
def test_a_table_with_one_likely_column_needs_no_choice(content, saved):
    assert read_targets(saved(content)) == [B]


@pytest.mark.parametrize(
    ("column", "targets"),
    [
        ("BMC", [B]),
        ("bmc", [B]),
        (3, [B]),
        ("3", [B]),
        (numpy.int64(3), [B]),
        (["ip", "bmc"], [A, B]),
        ("name", ["web.example"]),
        ("bmc:svc", [f"{B}:443"]),
        ("3:4", [f"{B}:443"]),
    ],
    ids=repr,
)
def test_a_column_is_chosen_by_heading_or_number(column, targets, saved):
    path = saved(f"Inventory of March\n\nname,ip,BMC,svc\nweb.example,{A},{B},443\n")
    assert read_targets(path, column) == targets


@pytest.mark.parametrize("gap", [",", ";", "\t", " "])
def test_a_table_without_headings_is_read_by_number(gap, saved):
    path = saved(f"web{gap}{A}{gap}80\ndb{gap}{C}{gap}5432\n")
    assert read_targets(path, 2) == [A, C]
    assert read_targets(path, "2:3") == [f"{A}:80", f"[{C}]:5432"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("addr", "there is no column 'addr'; the headings are 'name', 'ip', 'x', 'x'"),
        (5, "there is no column '5'; they are numbered from 1 to 4"),
        (0, "numbered from 1"),
        ("ip:port", "there is no column 'ip:port'"),
        ("x", "several columns are headed 'x'; give --column a number"),
    ],
)
def test_a_column_that_is_not_there(column, message, saved):
    with pytest.raises(TargetError, match=message):
        read_targets(saved(f"name,ip,x,x\nweb,{A},1,2\n"), column)


def test_arguments_of_the_wrong_type(saved):
    with pytest.raises(OptionError, match="column must be a heading or a number"):
        read_targets(saved(A), 1.5)
    with pytest.raises(OptionError, match="path must be a file's name"):
        read_targets([A])


def test_an_inventory_of_interface_addresses(saved, planned):
    path = saved(f"name,ip\nweb,{A}/24\ndb,198.18.1.9/24\n")
    assert planned("ping", "-f", path) == [("198.18.0.0", 256, None), ("198.18.1.0", 256, None)]
    assert f"{A}/24 means its whole network" in planned.said
    assert "--strip-prefix" in planned.said
    assert "512 probes would be sent" in planned.said

    assert planned("ping", "-f", path, "--strip-prefix") == [(A, 1, None), ("198.18.1.9", 1, None)]
    assert "whole network" not in planned.said
    assert read_targets(path, strip_prefix=True) == [A, "198.18.1.9"]


def test_every_kind_of_prefix_can_be_stripped(saved, planned):
    path = saved(f"ip,port\n{C}/64,80\n{A}/255.255.255.0,81\n")
    assert planned("tcp", "-f", path, "--strip-prefix", f"{B}/24:82,84") == [
        (B, 1, "82 84"),
        (C, 1, "80"),
        (A, 1, "81"),
    ]


ENDPOINTS = {
    "a port column": f"name,ip,port\nweb,{A},80\ndb,{C},5432\n",
    "the port first": f"Destination Port;Destination\n80;{A}\n5432;[{C}]\n",
    "a source port too": f"ip,source port,dst_port\n{A},1,80\n{C},2,5432\n",
    "whole numbers with a point": f"ip,port\n{A},80.0\n{C},5432.00\n",
    "text cells": f'ip,port\n{A},="80"\n{C}," 5432"\n',
    "lines": f"{A}:80\n[{C}]:5432\n",
    "lines in a table": f"name,endpoint\nweb,{A}:80\ndb,[{C}]:5432\n",
    "JSON": json.dumps([f"{A}:80", f"[{C}]:5432"]),
}


@pytest.mark.parametrize("content", ENDPOINTS.values(), ids=ENDPOINTS)
def test_a_file_gives_endpoints(content, saved, planned):
    path = saved(content)
    assert read_targets(path) == [f"{A}:80", f"[{C}]:5432"]
    for command in ("tcp", "udp"):
        assert planned(command, "-f", path) == [(A, 1, "80"), (C, 1, "5432")]


def test_a_table_from_pandas_with_a_row_that_is_not_filled_in(tmp_path, planned):
    frame = pandas.DataFrame({"name": ["web", "new"], "ip": [A, None], "port": [80, None]})
    frame.to_csv(tmp_path / "frame.csv")
    assert planned("tcp", "-f", tmp_path / "frame.csv") == [(A, 1, "80")]
    assert "skipped 1 line with no target: 3" in planned.said


def test_given_ports_replace_a_port_column_but_not_an_endpoints_own(saved, planned):
    table = saved(f"ip,port\n{A},Gi0/1\n")
    assert planned("ping", "-f", table) == [(A, 1, None)]
    assert planned("tcp", "-f", table, "-p", "22") == [(A, 1, "22")]
    assert "under 'ip', and not 'port'" in planned.said
    lines = saved(f"{A}:80-82\n{B}\n")
    assert planned("tcp", "-f", lines, "-p", "22") == [(A, 1, "80-82"), (B, 1, "22")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"ip,port\n{A},80\n{B},\n", f"line 3: '{B}' has no port of its own"),
        (f"ip,switch port\n{A},7\n", f"line 2: '{A}' has no port of its own"),
        (f"ip,port\n{A},70000\n", "line 2: port 70000 is out of range"),
        (f"ip,port\n{A},http\n", "line 2: 'http' is not a port"),
        (f"ip,port\n{A},5.000\n", "line 2: '5.000' is not a port"),
        (f'ip,port\n{A},"5,432"\n', "line 2: '5,432' could be one port or two"),
        (f"ip,port\n{A}:80,81\n", "line 2: .* has a port, and so has the port column"),
        (f"{A}:80\n{B}:0\n", f"line 2: '{B}:0': port 0 is out of range"),
        (f"{A}:80,3\n", "line 1: '3' .*; write a port as host:port"),
        (f"{A} 80\n{B} 81\n", "line 1: .*--column 1:2"),
    ],
)
def test_a_port_that_is_missing_or_unclear_is_refused(content, message, saved, capsys):
    assert main(["tcp", "-f", str(saved(content)), "--dry-run"]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_what_was_read_is_a_list_of_strings_that_can_be_stored(saved):
    targets = read_targets(saved(f"name,ip,port\nweb,{A},80\n"))
    assert json.dumps(targets) == f'["{A}:80"]'
    assert "under 'ip', with ports under 'port', and not 'name'" in targets.notes[0]
    for stored in (pickle.loads(pickle.dumps(targets)), copy.deepcopy(targets)):
        assert (stored, stored.notes, stored[0].host) == (targets, targets.notes, A)


def test_an_exclusion_file_is_read_by_the_same_column_if_it_has_it(saved, planned):
    targets = saved(f"host,dns ip\n{A},198.18.0.53\n{B},198.18.0.53\n")
    for content in (f"host,dns ip\n{A},{B}\n", f"# fragile\n{A}\n", f"ip,port\n{A},80\n"):
        excluded = saved(content, "excluded")
        words = ("-f", targets, "--column", "host", "--exclude-file", excluded)
        assert planned("ping", *words) == [(B, 1, None)]
