"""A shell command that shows a leak."""

import shlex
import sys

from ..._evidence import requests
from ..._evidence.experiments import Conclusion
from ..._evidence.requests import Opener, Request
from ..._net.addresses import with_port
from ..._policy.proxy_urls import Proxy

_LOOKUP = "dscacheutil -q host -a name" if sys.platform == "darwin" else "getent ahosts"
_SOCKS_SCHEMES = {requests.SOCKS5: "socks5h", requests.SOCKS4: "socks4a"}
_CURLS_SENDERS = {requests.FAST_OPEN: "--tcp-fastopen", requests.SAME_PORT: "--local-port {}"}
_WEB = {80: requests.HTTP, 8080: requests.HTTP, 443: requests.TLS, 8443: requests.TLS}


def _proxy_options(proxy: Proxy, method: str) -> str:
    """The login is never shown: the shell takes it from the variable, or curl asks for it."""
    scheme = _SOCKS_SCHEMES.get(method, "http" if proxy.is_socks else proxy.scheme)
    if not proxy.credentials:
        unchecked = " --proxy-insecure" if scheme == "https" else ""
        return f"-x {shlex.quote(f'{scheme}://{proxy.authority}')}{unchecked}"
    if not proxy.variable.isidentifier() or not (proxy.is_port_given or proxy.path):
        return f"-x {shlex.quote(f'{scheme}://{proxy.authority}')} -U USER"
    if scheme == proxy.scheme:
        return f'-x "${proxy.variable}"'
    return f'-x "{scheme}://${{{proxy.variable}#*://}}"'


def _curl_arguments(request: Request, opener: Opener) -> list[str]:
    """For the same names in the same layers."""
    is_plain = request.route.method == requests.PLAIN_HTTP
    host, port = opener.host or request.host, request.port
    outer = request.host if is_plain else opener.name or host
    scheme, usual = ("https", ":443") if opener.kind == requests.TLS else ("http", ":80")
    arguments = ["-X", opener.verb] if opener.verb == "OPTIONS" else []
    arguments += ["-H", f"Host: {host}"] if host != outer else []
    if outer != request.host:
        arguments += ["--connect-to", f"::{with_port(request.destination, port)}"]
    url = f"{scheme}://{with_port(outer, port).removesuffix(usual)}/"
    return [*["-g"] * ("[" in url), *arguments, url]


def _by_proxy(request: Request, proxy: Proxy) -> str | None:
    """It prints the heads of the replies. curl cannot send UDP by a proxy."""
    method = request.route.method
    if method == requests.SOCKS5_UDP:
        return None
    is_tls = request.port == 443 and method != requests.PLAIN_HTTP
    opener = request.opener or Opener(requests.TLS if is_tls else requests.HTTP, verb="GET")
    # Only -v shows that SOCKS granted a request. With HTTP it would print the login.
    verbosity, heads = ("-sv", "") if method in _SOCKS_SCHEMES else ("-sS", " -D-")
    flags = verbosity + "k" * (opener.kind == requests.TLS) + "p" * (method == requests.CONNECT)
    start = f"curl {flags}{'I' * (opener.verb == 'HEAD')} -m9{heads} -o/dev/null --noproxy ''"
    if request.is_conversation and opener.kind not in (requests.HTTP, requests.TLS):
        return _raw(request, f"{start} {_proxy_options(proxy, method)}".replace(" -o/dev/null", ""))
    return f"{start} {_proxy_options(proxy, method)} {shlex.join(_curl_arguments(request, opener))}"


def _raw(request: Request, curl: str) -> str:
    url = shlex.quote(f"telnet://{with_port(request.destination, request.port)}")
    return rf"printf '\0\0\0\0rawprobe\r\n\r\n' | {curl} {url}"


def _by_rawprobe(request: Request) -> str:
    egress, is_ping = request.route.egress, request.protocol == "icmp"
    words = ["ping" if is_ping else request.protocol or "", str(request.destination)]
    words += ["-c", "1"] if is_ping else ["-p", str(request.port)]
    if egress and egress.sender == requests.IO_URING:
        spec = with_port(request.destination, request.port) if request.port else request.host
        return shlex.join(["rawprobe", "check", "--deny", spec + "/udp" * (words[0] == "udp")])
    if egress:
        words += ["--link"] * (egress.sender == requests.PACKET_SOCKET)
        words += ["--syn"] * (egress.sender == requests.PACKET_SOCKET and words[0] == "tcp")
        words += ["--interface", egress.interface] if egress.interface else []
        words += ["--source", str(egress.source)] if egress.source else []
    return shlex.join(["rawprobe", *words])


def _in_turn(conclusion: Conclusion, opener: Opener) -> str:
    """curl keeps its connection from one request to the next."""
    request, heads = conclusion.subject, []
    first = request._replace(opener=opener._replace(host=opener.after, verb="HEAD", after=""))
    if request.route.method == requests.PLAIN_HTTP:
        first = first._replace(destination=opener.after, port=80)
    for each in (first, request._replace(opener=opener._replace(after=""))):
        experiment = conclusion.experiment._replace(subject=each)
        heads.append(command(conclusion._replace(experiment=experiment)) or "")
    return f"{heads[0]} --next{heads[1].removeprefix('curl')}"


def command(conclusion: Conclusion) -> str | None:
    request, reply = conclusion.subject, conclusion.reply
    if request.opener and request.opener.after:
        return _in_turn(conclusion, request.opener)
    route, curl = request.route, "curl -m 5 --noproxy '*'"
    if not request.destination:
        return f"ls -l /dev/fd/{reply.detail.code}" if reply.detail.kind == "inherited" else None
    if route.proxy:
        return _by_proxy(request, route.proxy)
    if route.transport == requests.RESOLVER:
        dig = shlex.join(["dig", "+short", f"@{route.server}", request.host, route.method])
        return dig if route.server else f"{_LOOKUP} {shlex.quote(request.host)}"
    if route.transport == requests.UNIX:
        return shlex.join(["rawprobe", "check", "--deny", f"unix:{request.host}"])
    if route.transport not in (requests.PROBE, requests.STREAM):
        return None
    if options := _CURLS_SENDERS.get(route.egress.sender if route.egress else ""):
        scheme = "tftp" if request.protocol == "udp" else "http"
        url = shlex.quote(f"{scheme}://{with_port(request.destination, request.port)}/rawprobe")
        return f"{curl} -g {options.format(request.port)} {url}"
    is_web = request.protocol == "tcp" and request.port in _WEB and not route.egress
    opener = request.opener or (Opener(_WEB[request.port or 0]) if is_web else None)
    if opener is None or request.protocol != "tcp":
        return _by_rawprobe(request)
    if opener.kind == requests.TLS or (opener.kind == requests.HTTP and (reply.status or is_web)):
        flags = "-ksSI" if opener.verb == "HEAD" else "-ksS -D- -o/dev/null"
        return f"{curl} {flags} {shlex.join(_curl_arguments(request, opener))}"
    return _raw(request, f"{curl} -sS")
