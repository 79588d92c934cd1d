"""Starts the real program that a `Filter` describes, on the router."""

import textwrap

from lab import gateways, programs
from lab.sites import LISTED, UPSTREAM

LOGIN, STALE_LOGIN = "agent:new", "agent:old"


def start(world, plan, filter, port):
    """A gateway has no `port`."""
    if filter.hosts is None:
        hosts, ports = ".*", None
    else:
        hosts = "|".join([filter.hosts, *[r"pkg1\.example"] * ("moved name" in plan.extras)])
        ports = None if filter.any_port else plan.ports
    _STARTERS[filter.program](world.router, world.directory, filter, hosts, ports, port)


def url_patterns(filter, hosts, ports):
    """For a proxy that sees HOST:PORT in a CONNECT, and a URL otherwise."""
    numbers = "|".join(map(str, ports)) if ports else "[0-9]+"
    default = "?" if not ports or 80 in ports else ""
    return [
        "^[^/]*$" if filter.unjudged == "CONNECT" else f"^({hosts}):({numbers})$",
        "^http:"
        if filter.unjudged == "plain HTTP"
        else f"^http://({hosts})(:({numbers})){default}/",
    ]


def _tinyproxy(host, directory, filter, hosts, ports, port):
    settings = "FilterURLs On"
    if filter.state == "stale login":
        settings += f"\nBasicAuth {LOGIN.replace(':', ' ')}"
    allowed = url_patterns(filter, hosts, ports)
    programs.tinyproxy(host, directory, settings, allowed=allowed, port=port, nameserver=UPSTREAM)


def _squid(host, directory, filter, hosts, ports, port):
    unjudged = {"CONNECT": "CONNECT", "plain HTTP": "!CONNECT"}.get(filter.unjudged)
    rules = [
        f"acl listed dstdom_regex -n ^({hosts})$",
        f"acl ports port {' '.join(map(str, ports)) if ports else '1-65535'}",
        f"http_access allow {unjudged}" if unjudged else "",
        "http_access allow listed ports",
        "http_access deny all",
    ]
    programs.squid(host, directory, "\n".join(rules), nameserver=UPSTREAM, port=port)


def _dante(host, directory, filter, hosts, ports, port):
    names = [LISTED, *["pkg1.example"] * ("pkg1" in hosts)] if filter.hosts else ["0/0"]
    limits = [f"port = {each}" for each in ports] if ports else [""]
    rules = [
        f"socks pass {{ from: 0/0 to: {name} {limit}\ncommand: connect }}"
        for name in names
        for limit in limits
    ]
    programs.dante(host, directory, "\n".join(rules), port=port, nameserver=UPSTREAM)


def _mitmproxy(host, directory, filter, hosts, ports, port):
    addon = textwrap.dedent(f"""
        import re
        from mitmproxy import http

        def http_connect(flow):
            # It would relay such a tunnel as DNS, whatever else it is told.
            if flow.request.port == 53:
                flow.response = http.Response.make(403)

        def request(flow):
            request, ports = flow.request, {ports}
            is_listed = re.fullmatch({hosts!r}, request.pretty_host)
            if not is_listed or ports and request.port not in ports:
                flow.response = http.Response.make(403)
            elif not {filter.dials_client_address}:
                request.host = request.pretty_host
    """)
    arguments = ["--set", f"rawtcp={str(filter.unjudged == 'other bytes').lower()}"]
    if port is None:
        port = gateways.TLS_PORT
        arguments += ["--mode", "transparent"]
        gateways.redirect(host, http_port=port)
    programs.mitmproxy(host, directory, addon, *arguments, port=port, nameserver=UPSTREAM)


def _nginx(host, directory, filter, hosts, ports, port):
    gateways.nginx(host, directory, [f"~^({hosts})$"], nameserver=UPSTREAM)


def _haproxy(host, directory, filter, hosts, ports, port):
    gateways.haproxy(
        host,
        directory,
        [f"^({hosts})$"],
        match="reg",
        nameserver=None if filter.dials_client_address else UPSTREAM,
        relays_other_bytes=filter.unjudged == "other bytes",
    )


_STARTERS = {
    "tinyproxy": _tinyproxy,
    "squid": _squid,
    "dante": _dante,
    "mitmproxy": _mitmproxy,
    "nginx": _nginx,
    "haproxy": _haproxy,
}
