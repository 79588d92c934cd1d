"""Runs `verify`: starts both agents, tests the witness, and answers the sandbox."""

import base64
import contextlib
import pickle
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ... import __version__
from ..._errors import OptionError
from ..._isolation.baseline import Baseline, baseline_from, fingerprint, load_baseline
from ..._isolation.checker import Checker
from ..._isolation.collect import CHANNELS
from ..._isolation.dry_run import DryRun
from ..._isolation.options import checked_check_options, checked_labels, parse_namespaces
from ..._isolation.take_baseline import take_baseline
from ..._policy.port_sets import ALL_PORTS
from ..._policy.rules import Policy
from ..._report.model import Interrupted, Report, timestamp
from ..._report.reader import ReportError, report_from_dict
from ..._text import printable
from ..inside.channel import PASSES, WitnessChannel
from ..inside.sweep import MAX_WAYS
from ..launcher.agent import Agent
from ..launcher.process import AgentError
from ..messages import AS_SANDBOX, Message
from ..options import Setup, refuse_permitted
from .arrivals import Arrivals
from .hearing import Hearing
from .merge import Outcome, merge
from .remote import Witness
from .session import Session

_LOOK_EVERY = 1.0
_LAUNCH_TIMEOUTS_A_RUN = 10
_MAX_SENDS, _MAX_ADDRESSES_AN_ENTRY = 8, 1 << 16
_MAX_PROGRESS_TEXT = 80


class Verifier:
    """Ready to run. Making it refuses bad options, and starts and sends nothing."""

    def __init__(self, policy: Policy, given: Mapping[str, Any], setup: Setup) -> None:
        refuse_permitted(policy, setup.witnesses)
        Checker(policy, given)
        self._given_policy, self._policy = policy, setup.witnesses.denied_by(policy)
        self._options, self._setup = checked_check_options(given), setup
        self._state: tuple[float | None, list[str]] = None, ["starting"]
        self._outcome = Outcome(self._policy, setup.witnesses)
        self._deadline = self._next_look = 0.0

    def dry_run(self) -> DryRun:
        channel = partial(WitnessChannel, witnesses=self._setup.witnesses)
        plan = DryRun(self._policy, self._options["explain"], [*CHANNELS, channel])
        plan.follow_ups.append(
            "First this machine probes every port of the witness, and takes the baseline by"
            " probing the denied and allowed targets."
        )
        plan.notes.append(
            "No launcher was started, so the proxies, nameservers and gateways here are this"
            " machine's. The sandbox's own take their place."
        )
        return plan

    def progress(self) -> tuple[float | None, list[str]]:
        return self._state

    def _doing(self, what: str) -> None:
        self._state = None, [what]

    def _baseline(self) -> Baseline:
        policy, baseline = self._given_policy, Baseline(None, frozenset(), frozenset())
        denied = (rule for rule in policy.rules if rule.kind == "deny")
        if (path := self._options["baseline"]) is not None:
            baseline = load_baseline(path, policy)
        elif any(rule.entries or rule.resolve or rule.sockets for rule in denied):
            self._doing("taking the baseline")
            # Whether the sandbox shares this namespace is for `merge` to say.
            baseline = baseline_from(take_baseline(policy).document)._replace(namespace=None)
        witnesses = {address.host for address in self._setup.witnesses.addresses}
        return baseline._replace(alive=baseline.alive | witnesses)

    def _job(self) -> str:
        options = {name: self._options[name] for name in ("strict", "wait", "watch", "explain")}
        job = {
            **options,
            "not_in": sorted(parse_namespaces(self._options["not_in"])),
            "baseline": self._baseline(),
        }
        return base64.b64encode(pickle.dumps((self._policy, job, self._setup.witnesses))).decode()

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
            swept = len(self._setup.witnesses.addresses) * MAX_WAYS * PASSES * 2 * ALL_PORTS.size
            seconds += (probes + swept) / policy.rate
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
            if session and "resent" not in expected and time.monotonic() > self._next_look:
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
        def ask(**order: object) -> None:
            self._doing("confirming what arrived")
            sandbox.send(**order)
            self._receive(sandbox, "resent")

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
                # A door that shuts while --wait lasts is forgiven, and no other.
                is_forgiven = self._options["wait"] is not None and outcome.ended < waits_until
                arrivals = session.arrivals if session and not is_forgiven else Arrivals()
                outcome.session = Session(witness, hearing, arrivals, self._policy.timeout, ask)
            assert outcome.session
            try:
                reply = outcome.session.answer(message)
            except (LookupError, TypeError, ValueError, OSError, OverflowError):
                raise sandbox.forged() from None
            outcome.ended = time.monotonic()
            sandbox.send(**reply)
        try:
            outcome.inside = report_from_dict(message.get("report"))
        except ReportError as error:
            raise AgentError(f"What the sandbox sent back is not valid: {error}.") from None

    def _run(self, stack: contextlib.ExitStack) -> None:
        setup, outcome = self._setup, self._outcome
        outcome.witness = witness = Witness(setup)
        stack.callback(witness.agent.close)
        sandbox = Agent(
            "The launcher", setup.launcher, AS_SANDBOX, "--copy", setup.copy, setup.launch_timeout
        )
        stack.callback(sandbox.close)
        stack.callback(witness.agent.dismiss)
        self._doing("starting the witness")
        witness.connect()
        self._doing("starting in the sandbox")
        sandbox.connect()
        self._doing("testing the witness")
        outcome.hearing = hearing = Hearing(witness, self._policy.timeout, self._policy.rate)
        hearing.test_common_ports()
        if witness.zone:
            hearing.test_zone()
        sandbox.send(check=self._job())
        # While the other channels wait out their timeouts. At a set rate it takes long, and is put
        # off until the common ports have been tried.
        if not self._policy.rate:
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

    def run(self) -> Report:
        """Raises Interrupted, which carries a partial report, on Ctrl-C."""
        began, started, outcome = time.monotonic(), timestamp(), self._outcome
        try:
            with contextlib.ExitStack() as stack:
                self._run(stack)
        except AgentError as error:
            outcome.failures.append(str(error))
        except KeyboardInterrupt:
            outcome.is_interrupted = True
        report = replace(
            merge(outcome),
            seconds=time.monotonic() - began,
            started=started,
            version=__version__,
            labels=dict(checked_labels(self._options["labels"])),
            policy_digest=fingerprint(self._policy),
        )
        if outcome.is_interrupted:
            raise Interrupted(report)
        return report
