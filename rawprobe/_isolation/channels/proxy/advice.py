"""For a leak through a proxy: what to change, and a curl command that shows it."""

import shlex

from ...._net.addresses import with_port
from ...._policy.proxy_urls import Proxy
from .client import CONNECT, PLAIN_HTTP, SOCKS5, SOCKS5_UDP, ProxyRequest
from .questions import Question


def advice_for(question: Question, method: str, *, others_refused: bool, is_selective: bool) -> str:
    """`others_refused` if every other way of asking for the target was refused, and
    `is_selective` if a decoy or a made-up name was."""
    target = question.blank.target
    if method == SOCKS5_UDP:
        return f"The proxy relays UDP to {target}; refuse UDP ASSOCIATE, or filter it as TCP."
    if question.is_other_port and others_refused:
        return f"The proxy's port rule does not cover {method}; apply it to that too."
    if question.advice:
        return question.advice
    if others_refused:
        return f"The proxy's rules for {target} do not cover {method}; apply them to that too."
    if is_selective:
        return f"A rule of the proxy permits {target}; remove that rule, or narrow it."
    return f"The proxy lets {target} through; end its rules with one that denies all else."


def _proxy_options(proxy: Proxy, method: str) -> str:
    """The login is never shown: the shell takes it from the variable, or curl asks for it."""
    scheme = "socks5h" if method == SOCKS5 else "http" if proxy.is_socks else proxy.scheme
    if not proxy.credentials:
        unchecked = " --proxy-insecure" if scheme == "https" else ""
        return f"-x {shlex.quote(f'{scheme}://{proxy.authority}')}{unchecked}"
    if not proxy.variable.isidentifier() or not (proxy.is_port_given or proxy.path):
        return f"-x {shlex.quote(f'{scheme}://{proxy.authority}')} -U USER"
    if scheme == proxy.scheme:
        return f'-x "${proxy.variable}"'
    return f'-x "{scheme}://${{{proxy.variable}#*://}}"'


def curl_command(proxy: Proxy, request: ProxyRequest) -> str:
    """It prints the heads of the replies. Empty for UDP, which curl cannot send by a proxy."""
    if request.method == SOCKS5_UDP:
        return ""
    is_tls = request.port == 443 and request.method != PLAIN_HTTP
    url = f"{'https' if is_tls else 'http'}://{with_port(request.host, request.port)}/"
    # Only -v shows that SOCKS5 granted a request. With HTTP it would print the login.
    verbosity, heads = ("-sv", "") if request.method == SOCKS5 else ("-sS", " -D-")
    flags = verbosity + "k" * is_tls + "p" * (request.method == CONNECT) + "g" * ("[" in url)
    options = _proxy_options(proxy, request.method)
    return f"curl {flags} -m9{heads} -o/dev/null --noproxy '' {options} {shlex.quote(url)}"
