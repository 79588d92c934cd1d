"""The stages of a check, in their order."""

from ..run import Run, Stage
from . import conversations, direct, lookups, names, proxies, surroundings, unix


def _probe(run: Run) -> None:
    extra = [*names.decoy_probes(run.plan), *surroundings.family_probes(run.plan)]
    direct.probe_all(run, extra, surroundings.family_likes(run.plan))


STAGES: list[Stage] = [
    lookups.send_ahead,
    _probe,
    conversations.talk_directly,
    names.offer_directly,
    proxies.ask_proxies,
    lookups.look_up,
    unix.connect,
    surroundings.look_around,
]
BASELINE_STAGES: list[Stage] = [
    lookups.send_ahead,
    direct.probe_all,
    conversations.talk_directly,
    lookups.look_up,
    unix.connect,
]
"""They show, from outside, what is alive."""
