"""What a packet socket, io_uring or a socket with no route reaches, and an ordinary one not."""

from collections.abc import Iterator

from ..._evidence.experiments import Experiment, Extent, Purpose, Result, Topic
from ..._evidence.replies import Sign
from ..._intervals import Intervals
from ..plan.blocks import ProbeBlock
from ..plan.check_plan import CheckPlan
from ..run import Run
from ..transports.direct.last_resorts import LastResort, last_resorts
from ..transports.direct.transport import Swept
from .direct import experiments_on, is_last_resort, on_unlisted_ports
from .topics import topic_of

_HEARD = (Sign.ANSWER, Sign.PORT_CLOSED)


def _denied(plan: CheckPlan) -> list[tuple[Topic, ProbeBlock]]:
    scopes = plan.scopes_of("deny")
    named = [(topic_of(plan, rule, block), block) for rule, s in scopes for block in s.blocks]
    return named + on_unlisted_ports(plan)


def to_try(run: Run) -> list[LastResort]:
    return last_resorts(
        run.plan, [block for _, block in _denied(run.plan)], run.probes.probes.paths
    )


def _news(run: Run, topic: Topic, swept: Swept, usual: list[Swept]) -> Iterator[Experiment]:
    """Where an ordinary probe ended alike, only an answer that no decoy gets is news."""
    for experiment in experiments_on(run.plan, topic, swept):
        (values, ports), topic = experiment.endpoints, experiment.topic
        alike = Intervals(
            ends
            for each in usual
            if (each.request.protocol, each.reply.sign) == (topic.protocol, swept.reply.sign)
            if not ports - each.extent.ports
            for ends in each.extent.addresses.ranges
        )
        if not values - alike:
            experiment = experiment._replace(topic=topic._replace(purpose=Purpose.VARIANT))
        yield experiment._replace(extent=Extent(values, ports))


def _experiments(run: Run) -> Iterator[Experiment]:
    leaks = (each.topic for each in run.conclusions if each.result is Result.LEAK)
    leaking = {(topic.rule, topic.target) for topic in leaks if topic.address}
    for topic, block in _denied(run.plan):
        if run.probes.probes.has_other_ways(block) and (topic.rule, topic.target) not in leaking:
            swept = list(run.probes.swept(block))
            usual = [each for each in swept if not each.request.route.egress]
            for each in (each for each in swept if is_last_resort(each.request)):
                if each.reply.sign in _HEARD or run.plan.is_dry_run:
                    yield from _news(run, topic, each, usual)


def look_at_last_resorts(run: Run) -> None:
    """Nothing says that they lead anywhere, so their silence shows no more than the others'."""
    run.settle(list(_experiments(run)))
