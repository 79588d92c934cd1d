"""The manual's tables name the flags that the probing commands really have."""

import re

import pytest
from project.pages import ROOT

from rawprobe._cli.main import main


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def section(page, first, following):
    text = (ROOT / "docs" / page).read_text()
    return text[text.index(f"\n## {first}\n") : text.index(f"\n## {following}\n")]


@pytest.fixture
def flags(capsys):
    for command in ("ping", "tcp", "udp"):
        assert main([command, "--help"]) == 0
    return flags_in(capsys.readouterr().out) - {"--help", "--no-progress"}


def test_the_page_of_commands_has_them_all(flags):
    assert flags_in(section("commands.md", "ping, tcp and udp", "trace")) == flags


def test_other_programs_flags_are_mapped_to_real_ones(flags):
    rows = re.findall(
        r"^\| .* \| (.*) \|$", section("migrating.md", "fping", "scapy"), re.MULTILINE
    )
    assert {"--summary", "--syn"} < flags_in(" ".join(rows)) <= flags
