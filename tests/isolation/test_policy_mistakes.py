"""Policies as people paste and mistype them."""

import pytest

import rawprobe
from rawprobe import PolicyError
from rawprobe._policy.build import build_policy

CLEAN = '[[deny]]\nname = "web"  # it\'s "ours"\ntargets = ["198.18.0.9"]\ntcp = [80, 443]\n'
RULE = '[[deny]]\ntargets = "198.18.0.9"\n'
PASTED = {
    "curly quotes": CLEAN.replace('"198.18.0.9"', "\u201c198.18.0.9\u201d"),
    "one curly quote": CLEAN.replace('"web"', '"web\u201d').replace('"ours"', "ours"),
    "curly apostrophes": CLEAN.replace('"web"', "\u2018web\u2019"),
    "German quotes": CLEAN.replace('"web"', "\u201eweb\u201c"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "zero-width spaces": CLEAN.replace("\n", "\n\u200b"),
    "a BOM after joining": "# shared\n\ufeff" + CLEAN,
    "Markdown fence": f"```toml\n{CLEAN}```\n",
    "Windows-1252 in a comment": CLEAN.replace("ours", "\u201cours\u201d").encode("cp1252"),
    "trailing separators": CLEAN.replace("[80, 443]", '"80; 443;"').replace('.9"', '.9,",'),
    "one target a line": CLEAN.replace('["198.18.0.9"]', '"""\n  198.18.0.9\n"""'),
    "indented, with CR": CLEAN.replace("\n", "\r\t"),
}


@pytest.mark.parametrize("content", PASTED.values(), ids=PASTED)
def test_a_pasted_policy_means_the_same(content, write_policy, dry_run):
    assert dry_run(write_policy(content)) == dry_run(write_policy(CLEAN))


@pytest.mark.parametrize("quotes", ['"', "'", '"""', "'''"])
def test_mending_leaves_text_in_quotes_alone(quotes, write_policy, dry_run):
    name = "the \u201cweb\u201d\u00a0# " + "[" * 20
    (rule,) = dry_run(write_policy(f"{RULE}name\u00a0= {quotes}{name}{quotes}"))["rules"]
    assert rule["name"] == name


MISTYPED = [
    ("[[deny]]\ntargets = [198.18.0.9]", 2, "in quotes"),
    ("[[deny]]\ntargets = db.example", 2, "in quotes"),
    ('[[deny]]\ntargets = [\n"198.18.0.9",\n2001:db8::9,\n]', 4, "in quotes"),
    (RULE + "tcp = [8000-8100]", 3, "in quotes"),
    ("proxies = http://me:secret@192.0.2.1\n" + RULE, 1, "in quotes"),
    (RULE + "tcp = 80, 443", 3, "square brackets"),
    ('[[deny]]\ntargets = "198.18.0.9", "198.18.0.8"', 2, "square brackets"),
    ('[[deny]]\ntargets = [\n"198.18.0.9"\n"198.18.0.8"\n]', 4, "a comma or a closing ]"),
    (RULE + "tcp = [80, 443\n", 3, "a comma or a closing ]"),
    ('[[deny]]\ntargets = "198.18.0.9\ntcp = 80', 2, "a quote is not closed"),
    (RULE + "icmp = True", 3, "in lower case"),
    (RULE + "tcp =\n[80]", 3, "on the same line"),
    (RULE + 'targets = "198.18.0.8"\n', 3, "given twice"),
    ((RULE * 2).replace("[[deny]]", "[deny]"), 3, "begin each rule with [[deny]]"),
    ("timeout = 0,5\n" + RULE, 1, "such as 0.5"),
    ('timeout = "1s"\n' + RULE, 1, "without quotes or a unit"),
    ("; ours\n" + RULE, 1, "a comment begins with #"),
    ("deny:\n  - targets: 198.18.0.9", 1, "not YAML or JSON"),
    ('{"deny": [{"targets": ["198.18.0.9"]}]}', 1, "not YAML or JSON"),
    ("198.18.0.9\n198.18.0.8\n", 1, "targets go in a rule"),
    ('[[deny]]\ntargets = "198.18.0.1 to 198.18.0.9"', 2, "write a range with a dash"),
    ('[[deny]]\ntargets = "198.18.0.0 255.254.0.0"', 2, "write '198.18.0.0/15'"),
    (RULE + "tcp = " + "[" * 5000, 3, "nested deeper"),
]


@pytest.mark.parametrize(("content", "line", "advice"), MISTYPED, ids=lambda v: str(v)[-24:])
def test_a_slip_gets_its_line_and_a_remedy(content, line, advice, write_policy):
    with pytest.raises(rawprobe.PolicyError, match=rf"policy\.toml.*line {line}\b") as refusal:
        rawprobe.check(write_policy(content))
    assert advice in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_a_stray_byte_in_a_comment_changes_no_target(write_policy, dry_run):
    text = '[[deny]]\ntargets = ["b\u00fccher.example:80"]\n'.encode() + b"# caf\xe9\n"
    assert dry_run(write_policy(text))["lookups"] == ["xn--bcher-kva.example"]


@pytest.mark.parametrize("target", [b'"b\xfccher.example"', b"\x93a.example\x94"])
def test_a_target_with_an_undecodable_byte_is_refused(target, write_policy):
    with pytest.raises(PolicyError, match=r"line 2.*save the file as UTF-8"):
        build_policy(write_policy(b"[[deny]]\ntargets = [" + target + b"]\n"))
