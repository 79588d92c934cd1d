"""Target lists as people type, paste and export them."""

import pytest

from rawprobe import TargetError
from rawprobe._cli.main import main
from rawprobe._targets.files import read_target_file
from rawprobe._targets.syntax import parse_targets

A, B = "192.0.2.1", "2001:db8::9"


@pytest.fixture
def read(tmp_path):
    def targets_and_notes(content):
        path = tmp_path / "list"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        targets = list(read_target_file(str(path), 1 << 24))
        return [t.text for t in targets], " ".join(t.note for t in targets if t.note)

    return targets_and_notes


PUNCTUATED = {
    "smart quotes": f"\u201c{A}\u201d, \u2018{B}\u2019",
    "trailing separators": f"{A},\n{B};;;\n,,\n",
    "Chinese commas": f"{A}\uff0c{B}\u3001",
    "invisible marks": f"\u202a192.0.\u200b2.1\u202c\n{B}\u00ad",
    "text cells": f'="{A}"\n="{B}"\n',
    "JSON": f'[\n  "{A}",\n  "{B}"\n]\n',
    "JSON with a key": f'{{"targets": ["{A}", "{B}"]}}',
    "Python": f"['{A}', '{B}']",
    "YAML": f"---\ntargets:\n  - {A}\n  - '{B}'\n",
    "bullets": f"\u2022 {A}\n* {B}\n",
    "numbered": f"1. {A}\n2) {B}\n",
    "Markdown fence": f"```text\n{A}\n{B}\n```\n",
    "slash comments": f"// lab\n{A} // old\n{B}\n",
    "a long comment": f"{A} #{'x ' * 70_000}\n{B}",
}


@pytest.mark.parametrize("content", PUNCTUATED.values(), ids=PUNCTUATED)
def test_punctuation_changes_nothing(read, content):
    assert read(content) == ([A, B], "")


HEADED = [
    (f"address\n{A}\n{B}\n", "line 1, 'address', is skipped as a heading"),
    (f'"IP Address"\r\n"{A}"\r\n"{B}"\r\n', "line 1, 'IP Address'"),
    (f"Adresse IP;\n{A};\n{B};\n".encode("utf-16"), "line 1, 'Adresse IP'"),
    (f"ip\n{A}\nip\n{B}\n", "line 1, 'ip'"),
    (f"\nIPAddress\n---------\n{A}\n{B}\n", "line 2, 'IPAddress'"),
    (f"Servers in March\n\nIP\n{A}\n{B}\n", "line 1, 'Servers in March', is skipped as a title"),
    (f'name,ip,notes\nweb,{A},"a, b"\ndb,{B},"two\nlines"\n', "'ip', and not 'name', 'notes'"),
    (f"sep=;\nip;name\n{A};web\n{B};db\n", "line 2 holds headings"),
    (f"Name\tIP\nweb one\t{A}\n\t\ndb\t{B}\n", "under 'IP'"),
    (f'"ip" , "name"\n"{A}" , "web" \n"{B}" , "db"\x1a', "line 1 holds headings"),
    (f",ip\n0,{A}\n1,{B}\n", "under 'ip'"),
    (f"row,ip\n#1,{A}\n#2,{B}\n", "under 'ip'"),
    (f"ipv4,ipv6\n{A},\n,{B}\n", "under 'ipv4', 'ipv6'"),
    (f"Ger\u00e4t,Ziel\nweb,{A}\ndb,{B}\n", "under 'Ziel'"),
    (f"| name | ip |\n|---|---|\n| web | {A} |\n| db | {B} |\n", "under 'ip'"),
    (f"NAME  IP\nweb   {A}\nnew   <none>\ndb    {B}\n", "skipped 1 line with no target: 3"),
    (f"name,ip\nweb,{A}\nnew,\n#old,192.0.2.3\ndb,{B}\n", "2 lines with no target: 3, 4"),
]


@pytest.mark.parametrize(("content", "note"), HEADED, ids=[note for _, note in HEADED])
def test_what_is_passed_over_gets_a_note(read, content, note):
    targets, notes = read(content)
    assert targets == [A, B]
    assert note in notes


@pytest.mark.parametrize(
    ("content", "targets", "note"),
    [
        (f"gateway\n{A}\n", ["gateway", A], ""),
        (f"ip-192-0-2-7\n{A}\n", ["ip-192-0-2-7", A], ""),
        (f"web\ndb\nip\n{A}\n", ["web", "db", "ip", A], ""),
        ("host\nweb\ndb\n", ["host", "web", "db"], "line 1, 'host', is looked up"),
        (f"\u5730\u5740\n{A}\n", ["\u5730\u5740", A], "put # before it if it is a title"),
        (f"{A} web\n{B} db\n", [A, "web", B, "db"], "are looked up as names"),
        (f"hostname,ip\nweb.example,\ndb.example,{A}\n", ["web.example", A], "under 'ip'"),
        (f"127.0.0.1 localhost\n{A} web\nff02::1 ip6-allnodes", ["127.0.0.1", A], "hosts file"),
        ("stra\u00dfe.example", ["stra\u00dfe.example"], "is read as strasse.example"),
    ],
)
def test_a_word_that_may_be_a_host_is_kept(read, content, targets, note):
    found, notes = read(content)
    assert found == targets
    assert note in notes
    assert bool(notes) == bool(note)


REFUSED = [
    (f"{B}\n{A} to 192.0.2.9\n", "line 2: write a range with a dash, as '192.0.2.1-192.0.2.9'"),
    ("192.0.2.0 255.255.255.0", "line 1: '255.255.255.0' is a netmask; write '192.0.2.0/24'"),
    ("192.0.2.0/255.255.255.128", "line 1: .* write '192.0.2.0/25'"),
    (f"Start IP,End IP\n{A},192.0.2.9\n", "line 1: 'Start IP' and 'End IP' hold the ends"),
    (f"from;to\n{A};192.0.2.9\n", "line 1: 'from' and 'to' hold the ends"),
    (f"{A}\n192.0.2.*", "line 2: .* has a wildcard"),
    (f"me:secret@{A}", "line 1: a target has no user name: write '192.0.2.1'"),
    (f"{A} (database)", r"line 1: '\(database\)' .* put # before a remark"),
    (f"ip\n{A}\nTotal: 1\n", "line 3: 'Total' is a label"),
    (f'[{{"ip": "{A}", "name": "web"}}]', "line 1: 'name' is a label or a field"),
    (f'ip,name\n{A},"web\n{B},db\n', "line 3: a quote .* is not closed"),
    ('host,notes\na.example,"web\nb.example,db\n', "line 3: a quote"),
    (f'ip,name\n{A},"web\n{B},"db"\n', "line 3: a quote in this row"),
    (f"ip,name\n{A},web,{B}\n", "line 2: the row has more cells"),
    (f"NAME  STATE  IP\nweb   up     {A}\ndb    {B}\n", "line 3: a cell is missing"),
    (f"[[deny]]\ntargets = '{A}'\n", "line 1: .* looks like a policy"),
    (f"{A}\n{'x' * 200_000}", "line 2: .* too long"),
    ("address\n", "is skipped as a heading; that leaves no target"),
    (f"{A}\n".encode() + B.encode("utf-16-le"), "NUL byte in line 2"),
    (b"PK\x03\x04\x14\x00", "is a spreadsheet.*save it as plain text"),
    (b"{\\rtf1\\ansi 192.0.2.1}", "is rich text"),
    (f"{A}\n" * 30_000 + "1.2.3\n", "line 30001: '1.2.3'"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_refusal_names_the_cause_and_the_line(read, content, message):
    with pytest.raises(TargetError, match=message) as refusal:
        read(content)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("separator", ["\n", ", ", " ", "\r\n# and\r\n"])
def test_no_target_is_lost_or_cut_where_a_long_file_is_read_in_parts(read, separator):
    targets = [f"198.18.{n >> 8}.{n & 255}" for n in range(12_000)]
    assert read(separator.join(targets)) == (targets, "")


def test_a_range_in_words_is_refused_outside_files_too():
    with pytest.raises(TargetError, match="write a range with a dash"):
        list(parse_targets(f"{A} through 192.0.2.9"))


def test_the_command_shows_what_it_passed_over(tmp_path, capsys):
    path = tmp_path / "export.csv"
    path.write_text('"IP Address"\r\n"127.0.0.1"\r\n', encoding="utf-8-sig")
    assert main(["tcp", "-p", "9", "-f", str(path)]) == 1
    printed = capsys.readouterr()
    assert [line.split()[:2] for line in printed.out.splitlines()] == [["closed", "127.0.0.1:9"]]
    assert f"note: {path}: line 1, 'IP Address', is skipped as a heading" in printed.err


def test_a_flag_from_a_word_processor(capsys):
    assert main(["check", "\u2013deny", A]) == 2
    assert "typographic dash" in capsys.readouterr().err
