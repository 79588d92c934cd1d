"""Verdicts and the words for their evidence, worst first."""

from typing import Literal, Protocol

Verdict = Literal["pass", "fail", "inconclusive"]
WORST_FIRST: tuple[Verdict, ...] = ("fail", "inconclusive", "pass")
# Within a verdict: the gravest leak, the widest gap, the weakest pass.
EVIDENCE = (
    *("witnessed", "reached", "relayed", "resolved", "admitted"),
    *("unreachable", "untested", "reset"),
    *("silent", "intercepted", "rejected", "denied"),
)


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...

    @property
    def evidence(self) -> str: ...


def rank(judged: Judged) -> tuple[int, int]:
    """Evidence that only a later release knows comes first."""
    place = EVIDENCE.index(judged.evidence) if judged.evidence in EVIDENCE else 0
    return WORST_FIRST.index(judged.verdict), place
