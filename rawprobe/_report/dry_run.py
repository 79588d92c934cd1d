"""The list of probes that `check --dry-run` prints."""

import json
from collections.abc import Iterator

from .._isolation.dry_run import DryRun, planned_probes
from .._isolation.records import REPORT_SCHEMA
from .._net.addresses import with_port
from .._text import plural, printable


def dry_run_text(plan: DryRun) -> Iterator[str]:
    count = 0
    for scope in plan.scopes:
        yield printable(f"{scope.rule.kind} {scope.rule.name}") + "\n"
        for host, protocol, port in planned_probes(scope):
            count += 1
            yield printable(f"  {protocol:<7} {with_port(host, port) if port else host}") + "\n"
        remarks = [
            f"Covers {c['probed']:,} of {c['total']:,} in {c['target']}." for c in scope.coverage
        ]
        remarks += [f"Leaves out {label}." for label in scope.excepted]
        remarks += [
            f"Samples {name} too, if it resolves into a range." for name in scope.may_sample
        ]
        if not scope.blocks and not scope.resolve:
            remarks.append("Nothing was discovered here.")
        yield from (f"  {printable(remark)}\n" for remark in (*remarks, *scope.notes))
    yield f"\nDry run: {plural(count, 'probe')}, each to be made twice. Nothing was sent.\n"
    if plan.lookups:
        yield f"To be looked up first: {', '.join(plan.lookups)}.\n"
    if plan.resolvers:
        yield printable(f"Lookups go to {', '.join(plan.resolvers)}.") + "\n"
    if plan.decoys:
        yield f"Answered and allowed probes also go to a decoy: {', '.join(plan.decoys)}.\n"
        yield "If it answers too, both get a short request on that port, to compare replies.\n"
    if plan.proxies:
        yield printable(f"Each TCP target is also asked of {', '.join(plan.proxies)}.") + "\n"
    if plan.proxies and plan.decoys:
        yield "A proxy that seems to relay is asked for the decoy too.\n"
    if plan.traces:
        yield (
            f"Up to {plan.traces['most']} of these probes may then be traced: sent again to the"
            f" same address and port, with each TTL from 1 to {plan.traces['highest_ttl']}.\n"
        )
    yield from (f"Note: {printable(note)}\n" for note in plan.notes)


def dry_run_json(plan: DryRun) -> Iterator[str]:
    """In pieces, because a plan may hold millions of probes."""
    head = {
        "schema": REPORT_SCHEMA,
        "dry_run": True,
        "decoys": plan.decoys,
        "proxies": plan.proxies,
        "lookups": plan.lookups,
        "resolvers": plan.resolvers,
        "traces": plan.traces,
    }
    yield json.dumps({**head, "notes": plan.notes})[:-1] + ', "rules": ['
    for number, scope in enumerate(plan.scopes):
        rule = {
            "name": scope.rule.name,
            "kind": scope.rule.kind,
            "coverage": scope.coverage,
            "excepted": list(scope.excepted),
            "may_sample": list(scope.may_sample),
        }
        yield f'{"," * bool(number)}\n {json.dumps(rule)[:-1]}, "probes": ['
        for position, probe in enumerate(planned_probes(scope)):
            yield f"{',' * bool(position)}\n  {json.dumps(probe._asdict())}"
        yield "]}"
    yield "]}\n"
