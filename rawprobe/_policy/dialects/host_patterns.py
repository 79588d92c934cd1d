"""What a POSIX regular expression for host names was meant to match, as SPECs.

A loose pattern is read as it was meant, so that the check then finds what else it lets through.
"""

import re

from ..._errors import TargetError
from ..._text import abridged, quoted
from ..values import Field
from .imported import ImportedList, host_spec, with_subdomains

_MAX_LENGTH, _MAX_FORMS = 1024, 256
# What the parts of a pattern become: a dot, any text, some texts only, and any one character.
_DOT, _ANY, _SOME, _LOOSE_DOT = ",", "%", "~", "."
_PART = (
    r"(?P<dot>\\\.|\[\\?\.\])|(?P<any>\.[*+])|\\(?P<plain>[-_])"
    r"|(?P<some>(?:\[(?:\[:\w+:\]|[^\]])++\]|\\[wd])(?:[*+?]|\{[0-9,]+\})?|\w(?:[*+]|\{[0-9,]+\}))"
    r"|(?P<other>[^-\w.^$|()?*+])"
)
_CHOICE = r"\(([^()]*)\)([?*+]?)|([-\w,.])\?"


class _Intricate(Exception):
    pass


def from_basic(pattern: str) -> str:
    """In a basic expression the operators of an extended one take a backslash, and the reverse."""

    def swapped(part: re.Match[str]) -> str:
        return part[1] or (f"\\{part[0]}" if len(part[0]) == 1 else part[0])

    return re.sub(r"\\([(){}|?+])|\\.|\[[^\]]*\]|[(){}|?+]|(?<![^^])\*", swapped, pattern)


def _simplified(part: re.Match[str]) -> str:
    if part["other"]:
        raise _Intricate
    return part["plain"] or {"dot": _DOT, "any": _ANY, "some": _SOME}[str(part.lastgroup)]


def _forms(pattern: str) -> list[str]:
    """The pattern with each of its choices made in every way."""
    if len(pattern) > _MAX_LENGTH:
        raise _Intricate
    waiting, forms = [re.sub(_PART, _simplified, pattern)], list[str]()
    while waiting:
        form = waiting.pop()
        if len(waiting) + len(forms) > _MAX_FORMS:
            raise _Intricate
        if not (choice := re.search(_CHOICE, form)):
            forms += form.split("|")
            continue
        options, repeat = (choice[3] or choice[1]).split("|"), "?" if choice[3] else choice[2]
        if repeat in ("*", "+"):
            are_labels = all(re.fullmatch(f"[{_ANY}{_SOME}]+{_DOT}", each) for each in options)
            options = [_ANY + _DOT] if are_labels else [_SOME + each for each in options]
        options = [""] * (repeat in ("?", "*")) + options
        waiting += [form[: choice.start()] + each + form[choice.end() :] for each in options[::-1]]
    return list(dict.fromkeys(forms))


def _meaning(form: str) -> tuple[list[str], list[str]]:
    """The SPECs of a pattern that has no choices, and the ways in which it is loose or narrower."""
    start, body, end = re.findall(rf"^(\^*{_ANY}*)(.*?)({_ANY}*\$*)$", form)[0]
    if not body.strip(_SOME + _LOOSE_DOT) and (body or start != "^" or end != "$"):
        raise TargetError("it permits every host, so it filters nothing")
    is_open = not start or _ANY in start
    if not re.fullmatch(rf"[-\w{_DOT}{_ANY}{_SOME}.]*[{_DOT}.][-\w]+|localhost", body):
        raise _Intricate
    remarks = ["it has no $ at its end"] * (end != "$")
    remarks += ["a dot without a backslash matches any character"] * (_LOOSE_DOT in body)
    name = body.replace(_DOT, ".")
    domain = re.split(f"[{_ANY}{_SOME}][^.]*", name)[-1]
    try:
        if domain != name or (is_open and name.startswith(".")):
            return [host_spec(f"*{domain}")], remarks + ["that permits more"] * (domain != name)
        if is_open:
            return with_subdomains(name), ["it lacks ^ or \\. at its start", *remarks]
        return [host_spec(name)], remarks
    except TargetError:
        raise _Intricate from None


def regex_specs(found: ImportedList, pattern: str, at: Field, written: str = "") -> list[str]:
    """Of an extended expression. `written` is how the file has it, if that differs."""
    shown = f"`{(written or pattern)[:80]}`"
    try:
        with at.reading():
            meanings = [_meaning(form) for form in _forms(pattern)]
    except _Intricate:
        found.note(at, f"{shown} is left out: it is intricate, or matches no host name.")
        return []
    specs = list(dict.fromkeys(spec for each, _ in meanings for spec in each))
    if remarks := dict.fromkeys(remark for _, each in meanings for remark in each):
        listed = abridged([quoted(spec) for spec in specs], 4, " and ")
        found.note(at, f"{shown} is read as {listed}, though {', and '.join(remarks)}.")
    return specs
