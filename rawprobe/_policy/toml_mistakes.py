"""TOML as people paste and type it: mends what has one meaning, and explains the rest.

A line is never echoed, since it may hold a proxy's password.
"""

import re

from .._targets.tokenize import INVISIBLE
from .._text import UNDECODABLE

_STRING = (
    r'"{3}(?:[^\\"]++|\\(?s:.)|"(?!""))*+(?:"{3,5}|\Z)'
    r"|'{3}(?:[^']++|'(?!''))*+(?:'{3,5}|\Z)"
    r'|"(?:[^"\\\n]++|\\.)*+"'
    r"|'[^'\n]*+'"
)
_DOUBLE, _SINGLE = "\u201c\u201d\u201e\u00ab\u00bb", "\u2018\u2019\u201a"
_MISTAKE = (
    rf"(?P<kept>{_STRING}|#.*)"
    rf'|["{_DOUBLE}](?P<double>[^"{_DOUBLE}\n]*+)["{_DOUBLE}]'
    rf"|['{_SINGLE}](?P<single>[^'{_SINGLE}\n]*+)['{_SINGLE}]"
    rf"|(?P<space>[^\S\n\t ])|(?m:^```\w*$)|[{INVISIBLE}\ufeff]"
)
_MAX_DEPTH = 16
_ADVICE = (
    (f"^[^#]*{UNDECODABLE}", "it has a byte that is not UTF-8; save the file as UTF-8"),
    (
        r"^\s*(?:\{|---)|^\s*(?:- )?(?:[A-Za-z_]+|\"\")\s*:(?!\S*:)",
        "it is not YAML or JSON: write key = value",
    ),
    (r"^\s*(?:;|//)", "a comment begins with #"),
    (r"=\s*(?i:true|false|yes|no|on|off)\s*$", "write true or false, in lower case"),
    (r"=\s*$", "a key needs its value on the same line"),
    (r"^\s*\[+\s*(?:deny|allow)\b", "begin each rule with [[deny]] or [[allow]]"),
    (r"^\s*timeout\b", "write a number of seconds, such as 0.5, without a unit"),
    (
        r"^[^=\[\],\"]*[.:][^=\[\],\"]*$",
        'targets go in a rule, as targets = ["..."] under [[deny]]',
    ),
    (r"^(?:[^\"']|\"\")*+[\"']", "a quote is not closed"),
    (
        r"(?:^|[=\[,])\s*(?:[\w-]*[A-Za-z.:]|[0-9]+-)[^=]*$",
        "put addresses, names and ranges in quotes",
    ),
    (r"=[^\[]*,", "put a list in square brackets"),
)


def _mend(mistake: re.Match[str]) -> str:
    if mistake["double"] is not None:
        return f'"{mistake["double"]}"'
    if mistake["single"] is not None:
        return f"'{mistake['single']}'"
    return mistake["kept"] or " " * bool(mistake["space"])


def mended(text: str) -> str:
    """Without curly quotes, odd spaces or a Markdown fence. Each line stays where it was."""
    return re.sub(_MISTAKE, _mend, text)


def _skeleton(text: str) -> str:
    """With every string emptied and no comments."""

    def emptied(found: re.Match[str]) -> str:
        return "" if found[0].startswith("#") else '""' + "\n" * found[0].count("\n")

    return re.sub(f"{_STRING}|#.*", emptied, text)


def too_deep(text: str) -> int | None:
    """The line. tomllib takes time and memory by the square of a dotted key's length."""
    skeleton, depth = _skeleton(text), 0
    key = r'[ \t]*+[\w"-]++[ \t]*+'
    long_key = rf"(?:^\[*+|[{{,])(?:{key}\.){{{_MAX_DEPTH}}}"
    # No table of a policy holds another, and each would take a kilobyte.
    inner_table = rf"^[ \t]*+\[++{key}\.{key}\.|(?:^|[{{,])(?:{key}\.){{2,}}+{key}="
    for mark in re.finditer(rf"(?m){long_key}|{inner_table}|[][{{}}]", skeleton):
        depth += 1 if mark[0] in "[{" else -1
        if depth > _MAX_DEPTH or len(mark[0]) > 1:
            return skeleton.count("\n", 0, mark.end()) + 1
    return None


def advice(text: str, complaint: str) -> str:
    """To follow tomllib's complaint, which names the line."""
    lines = _skeleton(text).rstrip().split("\n")
    place = re.search(r"at line ([0-9]+)", complaint)
    line = lines[min(int(place[1]), len(lines)) - 1 if place else -1][:200]
    found = next((words for pattern, words in _ADVICE if re.search(pattern, line)), "")
    if not found and "Unclosed array" in complaint:
        found = "a comma or a closing ] is missing before this"
    if "overwrite" in complaint and "[[" not in found:
        found = "a key is given twice; put its values in one list, or begin another rule"
    where = "" if place else f", in or before line {len(lines)}"
    return f"{where}; {found}" if found else where
