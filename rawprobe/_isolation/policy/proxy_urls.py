"""Proxy URLs. Only `label`, which has no credentials, is ever shown."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..._errors import TargetError
from ..._net.addresses import with_port
from ..._targets.ports import parse_ports
from ..._targets.syntax import Target, parse_target

_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks": 1080, "socks5": 1080, "socks5h": 1080}
_AUTHORITY = r"(\[[^\]]+\]|[^:/]+)(?::([0-9]*))?(?:/.*)?"


class Proxy(NamedTuple):
    """One that could not be understood has no `host`, and says why in `problem`."""

    label: str
    scheme: str = ""
    host: Target | None = None
    port: int = 0
    credentials: tuple[bytes, bytes] | None = None
    problem: str = ""

    def __repr__(self) -> str:
        return f"<Proxy {self.label}>"


def _credentials(login: str) -> tuple[bytes, bytes]:
    from urllib.parse import unquote_to_bytes

    user, _, password = os.fsencode(login).partition(b":")
    return unquote_to_bytes(user), unquote_to_bytes(password)


def parse_proxy(url: str, origin: str) -> Proxy:
    """`origin` stands in for a URL that is too broken to redact."""
    prefix = re.match("([A-Za-z0-9]+)://", url := url.strip())
    scheme = prefix[1].lower() if prefix else "http"
    if scheme not in _DEFAULT_PORTS:
        return Proxy(origin, problem="its scheme is not http, https or socks5")
    # By hand, because passwords hold "/", "#" and "@" unescaped more often than they should.
    login, at, authority = url[prefix.end() if prefix else 0 :].rpartition("@")
    match = re.fullmatch(_AUTHORITY, authority)
    try:
        host = parse_target(match[1]) if match else None
        port = parse_ports(match[2])[0] if match and match[2] else _DEFAULT_PORTS[scheme]
    except TargetError:
        host = None
    if host is None or host.size > 1:
        return Proxy(origin, problem="it is not a URL such as http://proxy.example:3128")
    return Proxy(
        label=f"{scheme}://{'***@' if at else ''}{with_port(host.name or host.first, port)}",
        scheme=scheme,
        host=host,
        port=port,
        credentials=_credentials(login) if at else None,
    )


def proxies_in_effect(from_policy: Iterable[Proxy]) -> list[Proxy]:
    """`no_proxy` is ignored: it binds only programs that choose to obey it."""
    proxies = list(from_policy)
    for variable in (*_VARIABLES, *map(str.upper, _VARIABLES)):
        if url := os.environ.get(variable, "").strip():
            proxies.append(parse_proxy(url, f"${variable}"))
    return list(dict.fromkeys(proxies))
