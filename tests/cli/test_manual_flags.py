"""The manual's tables name the flags that the probing commands really have."""

import re

import pytest
from project.pages import ROOT

from rawprobe._cli.main import main


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def section(heading):
    text = (ROOT / "docs/probing.md").read_text()
    return re.search(rf"(?ms)^## {heading}\n(.*?)(^## |\Z)", text)[1]


@pytest.fixture
def flags(capsys):
    for command in ("ping", "tcp", "udp"):
        assert main([command, "--help"]) == 0
    return flags_in(capsys.readouterr().out) - {"--help"}


def test_the_page_on_probing_has_them_all(flags):
    assert flags_in(section("Options") + section("Commands")) == flags


def test_other_programs_flags_are_mapped_to_real_ones(flags):
    rows = re.findall(r"(?m)^\| .* \| (.*) \|$", section("Coming from other tools"))
    assert {"--summary", "--syn"} < flags_in(" ".join(rows)) <= flags
