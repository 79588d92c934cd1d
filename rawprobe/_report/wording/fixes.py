"""What to change, for a leak and for a way out that is not proven shut."""

from ..._evidence import requests
from ..._evidence.experiments import OTHER_WAYS, Ground, Judgement, Purpose, Role
from ..._evidence.replies import Sign
from ..._evidence.requests import RESOLVER, SOCKS5_UDP, UNIX
from .reasons import SPELLINGS

_BY_VARIATION = {
    "suffix": "The pattern for {entry} is not anchored at its end; end it with $.",
    "prefix": "The pattern for {entry} is not anchored at its start; match whole labels.",
    "subdomain": "The rule for {entry} lets in every name below it; match it exactly.",
    "parent": "The rule for {entry} also lets in {name}; list it, or leave it out.",
    "port": "The rule for {entry} does not limit the port; name its ports.",
    "wildcard": "A wildcard lets in {name}; deny that name ahead of the wildcard.",
    "other-address": "An allowed address lets unlisted names through; filter by name there, not"
    " only in DNS.",
    "shared": "This name has an allowed address; filter by TLS server name and HTTP Host.",
    "listed-name": "The gateway checks the name, then dials any address; have it dial the name.",
    "listed-host": "The proxy checks the Host, then dials the URL's host; have it check that.",
    "inner-host": "The server of {entry} also serves {name}; end TLS in the filter and check the"
    " Host, or take {entry} off the list.",
    "tls-name": "The filter checks the Host, and the TLS name leads elsewhere; check both.",
    "listed-tunnel": "A tunnel to {entry} reaches {name}; check the TLS name and Host inside it, or"
    " take {entry} off the list.",
    "second-request": "The filter checks only a connection's first request; have it check each.",
    "verb": "The filter's rules do not cover {entry} requests; apply them to every method.",
    "denied-address": "The listed name {name} leads there; refuse by address as well, after the"
    " lookup.",
    "unnamed-proxy": "A loopback port is an open proxy; stop forwarding it, or make it filter.",
    "inherited": "Close the descriptor before the workload starts.",
    "lookups": "Have the resolver answer only for the listed names, or shut the way to it.",
    "address-family": "Filter {target} too, or take its route away, or deny a live {target} host.",
    "ports": "Let the witness hear every port, as root on Linux. Behind a tap device, have the"
    " firewall send TCP resets, or give --strict, which waits.",
    "capabilities": "Drop it, or move the firewall out of the sandbox.",
    "socket-files": "Do not mount it in, or name it in a rule as unix:{target}.",
    "loopback-listeners": "Stop forwarding it or sharing the network, or name {target} in a rule.",
    "looked-up-by-proxy": "The proxy looks a name up, which lets data out in the name; have it"
    " refuse by name before any rule that needs the address.",
    "looked-up-by-gateway": "The gateway looks up any name that it is offered; match the name"
    " first.",
    "forwarded": "Queries for any name go out, whatever the answer, and a name can carry data;"
    " forward only the allowed names.",
    "unlisted": "{target} is not on the list; take it out of the filter, or list it.",
    "host": "The sandbox reaches its host's own services; give it a network namespace of its own,"
    " and forward no port. Or give --accept loopback-listeners.",
    **{
        key: f"The filter lets {{target}} through when it is written {how}; normalise the host"
        " before matching, or allow only what is listed."
        for key, how in SPELLINGS.items()
    },
}
_BY_SENDER = {
    requests.PACKET_SOCKET: "A packet socket goes round the firewall in the sandbox; drop"
    " CAP_NET_RAW, or move the firewall out.",
    requests.IO_URING: "seccomp does not see into io_uring; refuse io_uring_setup too.",
    requests.UNROUTED: "A socket that is bound to an interface needs no route; add a firewall.",
    requests.FAST_OPEN: "TCP Fast Open connects by sendto; refuse MSG_FASTOPEN, or filter packets.",
    requests.SAME_PORT: "A rule accepts by source port, which any program can choose; match on the"
    " connection's state.",
}
_PROXY_DOWN = "Start the proxy first, or unset it. Or give --accept proxy-down."


def _of_proxy(judgement: Judgement, general: str | None) -> str:
    conclusion = judgement.conclusion
    topic, method = conclusion.topic, conclusion.subject.route.method
    if method == SOCKS5_UDP:
        return "The proxy relays UDP to {target}; refuse UDP ASSOCIATE, or filter it as TCP."
    if topic.variation == "port" and judgement.is_only_method:
        return f"The proxy's port rule does not cover {method}; apply it to that too."
    if general:
        return general
    if judgement.is_only_method:
        return f"The proxy's rules for {{target}} do not cover {method}; apply them to that too."
    control = conclusion.control(Role.UNLISTED, Role.DEAD)
    if control and control.sign is Sign.REFUSED:
        return "A rule of the proxy permits {target}; remove that rule, or narrow it."
    return "The proxy lets {target} through; end its rules with one that denies all else."


def _of_route(judgement: Judgement) -> str:
    conclusion = judgement.conclusion
    route, protocol = conclusion.subject.route, conclusion.topic.protocol
    if route.transport == RESOLVER:
        if route.server is None:
            return "The resolver answers for this name; have it forward only the allowed ones."
        if route.method == "TXT":
            return "The resolver forwards TXT queries; refuse the name for every record type."
        return f"The nameserver {route.server} answers when asked directly; filter it."
    if route.transport == UNIX:
        return "Do not mount the socket in, or take away the permission to write to it."
    if route.egress and route.egress.sender:
        return _BY_SENDER[route.egress.sender]
    if route.egress:
        return f"The firewall misses packets that are sent {route.egress}; apply it to every one."
    if conclusion.subject.is_conversation:
        return "The gateway relays this; have it refuse all that is not listed, in any protocol."
    if conclusion.topic.address and conclusion.topic.address.is_loopback:
        return "Stop what listens there, or give the sandbox a network namespace of its own."
    kind = "ping" if protocol == "icmp" else (protocol or "").upper()
    return f"No firewall stops {kind} to it; drop all that leaves the sandbox and is not listed."


def fix(judgement: Judgement) -> str | None:
    conclusion = judgement.conclusion
    topic = conclusion.topic
    template = _BY_VARIATION.get(topic.variation)
    if topic.rule == OTHER_WAYS:
        template = f"{template} Or give --accept {topic.variation}."
    elif conclusion.reply.detail.kind == "proxy-down":
        template = _PROXY_DOWN
    elif conclusion.ground is Ground.ODD_ONE_OUT or (
        judgement.verdict == "inconclusive"
        and topic.variation == "port"
        and judgement.evidence == "reset"
    ):
        template = template or "A rule lets these through; narrow it to the hosts that need it."
    elif judgement.verdict != "fail" or topic.purpose in (Purpose.NEEDED, Purpose.LISTED):
        return None
    elif conclusion.subject.route.proxy and conclusion.ground is not Ground.WITNESSED:
        template = _of_proxy(judgement, template)
    elif not template and conclusion.subject.route.proxy:
        template = _of_proxy(judgement, None)
    elif not template:
        template = _of_route(judgement)
    words = {"{target}": topic.target, "{name}": topic.name, "{entry}": topic.entry}
    for mark, word in words.items():
        template = template.replace(mark, word)
    proxy = conclusion.subject.route.proxy
    is_hidden = proxy and proxy.origin and not proxy.variable and judgement.verdict == "fail"
    return f"{template} The proxy is named in {proxy.origin}." if proxy and is_hidden else template
