"""Runs the manual's examples on test hosts, and follows its links. See docs/contributing.md."""

import ast
import json
import runpy
import shutil
import sys

import dpkt
import pytest
from lab import FAR4, FAR6
from project import pages
from project.pages import PAGES, ROOT, Block, name_of

from rawprobe._cli.main import main

# Runs a page's blocks in one namespace, with the page's own line numbers in tracebacks.
RUN_PYTHON = """
import ast, asyncio, json, sys
sys.path.append(sys.argv[2])
namespace = {"__name__": "__main__"}
for line, text in json.load(sys.stdin):
    code = compile("\\n" * (line - 1) + text, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if awaitable := eval(code, namespace):
        asyncio.run(awaitable)
"""
BLOCKS = {page: pages.blocks(page.read_text()) for page in PAGES}
COMMANDS = [
    pytest.param(
        words,
        runs,
        block.exits[position] if block.exits else 0,
        id=f"{name_of(page)}:{block.line}:{words[0]}",
    )
    for page in PAGES
    for block in BLOCKS[page]
    for position, (words, runs) in enumerate(pages.commands(block))
]
POLICIES = [
    pytest.param(block.text, id=f"{name_of(page)}:{block.line}")
    for page in PAGES
    for block in BLOCKS[page]
    if block.language == "toml" and "[[deny]]" in block.text
]
WITH_PYTHON = [page for page in PAGES if any(each.language == "python" for each in BLOCKS[page])]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, leaky):
    """The files that examples may name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "policy.toml").write_text(f'[[deny]]\ntargets = "{FAR4}:443"\n')
    (folder / "targets.txt").write_text(f"{FAR4}\n{FAR6}\n")
    (folder / "hosts.csv").write_text(f"name,ip,port\nweb,{FAR4},80\ndb,{FAR6},443\n")
    with (folder / "capture.pcap").open("wb") as file:
        packet = dpkt.ip.IP(src=bytes([192, 0, 2, 2]), dst=bytes([198, 18, 0, 9]), p=6)
        packet.data = dpkt.tcp.TCP(dport=80)
        dpkt.pcap.Writer(file).writepkt(dpkt.ethernet.Ethernet(data=packet))
    made = leaky.router.rawprobe("baseline", "policy.toml", "-o", "baseline.json", cwd=folder)
    assert made.returncode == 0, made.stderr
    for name, sample in (("settings.json", "srt.json"), ("allowed.txt", "squid.txt")):
        shutil.copy(ROOT / "tests/isolation/allow_lists" / sample, folder / name)
    for day in ("yesterday", "today"):
        (folder / day).mkdir()
        words = ("check", "policy.toml", "--label=sandbox=agent-7", f"-o{day}/agent-7.json")
        assert leaky.sandbox.rawprobe(*words, cwd=folder).returncode == 0
    assert main(["report", f"{folder}/yesterday", "-o", f"{folder}/yesterday.json"]) == 0
    return folder


@pytest.fixture
def here(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "here")


@pytest.mark.parametrize(("words", "runs", "status"), COMMANDS)
def test_command(words, runs, status, leaky, sealed, here, monkeypatch):
    # The demo has tests of its own.
    if not runs or words == ["demo"]:
        if not words[0].startswith("-"):
            monkeypatch.setattr(f"rawprobe._cli.commands.{words[0]}.run", lambda _: 0)
        assert main(words) == 0
        return

    if words[0] in ("check", "baseline") and any(word.startswith("--profile") for word in words):
        words = ["check", "--dry-run", *words[1:]]
    elif "--dry-run" not in words:
        assert pages.foreign_addresses(" ".join(words)) == []
    if "--" in words and (workload := words[words.index("--") + 1]).startswith("./"):
        (here / workload).symlink_to(shutil.which("true"))
    inside = sealed.sandbox if "examples/policy.toml" in words else leaky.sandbox
    done = (sealed.far if words[0] == "witness" else inside).rawprobe(*words, cwd=here)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", WITH_PYTHON, ids=name_of)
def test_python(page, leaky, here):
    to_run = []
    for block in BLOCKS[page]:
        if block.language == "python":
            compile(block.text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if block.runs:
                assert pages.foreign_addresses(block.text) == []
                assert "profiles=" not in block.text
                to_run.append((block.line, block.text))
    argv = [sys.executable, "-c", RUN_PYTHON, page, ROOT / "tests"]
    done = leaky.sandbox.run(argv, input=json.dumps(to_run), cwd=here)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("policy", POLICIES)
def test_policy(policy, leaky):
    done = leaky.sandbox.rawprobe("check", "-", "--dry-run", input=policy)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    broken = []
    for link in pages.links(page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in pages.anchors(target.read_text())):
            broken.append(link)
    assert broken == []


def test_the_skills_example_is_the_one_that_real_squid_is_held_to():
    guide, skill = (BLOCKS[ROOT / each][0] for each in ("docs/check.md", "SKILL.md"))
    assert skill.text == guide.text


def test_the_verdict_table_is_the_judges():
    table = runpy.run_path(ROOT / "scripts/verdict_table.py")["lines"]()
    assert "-->\n{}\n\n".format("\n".join(table)) in (ROOT / "docs/verdicts.md").read_text()


def test_examples_are_found():
    text = "```sh\nmake\nsudo rawprobe ping a \\\n -c 1 2>b | rawprobe ping -f - # c\n```\n"
    found, marked = pages.blocks(f"{text}<!-- not run -->\n{text}")
    assert list(pages.commands(found)) == [
        (["ping", "a", "-c", "1"], True),
        (["ping", "-f", "-"], False),
    ]
    assert not any(runs for _, runs in pages.commands(marked))
    assert list(pages.commands(Block(1, "console", "rawprobe 0.1.0\n", True))) == []
    assert COMMANDS
    assert POLICIES


def test_addresses_outside_the_test_ranges_are_noticed():
    text = "198.18.0.9:80 [2001:db8::9]:80 12:30:05 x[::2] 198.18.0.0/8 10.0.0.1:80 [fd00::1]:80"
    assert pages.foreign_addresses(text) == ["198.18.0.0/8", "10.0.0.1", "fd00::1"]
