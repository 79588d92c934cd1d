"""The first lines: the claim and its reach, what was accepted, a leak and its fix."""

import pytest
from merged.made_up import finding, report, rule, save
from outputs.test_parsers import rendered

from rawprobe._cli.main import main

_PASSES = rule("a", finding("pass"))
_TWO = {"targets": 2, "fewest_ports": 60, "most_ports": 60}
_WHOLE = {"kind": "sandbox", **_TWO}


@pytest.mark.parametrize(
    ("rules", "claim", "line"),
    [
        (
            [_PASSES],
            {"kind": "targets", **_TWO},
            "PASS: 2 denied targets were not reached on 60 ports",
        ),
        (
            [_PASSES],
            {"kind": "targets", **_TWO, "fewest_ports": 1, "sampled": True},
            "PASS: 2 denied targets were not reached on up to 60 ports, with ranges only sampled",
        ),
        (
            [rule("a", finding("pass"), kind="only")],
            {"kind": "sandbox", "listed": 1},
            "PASS: the whole sandbox kept to its policy;"
            " only listed names and near misses were tried",
        ),
        (
            [rule("a", finding("pass"), kind="allow")],
            {"kind": "none"},
            "PASS: no isolation was tested, as the policy denies nothing",
        ),
        ([_PASSES], None, "PASS: 1 denied target was not reached on 1 port"),
        (
            [rule("other ways out", finding("fail")), _PASSES],
            _WHOLE,
            "FAIL: the sandbox has a way out that its policy does not permit",
        ),
        (
            [rule("b", finding("fail", evidence="unreachable"), kind="allow"), _PASSES],
            _WHOLE,
            "FAIL: no leak was found; 1 allow rule does not work",
        ),
        (
            [rule("other ways out", finding("inconclusive")), _PASSES],
            _WHOLE,
            "INCONCLUSIVE: the sandbox is not proven isolated; 1 of 2 rules in doubt",
        ),
    ],
)
def test_the_first_line_says_what_is_claimed(rules, claim, line):
    document = report(*rules, claim=claim)
    assert rendered(document, "text").splitlines()[0] == line
    assert rendered(document, "markdown").splitlines()[0] == f"## {line}"


def test_the_first_five_lines_have_a_leak_and_its_fix():
    leaks = [finding("fail", protocol=each, reason=each, advice="Shut it.") for each in "abc"]
    claim = _WHOLE | {"accepted": ["lookups"]}
    document = report(_PASSES, rule("b", *leaks), claim=claim, witness="a private internet")
    assert rendered(document, "text").splitlines()[1:6] == [
        "Accepted, so not shown to be shut: lookups. Witness: a private internet.",
        "FAIL  deny b: not blocked",
        "  LEAK  a 80 to 198.18.0.9: a",
        "  fix   Shut it.",
        "  LEAK  b 80 to 198.18.0.9: b Same fix.",
    ]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_what_every_report_would_carry_is_for_verbose(form):
    document = report(_PASSES, gaps=[{"kind": "vsock", "what": "vsock.", "remedy": "Refuse it."}])
    for words in ("vsock", "Interfaces", "Routes", "silent"):
        assert words not in rendered(document, form)
        assert words in rendered(document, form, verbose=True)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_merged_pass_claims_no_more_than_its_reports(form, tmp_path, capsys):
    claims = {"a": _WHOLE | {"accepted": ["ports"]}, "b": {"kind": "none"}}
    save(tmp_path, **{name: report(_PASSES, claim=claim) for name, claim in claims.items()})
    main(["report", str(tmp_path), "--format", form])
    shown = capsys.readouterr().out
    assert "2 passed (1 as a whole, 1 with no isolation tested)" in shown
    assert "Accepted, so not shown to be shut: ports (in " in shown
