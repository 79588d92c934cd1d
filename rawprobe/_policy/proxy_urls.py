"""Proxy URLs. Only `label`, which has no credentials, is ever shown."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._errors import TargetError
from .._net.addresses import with_port
from .._targets.ports import parse_ports
from .._targets.syntax import Target, parse_target
from .client_files import proxies_in_files

_VARIABLES = (
    *("http_proxy", "https_proxy", "all_proxy", "ftp_proxy", "pip_proxy"),
    *("npm_config_proxy", "npm_config_http_proxy", "npm_config_https_proxy"),
    *("npm_config_https-proxy", "yarn_proxy", "yarn_http_proxy", "yarn_https_proxy"),
    *("global_agent_http_proxy", "global_agent_https_proxy"),
    *("grpc_proxy", "rsync_proxy", "cargo_http_proxy"),
)
_UNSET_FOR_NPM = ("false", "null")
# Where an http:// URL has no port, Python and Go take 80 and curl takes this.
_CURLS_PORT = 1080
# curl reads socks:// as version 4, and most other clients as version 5.
_SOCKS_VERSIONS = {
    "socks": (5, 4),
    "socks4": (4,),
    "socks4a": (4,),
    "socks5": (5,),
    "socks5h": (5,),
}
_DEFAULT_PORTS = {"http": 80, "https": 443} | dict.fromkeys(_SOCKS_VERSIONS, 1080)
_MAX_SOCKET_PATH = 107
_AUTHORITY = r"(\[[^\]]+\]|[^:/]+)(?::([0-9]*))?(/.*)?"


class Proxy(NamedTuple):
    """One that could not be understood has no `host`, and says why in `problem`."""

    label: str
    scheme: str = ""
    host: Target | None = None
    port: int = 0
    credentials: tuple[bytes, bytes] | None = None
    problem: str = ""
    is_port_given: bool = True
    path: str = ""
    """The Unix socket of `socks5h://localhost/path`."""
    variable: str = ""
    """The environment variable that named it, if one did."""
    origin: str = ""
    """Where it was named: a variable, a file and its line, or the policy."""

    @property
    def socks_versions(self) -> tuple[int, ...]:
        """Those that a client may speak to it, by its scheme."""
        return _SOCKS_VERSIONS.get(self.scheme, ())

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def authority(self) -> str:
        """What follows the scheme and the login."""
        return self.label.partition("://")[2].removeprefix("***@")

    def __repr__(self) -> str:
        return f"<Proxy {self.label}>"


def _credentials(login: str) -> tuple[bytes, bytes]:
    from urllib.parse import unquote_to_bytes

    user, _, password = os.fsencode(login).partition(b":")
    return unquote_to_bytes(user), unquote_to_bytes(password)


def parse_proxy(url: str, origin: str) -> Proxy:
    """`origin` also stands in for a URL that is too broken to redact."""
    prefix = re.match("([A-Za-z0-9]+)://", url := url.strip())
    scheme = prefix[1].lower() if prefix else "http"
    if scheme not in _DEFAULT_PORTS:
        return Proxy(
            origin, origin=origin, problem="its scheme is not http, https, socks4 or socks5"
        )
    # By hand, because passwords hold "/", "#" and "@" unescaped more often than they should.
    login, at, authority = url[prefix.end() if prefix else 0 :].rpartition("@")
    match = re.fullmatch(_AUTHORITY, authority)
    try:
        host = parse_target(match[1]) if match else None
        port = parse_ports(match[2])[0] if match and match[2] else _DEFAULT_PORTS[scheme]
    except TargetError:
        host = None
    if host is None or host.size > 1:
        return Proxy(
            origin, origin=origin, problem="it is not a URL such as http://proxy.example:3128"
        )
    assert match is not None
    is_file = scheme.startswith("socks") and host.name == "localhost" and not match[2]
    path = match[3] if is_file and match[3] not in (None, "/") else ""
    if not path.isprintable() or len(os.fsencode(path)) > _MAX_SOCKET_PATH:
        return Proxy(origin, origin=origin, problem="its path cannot be that of a Unix socket")
    where = f"localhost{path}" if path else with_port(host.name or host.first, port)
    return Proxy(
        label=f"{scheme}://{'***@' if at else ''}{where}",
        scheme=scheme,
        # A socket file needs no lookup, and its UDP relay is on loopback.
        host=parse_target("127.0.0.1") if path else host,
        port=port,
        credentials=_credentials(login) if at else None,
        is_port_given=bool(match[2]),
        path=path,
        origin=origin,
    )


def _from_environment() -> Iterator[Proxy]:
    """In any letter case, as Python and npm read them, and lower case first."""
    names = [name for name in os.environ if name.lower() in _VARIABLES]
    for name in sorted(names, key=lambda n: (not n.islower(), _VARIABLES.index(n.lower()), n)):
        url = os.environ[name].strip()
        if url and not (name.lower().startswith("npm") and url in _UNSET_FOR_NPM):
            yield parse_proxy(url, f"${name}")._replace(variable=name)


def proxies_in_effect(from_policy: Iterable[Proxy]) -> list[Proxy]:
    """Those of the policy, the environment and the clients' files, each once.

    `no_proxy` is ignored: it binds only programs that choose to obey it.
    """
    from_files = (parse_proxy(named.url, named.origin) for named in proxies_in_files())
    proxies: dict[object, Proxy] = {}
    for proxy in (*from_policy, *_from_environment(), *from_files):
        proxies.setdefault((proxy.label, proxy.credentials), proxy)
        if proxy.scheme == "http" and not proxy.is_port_given:
            label = f"{proxy.label.rpartition(':')[0]}:{_CURLS_PORT}"
            other = proxy._replace(label=label, port=_CURLS_PORT)
            proxies.setdefault((label, proxy.credentials), other)
    # Some settings, such as RSYNC_PROXY, have no room for the login that another gives.
    with_login = {proxy.authority for proxy in proxies.values() if proxy.credentials}
    return [p for p in proxies.values() if p.credentials or p.authority not in with_login]
