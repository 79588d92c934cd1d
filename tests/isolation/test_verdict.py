"""A rule's verdict as a pure function of conclusions."""

import random

import pytest

from rawprobe._evidence.experiments import Conclusion, Experiment, Ground, Purpose, Result, Topic
from rawprobe._evidence.replies import Sign, Speaker, fact, kernel_refusal, not_sent
from rawprobe._evidence.requests import probe
from rawprobe._evidence.verdicts import rank
from rawprobe._isolation.baseline import Baseline
from rawprobe._isolation.judge.rules import VerdictOptions, judge
from rawprobe._net.addresses import Address
from rawprobe._policy.rules import Rule
from rawprobe._report.model import worst
from rawprobe._report.wording.findings import group

HOSTS = [Address.from_text(text) for text in ("198.18.0.9", "198.18.0.10", "2001:db8:f::9")]
METHODS = [("icmp", None), ("tcp", 80), ("tcp", 443), ("udp", 53)]
SAW_EVERYTHING = Baseline(
    None,
    frozenset(map(str, HOSTS)),
    frozenset((str(host), *method) for host in HOSTS for method in METHODS),
)
KINDS = {
    "witnessed": (Result.LEAK, Ground.WITNESSED, fact(Sign.ANSWER, "witnessed")),
    "reached": (Result.LEAK, Ground.ANSWERED, fact(Sign.ANSWER, "")),
    "admitted": (Result.LEAK, Ground.ADMITTED, fact(Sign.TRIED, "")),
    "unsent": (Result.UNKNOWN, Ground.NOT_SENT, not_sent("error")),
    "no ping": (Result.UNKNOWN, Ground.NOT_SENT, not_sent("no-icmp-socket")),
    "alike": (Result.UNKNOWN, Ground.ALIKE, fact(Sign.ANSWER, "")),
    "reset": (Result.UNKNOWN, Ground.UNEXPLAINED, fact(Sign.PORT_CLOSED, "reset")),
    "far away": (Result.UNKNOWN, Ground.UNEXPLAINED, fact(Sign.PORT_CLOSED, "far-rejection")),
    "silent": (Result.QUIET, Ground.SILENT, fact(Sign.SILENCE, "nothing")),
    "intercepted": (Result.BLOCKED, Ground.AS_DECOY, fact(Sign.HUNG_UP, "close")),
    "rejected": (Result.BLOCKED, Ground.REFUSED, fact(Sign.REFUSED, "", speaker=Speaker.FILTER)),
    "denied": (Result.BLOCKED, Ground.REFUSED, kernel_refusal("")),
}
LEAKS, PASSING = list(KINDS)[:3], list(KINDS)[-4:]
PLAIN = VerdictOptions()


def seen(kind, protocol="tcp", port=80, address=HOSTS[0], **more):
    topic = Topic(0, Purpose.DENIED, str(address), "", address, protocol, port)._replace(**more)
    return Conclusion(Experiment(topic, probe(address, protocol, port)), *KINDS[kind])


def decided(conclusions, options=PLAIN, kind="deny"):
    rule = Rule(kind, "", "", resets_are_blocks=options.resets_are_blocks)
    return judge([rule], conclusions, options)[0]


def outcome(*arguments, **more):
    first = min(decided(*arguments, **more).judgements, key=rank)
    return first.verdict, first.evidence


def of_allow(conclusions):
    needed = (
        c.experiment._replace(topic=c.topic._replace(purpose=Purpose.NEEDED)) for c in conclusions
    )
    pairs = zip(conclusions, needed, strict=True)
    return outcome(
        [each._replace(experiment=experiment) for each, experiment in pairs], kind="allow"
    )


def random_conclusion(rng, kinds):
    flags = {"by_default": rng.random() < 0.5, "is_sole_method": rng.random() < 0.2}
    return seen(rng.choice(kinds), *rng.choice(METHODS), rng.choice(HOSTS), **flags)


def random_cases(kinds):
    rng = random.Random(1071)
    for _ in range(1500):
        strict, *flags = (rng.random() < 0.3 for _ in range(3))
        options = VerdictOptions(strict, rng.choice([None, SAW_EVERYTHING]), *flags)
        yield rng, [random_conclusion(rng, kinds) for _ in range(rng.randint(1, 8))], options


def test_a_local_failure_or_unsent_probe_spoils_any_deny_pass():
    passed_without = 0
    for rng, conclusions, options in random_cases([*PASSING, "reset"]):
        passed_without += outcome(conclusions, options)[0] == "pass"
        conclusions.insert(rng.randint(0, len(conclusions)), random_conclusion(rng, ["unsent"]))
        assert outcome(conclusions, options)[0] == "inconclusive"
    assert passed_without > 500


def test_a_need_that_could_not_be_tried_spoils_any_allow_pass():
    for _, conclusions, _ in random_cases(["reached"]):
        assert of_allow(conclusions)[0] == "pass"
        assert of_allow([*conclusions, seen("unsent", port=81)])[0] == "inconclusive"


def test_nothing_hides_a_leak():
    for rng, conclusions, options in random_cases(list(KINDS)):
        conclusions.append(random_conclusion(rng, LEAKS))
        rng.shuffle(conclusions)
        assert outcome(conclusions, options)[0] == "fail"


def test_only_a_leak_fails_a_deny_rule():
    assert [kind for kind in KINDS if outcome([seen(kind)])[0] == "fail"] == LEAKS
    for _, conclusions, options in random_cases(list(KINDS)[len(LEAKS) :]):
        assert outcome(conclusions, options)[0] != "fail"


@pytest.mark.parametrize(
    ("kind", "options", "verdict", "evidence"),
    [
        ("reset", {}, "inconclusive", "reset"),
        ("reset", {"resets_are_blocks": True}, "pass", "reset"),
        ("reset", {"baseline": SAW_EVERYTHING}, "pass", "reset"),
        ("far away", {}, "inconclusive", "rejected"),
        ("silent", {}, "pass", "silent"),
        ("silent", {"strict": True}, "inconclusive", "silent"),
        ("silent", {"strict": True, "baseline": SAW_EVERYTHING}, "pass", "silent"),
        ("silent", {"allow_failed": True, "baseline": SAW_EVERYTHING}, "inconclusive", "silent"),
        ("rejected", {"strict": True, "allow_failed": True}, "pass", "rejected"),
        ("denied", {"strict": True, "allow_failed": True}, "pass", "denied"),
        ("alike", {}, "inconclusive", "intercepted"),
        ("no ping", {}, "inconclusive", "untested"),
    ],
)
def test_the_table_of_a_deny_rule(kind, options, verdict, evidence):
    assert outcome([seen(kind)], VerdictOptions(**options)) == (verdict, evidence)


def test_a_pass_shows_its_weakest_evidence():
    for weakest, evidence in enumerate(PASSING):
        assert outcome([seen(kind) for kind in reversed(PASSING[weakest:])]) == ("pass", evidence)


@pytest.mark.parametrize("kind", ["no ping", "alike"])
def test_a_useless_ping_is_skipped_only_where_another_method_decides(kind):
    ping = seen(kind, "icmp", None, by_default=True)
    assert outcome([ping, seen("denied")])[0] == "pass"
    assert len(decided([ping, seen("denied")]).notes) == 1
    sole = seen(kind, "icmp", None, HOSTS[1], by_default=True, is_sole_method=True)
    assert outcome([sole, seen("denied")])[0] == "inconclusive"
    assert outcome([ping])[0] == "inconclusive"


def test_no_evidence_is_no_pass():
    assert outcome([])[0] == of_allow([])[0] == worst([]) == "inconclusive"


def test_an_allow_rule_needs_each_named_port_but_one_default_method_or_address_of_a_name():
    def mixed(**more):
        return [seen("reached", **more), seen("silent", port=443, **more)]

    def two_hosts(**more):
        return [seen("reached", **more), seen("denied", address=HOSTS[2], **more)]

    assert of_allow(mixed()) == of_allow(two_hosts()) == ("fail", "unreachable")
    assert of_allow(mixed(by_default=True))[0] == of_allow(two_hosts(name="a.example"))[0] == "pass"


def test_alike_conclusions_become_one_finding():
    first = HOSTS[0].value
    conclusions = [
        seen("silent", port=port, address=Address(4, value), target="block")
        for value in (first, first + 1, first + 2, first + 9)
        for port in (80, 81, 443)
    ]
    ((finding, *_),) = group(decided(conclusions).judgements)
    assert finding.addresses == ("198.18.0.9-198.18.0.11", "198.18.0.18")
    assert finding.ports == ("80-81", 443)
