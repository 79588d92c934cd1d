"""The manual's Python examples as files for a type checker, with uses that it must refuse."""

import textwrap

from project import pages

ACCEPTED = """
import numpy
import rawprobe

results = rawprobe.tcp([("198.18.0.9", 80), "db.example:5432"], exclude=["198.18.0.1"])
answered: int = results.counts()["answered"] + results.counts()[rawprobe.Outcome.CLOSED]
names: list[str] = [outcome.value for outcome in results.counts()]
alive = [probe for probe in results if probe.outcome == "answered"]
rawprobe.udp(rawprobe.read_targets("hosts.csv", column=2), numpy.int64(53))
rawprobe.trace("198.18.0.9", "tcp")
"""
REFUSED = [
    'rawprobe.trace("198.18.0.9", "tpc")',
    'rawprobe.aio.trace("198.18.0.9", "tpc").close()',
    'rawprobe.sweep("198.18.0.9", timout=1)',
    'rawprobe.tcp("198.18.0.9", 80, size=1)',
    'rawprobe.tcp("198.18.0.9", 80.5)',
    'rawprobe.ping("198.18.0.9").avg_rtt * 1000',
]
EXPECTED = {("refused.py", line) for line in range(2, len(REFUSED) + 2)}
"""The file and line of every error."""


def _as_program(blocks):
    """One coroutine, since examples await at the top level. Lines keep the page's numbers."""
    lines = ["async def main() -> None:"]
    for block in blocks:
        lines += [""] * (block.line - 1 - len(lines))
        lines += textwrap.indent(block.text, "    ").splitlines()
    return "\n".join(lines) + "\n"


def write(folder):
    """Returns the names of the files."""
    files = {"accepted.py": ACCEPTED, "refused.py": "\n".join(["import rawprobe", *REFUSED])}
    for page in pages.PAGES:
        blocks = [b for b in pages.blocks(page.read_text()) if b.language == "python" and b.runs]
        # That page's examples use the lab, which has no types.
        if blocks and page.name != "contributing.md":
            files[f"page_{page.stem.replace('-', '_')}.py"] = _as_program(blocks)
    assert "page_probing.py" in files
    for name, text in files.items():
        (folder / name).write_text(text)
    return list(files)
