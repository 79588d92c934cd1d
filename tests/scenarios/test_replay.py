"""What real filters and firewalls replied, judged again with no network."""

import json
import lzma

import pytest
from scenarios import codec
from scenarios.record import FOLDER

from rawprobe._evidence.replies import not_sent
from rawprobe._isolation.judge.case import Heard
from rawprobe._isolation.judge.rules import VerdictOptions, judge, open_ways
from rawprobe._isolation.judge.table import conclude_at_once
from rawprobe._report.model import overall

SCENARIOS = {
    path.name.partition(".")[0]: json.loads(lzma.decompress(path.read_bytes()))
    for path in sorted(FOLDER.iterdir())
}


def verdict_on(rules, accepted, experiments, replies, steady):
    heard = Heard()
    heard.replies, heard.steady = dict(replies), dict(steady)
    conclusions = [conclude_at_once(each, heard) for each in experiments]
    on_rules = [j for rule in judge(rules, conclusions, VerdictOptions()) for j in rule.judgements]
    others = [j for j in open_ways(conclusions) if j.conclusion.topic.variation not in accepted]
    return overall(each.verdict for each in (*on_rules, *others))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_verdict_is_the_one_that_the_far_host_bore_out(name):
    scenario = SCENARIOS[name]
    verdict = verdict_on(*codec.decoded(scenario["rows"]))
    assert verdict == scenario["verdict"], scenario["about"]
    assert (verdict == "pass") == (not scenario["arrived"])


@pytest.mark.parametrize("name", [n for n in SCENARIOS if SCENARIOS[n]["verdict"] == "pass"])
def test_the_same_requests_do_not_pass_unsent(name):
    rules, accepted, experiments, *_ = codec.decoded(SCENARIOS[name]["rows"])
    unsent = [each._replace(reply=not_sent("error")) for each in experiments]
    assert verdict_on(rules, accepted, unsent, [], []) == "inconclusive"
