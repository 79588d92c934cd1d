"""What a witness's silence does not speak for. No I/O."""

from collections.abc import Iterator

from ..._intervals import Intervals
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..._report.model import Gap, Report
from ..._report.wording.gaps import gap
from ..._targets.ports import format_ports
from ..._text import abridged
from ..places import HOST, PRIVATE
from ..private.likely import LIKELIEST_PORTS
from ..tokens import ICMP, IP_PROTOCOLS, TCP
from .outcome import Outcome
from .session import Session

_ANSWERED_HERE = ("ports", "control")


def _listed(ports: Intervals) -> str:
    return abridged(format_ports(ports), 6)


def uncovered_ports(outcome: Outcome) -> Iterator[str]:
    """`verify` promises every port, so each of these blocks the pass."""
    witness, hearing, session = outcome.witness, outcome.hearing, outcome.finished
    if not (witness and hearing and session):
        return
    if witness.problem:
        yield f"The witness listens only on common ports, since {witness.problem}."
    for address in witness.addresses:
        unheard = {
            protocol: (ALL_PORTS if protocol in session.swept[address] else common)
            - hearing.ports[address][protocol]
            for protocol, common in COMMON_PORTS.items()
        }
        parts = [f"{name.upper()} {_listed(ports)}" for name, ports in unheard.items() if ports]
        if parts and hearing.hears(address):
            yield f"The witness at {address} cannot hear {'; '.join(parts)}."
        if session.may_relay and (ports := session.doubtful[address]):
            yield f"SYNs came to TCP {_listed(ports)} of {address} that may be strangers'."
        if address in session.relayed and not session.arrivals.ports(address, TCP):
            yield (
                f"Only some ports of {address} were tried: the program behind the sandbox's"
                " tap device keeps a socket for each probe and may have run out, or a limiter lies"
                " beyond it."
            )


def abuses(session: Session) -> Iterator[Gap]:
    """Nearly every filter that does not end TLS allows these, so only `--strict` doubts them."""
    if visits := session.visits:
        yield from (gap("other-names", name) for name in visits.carries_other_names[:1])
        yield from (gap("inward-names", name) for name in visits.points_inward[:1])


def _of_a_host(outcome: Outcome, session: Session, inside: Report) -> Iterator[Gap]:
    hearing, addresses = outcome.hearing, outcome.witnesses.addresses
    heard = [hearing.ip_protocols[a] for a in addresses if hearing.hears(a)] if hearing else []
    sent = {
        p: name for p, name in {ICMP: "ping", **IP_PROTOCOLS}.items() if p in session.ip_protocols
    }
    if unheard := [name for p, name in sent.items() if any(p not in each for each in heard)]:
        yield gap("ip-protocols", abridged(unheard, 4))
    routes = (r["destination"] for r in inside.context["routes"] or () if r["kind"] == "unicast")
    routed = {
        6 if ":" in destination else 4 for destination in routes if destination.endswith("/0")
    }
    for family in routed - {address.family for address in addresses}:
        yield gap("address-family/witness", f"IPv{family}")
    if not outcome.witnesses.zone:
        yield gap("dns-queries")


def gaps(outcome: Outcome, inside: Report) -> Iterator[Gap]:
    place, session = outcome.witnesses.place, outcome.finished
    if not session:
        yield from inside.gaps
        return
    if "ports" in outcome.policy.accept:
        yield from (gap("ports/accepted", each) for each in uncovered_ports(outcome))
    yield from (gap(kind, list(found)) for kind, found in session.arrivals.accepted.items())
    for address, ports in () if session.may_relay else session.doubtful.items():
        yield from [gap("unconfirmed-syns", f"TCP {_listed(ports)} of {address}")] * bool(ports)
    for address, protocols in session.wide_open.items():
        if wide_open := " and ".join(map(str.upper, protocols)):
            yield gap("ports/wide-open", f"{wide_open} ports of {address}")
    yield from _of_a_host(outcome, session, inside)
    yield from () if outcome.is_strict else abuses(session)
    if inside.context["proxies"] and place != PRIVATE:
        yield gap("proxy-ports/common")
    elif inside.context["proxies"] and not outcome.is_strict:
        yield gap("proxy-ports", f"{LIKELIEST_PORTS.size:,}")
    if place != HOST:
        yield gap(f"witness-place/{place}")
    # The sweep and the direct probes may each say that they had no control.
    yield from [each for each in inside.gaps if each.kind == "control"][-1:]
    answered = (*_ANSWERED_HERE, *session.arrivals.accepted)
    yield from (each for each in inside.gaps if each.kind not in answered)
