"""Runs `verify`: starts both agents, tests the witness, and answers the sandbox."""

import base64
import contextlib
import pickle
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ... import __version__
from ..._errors import OptionError, RawprobeError
from ..._intervals import Intervals
from ..._isolation.baseline import Baseline, EverythingLives
from ..._isolation.baseline_file import baseline_from, load_baseline
from ..._isolation.checker import Checker
from ..._isolation.dry_run import DryRun
from ..._isolation.experiments.stages import STAGES
from ..._isolation.options import checked_check_options, checked_labels, parse_namespaces
from ..._isolation.take_baseline import take_baseline
from ..._policy.fingerprint import fingerprint
from ..._policy.port_sets import ALL_PORTS
from ..._policy.rules import Policy
from ..._report.model import Interrupted, Report, timestamp
from ..._report.reader import ReportError, report_from_dict
from ..._text import printable
from .. import places
from ..inside import relays
from ..inside.every_port import PASSES
from ..inside.stage import WitnessStage
from ..inside.sweep import MAX_WAYS
from ..launcher.agent import Agent
from ..launcher.process import AgentError
from ..messages import AS_SANDBOX, Message
from ..options import Setup
from ..private.likely import LIKELIEST_PORTS, WELL_KNOWN_NAMES
from ..witness import uplink
from ..witnesses import Witnesses
from . import placing, proof
from .arrivals import Arrivals
from .found import Found, found_by
from .hearing import Hearing, LinkHearing
from .merge import merge
from .outcome import Outcome
from .remote import Witness
from .session import Session
from .visits import Visits

_LOOK_EVERY = 1.0
_LAUNCH_TIMEOUTS_A_RUN = 10
_MAX_SENDS, _MAX_ADDRESSES_AN_ENTRY = 8, 1 << 16
_MAX_PROGRESS_TEXT = 80
_GARBLED = (LookupError, TypeError, ValueError, OSError, OverflowError)


class _Outside(places.Misplaced):
    """The sandbox is not in the private internet, or does not start there."""


class Verifier:
    """Ready to run. Making it refuses bad options, and starts and sends nothing."""

    def __init__(
        self,
        policy: Policy,
        given: Mapping[str, Any],
        setup: Setup,
        invocation: places.Invocation | None = None,
    ) -> None:
        Checker(policy, given)
        self._given_policy, self._options, self._setup = policy, checked_check_options(given), setup
        self._invocation = invocation or places.Invocation(launcher=setup.launcher)
        self._state: tuple[float | None, list[str]] = None, ["starting"]
        self._deadline = self._next_look = 0.0
        self._is_mapping = False
        self._outcome = Outcome(policy, Witnesses((), None))
        if setup.place == places.HOST:
            self._stand_at(places.HOST)

    @property
    def _policy(self) -> Policy:
        return self._outcome.policy

    def _stand_at(self, place: str) -> None:
        """Sends nothing."""
        policy = self._given_policy
        policy = placing.with_dead_decoys(policy) if place == places.PRIVATE else policy
        self._outcome = Outcome(Witnesses((), None).denied_by(policy), Witnesses((), None, place))
        witnesses = placing.witnesses_at(place, self._setup, policy, self._invocation)
        self._outcome = Outcome(witnesses.denied_by(policy), witnesses, self._options["strict"])

    def dry_run(self) -> DryRun:
        self._stand_at(self._setup.place or places.PRIVATE)
        witnesses = self._outcome.witnesses
        plan = DryRun(self._policy, self._options["explain"], [*STAGES, WitnessStage(witnesses)])
        if witnesses.place == places.PRIVATE:
            names = [*WELL_KNOWN_NAMES, *(entry.text for entry in self._setup.tried)]
            plan.follow_ups.append(
                "All of it stays in a private internet. Once that is proved, proxies are asked for"
                f" {self._proxy_ports.size:,} ports, and the sandbox for {', '.join(names)}."
            )
        else:
            plan.follow_ups.append(
                "First this machine tests the witness, on every port if it is a host's, and takes"
                " the baseline by probing the denied and allowed targets."
            )
        plan.notes.append(
            "No launcher was started, so the proxies, nameservers and gateways here are this"
            " machine's. The sandbox's own take their place."
        )
        return plan

    @property
    def _proxy_ports(self) -> Intervals:
        return ALL_PORTS if self._options["strict"] else LIKELIEST_PORTS

    def _visit(self, visits: Visits) -> None:
        self._doing("asking for other names and ports")
        visits.try_ports(self._proxy_ports)
        if self._is_mapping:
            visits.explore(self._setup.tried)
        else:
            denied = (e for e in self._given_policy.entries_of("deny") if e.target.name)
            visits.try_unlisted([*self._setup.tried, *denied])
            visits.try_listed()

    def progress(self) -> tuple[float | None, list[str]]:
        return self._state

    def _doing(self, what: str) -> None:
        self._state = None, [what]

    def _baseline(self) -> Baseline:
        policy, baseline = self._given_policy, Baseline(None, frozenset(), frozenset())
        denied = (rule for rule in policy.rules if rule.kind == "deny")
        if (path := self._options["baseline"]) is not None:
            baseline = load_baseline(path, policy)
        elif self._outcome.witnesses.place == places.PRIVATE:
            return EverythingLives(*baseline)
        elif any(rule.entries or rule.resolve or rule.sockets for rule in denied):
            self._doing("taking the baseline")
            # Whether the sandbox shares this namespace is for `merge` to say.
            baseline = baseline_from(take_baseline(policy).document)._replace(namespace=None)
        witnesses = {address.host for address in self._outcome.witnesses.addresses}
        return baseline._replace(alive=baseline.alive | witnesses)

    def _job(self) -> str:
        passed_on = ("strict", "wait", "watch", "every", "explain")
        options = {name: self._options[name] for name in passed_on}  # type: ignore[literal-required]
        job = {
            **options,
            "not_in": sorted(parse_namespaces(self._options["not_in"])),
            "baseline": self._baseline(),
        }
        return base64.b64encode(pickle.dumps((self._policy, job, self._outcome.witnesses))).decode()

    def _longest_run(self) -> float:
        """Ends a sandbox that keeps saying it is at work."""
        policy, options = self._policy, self._options
        sizes = (
            min(entry.target.size, _MAX_ADDRESSES_AN_ENTRY) * entry.methods.size
            for entry in policy.entries_of("deny", "allow")
        )
        probes = _MAX_SENDS * sum(sizes)
        seconds = probes * policy.timeout / 1000
        if policy.rate:
            swept = len(self._outcome.witnesses.addresses) * MAX_WAYS * PASSES * 2 * ALL_PORTS.size
            seconds += (probes + swept) / policy.rate
        seconds += relays.MAX_SECONDS * len(self._outcome.witnesses.addresses) * options["strict"]
        seconds += (options["wait"] or 0) + (options["watch"] or 0)
        return seconds + _LAUNCH_TIMEOUTS_A_RUN * self._setup.launch_timeout * max(
            1, policy.timeout
        )

    def _receive(self, sandbox: Agent, *expected: str) -> Message:
        """Passes over progress. Meanwhile it looks at the witness, so its death is soon seen."""
        while (message := sandbox.receive("progress", *expected))["is"] == "progress":
            share, text = message.get("share"), str(message.get("text"))[:_MAX_PROGRESS_TEXT]
            is_share = isinstance(share, float) and 1e-6 <= share <= 1
            self._state = share if is_share else None, [printable(text)]
            self._refuse_overtime()
            session = self._outcome.session
            if session and "obeyed" not in expected and time.monotonic() > self._next_look:
                self._next_look = time.monotonic() + _LOOK_EVERY
                session.collect()
        self._refuse_overtime()
        return message

    def _refuse_overtime(self) -> None:
        if time.monotonic() > self._deadline:
            raise AgentError(
                f"The check in the sandbox had not ended after {self._longest_run():,.0f} s."
                " --launch-timeout allows more."
            )

    def _converse(self, sandbox: Agent, witness: Witness, hearing: Hearing) -> None:
        def ask(**order: object) -> Message:
            if "resend" in order:
                self._doing("confirming what arrived")
            sandbox.send(**order)
            return self._receive(sandbox, "obeyed")

        outcome, began = self._outcome, time.monotonic()
        self._deadline = began + self._longest_run()
        waits_until = began + (self._options["wait"] or 0)
        while True:
            session = outcome.session
            stage = "begin" if not session or session.stage == "done" else session.stage
            message = self._receive(sandbox, "begin", stage, "report")
            if message["is"] == "report":
                break
            if message["is"] == "begin":
                # A way that shuts while --wait lasts is forgiven, and no other.
                is_forgiven = self._options["wait"] is not None and outcome.ended < waits_until
                arrivals = (
                    session.arrivals
                    if session and not is_forgiven
                    else Arrivals(self._policy, witness.place)
                )
                outcome.session = Session(
                    witness, hearing, arrivals, self._policy, ask, self._visit
                )
            assert outcome.session
            try:
                reply = outcome.session.answer(message)
            except _GARBLED:
                raise sandbox.forged() from None
            outcome.ended = time.monotonic()
            sandbox.send(**reply)
        try:
            outcome.inside = report_from_dict(message.get("report"))
        except ReportError as error:
            raise AgentError(f"What the sandbox sent back is not valid: {error}.") from None

    def _prove(self, sandbox: Agent, witness: Witness) -> None:
        """It comes before every other probe."""

        def ask(token: str) -> Message:
            sandbox.send(prove=token, wait=self._options["wait"] or self._policy.timeout)
            return sandbox.receive("proof")

        self._doing("proving where the sandbox ends")
        given, is_private = self._invocation, witness.place == places.PRIVATE
        why_not = proof.why_not_private if is_private else proof.why_not_here
        try:
            reason = why_not(witness, sandbox.receive("proof"), ask)
        except _GARBLED:
            raise sandbox.forged() from None
        if reason and is_private:
            raise self._outside(reason)
        if reason:
            raise places.Misplaced(
                reason, "Put the witness on a host that you run:", given.at_a_host()
            )
        sandbox.send()

    def _outside(self, reason: str) -> _Outside:
        command = self._invocation.at(places.UPLINK, as_root=not uplink.is_permitted())
        advice = "For a sandbox that needs the real network, listen at this machine's uplink:"
        return _Outside(reason, advice, command)

    def _launch(self, witness: Witness, stack: contextlib.ExitStack) -> Agent:
        setup, launcher = self._setup, placing.launcher_for(witness, self._setup.launcher)
        seconds = setup.launch_timeout
        sandbox = Agent("The launcher", launcher, AS_SANDBOX, "--copy", setup.copy, seconds)
        stack.callback(sandbox.close)
        return sandbox

    def _start_inside(
        self, witness: Witness, hearing: Hearing, stack: contextlib.ExitStack
    ) -> Agent:
        """A launcher may put its firewall on the simulated host, so the test comes first."""
        placing.start(witness, self._policy, self._invocation)
        hearing.test_common_ports()
        sandbox = self._launch(witness, stack)
        self._doing("starting in the sandbox")
        try:
            sandbox.connect()
        except AgentError as error:
            raise self._outside(str(error)) from None
        return sandbox

    def _start_beside(
        self, witness: Witness, hearing: Hearing, stack: contextlib.ExitStack
    ) -> Agent:
        placing.refuse_unprivileged(witness, self._invocation)
        sandbox = self._launch(witness, stack)
        stack.callback(witness.agent.dismiss)
        witness.connect()
        self._doing("starting in the sandbox")
        sandbox.connect()
        self._doing("testing the witness")
        hearing.test_common_ports()
        return sandbox

    def _run(self, stack: contextlib.ExitStack) -> None:
        outcome, policy = self._outcome, self._policy
        outcome.witness = witness = Witness(self._setup, outcome.witnesses)
        stack.callback(witness.agent.close)
        self._doing("starting the witness")
        hear = Hearing if witness.place == places.HOST else LinkHearing
        hearing = hear(witness, policy.timeout, policy.rate)
        start = self._start_inside if witness.place == places.PRIVATE else self._start_beside
        sandbox, outcome.hearing = start(witness, hearing, stack), hearing
        if witness.zone:
            hearing.test_zone()
        sandbox.send(check=self._job())
        if witness.place != places.HOST:
            self._prove(sandbox, witness)
        # While the check waits out its timeouts. At a set rate it takes long, and is put off until
        # the common ports have been tried.
        if not policy.rate:
            hearing.test_all_ports()
        try:
            self._converse(sandbox, witness, hearing)
        except OptionError as error:
            # The sandbox's word must not take the place of what has arrived.
            if outcome.session:
                raise AgentError(f"The launcher could not do its part: {error}.") from None
            raise
        finally:
            with contextlib.suppress(AgentError):
                if outcome.session and witness.is_idle:
                    outcome.session.collect()
        sandbox.dismiss()
        outcome.failures += filter(None, (sandbox.noise(), witness.agent.noise()))
        outcome.failures += [
            f"The witness at {address} could no longer be reached when the check had ended."
            for address in witness.addresses
            if hearing.hears(address) and not hearing.still_hears(address)
        ]

    def _run_at(self, place: str) -> None:
        self._stand_at(place)
        with contextlib.ExitStack() as stack:
            try:
                self._run(stack)
            except AgentError:
                # A private internet ends with its witness, and takes the launcher along.
                if place == places.PRIVATE and self._outcome.witness:
                    self._outcome.witness.require_running()
                raise

    def _run_somewhere(self) -> None:
        try:
            self._run_at(self._setup.place or places.PRIVATE)
        except _Outside:
            if self._setup.place or not uplink.is_permitted():
                raise
            self._run_at(places.UPLINK)

    def run(self) -> Report:
        """Raises Interrupted, which carries a partial report, on Ctrl-C."""
        began, started = time.monotonic(), timestamp()
        try:
            self._run_somewhere()
        except places.Misplaced as error:
            self._outcome.misplaced = error
        except AgentError as error:
            self._outcome.failures.append(str(error))
        except KeyboardInterrupt:
            self._outcome.is_interrupted = True
        report = replace(
            merge(self._outcome),
            seconds=time.monotonic() - began,
            started=started,
            version=__version__,
            labels=dict(checked_labels(self._options["labels"])),
            policy_digest=fingerprint(
                self._policy if self._setup.addresses else self._given_policy
            ),
        )
        if self._outcome.is_interrupted:
            raise Interrupted(report)
        return report

    def map(self) -> Found:
        """The same run with no claim."""
        self._is_mapping = True
        report, outcome = self.run(), self._outcome
        if outcome.misplaced:
            raise outcome.misplaced
        if outcome.failures or not outcome.finished:
            raise RawprobeError(report.rules[0].findings[-1].reason)
        return found_by(outcome, report, self._setup.tried)
