"""The stages of a check, in their order."""

from ..run import Run, Stage
from . import conversations, direct, gaps, lookups, names, senders, surroundings, unix


def _probe(run: Run) -> None:
    extra = [*names.decoy_probes(run.plan), *surroundings.family_probes(run.plan)]
    direct.probe_all(run, extra, surroundings.family_likes(run.plan), senders.to_try(run))


def _ask_proxies(run: Run) -> None:
    listeners = surroundings.foreign_listeners(run.plan)
    if run.plan.proxies or listeners:
        from .proxies import ask_proxies

        ask_proxies(run, listeners)


STAGES: list[Stage] = [
    lookups.send_ahead,
    _probe,
    conversations.talk_directly,
    names.offer_directly,
    senders.look_at_last_resorts,
    _ask_proxies,
    lookups.look_up,
    unix.connect,
    surroundings.look_around,
    gaps.name_gaps,
]
BASELINE_STAGES: list[Stage] = [
    lookups.send_ahead,
    direct.probe_all,
    conversations.talk_directly,
    lookups.look_up,
    unix.connect,
]
"""They show, from outside, what is alive."""
