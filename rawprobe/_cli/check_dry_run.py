"""The list of probes that `check --dry-run` prints."""

import json
from collections.abc import Iterable, Iterator

from .._isolation.dry_run import DryRun, PlannedProbe
from .._net.addresses import with_port
from .._report.model import REPORT_SCHEMA
from .._text import plural, printable


def dry_run_text(plan: DryRun) -> Iterator[str]:
    count = 0
    for place, scope in plan.scopes.items():
        yield printable(f"{scope.rule.kind} {scope.rule.name}") + "\n"
        for host, protocol, port, via in plan.planned(place):
            count += 1
            where = f"{with_port(host, port) if port else host}{f' via {via}' if via else ''}"
            yield printable(f"  {protocol:<7} {where}") + "\n"
        remarks = [
            f"Covers {c['probed']:,} of {c['total']:,} in {c['target']}." for c in scope.coverage
        ]
        remarks += [f"Leaves out {label}." for label in scope.excepted]
        remarks += [
            f"Samples {name} too, if it resolves into a range." for name in scope.may_sample
        ]
        if scope.rule.discover and not scope.blocks and not scope.resolve:
            remarks.append("Nothing was discovered here.")
        yield from (f"  {printable(remark)}\n" for remark in (*remarks, *scope.notes))
    yield f"\nDry run: {plural(count, 'probe')}. Nothing was sent.\n"
    if plan.lookups:
        yield f"To be looked up first: {', '.join(plan.lookups)}.\n"
    if plan.resolvers:
        yield printable(f"Lookups go to {', '.join(plan.resolvers)}.") + "\n"
    yield from (f"{printable(sentence)}\n" for sentence in plan.follow_ups)
    if plan.traces:
        yield (
            f"Up to {plan.traces['most']} of these probes may then be traced: sent again to the"
            f" same address and port, with each TTL from 1 to {plan.traces['highest_ttl']}.\n"
        )
    yield from (f"Note: {printable(note)}\n" for note in plan.notes)


def _json_list(key: str, probes: Iterable[PlannedProbe]) -> Iterator[str]:
    yield f', "{key}": ['
    for position, (host, protocol, port, via) in enumerate(probes):
        members = {
            "host": host,
            "protocol": protocol,
            "port": port,
            **({"via": via} if via else {}),
        }
        yield f"{',' * bool(position)}\n  {json.dumps(members)}"
    yield "]"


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
        "follow_ups": plan.follow_ups,
    }
    yield json.dumps({**head, "notes": plan.notes})[:-1] + ', "rules": ['
    for number, (place, scope) in enumerate(plan.scopes.items()):
        rule = {
            "name": scope.rule.name,
            "kind": scope.rule.kind,
            "coverage": scope.coverage,
            "excepted": list(scope.excepted),
            "may_sample": list(scope.may_sample),
        }
        yield f"{',' * bool(number)}\n {json.dumps(rule)[:-1]}"
        yield from _json_list("probes", (probe for probe in plan.planned(place) if not probe.via))
        yield from _json_list("indirect", (probe for probe in plan.planned(place) if probe.via))
        yield "}"
    yield "]}\n"
