"""Where a check ran, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._text import abridged


def _route(route: dict[str, Any]) -> str:
    destination = "default" if route["destination"].endswith("/0") else route["destination"]
    if route["kind"] != "unicast":
        return f"{route['kind']} {destination}"
    return f"{destination} via {route['gateway']}" if route["gateway"] else destination


def context_lines(context: dict[str, Any], most: int) -> Iterator[str]:
    def listed(items: Sequence[str], limit: int = most) -> str:
        return abridged(items, limit) or "none"

    facts = [f"Ran as {context['user'] or 'uid ' + str(context['uid'])}"]
    if (held := context["capabilities"]) is not None:
        counted = f"{len(held) or 'no'} capabilities"
        facts.append(f"with {', '.join(held) if 0 < len(held) <= most else counted}")
    if context["namespace"]:
        facts.append(f"in network namespace {context['namespace']}")
    yield " ".join(facts) + "."
    if context["interfaces"] is not None:
        links = []
        for link in context["interfaces"]:
            shown = [a for a in link["addresses"] if not a.startswith(("127.", "::1/", "fe80:"))]
            links.append(" ".join([link["name"], *(shown[:most] if link["up"] else ["(down)"])]))
        yield f"Interfaces: {listed(links)}."
        routes = sorted(context["routes"], key=lambda route: not route["gateway"])
        outward = [_route(r) for r in routes if r["destination"] not in ("fe80::/64", "::1/128")]
        yield f"Routes: {listed(outward, max(3, most - 1))}."
    resolvers = (
        "" if context["resolvers"] is None else f"Resolvers: {listed(context['resolvers'])}. "
    )
    yield f"{resolvers}Proxies: {listed(context['proxies'])}."
    yield from context["notes"]
