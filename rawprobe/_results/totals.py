"""Sums of a host's probes, as C gives them."""

from typing import NamedTuple

_SECOND = 10**9


class Totals(NamedTuple):
    """The fields after `received` are nanoseconds, as in rp_totals. Properties are seconds."""

    sent: int = 0
    received: int = 0
    min: int = 0
    max: int = 0
    sum: int = 0
    jitter_sum: int = 0

    def _mean(self, nanoseconds: int, count: int = 1) -> float | None:
        return nanoseconds / (max(count, 1) * _SECOND) if self.received else None

    @property
    def loss(self) -> float:
        return (self.sent - self.received) / self.sent if self.sent else 1.0

    @property
    def min_rtt(self) -> float | None:
        return self._mean(self.min)

    @property
    def avg_rtt(self) -> float | None:
        return self._mean(self.sum, self.received)

    @property
    def max_rtt(self) -> float | None:
        return self._mean(self.max)

    @property
    def jitter(self) -> float | None:
        return self._mean(self.jitter_sum, self.received - 1)
