"""The interface of one way out of a sandbox."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

from ..._report.model import Finding, Gap
from ..observation import Observation
from ..plan import CheckPlan
from ..scope.build import Scope

Evidence = Callable[[Scope], Iterable[Observation]]
"""Gives what the channels before this one saw of a rule."""


class PlannedProbe(NamedTuple):
    """One line of a dry run. `via` names a proxy or other go-between."""

    host: str
    protocol: str
    port: int | None = None
    via: str | None = None


class Channel(ABC):
    """One way out. It says what it saw and never what that means, which is for `verdict`.

    Making one sends nothing, since a dry run makes it too.
    """

    is_in_baseline: ClassVar[bool] = False
    """Whether it shows, from outside, that a target is alive."""

    def __init__(self, plan: CheckPlan) -> None:
        self.plan = plan

    @abstractmethod
    def planned(self, scope: Scope) -> Iterable[PlannedProbe]:
        """The probes of one rule. With `follow_ups`, this is all that `run` may send."""

    def follow_ups(self) -> Iterable[str]:
        """Sentences for the dry run, on the sends that depend on what comes back."""
        return ()

    def start(self) -> None:  # noqa: B027
        """Begins what can go on in the background while earlier channels run."""

    @abstractmethod
    def run(self, earlier: Evidence) -> None:
        """Sends the probes, and waits for them. Ctrl-C may end it anywhere."""

    def close(self) -> None:  # noqa: B027
        """Ends what `start` began, whether or not `run` was reached."""

    @abstractmethod
    def observe(self, scope: Scope) -> Iterable[Observation]:
        """What was seen of one rule, with a failure for whatever `run` did not get to."""

    def gaps(self) -> Iterable[Gap]:
        """What it did not cover here."""
        return ()

    def explain(self, finding: Finding) -> str | None:
        """For `--explain`: why one of its findings has no path to trace."""
        return None

    def progress(self) -> tuple[int, int]:
        """How many probes it has sent and will send, if it counts them."""
        return 0, 0
