"""SKILL.md is in the Agent Skills format and names only what exists. test_docs runs its blocks."""

import json
import re

import yaml
from project.pages import ROOT

from rawprobe._cli.main import main

_, FRONT_MATTER, BODY = (ROOT / "SKILL.md").read_text().split("---\n", 2)
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"


def test_the_front_matter():
    fields = yaml.safe_load(FRONT_MATTER)
    assert set(fields) == {"name", "description", "license", "compatibility"}
    assert fields["name"] == "raw-socket-diagnostics"
    assert 0 < len(fields["description"]) <= 1024
    assert 0 < len(fields["compatibility"]) <= 500


def test_the_commands_and_flags_in_its_prose_exist(capsys):
    """A flag that stands alone is one of `check`'s."""
    spans = re.findall(r"`((?:rawprobe |-)[^`]*)`", re.sub(r"(?s)```.*?```", "", BODY))
    assert spans
    for span in spans:
        assert main([span.split()[1] if span.startswith("rawprobe") else "check", "--help"]) == 0
        known = set(re.findall(FLAG, capsys.readouterr().out))
        assert set(re.findall(FLAG, span)) <= known, span


def test_it_explains_every_kind_of_evidence():
    schema = json.loads((ROOT / "rawprobe/schemas/report.schema.json").read_text())
    assert [each for each in schema["$defs"]["evidence"]["enum"] if f"`{each}`" not in BODY] == []
