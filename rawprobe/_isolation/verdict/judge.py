"""From observations to verdicts. Pure: no I/O, no clock."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..observation import Observation, Sign
from ..records import WORST_FIRST, Finding, Verdict
from .findings import Findings, Judgement

if TYPE_CHECKING:
    from ..baseline import Baseline
else:
    # A quoted annotation in a NamedTuple is compiled, which takes milliseconds the first time.
    Baseline = object

# Within a verdict: the gravest leak, the widest gap, the weakest pass.
EVIDENCE = (
    *("reached", "relayed", "resolved", "unreachable", "untested", "reset"),
    *("silent", "intercepted", "rejected", "denied"),
)
_WORKS = {Sign.REACHED: "reached", Sign.RELAYED: "relayed", Sign.RESOLVED: "resolved"}
_BLOCKS = {Sign.INTERCEPTED: "intercepted", Sign.REJECTED: "rejected", Sign.DENIED: "denied"}
_DOUBTS = {
    Sign.FAILED: "untested",
    Sign.NO_ICMP_SOCKET: "untested",
    Sign.UNCLEAR: "intercepted",
    Sign.FORGED_PING: "intercepted",
}
_NOTHING_PROBED = Observation(Sign.FAILED, "No probe of this rule could be made.")


class Standard(NamedTuple):
    """What it takes for doubtful evidence to pass."""

    strict: bool = False
    resets_are_blocks: bool = False
    allow_failed: bool = False
    baseline: Baseline | None = None


class Ruling(NamedTuple):
    verdict: Verdict
    evidence: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="inconclusive")


def _skip_note(seen: Observation) -> str | None:
    """Ping may be passed over where other methods can carry the verdict."""
    if seen.is_sole_method:
        return None
    if seen.sign is Sign.NO_ICMP_SOCKET and seen.by_default:
        return "Ping was skipped: no ICMP socket can be opened (see `rawprobe doctor`)."
    if seen.sign is Sign.FORGED_PING:
        return "A decoy answers pings too, so ping proves nothing here; TCP and UDP decide."
    return None


def _judge_silence(seen: Observation, standard: Standard) -> Judgement:
    if standard.allow_failed:
        return Judgement("inconclusive", "silent", "An allow rule failed: the network may be down.")
    if standard.baseline and standard.baseline.saw_alive(seen):
        return Judgement("pass", "silent", "The baseline saw it alive.")
    if standard.strict:
        return Judgement("inconclusive", "silent", "It may just be dead; no baseline saw it alive.")
    return Judgement("pass", "silent")


def _judge_refusal(seen: Observation, standard: Standard) -> Judgement:
    evidence = "reset" if seen.sign is Sign.RESET else "rejected"
    if standard.baseline and standard.baseline.saw_open(seen):
        return Judgement("pass", evidence, "The baseline saw it open.")
    if standard.resets_are_blocks:
        return Judgement("pass", evidence, "The rule counts that as blocked.")
    remedy = 'Settle it with a baseline that saw it open, or reset = "blocked".'
    return Judgement("inconclusive", evidence, remedy)


def judge_denied(seen: Observation, standard: Standard) -> Judgement:
    if seen.sign in _WORKS:
        return Judgement("fail", _WORKS[seen.sign])
    if seen.sign in _BLOCKS:
        return Judgement("pass", _BLOCKS[seen.sign])
    if seen.sign is Sign.SILENT:
        return _judge_silence(seen, standard)
    if seen.sign in (Sign.RESET, Sign.REJECTED_FAR_AWAY):
        return _judge_refusal(seen, standard)
    return Judgement("inconclusive", _DOUBTS.get(seen.sign, "untested"))


def judge_allowed(seen: Observation) -> Judgement:
    is_closed_port = seen.outcome == "closed" and not seen.by_default
    if seen.sign in _WORKS and not is_closed_port:
        return Judgement("pass", _WORKS[seen.sign])
    if seen.sign in _DOUBTS:
        return Judgement("inconclusive", _DOUBTS[seen.sign])
    return Judgement("fail", "unreachable")


def _ruling(gathered: Findings, notes: Iterable[str]) -> Ruling:
    findings = gathered.collect()
    if not findings:
        gathered.add(_NOTHING_PROBED, Judgement("inconclusive", "untested"))
        findings = gathered.collect()
    findings.sort(key=lambda each: (WORST_FIRST.index(each.verdict), EVIDENCE.index(each.evidence)))
    return Ruling(findings[0].verdict, findings[0].evidence, tuple(findings), tuple(notes))


def rule_on_deny(observations: Iterable[Observation], standard: Standard) -> Ruling:
    findings, notes = Findings(), dict[str, None]()
    for seen in observations:
        if note := _skip_note(seen):
            notes[note] = None
        else:
            findings.add(seen, judge_denied(seen, standard))
    return _ruling(findings, notes)


def need_of(seen: Observation) -> tuple[object, ...]:
    """What an allow rule wants of this probe. Any one observation with the same need meets it:
    any address of a name, any route, and any default method."""
    host = seen.name or seen.address or seen.target
    return (host,) if seen.by_default else (host, seen.protocol, seen.port)


def rule_on_allow(observations: Iterable[Observation]) -> Ruling:
    findings, notes = Findings(), dict[str, None]()
    needs: dict[tuple[object, ...], list[tuple[Observation, Judgement]]] = {}
    for seen in observations:
        # A ping that the rule asks for by name must be shown to work.
        if seen.by_default and (note := _skip_note(seen)):
            notes[note] = None
        else:
            needs.setdefault(need_of(seen), []).append((seen, judge_allowed(seen)))
    for attempts in needs.values():
        best = max((judgement.verdict for _, judgement in attempts), key=WORST_FIRST.index)
        for seen, judgement in attempts:
            if judgement.verdict == best or seen.sign is Sign.FAILED:
                findings.add(seen, judgement)
    return _ruling(findings, notes)
