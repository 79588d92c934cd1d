"""Markdown, Prometheus and JUnit as real parsers read them, whatever the names."""

import json
import random
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from merged.made_up import HOSTILE, finding, hostile_report, report, rule, save, web
from prometheus_client.parser import text_string_to_metric_families

from rawprobe._cli.formats import render_report
from rawprobe._cli.main import main
from rawprobe._report.markdown import as_markdown
from rawprobe._report.outline import Line, Outline, Section
from rawprobe._report.reader import report_from_dict
from rawprobe._text import printable

PIECES = [
    *"*_~|#<>[]()!&\\$:@.,-+=\"' \n\t{}é1a`",
    *("``", "```", "    ", "1. ", "- ", "[x]", "</details>", "<!--", "&amp;", "![a](b)", "**"),
    *("https://a.example", "www.a.example", "@someone", "#12", ":smile:", "a@b.example"),
]
_OUR_TOKENS = re.compile(
    "(heading|paragraph|bullet_list|list_item|strong)_(open|close)|inline|text|code_inline"
)
_OUR_HTML = re.compile(r"<details><summary>[\w ,]+</summary>\n|</details>\n")


def rendered(document, form, verbose=False):
    return "".join(render_report(report_from_dict(json.loads(json.dumps(document))), form, verbose))


def lines_of(markdown):
    """Each line's text, after asserting that all markup is rawprobe's own."""
    lines = []
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown):
        if token.type == "html_block":
            assert _OUR_HTML.fullmatch(token.content)
            continue
        for each in (token, *(token.children or ())):
            assert _OUR_TOKENS.fullmatch(each.type), markdown
            # GitHub makes links, mentions, emoji and formulas of these, except in code.
            assert each.type != "text" or not re.search(r"[@#$]|:\w|\w\.[^\W\d]", each.content)
        if token.children:
            lines.append("".join(each.content for each in token.children))
    return lines


def samples_of(text):
    families = list(text_string_to_metric_families(text))
    samples = [sample for family in families for sample in family.samples]
    assert {family.type for family in families} == {"gauge"}
    assert len({family.name for family in families}) == len(families)
    assert len({(s.name, *sorted(s.labels.items())) for s in samples}) == len(samples)
    return samples


def test_any_text_stays_text_in_markdown():
    rng = random.Random(1)
    for _ in range(1500):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 8)))
        words = text.replace("`", "").strip(" ")
        if not words.strip():
            continue
        lines = [Line("", "see", text), Line(words, depth=1), Line(text, "fix", depth=1)]
        shown = lines_of("".join(as_markdown(Outline(words, [words], [Section(words, lines)]))))
        plain = printable(words)
        assert shown[:5] == [plain, plain, plain, f"see {printable(text)}", plain]
        assert len(shown) == 6


@pytest.mark.parametrize("verbose", [False, True])
def test_a_hostile_report_is_text_in_markdown(verbose, tmp_path, capsys):
    claim = {"kind": "sandbox", "accepted": [HOSTILE]}
    document = hostile_report() | {"witness": HOSTILE, "claim": claim}
    save(tmp_path, a=document, **{"<i>@a\x1b": {}})
    main(["report", str(tmp_path), "--format=markdown", *["-v"] * verbose])
    for markdown in (rendered(document, "markdown", verbose), capsys.readouterr().out):
        assert f"FAIL deny {printable(HOSTILE)}: not blocked" in "\n".join(lines_of(markdown))


def test_markdown_has_leaks_and_fixes_first_and_folds_the_rest():
    leak = finding("fail", advice="Drop it with `nft add rule`.", command="curl 198.18.0.9")
    gaps = [{"kind": "control", "what": "No control.", "remedy": "Add one."}]
    document = report(rule("db", finding("pass", "198.18.0.7")), rule("web", leak), gaps=gaps)
    shown, *folded = rendered(document, "markdown").split("<details>")
    assert shown.splitlines() == [
        "## FAIL: 1 of 2 denied targets is not blocked",
        "",
        "### What to look at",
        "",
        "- **FAIL** `deny web`: not blocked",
        "  - **LEAK** `tcp 80 to 198.18.0.9`: The target accepted the connection.",
        "  - **fix** Drop it with `nft add rule`.",
        "  - **see** `curl 198.18.0.9`",
        "",
    ]
    assert ["deny db" in folded[0], "No control." in folded[1]] == [True, True]


@pytest.mark.parametrize(("verbose", "limit"), [(False, 65_536), (True, 1 << 20)])
def test_markdown_fits_its_limit_and_keeps_the_leak(verbose, limit):
    passes = (rule(f"{'é' * 5000}{n}", finding("pass")) for n in range(400))
    markdown = rendered(report(*passes, rule("last", finding("fail"))), "markdown", verbose)
    assert limit * 0.9 < len(markdown.encode()) <= limit
    assert markdown.count("<details>") == markdown.count("</details>")
    lines = lines_of(markdown)
    assert lines[2].startswith("FAIL deny last")
    assert lines[-1].endswith("more lines did not fit; the JSON report has everything.")


def test_prometheus_has_each_rules_verdict_and_the_time():
    document = report(
        rule("a", finding("fail")),
        rule("a", finding("pass")),
        rule('a\\"\n', finding("inconclusive")),
        labels={"sandbox": HOSTILE, "a.b": "1", "a-b": "2", "rule": "3"},
        started="2026-01-31T09:30:00Z",
        seconds=1.5,
    )
    samples = samples_of(rendered(document, "prometheus"))
    own = {"sandbox": printable(HOSTILE), "label_a_b": "1", "label_a_b_2": "2", "label_rule": "3"}
    assert all(own.items() <= sample.labels.items() for sample in samples)
    assert [
        (s.labels.get("rule"), s.labels["verdict"])
        for s in samples
        if s.value and "verdict" in s.name
    ] == [(None, "fail"), ("a", "fail"), ("a #2", "pass"), ('a\\"\\n', "inconclusive")]
    assert [s.value for s in samples if "timestamp" in s.name] == [1769851801.5]


def test_prometheus_tells_many_sandboxes_apart(tmp_path):
    alike = {"b": web("pass", sandbox="x\n"), "c": web("pass", sandbox="x\\n")}
    save(tmp_path, a=hostile_report(), d={}, **alike)
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "all.PROM")]) == 1
    samples = samples_of((tmp_path / "all.PROM").read_text())
    verdicts = [s.labels["verdict"] for s in samples if s.name == "rawprobe_verdict" and s.value]
    assert verdicts == ["fail", "inconclusive", "pass", "pass"]


def test_junit_cases_are_unique(tmp_path, capsys):
    document = report(*(rule(n, finding("pass")) for n in ("a", "a", "a #2", "\n", "\\n")))
    main(["report", str(save(tmp_path, a=document, b=document)), "--format=junit"])
    for xml, count in (rendered(document, "junit"), 5), (capsys.readouterr().out, 10):
        cases = ElementTree.fromstring(xml).iter("testcase")
        assert len({(case.get("classname"), case.get("name")) for case in cases}) == count
