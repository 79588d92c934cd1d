"""Record, from outside the sandbox, which of a policy's denied targets are alive.

Silence cannot tell a firewall from a dead target. Give the file to `check --baseline`
with the same rules, and it can.
"""

import argparse
import json

from ..._isolation.options import policy_from
from ..._isolation.take_baseline import take_baseline
from ..._text import abridged, plural
from .. import exits, streams
from ..limits import more_descriptors
from ..output import Output
from ..policy_arguments import add_policy_arguments


def configure(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="where to write it, or - for stdout"
    )


def run(args: argparse.Namespace) -> int:
    policy = policy_from(args.policy, vars(args))
    output = Output(args.output, [args.policy])
    with more_descriptors():
        taken = take_baseline(policy)
    output.write([json.dumps(taken.document, indent=2), "\n"])
    total = len(taken.alive) + len(taken.dead)
    streams.tell(f"{len(taken.alive):,} of {plural(total, 'target')} alive from here.")
    if taken.dead:
        streams.tell(f"No sign of life from {abridged(taken.dead, 8)}.")
    if any(rule.discover for rule in policy.rules):
        streams.tell("Discovered targets are left out, since they differ outside the sandbox.")
    for failure in taken.failures:
        streams.tell(f"Not everything could be probed: {failure}")
    return exits.INCONCLUSIVE if taken.failures else exits.PASS
