"""Sweeps every port of the witness by each way, as fast as the controls bear."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._evidence.replies import Reply, not_sent
from ..._net import cancellation
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..private.likely import LIKELIEST_PORTS
from ..tokens import SWEEP_ROUTE, tag
from .controls import Control, ControlProbe, control_for
from .links import read_counters, tap_devices
from .relays import PATIENCE, Relay
from .sweep import Sweep, Way, all_ports, shuffled

PASSES = 2
_PROBES_A_CONTROL = 4096
_LOSSES_OF_A_LIMITER = 3
_SLOWER_RATES = (20_000, 4_000)
_GENTLE_RATE = 10
_RELAY_TRIAL, _RELAY_LOOK = 64, 0.05
_REFILL_SECONDS = 1.0


class EveryPort:
    """`ways` are by their routes' numbers."""

    def __init__(
        self, ways: Mapping[int, Way], controls: list[Control], rate: float | None
    ) -> None:
        self.ways, self.controls, self._rate = ways, controls, rate
        self.sweep = Sweep(rate)
        self.token, self.mark, self._total = "", 0, 0
        self.taps, self.patience = tap_devices(), PATIENCE
        self.is_swept = False
        self.relayed: list[tuple[str, str]] = []
        """Addresses and protocols whose ports a user-mode network was not shown to carry."""

    def send(self, number: int, protocol: str, ports: Any, *then: Callable[[], object]) -> None:
        way = self.ways[number]
        label = tag(self.token, number if way.label else SWEEP_ROUTE)
        self.sweep.send(way, protocol, ports, self.mark, label, *then)

    def send_to_common_ports(self, sample: Sequence[int] = ()) -> None:
        for number in self.ways:
            for protocol, common in COMMON_PORTS.items():
                self.send(number, protocol, shuffled(common) + shuffled(sample))

    def _lost_controls(self, number: int, way: Way, protocol: str, ports: Any) -> int:
        """Sends to the ports among controls, and ends early on a limiter."""
        if (control := control_for(self.controls, way.address, protocol)) is None:
            self.send(number, protocol, ports)
            return 0
        losses = 0
        for start in range(0, len(ports), _PROBES_A_CONTROL):
            with ControlProbe(control) as probe:
                self.send(number, protocol, ports[start : start + _PROBES_A_CONTROL], probe.send)
                losses += not probe.is_answered()
            if losses == _LOSSES_OF_A_LIMITER:
                break
        return losses

    def _is_carried(self, number: int, way: Way, protocol: str) -> bool:
        """A limiter beyond the relay hides a port as surely as a full relay does."""
        losses = 0

        def send(ports: Any) -> None:
            nonlocal losses
            if losses < _LOSSES_OF_A_LIMITER:
                losses += self._lost_controls(number, way, protocol, ports)

        relay = Relay(way.address, self.patience)
        carry = relay.carries_syns if protocol == "tcp" else relay.carries_datagrams
        return carry(all_ports(), send) and losses < _LOSSES_OF_A_LIMITER

    def _meets_a_relay(self, number: int, protocol: str) -> bool:
        """A few probes go first, to see whether they get as far as a tap device."""
        if not self.taps:
            return False
        before = read_counters(self.taps).tapped
        self.send(number, protocol, all_ports()[:_RELAY_TRIAL])
        cancellation.sleep(_RELAY_LOOK)
        return read_counters(self.taps).tapped - before > _RELAY_TRIAL // 2

    def _through_relays(self, wanted: dict[str, list[str]]) -> list[tuple[int, Way, str]]:
        """Sweeps what meets a relay, and returns that. TCP goes first, since datagrams can use its
        sockets up for minutes. Once it has failed, more would only choke it."""
        crossing = [
            (number, way, protocol)
            for protocol in COMMON_PORTS
            for number, way in self.ways.items()
            if protocol in wanted[str(way.address)] and not way.egress.sender
            if self._meets_a_relay(number, protocol)
        ]
        for number, _, protocol in crossing:
            self.send(number, protocol, shuffled(LIKELIEST_PORTS))
        for number, way, protocol in crossing:
            if self.relayed or not self._is_carried(number, way, protocol):
                self.relayed.append((str(way.address), protocol))
        return crossing

    def _passes_by(self, way: Way) -> int:
        """The usual way has its second pass from other source ports, unless a relay would need a
        socket for each."""
        if way.egress.sender:
            return int(not self.taps)
        return PASSES if any(way.egress) or self.taps else PASSES - 1

    def sweep_all(self, wanted: dict[str, list[str]]) -> Reply | None:
        """Slows down for a limiter, and gives up where every port would take many minutes."""
        relayed = self._through_relays(wanted)
        passes = [
            (number, way, protocol)
            for number, way in self.ways.items()
            for protocol in wanted[str(way.address)] * self._passes_by(way)
            if (number, way, protocol) not in relayed
        ]
        self.is_swept = bool(passes or relayed)
        sweep, first_rate = self.sweep, self._rate
        slower = [rate for rate in _SLOWER_RATES if not first_rate or rate < first_rate]
        while passes:
            self._total = sweep.sent + len(passes) * ALL_PORTS.size
            if self._lost_controls(*passes[0], all_ports()) < _LOSSES_OF_A_LIMITER:
                passes.pop(0)
                continue
            cancellation.sleep(_REFILL_SECONDS)
            if not slower:
                limited = not_sent("limited-sweep", code=round(sweep.rate or 0))
                sweep.rate = min(_GENTLE_RATE, first_rate or _GENTLE_RATE)
                self.send_to_common_ports()
                return limited
            sweep.rate = slower.pop(0)
        return None

    def progress(self) -> tuple[int, int]:
        return min(self.sweep.sent, self._total), self._total
