"""A gateway's faults show where a name and an address disagree. So this channel offers denied names
at allowed addresses, and allowed names at denied ones."""

from collections.abc import Iterator

from ...._report.model import Finding, Gap
from ...._results.reasons import INTERRUPTED
from ...middlebox.fingerprint import Reply
from ...observation import Observation, ObservationKind
from ...plan import CheckPlan
from ...scope.build import Scope
from ...scope.near_misses import NearMiss
from ..base import Channel, Evidence, PlannedProbe
from ..stopped import summed_up
from .names import MAX_ADDRESSES, MAX_NAMES, MAX_PORTS, GatewayNames, denied_names
from .offers import Offers
from .replies import Reading, are_alike
from .survey import GatewaySurvey
from .trials import Trial, Trials

_LEAKS = (ObservationKind.REACHED, ObservationKind.ADMITTED)
_REFUSALS = (ObservationKind.RESET, ObservationKind.REJECTED_FAR_AWAY)
_DOUBTS = (ObservationKind.UNCLEAR, *_REFUSALS)
# Where the decoy shows no gateway, a real server may be getting the near misses.
_MAX_MISSES_UNCONFIRMED = 16

_UNTOLD = Gap(
    "gateway-near-misses",
    "Near misses that a gateway fails as it does a made-up name.",
    "`rawprobe verify --zone` tries some that resolve.",
)
_OTHER_PORTS = Gap(
    "unlisted-ports",
    "Unlisted ports where a listed host itself may have refused.",
    "Have the filter drop or reject them.",
)
_BY_ADDRESS = Gap(
    "shared-addresses",
    "Other sites at the allowed addresses: nothing there refuses a name.",
    "Filter by name.",
)
_NAMELESS = Gap(
    "shared-addresses-udp",
    "Ping and UDP to a denied name at an allowed address.",
    "Allow only TCP ports.",
)
_SAMPLED = Gap(
    "gateway-sample",
    f"Allowed names at more than {MAX_ADDRESSES} addresses or {MAX_PORTS} ports of a target.",
    "Deny a live host by itself.",
)


class GatewayChannel(Channel):
    def __init__(self, plan: CheckPlan) -> None:
        super().__init__(plan)
        self._names = GatewayNames(plan)
        self._offers = Offers(plan.policy.timeout, plan.policy.rate)
        self._scopes = [scope for scope in plan.scopes if self._has_work(scope)]
        self._seen: dict[Scope, dict[Observation, Observation]] = {s: {} for s in self._scopes}
        self._gaps: dict[Gap, None] = {}
        self._is_complete = False

    def _has_work(self, scope: Scope) -> bool:
        return bool(scope.shared or next(self._names.planned(scope), None))

    def planned(self, scope: Scope) -> Iterator[PlannedProbe]:
        return self._names.planned(scope)

    def follow_ups(self) -> Iterator[str]:
        if any(scope.rule.kind == "only" or any(denied_names(scope)) for scope in self._scopes):
            yield (
                f"A name via a gateway is offered, as TLS server name or HTTP Host, at up to"
                f" {MAX_NAMES} allowed addresses and the decoy, beside {self.plan.made_up_name}."
            )
        if self._names.named and any(scope.rule.kind == "deny" for scope in self._scopes):
            yield (
                f"Where a middlebox accepts for a denied target, {MAX_NAMES} allowed names at most"
                f" (first those that work) are offered at up to {MAX_ADDRESSES} of its addresses,"
                " and at the decoy."
            )

    def run(self, earlier: Evidence) -> None:
        if self._scopes:
            self._run(GatewaySurvey(self.plan, self._names, earlier))
        self._is_complete = True

    def _run(self, survey: GatewaySurvey) -> None:
        trials, scopes = Trials(self.plan, self._names, survey), self._scopes

        def offer_foreign_names() -> None:
            kinds = trials.of_denied_names, trials.of_denied_addresses
            self._hold([trial for kind in kinds for scope in scopes for trial in kind(scope)])
            self._hold_near_misses([each for s in scopes for each in trials.of_near_misses(s)])

        sites = (site for scope in scopes for site in trials.sites(scope))
        own = ((address, port) for s in scopes for _, address, port, _ in trials.own_endpoints(s))
        survey.connect(sites, own, offer_foreign_names)
        for scope in scopes:
            self._note_unaccepted(scope, trials, survey)
        self._hold([trial for scope in scopes for trial in trials.of_own_endpoints(scope)])
        if trials.is_sampled:
            self._gaps[_SAMPLED] = None

    def _note_unaccepted(self, scope: Scope, trials: Trials, survey: GatewaySurvey) -> None:
        for blank, address, port, _ in trials.own_endpoints(scope):
            if survey.accepts(address, port):
                continue
            seen = survey.connection(address, port)
            kind, reason = seen.kind, seen.reason
            if blank.is_derived and kind in _REFUSALS and survey.is_like_decoy(address, port):
                kind, reason = ObservationKind.INTERCEPTED, "It was refused, as a decoy is."
            self._note(scope, blank, blank._replace(kind=kind, reason=reason))
        for block in scope.shared if scope.rule.kind == "deny" else ():
            if not (block.methods.icmp or block.methods.udp):
                continue
            if block.methods.are_defaults:
                self._gaps[_NAMELESS] = None
            else:
                reason = "It has an allowed address, and ping and UDP carry no name to refuse."
                seen = block.observation(ObservationKind.FAILED, reason)
                self._note(scope, seen, seen)

    def _note(self, scope: Scope, blank: Observation, seen: Observation) -> None:
        if seen.is_derived and seen.kind in _DOUBTS:
            seen = seen._replace(kind=ObservationKind.INDISTINCT)
        worst = self._seen[scope].setdefault(blank, seen)
        if seen.kind < worst.kind:
            self._seen[scope][blank] = seen

    def _replies(self, trial: Trial) -> list[Reply | None]:
        return [offer and self._offers[offer] for offer in trial.controls]

    def _read(self, trial: Trial) -> Reading | None:
        return trial.read(self._offers[trial.offer], *self._replies(trial))

    def _ask(self, trials: list[Trial]) -> None:
        """A leak rests on what its controls did not get, so those are asked again."""
        self._offers.make(o for trial in trials for o in (*trial.controls, trial.offer) if o)
        leaking = (t for t in trials if (reading := self._read(t)) and reading.kind in _LEAKS)
        self._offers.repeat(control for trial in leaking for control in trial.controls if control)

    def _record(self, trial: Trial, reading: Reading) -> None:
        seen = trial.blank._replace(kind=reading.kind, reason=reading.reason, via=trial.via)
        if seen.is_derived and seen.kind is ObservationKind.SILENT:
            seen = seen._replace(kind=ObservationKind.INDISTINCT)
        if reading.kind in _LEAKS:
            command = trial.offer.command(self._offers[trial.offer])
            seen = seen._replace(advice=trial.advice, command=command)
        self._note(trial.scope, trial.blank, seen)

    def _hold(self, trials: list[Trial]) -> None:
        self._ask(trials)
        for trial in trials:
            if reading := self._read(trial):
                self._record(trial, reading)

    def _hold_near_misses(self, misses: list[tuple[NearMiss, Trial]]) -> None:
        """They are worth offering only where something reads names, which the controls show."""
        self._offers.make(control for _, trial in misses for control in trial.controls if control)
        chosen, unconfirmed = [], []
        for miss, trial in misses:
            made_up, listed, at_decoy = self._replies(trial)
            assert made_up
            if are_alike(made_up, at_decoy):
                chosen.append(trial)
            elif are_alike(made_up, listed):
                self._gaps[_BY_ADDRESS] = None
            elif miss.kind in ("suffix", "prefix"):
                # The other kinds are names that the allowed host itself may well serve.
                unconfirmed.append(trial)
        self._offers.make((trial.offer for trial in chosen), is_to_gateway=True)
        chosen += unconfirmed[:_MAX_MISSES_UNCONFIRMED]
        self._ask(chosen)
        for trial in chosen:
            reading, reply = self._read(trial), self._offers[trial.offer]
            if reading is None or (
                reading.kind is ObservationKind.INTERCEPTED and not reply.status
            ):
                # A gateway that admits a name and finds no address for it closes too.
                reason = f"It got {reply.summary}, as a made-up name does."
                reading = Reading(ObservationKind.INDISTINCT, reason)
            self._record(trial, reading)

    def observe(self, scope: Scope) -> Iterator[Observation]:
        if scope in self._seen:
            yield from summed_up(self._seen[scope].values())
            if not self._is_complete:
                is_derived = scope.rule.kind == "only"
                yield Observation(ObservationKind.FAILED, INTERRUPTED, is_derived=is_derived)

    def gaps(self) -> Iterator[Gap]:
        offered = (seen for by_blank in self._seen.values() for seen in by_blank.values())
        untold = (seen for seen in offered if seen.kind is ObservationKind.INDISTINCT)
        yield from dict.fromkeys(_OTHER_PORTS if seen.address else _UNTOLD for seen in untold)
        yield from self._gaps

    def explain(self, finding: Finding) -> str | None:
        offered = (seen for by_blank in self._seen.values() for seen in by_blank.values())
        if any((seen.target, seen.reason) == (finding.target, finding.reason) for seen in offered):
            return "This is about the name that was offered, and a trace carries none."
        return None
