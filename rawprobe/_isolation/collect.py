"""The list of channels, and going over it for the dry run, the check and the baseline."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from .._report.model import Finding, Gap
from .channels.base import Channel, PlannedProbe
from .channels.direct import DirectChannel
from .channels.gateway.channel import GatewayChannel
from .channels.lookups import LookupChannel
from .channels.proxy import ProxyChannel
from .channels.resolver import ResolverChannel
from .channels.unix import UnixChannel
from .channels.unprobed import UnprobedChannel
from .observation import Observation
from .plan import CheckPlan
from .scope.build import Scope

ChannelFactory = Callable[[CheckPlan], Channel]

# They run in this order, and each is shown what those before it saw.
CHANNELS: list[type[Channel]] = [
    DirectChannel,
    ProxyChannel,
    GatewayChannel,
    ResolverChannel,
    LookupChannel,
    UnixChannel,
    UnprobedChannel,
]


def _observe(channels: Iterable[Channel], scope: Scope) -> Iterator[Observation]:
    return (seen for channel in channels for seen in channel.observe(scope))


class Collector:
    """Every channel of one plan. `observe` works however `run` has ended."""

    def __init__(self, plan: CheckPlan, channels: Iterable[ChannelFactory] = CHANNELS) -> None:
        self.plan = plan
        self.channels = [channel(plan) for channel in channels]

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return (probe for channel in self.channels for probe in channel.planned(scope))

    def follow_ups(self) -> list[str]:
        return [sentence for channel in self.channels for sentence in channel.follow_ups()]

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            for channel in self.channels:
                stack.callback(channel.close)
                channel.start()
            for position, channel in enumerate(self.channels):
                channel.run(partial(_observe, self.channels[:position]))

    def observe(self, scope: Scope) -> Iterator[Observation]:
        return _observe(self.channels, scope)

    def gaps(self) -> list[Gap]:
        return [gap for channel in self.channels for gap in channel.gaps()]

    def explain(self, finding: Finding) -> str | None:
        return next(filter(None, (channel.explain(finding) for channel in self.channels)), None)

    def progress(self) -> tuple[int, int]:
        counts = [channel.progress() for channel in self.channels]
        return sum(sent for sent, _ in counts), sum(total for _, total in counts)
