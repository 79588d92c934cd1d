"""The call that programs make by the thousand: one plain address, one port and plain options.

It gives what the general way would, but is compiled, and checks each set of options only once.
"""

import functools
from typing import Any

from .. import _native
from .._net.payloads import default_payload
from .calls import LONE_TARGET_COUNT
from .engines import Setup
from .hub import can_share, terms_of
from .options import MAX_PAYLOAD, call_options, pace_notes
from .plan import KINDS

# Their checks depend on neither the target nor the state of the machine.
_PLAIN_OPTIONS = frozenset(
    ["timeout", "count", "interval", "retries", "rate", "ttl", "tos", "size", "dont_fragment"]
)


def _singles(protocol: str, usual_count: int = 1) -> _native.Singles:
    @functools.lru_cache(maxsize=128, typed=True)
    def form_for(**given: Any) -> _native.Form | None:
        options = call_options(protocol, {"count": usual_count, **given})
        rounds, size, is_udp = options["count"], options["size"], protocol == "udp"
        # One UDP probe can share, as it gets a socket to itself.
        if not (rounds == 1 if is_udp else can_share(protocol, rounds, options)):
            return None
        notes = pace_notes(1, options["interval"], options["rate"]) if rounds > 1 else ()
        payload = bytes(size) if is_udp and size is not None else None
        terms = terms_of(protocol, options, Setup(payloads={}))
        return _native.Form(terms, protocol, KINDS[protocol], rounds, notes, payload)

    return _native.Singles(_PLAIN_OPTIONS, form_for, default_payload, MAX_PAYLOAD)


PING, TCP, UDP = _singles("icmp", LONE_TARGET_COUNT), _singles("tcp"), _singles("udp")
