"""Target files, however they were saved."""

import codecs
import sys

import pytest

from rawprobe import TargetError
from rawprobe._targets.files import MAX_FILE_BYTES, read_target_file

TARGETS = ["192.0.2.1", "2001:db8::/126", "b\u00fccher.example"]
CLEAN = "".join(f"{target}\n" for target in TARGETS)
UNTIDY = {
    "clean": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "joined files with a BOM each": b"".join(f"{t}\n".encode("utf-8-sig") for t in TARGETS),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252 in a comment": b"# caf\xe9\n" + CLEAN.encode(),
    "Ctrl-Z": CLEAN.encode() + b"\x1a",
    "blank lines": CLEAN.replace("\n", "\n\n \t\n").encode(),
    "comments": ("# 192.0.2.9\n" + CLEAN.replace("\n", " # see http://a.example\n")).encode(),
    "empty quoted cells": CLEAN.replace("\n", ',""\n').encode(),
    "odd spaces": CLEAN.replace("\n", "\u00a0 \n\t\u200b\u202f").encode(),
    "no final newline": CLEAN.strip().encode(),
    "commas": CLEAN.replace("\n", ", ").encode(),
    "spaces": CLEAN.replace("\n", " ").encode(),
    "quoted cells": "".join(f'"{target}",\r\n' for target in TARGETS).encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "targets.txt"


def read(path):
    return [target.text for target in read_target_file(str(path), most=1024)]


@pytest.mark.parametrize("data", UNTIDY.values(), ids=UNTIDY)
def test_an_untidy_file_reads_like_the_clean_one(path, data):
    path.write_bytes(data)
    assert read(path) == TARGETS


def test_a_dash_is_standard_input(path, monkeypatch):
    path.write_bytes(UNTIDY["UTF-16"])
    with path.open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert read("-") == TARGETS


@pytest.mark.parametrize("bad", ["010.0.0.1", "::/0", "192.0.2.1:70000", "\x07"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_refusal_names_the_file_the_line_and_the_value(path, bad, newline):
    path.write_text(f"# header\n\n192.0.2.1\n192.0.2.2 {bad}\n", newline=newline)
    with pytest.raises(TargetError) as refusal:
        read(path)
    assert str(refusal.value).startswith(f"{path}, line 4: {bad!r}")


def test_a_file_that_cannot_be_read(path):
    for unreadable, cause in [(path, "No such file"), (path.parent, "Is a directory")]:
        with pytest.raises(TargetError, match=f"cannot read the target file .*: {cause}"):
            read(unreadable)


def test_a_file_over_the_limit(path):
    with path.open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    for endless in (path, "/dev/zero"):
        with pytest.raises(TargetError, match="limit of 64 MiB"):
            read(endless)
