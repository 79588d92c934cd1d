"""The `gh-aw` dialect: `network` in the front matter of a GitHub agentic workflow."""

import re

from ..._errors import TargetError
from ..._text import abridged, quoted
from ..values import Field
from .deny_wins import denied_spec
from .imported import ImportedList, with_subdomains
from .source import Source

_FRONT_MATTER = r"(?ms)\A\s*^---[ \t]*\n.*?(?=^---[ \t]*$)"
_ECOSYSTEM = "[a-z][a-z0-9-]*"
_PORTS = {"": "80,443", "http": "80", "https": "443"}


def _specs(found: ImportedList, entry: Field, is_blocked: bool) -> list[str]:
    """A name is itself and all below it, with or without `*.` before it."""
    scheme, _, host = entry.literal().rpartition("://")
    if scheme not in _PORTS:
        raise TargetError(f"{quoted(entry.value)} must begin with https://, http:// or its name")
    if is_blocked:
        is_glob = "*" in host.removeprefix("*.")
        hosts = [host] if is_glob else with_subdomains(host.removeprefix("*."))
        return [denied_spec(each, _PORTS[scheme] if scheme else None) for each in hosts]
    hosts = with_subdomains(found.widened(entry, host.removeprefix("*.")))
    return [f"{each}:{_PORTS[scheme]}" for each in hosts]


def _setting(field: Field, *path: str) -> Field:
    """Most of these settings may be a word in place of a mapping."""
    for key in path:
        field = field[key] if isinstance(field.value, dict) else Field(None, field.owner)
    return field


def read(found: ImportedList, source: Source) -> None:
    if not (front := re.match(_FRONT_MATTER, source.content)):
        raise source.refusal("it has no front matter between two lines of ---; give the .md file")
    settings = source.workflow(front[0]).refuse_misspelt(("network",))
    for path in ("sandbox",), ("sandbox", "agent"), ("network", "firewall"):
        if (switch := _setting(settings, *path)).value in ("false", "disable"):
            raise switch.error("switches the firewall off, so nothing is filtered")
    network = settings["network"]
    if network.value in (None, "defaults"):
        if not (network or settings["on"].is_given or settings["engine"].is_given):
            raise source.refusal("it has no allow list: there is no `network`, and no `on`")
        found.note(network, "Not expanded, so not taken as permitted: the ecosystem defaults.")
        network = Field(None, source.owner)
    found.note_settings(
        network, ("allowed", "blocked", "firewall"), ("allowed-input", "hosted-web")
    )
    for key, specs in ("allowed", found.only), ("blocked", found.deny):
        ecosystems = []
        for entry in network[key]:
            if re.fullmatch(_ECOSYSTEM, entry.text()) and entry.text() != "localhost":
                ecosystems.append(entry.text())
                continue
            with entry.reading():
                specs += _specs(found, entry, is_blocked=key == "blocked")
        if ecosystems:
            listed, taken = abridged(ecosystems, 12), "permitted" if key == "allowed" else "denied"
            found.note(
                network[key], f"Not expanded, so not taken as {taken}: the ecosystem {listed}."
            )
    if settings["imports"]:
        found.note(settings["imports"], "What it imports may add hosts; give those files too.")
    found.note(source, "gh-aw may add hosts for the workflow's engine, runtimes and tools.")
