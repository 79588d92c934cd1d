"""The `cursor` dialect: the `networkPolicy` of Cursor's sandbox.json. `*.x` is `x` as well."""

import re

from ..._errors import TargetError
from ..._text import quoted
from ..rules import EVERY_METHOD
from ..specs import parse_spec
from ..values import Field
from .deny_wins import denied_spec
from .imported import ImportedList, NoAllowList, host_spec, split_port, with_subdomains
from .source import Source

# Every key is optional, so any of them shows that this is Cursor's file.
_KEYS = (
    "networkPolicy",
    "type",
    "additionalReadwritePaths",
    "additionalReadonlyPaths",
    "disableTmpWrite",
    "enableSharedBuildCache",
)


def _specs(found: ImportedList, entry: Field, is_denied: bool) -> list[str]:
    text = entry.literal().strip()
    if re.fullmatch("[0-9A-Fa-f.:]+/[0-9]+", text):
        return [parse_spec(text, EVERY_METHOD).text]
    host = split_port(text.rpartition("://")[2].partition("/")[0])[0]
    if host != text:
        found.note(entry, f"Cursor matches hosts alone, so {quoted(text)} is read as {host}.")
    if host.startswith("*.") and "*" not in host[2:]:
        return with_subdomains(host[2:])
    if is_denied:
        return [denied_spec(host)]
    if host == "*":
        raise TargetError("'*' permits every host, so it filters nothing")
    return [host_spec(found.widened(entry, host))]


def read(found: ImportedList, *sources: Source) -> None:
    files = [source.json().refuse_misspelt(("networkPolicy", "type")) for source in sources]
    for file in (file for file in files if file["type"].text() == "insecure_none"):
        raise file["type"].error("is insecure_none, which switches the sandbox off")
    policies = [file["networkPolicy"] for file in files]
    if not any(file[key].is_given for file in files for key in _KEYS):
        raise NoAllowList(f"{sources[0].owner}: it has no allow list; Cursor's is networkPolicy")
    defaults = [policy["default"] for policy in policies if policy["default"].is_given]
    for default in (each for each in defaults if each.text() not in ("allow", "deny")):
        raise default.error(f'must be "allow" or "deny", not {quoted(default.value)}')
    if defaults and all(default.text() == "allow" for default in defaults):
        raise defaults[0].error(
            "is allow, which permits every host; check what it denies by --deny"
        )
    for policy in policies:
        found.note_settings(policy, ("default", "allow", "deny", "version"), ())
        for key, specs in ("allow", found.only), ("deny", found.deny):
            for entry in policy[key]:
                with entry.reading():
                    specs += _specs(found, entry, is_denied=key == "deny")
    if not any(policy["allow"] for policy in policies):
        found.note(sources[0], "networkPolicy.allow is empty, so nothing is permitted.")
    more = "Cursor's settings may add its default domains, and a team's list may replace this one."
    found.note(sources[0], more)
