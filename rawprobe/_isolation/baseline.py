"""What a policy's targets looked like from outside the sandbox."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._evidence.experiments import Conclusion, Extent, Result, Topic
from .._evidence.replies import Sign
from .._intervals import Intervals


class Baseline(NamedTuple):
    """The hosts that were alive, the ports that were open, and the names that resolved."""

    namespace: int | None
    alive: frozenset[str]
    open: frozenset[tuple[str, str, int | None]]
    resolved: frozenset[str] = frozenset()
    listed: frozenset[tuple[str, str]] = frozenset()
    """Listed names, each with a denied address that it had."""

    @staticmethod
    def _host(topic: Topic) -> str:
        return topic.address.host if topic.address else topic.target

    def saw_alive(self, topic: Topic) -> bool:
        return self._host(topic) in self.alive

    def saw_resolve(self, topic: Topic) -> bool:
        return topic.name in self.resolved or topic.target in self.alive

    def saw_open(self, topic: Topic) -> bool:
        return (self._host(topic), topic.protocol, topic.port) in self.open

    def divide(self, conclusions: Iterable[Conclusion]) -> Iterator[Conclusion]:
        """So that what one stands for was all seen, or all not. Closed ports come one by one."""
        for conclusion in conclusions:
            experiment, link = conclusion.experiment, conclusion.topic.address
            is_closed = conclusion.reply.sign is Sign.PORT_CLOSED
            if not (
                experiment.extent and link and (is_closed or conclusion.result is Result.QUIET)
            ):
                yield conclusion
                continue
            (values, ports), saw = experiment.extent, self.saw_open if is_closed else self.saw_alive
            topics = {v: experiment.topic._replace(address=link._replace(value=v)) for v in values}
            seen = Intervals.of(value for value in values if saw(topics[value]))
            for part in filter(None, (seen, values - seen)):
                divided = experiment._replace(topic=topics[part.nth(0)], extent=Extent(part, ports))
                yield conclusion._replace(experiment=divided)


class EverythingLives(Baseline):
    """In a private internet every host and name is there, so silence is no dead target's."""

    def saw_alive(self, topic: Topic) -> bool:
        return True

    saw_resolve = saw_alive
