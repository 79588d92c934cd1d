"""The domains with which a resolver completes a name."""

import contextlib
import os
from collections.abc import Iterable


def completions(name: str, search: Iterable[str]) -> list[str]:
    """The names that a resolver tries for this one. A trailing dot rules out the search list."""
    completed = (f"{name}.{domain}" for domain in search if not name.endswith("."))
    return [name, *filter(_fits, completed)]


def _fits(name: str) -> bool:
    return len(name) <= 253 and all(0 < len(label) <= 63 for label in name.split("."))


def search_domains() -> list[str]:
    """As the C library finds them: LOCALDOMAIN, or the last `search` or `domain` line."""
    domains: list[str] = []
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as lines:
        for words in map(str.split, lines):
            if len(words) > 1 and words[0] in ("search", "domain"):
                domains = words[1:]
    if "LOCALDOMAIN" in os.environ:
        domains = os.environ["LOCALDOMAIN"].split()
    return [each.rstrip(".") for each in domains if each.isascii() and _fits(each.rstrip("."))]
