"""Tells which earlier report is of the same sandbox, and gives each row a name of its own."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from ..names import unique
from .sandboxes import Sandbox

_MISSING = "It had a report before, and has none now."


def _unique_by(
    sandboxes: Sequence[Sandbox], key: Callable[[Sandbox], Hashable]
) -> dict[Hashable, Sandbox]:
    counts = Counter(map(key, sandboxes))
    return {key(sandbox): sandbox for sandbox in sandboxes if counts[key(sandbox)] == 1}


def _pair(now: Sequence[Sandbox], before: Sequence[Sandbox], is_one_pair: bool) -> None:
    taken = set[Sandbox]()

    def pair(sandbox: Sandbox, earlier: Sandbox | None) -> None:
        if earlier and not sandbox.earlier and earlier not in taken:
            sandbox.earlier = earlier
            taken.add(earlier)

    # A name that several share, as a hostname may be, tells nothing without the file.
    keys: list[Callable[[Sandbox], Hashable]] = [
        lambda sandbox: (sandbox.own_name, sandbox.short_file),
        lambda sandbox: sandbox.own_name or sandbox,
    ]
    for key in keys:
        unique = _unique_by(before, key)
        for shared, sandbox in _unique_by(now, key).items():
            pair(sandbox, unique.get(shared))
    by_file = _unique_by(before, lambda earlier: earlier.short_file)
    for sandbox in now:
        earlier = by_file.get(sandbox.short_file)
        if earlier and not (earlier.own_name and sandbox.own_name):
            pair(sandbox, earlier)
    if is_one_pair and len(now) == len(before) == 1 and not (now[0].label and before[0].label):
        pair(now[0], before[0])


def with_earlier(
    now: Sequence[Sandbox], before: Sequence[Sandbox], is_one_pair: bool
) -> list[Sandbox]:
    """Sets each `earlier`, and adds a row for each sandbox that is gone.

    `is_one_pair` says that the user named one file on each side.
    """
    _pair(now, before, is_one_pair)
    for sandbox in now:
        if sandbox.report is None and sandbox.earlier:
            sandbox.name = sandbox.earlier.name
    paired = {sandbox.earlier for sandbox in now}
    gone = [
        Sandbox(each.name, "", each.short_file, "missing", problem=_MISSING, earlier=each)
        for each in before
        if each not in paired
    ]
    return [*now, *gone]


def tell_apart(sandboxes: Sequence[Sandbox]) -> None:
    """Adds the file to a name that several have, so that no report hides another."""
    counts = Counter(sandbox.name for sandbox in sandboxes)
    for sandbox in sandboxes:
        if counts[sandbox.name] > 1 and sandbox.name != sandbox.short_file:
            sandbox.name = f"{sandbox.name} ({sandbox.short_file})"
    names = unique((("", sandbox.name) for sandbox in sandboxes), "{} ({})")
    for sandbox, name in zip(sandboxes, names, strict=True):
        sandbox.name = name
