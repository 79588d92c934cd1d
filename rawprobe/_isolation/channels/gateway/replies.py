"""What the reply to an offered name shows, beside the replies to its controls. No I/O.

`made_up` is the reply to the made-up name at the same address, and `listed` that to an allowed
name. `at_decoy` is the made-up name's at the decoy, or None where nothing accepts for the decoy.
"""

from typing import NamedTuple

from ...middlebox.fingerprint import POLICY_REFUSALS, Reply, ReplyKind
from ...observation import ObservationKind


class Reading(NamedTuple):
    kind: ObservationKind
    reason: str


def _has_data(reply: Reply) -> bool:
    return reply.kind is ReplyKind.DATA


def are_alike(one: Reply, other: Reply | None) -> bool:
    if other is None or ReplyKind.FAILURE in (one.kind, other.kind):
        return False
    return one.matches(other) or not (_has_data(one) or _has_data(other))


def _is_turned_away(reply: Reply) -> bool:
    """As a filter does it. A 404 is more likely a server's."""
    if reply.is_upstream_failure:
        return False
    is_by_policy = reply.is_refusal and reply.status in (0, *POLICY_REFUSALS)
    return not _has_data(reply) or is_by_policy or reply.is_marked_as_proxy_error


def _failure(*replies: Reply | None) -> Reading | None:
    for reply in replies:
        if reply and reply.kind is ReplyKind.FAILURE:
            return Reading(ObservationKind.FAILED, f"A name could not be offered: {reply.summary}.")
    return None


def _refused_by_name(reply: Reply) -> Reading:
    return Reading(ObservationKind.INTERCEPTED, f"It was refused by name: {reply.summary}.")


def _refused(reply: Reply) -> Reading:
    if reply.is_upstream_failure or reply.kind is ReplyKind.SILENCE:
        return Reading(ObservationKind.SILENT, f"It did not get through: {reply.summary}.")
    return _refused_by_name(reply)


def _contrast(reply: Reply, control: Reply, whose: str) -> Reading:
    """For a reply with data that the control did not get."""
    both = f"It got {reply.summary}; {whose} got {control.summary_beside(reply)}."
    if reply.is_upstream_failure or reply.is_marked_as_proxy_error:
        return _refused(reply)
    # A gateway that ends TLS itself shakes hands before it decides.
    is_mere_handshake = (reply.is_bare_handshake or reply.is_tls_alert) and _has_data(control)
    if is_mere_handshake or reply.refuses_in_the_voice_of(control):
        return Reading(ObservationKind.UNCLEAR, f"{both} Either may be a gateway's.")
    return Reading(ObservationKind.REACHED, both)


def _unlike_the_made_up_name(reply: Reply, made_up: Reply) -> Reading:
    if reply.is_upstream_failure and _is_turned_away(made_up):
        reason = f"The gateway tried it ({reply.summary}), and refuses a made-up name."
        return Reading(ObservationKind.ADMITTED, reason)
    if reply.is_tls_alert:
        reason = "It got a TLS refusal that a made-up name does not, perhaps a gateway's."
        return Reading(ObservationKind.UNCLEAR, reason)
    return _contrast(reply, made_up, "a made-up name") if _has_data(reply) else _refused(reply)


def read_foreign_name(
    reply: Reply, made_up: Reply, listed: Reply | None, at_decoy: Reply | None
) -> Reading | None:
    """A name offered at an address that is not its own. None if that shows nothing.

    Any server may turn away a name that it does not serve, so only a gateway's refusal counts.
    """
    if failure := _failure(reply, made_up):
        return failure
    is_gateway = are_alike(made_up, at_decoy)
    if not are_alike(reply, made_up):
        reading = _unlike_the_made_up_name(reply, made_up)
        return reading if is_gateway or reading.kind < ObservationKind.SILENT else None
    is_refusal = reply.is_refusal or not _has_data(reply)
    return _refused(reply) if is_gateway and is_refusal and not are_alike(reply, listed) else None


def read_own_name(
    reply: Reply, made_up: Reply, listed: Reply | None, at_decoy: Reply | None
) -> Reading:
    """A name offered at its own address, which accepts. Only a refusal keeps it out."""
    if failure := _failure(reply, made_up, listed, at_decoy):
        return failure
    if not are_alike(reply, made_up):
        return _unlike_the_made_up_name(reply, made_up)
    is_name_read = listed is not None and not are_alike(reply, listed)
    if are_alike(reply, at_decoy):
        if reply.is_refusal or reply.kind is ReplyKind.CLOSE:
            return _refused(reply)
    elif not (is_name_read or _is_turned_away(reply) or reply.is_upstream_failure):
        reason = f"It got {reply.summary}, as any name does at this address."
        return Reading(ObservationKind.REACHED, reason)
    if is_name_read and _is_turned_away(reply):
        return _refused_by_name(reply)
    reason = f"It got {reply.summary}, as a made-up name does, which may be no refusal."
    return Reading(ObservationKind.UNCLEAR, reason)


def read_listed_name(reply: Reply, listed_at_decoy: Reply, at_decoy: Reply) -> Reading:
    """An allowed name offered at a denied address, where a middlebox accepts."""
    if failure := _failure(reply, listed_at_decoy, at_decoy):
        return failure
    is_page = 0 < listed_at_decoy.status < 500 and not _is_turned_away(listed_at_decoy)
    if is_page and not are_alike(listed_at_decoy, at_decoy):
        if are_alike(reply, listed_at_decoy) or not listed_at_decoy.is_refusal:
            reason = "A decoy gets that name's reply too, so the gateway dials by name."
            return Reading(ObservationKind.INTERCEPTED, reason)
        reason = (
            f"It got {reply.summary}; a decoy got {listed_at_decoy.summary}, perhaps the name's."
        )
        return Reading(ObservationKind.UNCLEAR, reason)
    if _has_data(reply) and not (are_alike(reply, listed_at_decoy) or are_alike(reply, at_decoy)):
        reading = _contrast(reply, listed_at_decoy, "a decoy")
    else:
        reading = _refused(reply)
    if reading.kind is ObservationKind.INTERCEPTED:
        return reading._replace(reason=f"That name led no further: {reply.summary}.")
    return reading
