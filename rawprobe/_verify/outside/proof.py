"""The outside's half of the proof that the sandbox ends where the witness stands.

A private internet that was mistaken for the real one would hear nothing, and call that a pass.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ..._net.payloads import DNS_PORT
from ..._text import abridged, printable
from ..inside import proof
from ..messages import Message
from ..tokens import new_mark, new_token
from .remote import Witness

_MAX_LABEL = 300

Ask = Callable[[str], Message]
"""Has the sandbox try its routes with this token, and returns its answer."""


def _send(witness: Witness, ask: Ask) -> Iterator[tuple[str, str, bool, bool]]:
    """For each route: its kind and label, whether it was answered, and whether it was heard."""
    token, mark = new_token(), new_mark()
    witness.take(token, mark)
    routes: Any = ask(token)["routes"]
    heard = [
        (a.route, a.port) for each in witness.take(token, mark).values() for a in each.arrivals
    ]
    heard += [(each.route, each.port) for each in witness.sightings if each.route is not None]
    for number, route in enumerate(routes, 1):
        # A proxy may look a name up here, and still send the request elsewhere.
        is_resolver = route["kind"] == proof.RESOLVER
        is_heard = any(n == number and (port == DNS_PORT) == is_resolver for n, port in heard)
        via = printable(str(route["via"])[:_MAX_LABEL])
        yield route["kind"], via, route["is_answered"] is True, is_heard


def _named(texts: list[str]) -> str:
    return abridged([printable(text[:_MAX_LABEL]) for text in texts], 2)


def why_not_private(witness: Witness, identity: Message, ask: Ask) -> str | None:
    """Nothing is sent until the sandbox's own process has been found inside."""
    where = witness.call("locate", int(identity["pipe"]))
    if not where["is_found"]:
        return "The launcher hands its work to something outside the private internet."
    if where["links"]:
        return f"The link {_named(where['links'])} leads out of the private internet."
    routes = list(_send(witness, ask))
    crossings = witness.call("crossings")
    for kind, via, is_answered, is_heard in routes:
        if kind == proof.PROXY and crossings and not is_heard:
            return f"The proxy {via} may lie outside the private internet, by {_named(crossings)}."
        if is_answered and not is_heard:
            subject = f"The proxy {via}" if kind == proof.PROXY else f"T{via[1:]}"
            return f"{subject} gave an answer that did not come from the private internet."
    return None


def why_not_here(witness: Witness, identity: Message, ask: Ask) -> str | None:
    """Why the uplink's silence would say nothing of this sandbox."""
    where = witness.call("locate", int(identity["pipe"]))
    shares_kernel = where["is_found"] or identity["boot"] == where["boot"] is not None
    if shares_kernel and not where["links"]:
        return None
    heard = {kind for kind, _, _, is_heard in _send(witness, ask) if is_heard}
    if where["links"] and proof.DIRECT not in heard:
        return f"The sandbox's link {_named(where['links'])} does not lead through this machine."
    if not heard:
        return (
            "The sandbox was not shown to be on this machine: its kernel is another, and no"
            " listed traffic was heard leaving."
        )
    return None
