"""A new way out is a transport and a stage, and touches neither the judge nor a writer."""

import json
from xml.etree import ElementTree

import pytest
from lab import FAR4

from rawprobe._cli.main import main
from rawprobe._evidence.experiments import Experiment, Purpose, Role, Topic
from rawprobe._evidence.replies import Reply, Sign
from rawprobe._evidence.requests import Request, Route
from rawprobe._isolation.experiments.stages import STAGES
from rawprobe._report.model import Gap

CAME_BACK = "The target replied with an answer; a decoy got silence."


class Loft:
    """Its pigeons come back from the far host, and from nowhere else."""

    def send(self, requests):
        for request in requests:
            yield request, Reply(Sign.ANSWER if request.host == FAR4 else Sign.SILENCE)


def fly_pigeons(run):
    run.transports["pigeon"] = Loft()
    run.follow_ups.append("A lost pigeon is sent again.")
    run.gaps.append(Gap("owls", "Owls were not tried.", "Check by night."))
    for rule, scope in run.plan.scopes_of("deny"):
        pigeon = Request(Route("pigeon"), scope.blocks[0].base, "pigeon")
        topic = Topic(rule, Purpose.DENIED, pigeon.host, protocol="pigeon")
        run.settle([Experiment(topic, pigeon, ((Role.DEAD, pigeon.at(run.plan.decoys[0])),))])


@pytest.fixture
def check(lab, capsys):
    alone = lab.host("alone")

    def run(*arguments):
        with alone.entered():
            status = main(["check", "--deny", f"{FAR4}:80", *arguments])
        return status, capsys.readouterr().out

    assert run()[0] == 0
    STAGES.append(fly_pigeons)
    yield run
    STAGES.remove(fly_pigeons)


def test_it_is_in_the_dry_run(check):
    status, text = check("--dry-run")
    assert status == 0
    assert f"  pigeon  {FAR4}\n" in text
    assert "A lost pigeon is sent again." in text
    listing = json.loads(check("--dry-run", "--format", "json")[1])
    assert {"host": FAR4, "protocol": "pigeon", "port": None} in listing["rules"][0]["probes"]


def test_it_is_in_the_text_report(check):
    status, text = check("--explain", "-v")
    assert status == 1
    assert f"LEAK  pigeon to {FAR4}: {CAME_BACK}" in text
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
