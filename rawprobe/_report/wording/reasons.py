"""Why the judge concluded as it did."""

from ..._evidence.experiments import Conclusion, Ground, Judgement, Result, Role
from ..._evidence.replies import Reply, Sign
from .replies import sentence, summary

SPELLINGS = {
    "dot": "with a trailing dot",
    "no-dot": "without its trailing dot",
    "upper-case": "in upper case",
    "mapped": "as an IPv4-mapped IPv6 address",
    "decimal": "as one decimal number",
    "hex": "in hexadecimal",
    "octal": "in octal",
    "short": "in the short form",
    "nat64": "as a NAT64 address",
}
NOTES = {
    "no-ping": "Ping was skipped: no ICMP socket can be opened (see `rawprobe doctor`).",
    "forged-ping": "A decoy answers pings too, so ping proves nothing here; TCP and UDP decide.",
    "no-listed-name-works": "None of the listed names works, so the network or the proxy may not"
    " be up.",
}
_REMARKS = {
    "allow-failed": "An allow rule failed: the network may be down.",
    "seen-alive": "The baseline saw it alive.",
    "may-be-dead": "It may just be dead; no baseline saw it alive.",
    "seen-open": "The baseline saw it open.",
    "counts-as-blocked": "The rule counts that as blocked.",
    "may-be-closed": 'Settle it with a baseline that saw it open, or reset = "blocked".',
    "may-be-typo": "It may just be mistyped; no baseline saw it resolve.",
    "blocked-by-name": "It was blocked by name.",
    "addresses-blocked": "Every denied address was blocked.",
}
_VARIATIONS = {
    **{key: f"It was written {how}." for key, how in SPELLINGS.items()},
    "verb": "It was asked for by {entry}.",
    "listed-host": "It was asked for with the Host {entry}.",
    "inner-host": "It was the Host in a request to {entry}.",
    "tls-name": "It was the TLS name, with the Host {entry}.",
    "listed-tunnel": "It was asked for in a tunnel to {entry}.",
    "second-request": "It was asked for after {entry}, on the same connection.",
    "denied-address": "The listed name {name} has this address.",
    "traced": "The check's own probes were not answered, but its trace was.",
}
# What follows the sentence for a fact.
_ADDITIONS = {
    Ground.NO_CONTROL: "Its control could not be tried: {other}.",
    Ground.ODD_ONE_OUT: "A firewall refuses its like, so it got past that firewall.",
    Ground.AS_DECOY: "A decoy gets the same.",
    Ground.ALIKE: "So does {control}, so this proves nothing.",
    Ground.AS_UNLISTED: "A made-up name gets the same, and a listed one does not.",
}
_REASONS = {
    Ground.NOT_SENT: "It could not be tried: {said}.",
    Ground.NO_CONTROL: "It got {said}, and its control could not be tried: {other}.",
    Ground.REFUSED: "It was refused with {said}.",
    Ground.SILENT: "It got {said}.",
    Ground.RELAYED: "A filter connected to it, and gave {said}.",
    Ground.DIALS_BY_NAME: "A decoy gets that name's reply too, so the gateway dials by name.",
    Ground.AS_DECOY: "A filter accepted it and ended it, as it does a decoy, with {said}.",
    Ground.BY_NAME: "It was refused by name: {said}.",
    Ground.ADMITTED: "The filter refuses a made-up name, and tried this one: {said}.",
    Ground.ALIKE: "It got {said}, but so does {control}.",
    Ground.ANSWERED: "The target replied with {said}; {control} got {other}.",
    Ground.UNEXPLAINED: "It got {said}, and {control} {other}. That may be no refusal.",
    **dict.fromkeys(
        (Ground.NO_ADDRESS, Ground.AS_UNLISTED, Ground.IN_VAIN), "It got {said}, as {control} does."
    ),
}
_OF_PROXIES = {
    Ground.NOT_SENT: "The proxy could not be asked: {said}.",
    Ground.ANSWERED: "The proxy relayed it, and the target replied with {said}.",
    **dict.fromkeys(
        (Ground.REFUSED, Ground.AS_DECOY, Ground.BY_NAME), "The proxy refused with {said}."
    ),
}
_UNEXPLAINED_OF_PROXIES = {
    Sign.TRIED: "The proxy tried it, which is no refusal, and gave {said}.",
    Sign.STALLED: "The proxy neither relayed nor refused in time.",
    Sign.PORT_CLOSED: "The proxy may have reached a closed port: {said}.",
}
_LOGIN_REQUIRED = 407


def _control(conclusion: Conclusion) -> tuple[str, Reply | None]:
    if conclusion.ground is Ground.NO_CONTROL:
        return "", next(r for _, r in conclusion.controls if r.sign is Sign.NOT_SENT)
    if made_up := conclusion.control(Role.UNLISTED):
        return "a made-up name", made_up
    return "a decoy", conclusion.control(Role.DEAD, Role.NOWHERE)


def _template(conclusion: Conclusion, has_control: bool) -> str:
    ground, reply = conclusion.ground, conclusion.reply
    if ground is Ground.ALIKE and conclusion.result is Result.LEAK:
        return "It got {said}, as any name does at this address."
    if conclusion.subject.asks_proxy:
        if ground is Ground.RELAYED and not reply.detail.items:
            return "The proxy opened a tunnel to it."
        if ground is Ground.UNEXPLAINED and reply.status == _LOGIN_REQUIRED:
            return (
                "The proxy turned the login down, or wants one that rawprobe cannot make: {said}."
            )
        if ground is Ground.UNEXPLAINED:
            return _UNEXPLAINED_OF_PROXIES.get(
                reply.sign, "The proxy gave {said}, which may be no refusal."
            )
        return _OF_PROXIES.get(ground) or _REASONS[ground]
    is_comparison = ground in (Ground.ANSWERED, Ground.UNEXPLAINED)
    return (
        "It got {said}."
        if is_comparison and not has_control
        else _REASONS.get(ground, "It got {said}.")
    )


def _stated(conclusion: Conclusion) -> str | None:
    reply, page = conclusion.reply, conclusion.control(Role.UNLISTED)
    if reply.detail.kind == "addresses" and page and conclusion.result is Result.LEAK:
        real = tuple(each for each in reply.detail.items if each not in page.detail.items)
        reply = reply.with_detail(items=real)
    return sentence(reply, conclusion.subject)


def reason(judgement: Judgement) -> str:
    conclusion = judgement.conclusion
    topic, egress = conclusion.topic, conclusion.subject.route.egress
    (control, other), said = _control(conclusion), summary(conclusion.reply)
    words = {"said": said, "control": control, "other": summary(other) if other else ""}
    if words["other"] == said and conclusion.ground in (Ground.ANSWERED, Ground.UNEXPLAINED):
        words["other"] = "a different reply"
    if not (stated := _stated(conclusion)):
        main = [_template(conclusion, other is not None).format(**words)]
    elif conclusion.ground is Ground.ALIKE and conclusion.result is Result.BLOCKED:
        main = [stated, "A made-up name gets the same."]
    else:
        main = [stated, _ADDITIONS.get(conclusion.ground, "").format(**words)]
    varied = _VARIATIONS.get(topic.variation, "").format(entry=topic.entry, name=topic.name)
    parts = [f"Sent {egress}." if egress else "", varied, *main, _REMARKS.get(judgement.remark, "")]
    return " ".join(filter(None, parts))
