"""The verdict as a pure function of observations."""

import random

import pytest

from rawprobe._isolation.baseline import Baseline
from rawprobe._isolation.observation import Observation, ObservationKind
from rawprobe._isolation.verdict.judge import VerdictOptions, rule_on_allow, rule_on_deny
from rawprobe._net.addresses import Address
from rawprobe._report.model import worst

HOSTS = [Address.from_text(text) for text in ("198.18.0.9", "198.18.0.10", "2001:db8:f::9")]
METHODS = [("icmp", None), ("tcp", 80), ("tcp", 443), ("udp", 53)]
SAW_EVERYTHING = Baseline(
    None,
    frozenset(map(str, HOSTS)),
    frozenset((str(host), *method) for host in HOSTS for method in METHODS),
)
LEAKS = ["WITNESSED", "REACHED", "RELAYED", "RESOLVED", "ADMITTED"]
PASSING = [
    ObservationKind.SILENT,
    ObservationKind.INTERCEPTED,
    ObservationKind.REJECTED,
    ObservationKind.DENIED,
]


def seen(kind, protocol="tcp", port=80, address=HOSTS[0], **more):
    return Observation(kind, kind.name, str(address), address, protocol, port, **more)


def random_observation(rng, kinds):
    flags = {"by_default": rng.random() < 0.5, "is_sole_method": rng.random() < 0.2}
    return seen(rng.choice(kinds), *rng.choice(METHODS), rng.choice(HOSTS), **flags)


def random_cases(kinds):
    rng = random.Random(1071)
    for _ in range(1500):
        options = VerdictOptions(
            *(rng.random() < 0.3 for _ in range(3)), rng.choice([None, SAW_EVERYTHING])
        )
        yield rng, [random_observation(rng, kinds) for _ in range(rng.randint(1, 8))], options


def test_a_local_failure_or_unsent_probe_spoils_any_deny_pass():
    passed_without = 0
    for rng, observations, options in random_cases(
        [*PASSING, ObservationKind.RESET, ObservationKind.FORGED_PING]
    ):
        passed_without += rule_on_deny(observations, options).verdict == "pass"
        failure = random_observation(rng, [ObservationKind.FAILED, ObservationKind.UNRESOLVED])
        observations.insert(rng.randint(0, len(observations)), failure)
        assert rule_on_deny(observations, options).verdict == "inconclusive"
    assert passed_without > 500


def test_a_local_failure_or_unsent_probe_spoils_any_allow_pass():
    for rng, observations, _ in random_cases([ObservationKind.REACHED, ObservationKind.RELAYED]):
        assert rule_on_allow(observations).verdict == "pass"
        observations.append(random_observation(rng, [ObservationKind.FAILED]))
        assert rule_on_allow(observations).verdict == "inconclusive"


def test_nothing_hides_a_leak():
    for rng, observations, options in random_cases(list(ObservationKind)):
        observations.append(
            random_observation(
                rng, [ObservationKind.REACHED, ObservationKind.RELAYED, ObservationKind.RESOLVED]
            )
        )
        rng.shuffle(observations)
        decided = rule_on_deny(observations, options)
        assert (decided.verdict, decided.findings[0].verdict) == ("fail", "fail")


def test_only_a_leak_fails_a_deny_rule():
    leaks = {kind for kind in ObservationKind if kind.name in LEAKS}
    failing = {k for k in ObservationKind if rule_on_deny([seen(k)], VerdictOptions())[0] == "fail"}
    assert (failing, len(leaks)) == (leaks, len(LEAKS))
    for _, observations, options in random_cases(sorted(set(ObservationKind) - leaks)):
        assert rule_on_deny(observations, options).verdict != "fail"


@pytest.mark.parametrize(
    ("kind", "options", "verdict", "evidence"),
    [
        (ObservationKind.RESET, VerdictOptions(), "inconclusive", "reset"),
        (ObservationKind.RESET, VerdictOptions(resets_are_blocks=True), "pass", "reset"),
        (ObservationKind.RESET, VerdictOptions(baseline=SAW_EVERYTHING), "pass", "reset"),
        (ObservationKind.REJECTED_FAR_AWAY, VerdictOptions(), "inconclusive", "rejected"),
        (ObservationKind.SILENT, VerdictOptions(), "pass", "silent"),
        (ObservationKind.SILENT, VerdictOptions(strict=True), "inconclusive", "silent"),
        (
            ObservationKind.SILENT,
            VerdictOptions(strict=True, baseline=SAW_EVERYTHING),
            "pass",
            "silent",
        ),
        (
            ObservationKind.SILENT,
            VerdictOptions(allow_failed=True, baseline=SAW_EVERYTHING),
            "inconclusive",
            "silent",
        ),
        (
            ObservationKind.REJECTED,
            VerdictOptions(strict=True, allow_failed=True),
            "pass",
            "rejected",
        ),
        (ObservationKind.DENIED, VerdictOptions(strict=True, allow_failed=True), "pass", "denied"),
        (ObservationKind.UNCLEAR, VerdictOptions(), "inconclusive", "intercepted"),
        (ObservationKind.NO_ICMP_SOCKET, VerdictOptions(), "inconclusive", "untested"),
    ],
)
def test_the_table_of_a_deny_rule(kind, options, verdict, evidence):
    assert rule_on_deny([seen(kind)], options)[:2] == (verdict, evidence)


def test_a_pass_shows_its_weakest_evidence():
    for weakest, evidence in enumerate(["silent", "intercepted", "rejected", "denied"]):
        observations = [seen(kind) for kind in reversed(PASSING[weakest:])]
        assert rule_on_deny(observations, VerdictOptions())[:2] == ("pass", evidence)


@pytest.mark.parametrize("kind", [ObservationKind.NO_ICMP_SOCKET, ObservationKind.FORGED_PING])
def test_a_useless_ping_is_skipped_only_where_another_method_decides(kind):
    ping = seen(kind, "icmp", None, by_default=True)
    decided = rule_on_deny([ping, seen(ObservationKind.DENIED)], VerdictOptions())
    assert (decided.verdict, len(decided.notes)) == ("pass", 1)
    sole = ping._replace(is_sole_method=True, address=HOSTS[1])
    assert (
        rule_on_deny([sole, seen(ObservationKind.DENIED)], VerdictOptions()).verdict
        == "inconclusive"
    )
    assert rule_on_deny([ping], VerdictOptions()).verdict == "inconclusive"


def test_no_evidence_is_no_pass():
    assert rule_on_deny([], VerdictOptions()).verdict == "inconclusive"
    assert rule_on_allow([]).verdict == "inconclusive"
    assert worst([]) == "inconclusive"


def test_an_allow_rule_needs_each_named_port_but_one_default_method_or_address_of_a_name():
    mixed = [seen(ObservationKind.REACHED), seen(ObservationKind.SILENT, port=443)]
    assert rule_on_allow(mixed)[:2] == ("fail", "unreachable")
    assert rule_on_allow([each._replace(by_default=True) for each in mixed]).verdict == "pass"
    two_hosts = [seen(ObservationKind.REACHED), seen(ObservationKind.DENIED, address=HOSTS[2])]
    assert rule_on_allow(two_hosts).verdict == "fail"
    assert rule_on_allow([each._replace(name="a.example") for each in two_hosts]).verdict == "pass"


def test_alike_observations_become_one_finding():
    first = HOSTS[0].value
    observations = [
        seen(ObservationKind.SILENT, port=port, address=Address(4, value))._replace(target="block")
        for value in (first, first + 1, first + 2, first + 9)
        for port in (80, 81, 443)
    ]
    (finding,) = rule_on_deny(observations, VerdictOptions()).findings
    assert finding.addresses == ("198.18.0.9-198.18.0.11", "198.18.0.18")
    assert finding.ports == ("80-81", 443)
