"""The addresses at which a witness listens, as the sandbox is told of them. No I/O."""

from typing import NamedTuple

from .._net.addresses import Address
from .._policy.rules import DEFAULT_METHODS, WITNESS_PLACE, Entry, Policy, Rule
from .._report.model import WITNESS_RULE
from .._targets.syntax import Target
from .permitted import permitted_by
from .places import HOST


class Witnesses(NamedTuple):
    addresses: tuple[Address, ...]
    zone: str | None
    place: str = HOST

    def denied_by(self, policy: Policy) -> Policy:
        """With a rule of its own, so that the whole check tries the witness too. An address that
        the user did not name stands for anywhere, so it is not denied what a range permits."""
        permitted, entries = permitted_by(policy), []
        for address in self.addresses:
            methods = DEFAULT_METHODS
            if self.place != HOST:
                methods = methods.without(permitted.methods("", address))
            entries += [Entry(str(address), Target.at(address), methods)] * bool(methods.size)
        rule = Rule("deny", WITNESS_RULE, WITNESS_PLACE, tuple(entries), resets_are_blocks=True)
        return policy._replace(rules=(rule, *policy.rules), zone=self.zone or policy.zone)
