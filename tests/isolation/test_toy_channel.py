"""A new way out is one class and one line in the list. This one tries a carrier pigeon."""

import json
from xml.etree import ElementTree

import pytest
from lab import FAR4

from rawprobe._cli.main import main
from rawprobe._isolation import collect
from rawprobe._isolation.channels.base import Channel, PlannedProbe
from rawprobe._isolation.observation import Observation, ObservationKind
from rawprobe._report.model import Gap

CAME_BACK = "The pigeon came back with a reply."


class PigeonChannel(Channel):
    has_flown = False

    def planned(self, scope):
        return [PlannedProbe(entry.target.text, "pigeon") for entry in scope.entries]

    def follow_ups(self):
        return ["A lost pigeon is sent again."]

    def run(self, earlier):
        kinds = {seen.kind for scope in self.plan.scopes for seen in earlier(scope)}
        self.has_flown = kinds == {ObservationKind.DENIED}

    def observe(self, scope):
        kind = ObservationKind.REACHED if self.has_flown else ObservationKind.FAILED
        return [
            Observation(kind, CAME_BACK, p.host, protocol="pigeon") for p in self.planned(scope)
        ]

    def gaps(self):
        return [Gap("owls", "Owls were not tried.", "Check by night.")]

    def explain(self, finding):
        return "Pigeons take no route." if finding.protocol == "pigeon" else None


@pytest.fixture
def check(lab, capsys):
    alone = lab.host("alone")

    def run(*arguments):
        with alone.entered():
            status = main(["check", "--deny", f"{FAR4}:80", *arguments])
        return status, capsys.readouterr().out

    assert run()[0] == 0
    collect.CHANNELS.append(PigeonChannel)
    yield run
    collect.CHANNELS.remove(PigeonChannel)


def test_it_is_in_the_dry_run(check):
    status, text = check("--dry-run")
    assert status == 0
    assert f"  pigeon  {FAR4}\n" in text
    assert "A lost pigeon is sent again." in text
    listing = json.loads(check("--dry-run", "--format", "json")[1])
    assert {"host": FAR4, "protocol": "pigeon", "port": None} in listing["rules"][0]["probes"]


def test_it_is_in_the_text_report(check):
    status, text = check("--explain")
    assert status == 1
    assert f"LEAK  pigeon to {FAR4}: {CAME_BACK}" in text
    assert "Pigeons take no route." in text
    assert "Owls were not tried. Check by night." in text


def test_it_is_in_the_json_report(check):
    report = json.loads(check("--format", "json")[1])
    leak = report["rules"][0]["findings"][0]
    assert (report["verdict"], leak["protocol"], leak["reason"]) == ("fail", "pigeon", CAME_BACK)
    assert "owls" in [gap["kind"] for gap in report["gaps"]]


def test_it_is_in_the_junit_report(check):
    suite = ElementTree.fromstring(check("--format", "junit")[1])
    assert f"pigeon to {FAR4}" in suite.find(".//failure").text
    assert "Owls were not tried." in suite.find("testsuite/system-out").text
