"""The Unix sockets that rules name."""

from ..._evidence.experiments import Experiment, Topic
from ..._evidence.requests import UNIX, Request, Route
from ..run import Run
from .topics import PURPOSES


def connect(run: Run) -> None:
    run.settle(
        Experiment(
            Topic(rule, PURPOSES[scope.rule.kind], f"unix:{path}", protocol="unix"),
            Request(Route(UNIX), path, "unix"),
        )
        for rule, scope in enumerate(run.plan.scopes)
        for path in scope.rule.sockets
    )
