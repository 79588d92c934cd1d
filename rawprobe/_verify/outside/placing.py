"""Puts the witness in its place, and starts the launcher where that witness would hear it."""

import os
import re
import sys
from collections.abc import Iterator

from ..._net.payloads import DNS_PORT
from ..._policy.port_sets import COMMON_PORTS, usual_port
from ..._policy.rules import Policy
from ..._text import abridged
from .. import places
from ..options import Setup, refuse_permitted
from ..permitted import Entries, sample_host
from ..private import addresses
from ..witness import uplink
from ..witnesses import Witnesses
from .remote import Witness

_ZONE = "example"
_MAX_PORTS = 128
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "DENO_CERT"),
)
_ON_THE_HOST = os.path.join(os.path.dirname(addresses.__file__), "namespaces.py")


def _has_ipv6() -> bool:
    return sys.platform != "linux" or os.path.exists("/proc/net/if_inet6")


def witnesses_at(place: str, setup: Setup, policy: Policy, given: places.Invocation) -> Witnesses:
    """Sends nothing."""
    if place == places.HOST:
        refuse_permitted(policy, witnesses := Witnesses(setup.addresses, setup.zone))
        return witnesses
    if place == places.PRIVATE:
        if sys.platform != "linux":
            raise places.no_private_internet(places.NOT_LINUX, "", False, given)
        families = [4, 6] if _has_ipv6() else [4]
        return Witnesses(tuple(addresses.WITNESS[family] for family in families), _ZONE, place)
    at_a_host = "Put the witness on a Linux host that you run:", given.at_a_host()
    if sys.platform != "linux":
        raise places.Misplaced("Only Linux lets the witness hear the uplink.", *at_a_host)
    named = Entries(e for e in policy.entries_of("only", "allow", "deny") if e.target.size == 1)
    if not (chosen := uplink.choose_addresses(lambda a: any(named.covering("", a)))):
        reason = "This machine has no route to a documentation address, and so no uplink to hear."
        raise places.Misplaced(reason, *at_a_host)
    return Witnesses(chosen, _ZONE, place)


def with_dead_decoys(policy: Policy) -> Policy:
    """The far side answers for every address but these."""
    return policy._replace(decoys=policy.decoys or tuple(addresses.DECOYS.values()))


def _listened_on(policy: Policy, protocol: str) -> list[int]:
    """Besides the common ports, those that the policy names: first one of each entry's."""
    entries = policy.entries_of("allow", "only", "deny")
    sets = [ports for entry in entries if (ports := getattr(entry.methods, protocol))]
    few = (port for ports in sets if ports.size <= _MAX_PORTS for port in ports)
    named = list(dict.fromkeys([*map(usual_port, sets), *few]))[:_MAX_PORTS]
    return list({DNS_PORT, *COMMON_PORTS[protocol], *named})


def refuse_unprivileged(witness: Witness, given: places.Invocation) -> None:
    if witness.place == places.UPLINK and not uplink.is_permitted():
        reason = "Hearing this machine's uplink takes CAP_NET_RAW."
        raise places.Misplaced(reason, "Run it as root:", given.at(places.UPLINK, as_root=True))


def start(witness: Witness, policy: Policy, given: places.Invocation) -> None:
    """Makes the private internet."""
    entries = policy.entries_of("only", "allow", "deny")
    witness.connect(
        listed=list(dict.fromkeys(sample_host(e) for e in entries if e.target.name)),
        ports={protocol: _listened_on(policy, protocol) for protocol in COMMON_PORTS},
        dead=[decoy.host for decoy in policy.decoys or ()],
    )
    if unavailable := witness.said.get("unavailable"):
        cause, said = unavailable
        raise places.no_private_internet(cause, said, os.geteuid() == 0, given)


def _proxy_variables() -> list[str]:
    pattern = re.compile(r"(?i)(?!(?:.*_)?no_proxy$).*[-_]proxy")
    return [name for name, value in os.environ.items() if value and pattern.fullmatch(name)]


def launcher_for(witness: Witness, launcher: list[str]) -> list[str]:
    """This machine's proxies are not in the private internet, so their variables are left out."""
    if witness.place != places.PRIVATE:
        return launcher
    store = witness.said["trust_store"]
    variables = [*_proxy_variables(), *(f"{name}={store}" for name in _TRUST_VARIABLES if store)]
    script = [sys.executable, "-I", "-S", _ON_THE_HOST, str(witness.said["first_process"])]
    return [*script, *variables, "--", *launcher]


def phrase_for(witness: Witness) -> str:
    if witness.place == places.PRIVATE:
        return "a private internet"
    if witness.place == places.UPLINK:
        interfaces = abridged(witness.said.get("interfaces", []), 3)
        return f"this machine's uplink ({interfaces})".removesuffix(" ()")
    return ", ".join(map(str, witness.addresses))


def notes_for(witness: Witness) -> Iterator[str]:
    if witness.place == places.PRIVATE and (names := _proxy_variables()):
        yield f"The launcher did not get {abridged(names, 3)}, which name the real network."
