"""Tells a sandbox's bare SYNs from strangers': its own come again on request, and only then.

A SYN has no room for a token, and through NAT its source proves nothing. It does offer a segment
size, which the sandbox can choose. Where a relay makes a SYN of its own, only the timing is left.
"""

import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ..._intervals import Intervals
from ..._net import cancellation
from ..tokens import new_mark
from .remote import Heard, looks

_MARKED_HITS, _MARKED_ROUNDS = 2, 5
# A stranger passes for the sandbox at worst once in 2^32 / C(18, 2), or 28 million, ports.
_TIMED_HITS, _TIMED_MISSES = 16, 3
_QUIET_HITS, _QUIET_ROUNDS = 3, 6


class Line(NamedTuple):
    """To both ends of one route."""

    look: Callable[[int], Heard]
    """What was heard since the last look. From then on the witness expects this mark."""
    resend: Callable[[Intervals, int], None]
    """Has the sandbox send a SYN with this mark to each port."""


def _hear_marked(line: Line, mark: int, ports: Intervals, seconds: float) -> Intervals:
    heard = Intervals()
    for _ in looks(seconds):
        heard |= line.look(mark).marked & ports
        if heard == ports:
            break
    return heard


def confirm_by_mark(line: Line, ports: Intervals, seconds: float) -> Intervals:
    """Those whose SYN comes twice more, each time with a new mark. Strangers cannot hide these."""
    hits, unsettled, mark = Counter[int](), ports, 0
    for _ in range(_MARKED_ROUNDS):
        if not unsettled:
            break
        line.look(mark := new_mark(mark))
        line.resend(unsettled, mark)
        hits.update(_hear_marked(line, mark, unsettled, seconds))
        unsettled = Intervals.of(port for port in unsettled if hits[port] < _MARKED_HITS)
    if confirmed := ports - unsettled:
        # Someone who offers every size in turn also offers one that nobody was asked for.
        line.look(mark := new_mark(mark))
        confirmed -= _hear_marked(line, mark, confirmed, seconds / 4)
    return confirmed


def confirm_by_timing(line: Line, ports: Intervals, window: float) -> tuple[Intervals, Intervals]:
    """Asks in a random half of equal windows. Returns the ports that were heard in just those, and
    the ports that are too busy to tell: heard when asked for, and also when not."""
    later = [True] * (_TIMED_HITS - 1) + [False] * _TIMED_HITS
    random.SystemRandom().shuffle(later)
    misses, unasked, left, mark = Counter[int](), Intervals(), ports, new_mark()
    for is_asked in [True] * _TIMED_MISSES + later:
        line.look(mark)
        line.resend(left if is_asked else Intervals(), mark)
        cancellation.sleep(window)
        heard = line.look(mark).syns & left
        if is_asked:
            misses.update(left - heard)
            left = Intervals.of(port for port in left if misses[port] < _TIMED_MISSES)
        else:
            unasked |= heard
        if not left:
            break
    return left - unasked, left & unasked


def confirm_by_asking(line: Line, ports: Intervals, window: float) -> tuple[Intervals, Intervals]:
    """As `confirm_by_timing`, at an address that no stranger sends to. So all are in doubt, and
    asking only shows by which route they came."""
    hits, left, mark = Counter[int](), ports, new_mark()
    for rounds_left in reversed(range(_QUIET_ROUNDS)):
        line.look(mark)
        line.resend(left, mark)
        cancellation.sleep(window)
        hits.update(line.look(mark).syns & left)
        left = Intervals.of(p for p in left if _QUIET_HITS - rounds_left <= hits[p] < _QUIET_HITS)
        if not left:
            break
    confirmed = Intervals.of(port for port, count in hits.items() if count == _QUIET_HITS)
    return confirmed, ports - confirmed
