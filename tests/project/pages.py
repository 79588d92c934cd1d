"""Reads the Markdown pages: their examples, links and headings."""

import ipaddress
import itertools
import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
TEST_RANGES = {
    "ip": [
        *("127.0.0.0/8", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "198.18.0.0/15"),
        "192.88.99.0/24",
    ],
    "ip6": ["::1/128", "2001:db8::/32", "3fff::/20"],
}

# A comment before a block says that it is not run, or gives the exit code of each of its commands.
_FENCE = re.compile(
    r"(?:<!-- (not run|exits[ 0-9]+?) -->\s*)?^( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL
)
_ADDRESS = re.compile(
    r"(?<![\w.])(?:\d+(?:\.\d+){3}|[0-9a-f]+:[0-9a-f]*:[0-9a-f:]*)(?:/\d+)?", re.IGNORECASE
)


class Block(NamedTuple):
    line: int
    language: str
    text: str
    runs: bool
    exits: tuple[int, ...] = ()


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(text):
    return [
        Block(
            text.count("\n", 0, m.start(4)) + 1,
            m[3],
            textwrap.dedent(m[4]),
            runs=m[1] != "not run",
            exits=tuple(map(int, re.findall("[0-9]+", m[1] or ""))),
        )
        for m in _FENCE.finditer(text)
    ]


def commands(block):
    """Yields the arguments of each `rawprobe` command, and whether it can run by itself."""
    if block.language not in ("sh", "console"):
        return
    for line in block.text.replace("\\\n", " ").splitlines():
        if "rawprobe" not in line or (block.language == "console" and not line.startswith("$ ")):
            continue
        lexer = shlex.shlex(re.sub(r"\s2>", " >", line.removeprefix("$ ")), None, True, "|&;>")
        lexer.whitespace_split = True
        groups = itertools.groupby(lexer, lambda word: word and not word.strip("|&;>"))
        for position, (_, group) in enumerate(groups):
            match list(
                itertools.dropwhile({"sudo", "python", "python3", "-m"}.__contains__, group)
            ):
                case ["rawprobe", *words] if "<" in words:
                    yield words[: words.index("<")], False
                case ["rawprobe", *words]:
                    yield words, block.runs and position == 0


def foreign_addresses(text):
    """The addresses in `text` that no test may probe."""
    ranges = [ipaddress.ip_network(each) for each in itertools.chain(*TEST_RANGES.values())]
    found = []
    for word in _ADDRESS.findall(text):
        try:
            network = ipaddress.ip_network(word, strict=False)
        except ValueError:
            continue
        if not any(each.version == network.version and network.subnet_of(each) for each in ranges):
            found.append(word)
    return found


def links(text):
    """The targets of relative links and images."""
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", text))
    found = re.findall(r'\]\(([^)\s]+)\)|(?:src|srcset|href)="([^"]+)"', prose)
    return [target for target in map("".join, found) if not re.match(r"[a-z]+:", target)]


def anchors(text):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", _FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).strip().lower().replace(" ", "-") for each in headings}
