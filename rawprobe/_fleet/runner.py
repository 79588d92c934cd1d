"""Keeps a bounded number of Jobs going, takes their reports, and removes them."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .._net import cancellation
from .._policy.dialects.kubernetes.objects import Manifest
from .._report.model import WORST_FIRST, Report
from .._report.reader import MAX_REPORT_BYTES
from .._text import plural
from .job import CONTAINER, JOB_LABEL, JobOptions
from .kubectl import CALLS_AT_ONCE, Kubectl, KubectlError, in_namespace
from .pod_state import PodState, refusal, state_of
from .rows import Row
from .workloads import RUN_LABEL

_POLL_SECONDS = 0.5
_ATTEMPTS = 3
# A registry may refuse a first pull, and the kubelet tries again after 10 s.
_PULL_SECONDS = 30.0
_NO_POD = PodState("starting", "The Job made no pod")


def _names_in(output: str) -> set[str]:
    return {line.rpartition("/")[2] for line in output.split()}


@dataclass
class _Check:
    """A row whose Job may exist."""

    row: Row
    job: dict[str, Any]
    began: float
    state: PodState = _NO_POD
    stage_began: float = 0.0
    pod: Manifest | None = None
    had_pod: bool = False
    log_attempts: int = 0

    @property
    def name(self) -> str:
        return str(self.job["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.job["metadata"]["namespace"])

    @property
    def node(self) -> str:
        return self.pod["spec"]["nodeName"].text() if self.pod else ""

    def move_to(self, state: PodState) -> None:
        if state.stage != self.state.stage:
            self.stage_began = time.monotonic()
        self.state = state


class Runner:
    """`save` gets each row's report as soon as that is known."""

    def __init__(
        self,
        kubectl: Kubectl,
        rows: Iterable[Row],
        options: JobOptions,
        save: Callable[[Row, Report], None],
        *,
        parallel: int,
        sees_all_namespaces: bool,
    ) -> None:
        self._kubectl, self._options, self._save = kubectl, options, save
        self._parallel, self._sees_all = parallel, sees_all_namespaces
        self._selector = f"--selector={RUN_LABEL}={options.run}"
        self._waiting = deque((row, row.job) for row in rows if row.job)
        self._total = len(self._waiting)
        self._active: dict[str, _Check] = {}
        self._finished: dict[str, _Check] = {}
        self._verdicts = Counter[str]()
        self._removal_problem = "the clean-up was interrupted"

    @property
    def found_a_leak(self) -> bool:
        return bool(self._verdicts["fail"])

    def progress(self) -> tuple[float | None, list[str]]:
        done = self._verdicts.total()
        parts = [f"{done:,} of {plural(self._total, 'workload')} checked"]
        parts += [f"{self._verdicts[v]:,} {v}" for v in WORST_FIRST[:2] if self._verdicts[v]]
        return done / self._total, [*parts, f"{len(self._active):,} under way"]

    def run(self) -> None:
        """Call `clean_up` afterwards, whatever happens."""
        with ThreadPoolExecutor(CALLS_AT_ONCE) as self._pool:
            while (self._waiting or self._active) and not self._kubectl.is_stopping:
                due = time.monotonic() + _POLL_SECONDS
                self._start()
                cancellation.sleep(max(due - time.monotonic(), 0.01))
                self._watch()
                if self._kubectl.is_stopping:
                    return
                self._collect()
                self._delete_finished()

    def clean_up(self) -> None:
        """Removes every Job of the run."""
        self._finished |= self._active
        self._active.clear()
        for _ in range(_ATTEMPTS):
            self._delete_finished()

    def leftovers(self) -> str | None:
        """What `clean_up` could not remove, and the command that will."""
        if not self._finished:
            return None
        namespaces = {None if self._sees_all else c.namespace: 0 for c in self._finished.values()}
        commands = "; ".join(
            self._kubectl.command_line("delete", "jobs", *in_namespace(namespace), self._selector)
            for namespace in namespaces
        )
        left = plural(len(self._finished), "Job")
        return f"{left} may be left ({self._removal_problem}); they expire, or run: {commands}"

    def _finish(self, check: _Check, report: Report) -> None:
        self._finished[check.name] = self._active.pop(check.name)
        self._verdicts[report.verdict] += 1
        self._save(check.row, report)

    def _create(self, checks: Sequence[_Check]) -> tuple[set[str], str | None]:
        jobs = [check.job for check in checks]
        output, problem = self._kubectl.attempt(
            "create", "--validate=false", "-oname", objects=jobs
        )
        return _names_in(output), problem

    def _start(self) -> None:
        count = min(len(self._waiting), self._parallel - len(self._active))
        checks = [_Check(*self._waiting.popleft(), time.monotonic()) for _ in range(count)]
        self._active |= {check.name: check for check in checks}
        made = self._create(checks)[0] if checks else ()
        # kubectl's errors do not say which Job they are about, so each is sent again alone.
        others = [check for check in checks if check.name not in made]
        again = self._pool.map(lambda check: self._create([check])[1], others)
        for check, problem in zip(others, again, strict=True):
            if problem and "(AlreadyExists)" not in problem:
                problem = problem.replace('error when creating "STDIN": ', "")
                self._finish(check, check.row.untested(f"The Job was refused: {problem}"))
                if "(Forbidden)" in problem:
                    del self._finished[check.name]

    def _list(
        self, kind: str, option: str, checks: Sequence[_Check]
    ) -> Iterator[tuple[list[_Check], list[Manifest] | KubectlError]]:
        """The checks by namespace, with the objects of that kind there."""

        def get(namespace: str | None) -> list[Manifest] | KubectlError:
            try:
                return self._kubectl.get([kind], namespace, option)
            except KubectlError as error:
                return error

        groups: dict[str | None, list[_Check]] = {}
        for check in checks:
            groups.setdefault(None if self._sees_all else check.namespace, []).append(check)
        return zip(groups.values(), self._pool.map(get, groups), strict=True)

    def _watch(self) -> None:
        for checks, found in self._list("pods", self._selector, list(self._active.values())):
            if isinstance(found, KubectlError):
                for check in checks:
                    check.state = check.state._replace(reason=f"Its pod cannot be read: {found}")
                continue
            pods = {pod["metadata"]["labels"][JOB_LABEL].text(): pod for pod in found}
            for check in checks:
                if pod := pods.get(check.name):
                    check.pod = pod
                    check.move_to(state_of(pod))
                elif check.pod or check.had_pod:
                    check.move_to(PodState("lost", "The pod was deleted before it gave a report"))
        self._explain([check for check in self._active.values() if not check.pod])

    def _explain(self, podless: Sequence[_Check]) -> None:
        """Only an event tells that a Job's pod was refused, or came and went between two looks."""
        option = "--field-selector=involvedObject.kind=Job,type=Warning"
        for checks, found in self._list("events", option, podless):
            said = {
                (event["involvedObject"]["name"].text(), event["reason"].text()): event["message"]
                for event in ([] if isinstance(found, KubectlError) else found)
            }
            for check in checks:
                check.had_pod = (check.name, "BackoffLimitExceeded") in said
                if message := said.get((check.name, "FailedCreate")):
                    check.move_to(refusal(message.text()))

    def _read_log(self, check: _Check) -> Report | None:
        assert check.pod
        log, problem = self._kubectl.attempt(
            "logs",
            check.pod.name,
            *in_namespace(check.namespace),
            f"--container={CONTAINER}",
            f"--limit-bytes={MAX_REPORT_BYTES}",
        )
        if not problem:
            return check.row.from_log(log, check.state.exit_code, check.state.reason, check.node)
        check.log_attempts += 1
        reason = f"{check.state.reason}, and its log cannot be read: {problem}"
        return check.row.untested(reason, check.node) if check.log_attempts == _ATTEMPTS else None

    def _reason_to_give_up(self, check: _Check) -> str | None:
        now, options, (stage, reason, _) = time.monotonic(), self._options, check.state
        if stage == "lost" or (stage == "pulling" and now - check.stage_began > _PULL_SECONDS):
            return reason
        if stage == "running" and now - check.stage_began > options.run_seconds:
            return f"{reason} within {options.run_seconds:g} s (--run-timeout)"
        if stage in ("starting", "pulling") and now - check.began > options.start_seconds:
            return (
                f"{reason.removesuffix('.')}. It had {options.start_seconds:g} s (--start-timeout)"
            )
        return None

    def _collect(self) -> None:
        for check in list(self._active.values()):
            if reason := self._reason_to_give_up(check):
                self._finish(check, check.row.untested(reason, check.node))
        ended = [check for check in self._active.values() if check.state.stage == "ended"]
        for check, report in zip(ended, self._pool.map(self._read_log, ended), strict=True):
            cancellation.check()
            if report is not None:
                self._finish(check, report)

    def _delete_finished(self) -> None:
        """In the background, which takes the pods too. An orphaned pod would be adopted."""
        if not self._finished:
            return
        flags = ("--cascade=background", "--wait=false", "--ignore-not-found")
        jobs = [check.job for check in self._finished.values()]
        output, problem = self._kubectl.attempt("delete", *flags, "-oname", objects=jobs)
        self._removal_problem = problem or self._removal_problem
        for name in _names_in(output) if problem else list(self._finished):
            self._finished.pop(name, None)
