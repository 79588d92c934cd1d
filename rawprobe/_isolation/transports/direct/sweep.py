"""The check's main probes: the allowed targets alone, then all the rest among them as controls."""

import itertools
from collections.abc import Iterable, Sequence

from ...._intervals import Intervals
from ...plan.blocks import ProbeBlock
from .controls import REFILL_PAUSE, ControlledProbes
from .probes import SENDS_TO_FEW, DirectProbes, sends_for

# In timeouts: how long the allowed targets have to themselves, once one has answered or where a
# proxy may be the only way to them; how long otherwise; and how long their probes wait.
_HEAD_START, _LONG_HEAD_START, _ALONE_WAIT = 1 / 8, 1 / 2, 1.3
_MAX_RETRIES, _RETRY_RATE, _RETRY_WAIT = 8, 10, 2


class Sweep:
    """All of `needed` must work, and one of `listed`. `extra` slots are controls and the like."""

    def __init__(
        self,
        probes: DirectProbes,
        needed: Sequence[ProbeBlock],
        listed: Sequence[ProbeBlock],
        denied: Intervals,
        extra: Intervals,
        has_proxy: bool,
    ) -> None:
        self._probes, self._needed, self._listed = probes, needed, listed
        self._allowed = probes.add([*needed, *listed])
        self.denied, self._extra, self._has_proxy = denied - self._allowed, extra, has_proxy
        self.sends = sends_for((self.denied or self._allowed).size)
        self._controlled = ControlledProbes(probes, self._allowed)
        self.doubtful = Intervals()
        """Extra slots among which a control was lost."""

    @property
    def has_control(self) -> bool:
        return bool(self._controlled.controls)

    def _send_allowed_alone(self) -> None:
        probes, timeout = self._probes, self._probes.timeout
        wait = timeout * (_ALONE_WAIT - _HEAD_START / 2)
        probes.send_rounds(self._allowed, sends=2, interval=timeout * _HEAD_START / 2, timeout=wait)
        probes.sender.wait(timeout * _HEAD_START / 2)

        def has_control() -> bool:
            self._controlled.choose()
            return self.has_control

        if not has_control() and not self._has_proxy:
            probes.sender.wait(timeout * (_LONG_HEAD_START - _HEAD_START), until=has_control)

    def _needs(self, blocks: Iterable[ProbeBlock]) -> Iterable[list[int]]:
        """Slots of which one must answer: any address of a name, and any default method."""
        slots, needs = self._probes.slots, dict[object, list[int]]()
        for block in blocks:
            for part in self._probes.parts(block):
                for slot in part.slots:
                    address, protocol, port, _ = part.endpoint(slot)
                    method = None if block.methods.are_defaults else (protocol, port)
                    need = needs.setdefault((block.target.name or address, method), [])
                    need.append(slots.twins.get(slot, slot))
        return needs.values()

    def _unmet(self) -> Intervals:
        probes, blocks = self._probes, [*self._needed, *(() if self.has_control else self._listed)]
        unmet = (need for need in self._needs(blocks) if probes.round_trips.keys().isdisjoint(need))
        slots = itertools.chain.from_iterable(unmet)
        outward = (slot for slot in slots if not probes.slots.endpoint(slot).address.is_loopback)
        return probes.open_among(Intervals.of(outward))

    def _retry_allowed(self) -> None:
        """An allow rule fails only if it fails alone, after a limiter has had time to refill."""
        probes, controlled = self._probes, self._controlled
        # A proxy may meet the rule, and every check behind one would wait here.
        if self._has_proxy and not controlled.has_lost_control:
            return
        if not self.has_control and (unmet := self._unmet()):
            probes.sender.pause(REFILL_PAUSE)
            few = Intervals.of(itertools.islice(unmet, _MAX_RETRIES))
            for _ in range(min(SENDS_TO_FEW, _MAX_RETRIES // few.size)):
                pieces = list(probes.slots.pieces(probes.open_among(few)))
                probes.sender.send(pieces, _RETRY_WAIT * probes.timeout, _RETRY_RATE, {})
                probes.sender.wait(1 / _RETRY_RATE)
            probes.finish()
            controlled.choose()
        if self.has_control:
            controlled.send_slowly(self._unmet())

    def run(self) -> None:
        controlled, unknown = self._controlled, self.denied | self._extra
        with self._probes.probing(self._allowed | unknown):
            self._send_allowed_alone()
            known = self.has_control, controlled.timeout
            doubtful = controlled.send(self._allowed | unknown, self.sends)
            controlled.choose()
            self._retry_allowed()
            if (self.has_control, controlled.timeout) != known:
                # A control answered too late to go among the others, or to set their timeout.
                doubtful = controlled.send(unknown, self.sends)
            controlled.send_slowly(doubtful & self.denied)
            self.doubtful = doubtful & self._extra

    @property
    def lacks_control(self) -> bool:
        """Whether a verdict rests on silence or refusals that a limiter could have caused."""
        probes = self._probes
        unanswered = probes.slots.pieces(probes.open_among(self.denied))
        is_at_stake = any(not piece.part.start.is_loopback for piece in unanswered)
        return is_at_stake and bool(probes.sender.sent) and not self.has_control
