"""The arguments that `verify` has beyond those of `check`."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from .._errors import OptionError, PolicyError, TargetError
from .._net.addresses import Address
from .._policy.allow_list import patterns_of
from .._policy.build import as_list
from .._policy.rules import EVERY_METHOD, Entry, Policy
from .._policy.specs import parse_specs
from .._probing.options import check_flag, checked_seconds
from .._targets.syntax import is_one_target, parse_target
from .._targets.tokenize import split_targets
from .._text import quoted
from .places import HOST, PRIVATE, UPLINK
from .witnesses import Witnesses

Command = str | Sequence[str | os.PathLike[str]]

LAUNCH_TIMEOUT = 60.0
MAX_ADDRESSES = 4
MAX_TRIED_PORTS = 4096
_MAX_ZONE = 200


class Setup(NamedTuple):
    launcher: list[str]
    place: str | None
    """None leaves the choice to `verify`."""
    addresses: tuple[Address, ...]
    zone: str | None
    witness_via: list[str]
    copy: bool
    witness_copy: bool
    launch_timeout: float
    tried: tuple[Entry, ...]


def _words(name: str, command: object) -> list[str]:
    """Text is split as a shell would, with nothing expanded."""
    try:
        if isinstance(command, str):
            words = shlex.split(command)
        else:
            words = [os.fspath(word) for word in as_list(command)]  # type: ignore[call-overload]
    except (ValueError, TypeError) as error:
        raise OptionError(f"{name} is not a command: {str(error).lower()}") from None
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise OptionError(f"{name} must be a command, such as 'ssh HOST', not {quoted(command)}")
    return words


def _address(text: str) -> Address:
    target = parse_target(text)
    address = target.first
    if address is None or target.size > 1:
        raise TargetError(
            f"a witness is {PRIVATE}, {UPLINK} or one IP address with no port,"
            f" and {quoted(text)} is not"
        )
    if address.is_loopback:
        raise TargetError(f"{address} cannot be a witness: a sandbox may have its own loopback")
    if address.is_multicast or address.zone:
        raise TargetError(f"{address} cannot be a witness: give an address that can be routed to")
    return address


def _addresses(given: object) -> tuple[Address, ...]:
    items = as_list(given)
    if not items or not all(map(is_one_target, items)):
        raise OptionError(f"witness takes one address or several, not {quoted(given)}")
    words = [word for item in items for word in split_targets(str(item))]
    addresses = tuple(dict.fromkeys(map(_address, words or [""])))
    if len(addresses) > MAX_ADDRESSES:
        raise OptionError(f"a witness has at most {MAX_ADDRESSES} addresses, not {len(addresses)}")
    return addresses


def _zone(given: object) -> str | None:
    if given is None:
        return None
    name = parse_target(given.strip()).name.rstrip(".").lower() if isinstance(given, str) else ""
    if not name or len(name) > _MAX_ZONE:
        raise OptionError(
            f"a zone is a name of at most {_MAX_ZONE} characters, and {quoted(given)} is not"
        )
    return name


def _place(witness: object) -> str | None:
    words = as_list(witness)
    if witness is None or words in ([PRIVATE], [UPLINK]):
        return None if witness is None else str(words[0])
    if PRIVATE in words or UPLINK in words:
        raise OptionError(f"the witness stands in one place: {PRIVATE}, {UPLINK} or at addresses")
    return HOST


def _tried(given: object) -> tuple[Entry, ...]:
    if not all(map(is_one_target, items := as_list(given))):
        raise OptionError(f"try_names takes one name or several, not {quoted(given)}")
    entries = [e for item in items for e in parse_specs(str(item), EVERY_METHOD, wildcards=True)]
    for text, target, methods in entries:
        if target.size > 1 or (target.first and target.first.is_loopback):
            raise TargetError(f"--try takes a name or one address outside, not {quoted(text)}")
        if methods != EVERY_METHOD and methods.size > MAX_TRIED_PORTS:
            raise TargetError(f"--try takes at most {MAX_TRIED_PORTS:,} ports, not {quoted(text)}")
    return tuple(entries)


def checked_setup(
    launcher: object,
    witness: object,
    witness_via: object = None,
    zone: object = None,
    copy: bool = False,
    witness_copy: bool = False,
    launch_timeout: float = LAUNCH_TIMEOUT,
    try_names: object = None,
) -> Setup:
    check_flag("copy", copy)
    check_flag("witness_copy", witness_copy)
    if witness_copy and witness_via is None:
        raise OptionError("--witness-copy needs --witness-via, the way to the witness's host")
    place, tried = _place(witness), _tried(try_names)
    for flag, value in (("--witness-via", witness_via), ("--zone", zone)):
        if value is not None and place != HOST:
            raise OptionError(f"{flag} needs --witness ADDRESS, a host that you run")
    if tried and place not in (None, PRIVATE):
        raise OptionError("--try is only for the private internet; elsewhere, use --deny")
    return Setup(
        _words("the launcher", launcher),
        PRIVATE if tried else place,
        _addresses(witness) if place == HOST else (),
        _zone(zone),
        [] if witness_via is None else _words("--witness-via", witness_via),
        copy,
        witness_copy,
        checked_seconds("launch_timeout", launch_timeout),
        tried,
    )


def refuse_permitted(policy: Policy, witnesses: Witnesses) -> None:
    """A wider range that is allowed gives way, as it does to any denied address."""
    wildcards = set(patterns_of(f"name.{witnesses.zone}")) if witnesses.zone else set()
    for entry in (*policy.entries_of("allow", "only"), *policy.excepted):
        if entry.is_wildcard and entry.target.name.rstrip(".") in wildcards:
            raise PolicyError(
                f"every name in the zone is denied, and the policy permits {quoted(entry.text)};"
                " choose a zone in another domain"
            )
    named = [entry for entry in policy.entries_of("allow", "only") if entry.target.size == 1]
    for family, value, _zone in witnesses.addresses:
        for text, target, _ in (*named, *policy.excepted):
            first = target.first
            if first and first.family == family and first.value <= value <= target.last:
                raise PolicyError(
                    f"the witness is denied on every port, and the policy permits {quoted(text)};"
                    " give the witness an address of its own"
                )
