"""The text report: leaks first, and a pass on one screen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .._intervals import Intervals
from .._targets.ports import format_ports, port_ranges
from .._text import abridged, plural, printable
from .explanations import explanation_lines
from .model import WORST_FIRST, Finding, Report, RuleResult

_SCREEN_ROWS, _SCREEN_COLUMNS = 23, 80
_MAX_LINES_A_RULE = 20
_MAX_RULES_IN_FULL = 8
_PROTOCOLS = ("icmp", "tcp", "udp", "resolve")


def _mark(rule: RuleResult, finding: Finding) -> str:
    if finding.verdict == "fail":
        return "DOWN" if rule.kind == "allow" else "LEAK"
    return "ok" if finding.verdict == "pass" else "?"


def _hosts(finding: Finding, most: int) -> str:
    addresses = finding.addresses
    if not addresses or addresses == (finding.target,):
        return finding.target
    if len(addresses) > most and finding.verdict != "fail":
        return f"parts of {finding.target}"
    listed = abridged(addresses, most)
    is_name = ":" not in finding.target and any(map(str.isalpha, finding.target))
    return f"{finding.target} ({listed})" if is_name else listed


def _methods(findings: Sequence[Finding], most: int) -> str:
    listed = []
    # A Unix socket's target says what it is.
    others = sorted({finding.protocol or "" for finding in findings} - {*_PROTOCOLS, "unix", ""})
    for protocol in (*_PROTOCOLS, *others):
        if alike := [finding for finding in findings if finding.protocol == protocol]:
            ports = format_ports(Intervals(port_ranges([finding.ports for finding in alike])))
            listed.append(f"{protocol} {abridged(ports, 2 * most, ',')}".strip())
    return ", ".join(listed)


def finding_rows(rule: RuleResult, most: int) -> Iterator[tuple[str, str, str]]:
    """A mark, what was tried, and the reason.

    Findings that ended the same way share a row: first across methods, then across hosts.
    """
    by_host: dict[tuple[str, str, str | None, str], list[Finding]] = {}
    for finding in rule.findings:
        key = (_mark(rule, finding), finding.reason, finding.via, _hosts(finding, most))
        by_host.setdefault(key, []).append(finding)
    by_methods: dict[tuple[str, str, str | None, str], list[str]] = {}
    for (mark, reason, via, hosts), findings in by_host.items():
        by_methods.setdefault((mark, reason, via, _methods(findings, most)), []).append(hosts)
    for (mark, reason, via, methods), targets in by_methods.items():
        joint = " " if methods in ("", "resolve") else " to "
        tried = f"{methods}{joint}{abridged(targets, most)}{f' via {via}' if via else ''}".strip()
        yield mark, tried, reason


def _advice_lines(rule: RuleResult, most: int) -> Iterator[str]:
    """Each piece of advice once, with one command that shows the leak."""
    commands: dict[str, str | None] = {}
    for finding in rule.findings:
        if finding.verdict == "fail" and (finding.advice or finding.command):
            commands.setdefault(finding.advice or "", finding.command)
    for advice, command in list(commands.items())[:most]:
        if advice:
            yield f"  fix   {advice}"
        if command:
            yield f"  see   {command}"
    if len(commands) > most:
        yield f"  ... and {len(commands) - most:,} more to fix; see --verbose."


def _title(rule: RuleResult) -> str:
    return f"{rule.verdict.upper()}  {rule.kind} {rule.name}: {rule.evidence}"


def _sampled(rule: RuleResult) -> list[dict[str, Any]]:
    return [dict(part) for part in rule.coverage if part["probed"] != part["total"]]


def _amount(count: int) -> str:
    return f"{count:,}" if count < 1 << 40 else f"2^{count.bit_length() - 1}"


def remarks(rule: RuleResult, most: int) -> Iterator[str]:
    if parts := _sampled(rule):
        shares = [f"{p['probed']:,} of {_amount(p['total'])} in {p['target']}" for p in parts]
        yield f"  Probed {abridged(shares, 2 * most)}."
    if rule.excepted:
        yield f"  Left out: {abridged(rule.excepted, 2 * most)}."


def _is_explained(rule: RuleResult) -> bool:
    return any(finding.traces or finding.explanation for finding in rule.findings)


def rule_lines(rule: RuleResult, verbose: bool = False) -> list[str]:
    most = 1 << 30 if verbose else 4
    rows = finding_rows(rule, most)
    lines = [f"  {mark:<4}  {tried}{': ' * bool(tried)}{reason}" for mark, tried, reason in rows]
    if not verbose and len(lines) > _MAX_LINES_A_RULE:
        hidden = len(lines) - _MAX_LINES_A_RULE
        lines[_MAX_LINES_A_RULE:] = [f"  ... and {plural(hidden, 'more line')}; see --verbose."]
    if _is_explained(rule):
        lines += explanation_lines(rule, most)
    lines += _advice_lines(rule, most)
    return [printable(line) for line in (_title(rule), *lines, *remarks(rule, most))]


def _brief_lines(rule: RuleResult) -> list[str]:
    line = f"{_title(rule)}. {rule.findings[0].reason}"
    lines = [line if len(line) <= _SCREEN_COLUMNS else _title(rule)]
    if parts := _sampled(rule):
        probed = sum(part["probed"] for part in parts)
        lines.append(f"  Probed a sample of {probed:,} addresses in {plural(len(parts), 'range')}.")
    if rule.excepted:
        lines.append(f"  Left out: {abridged(rule.excepted, 3)}.")
    return [printable(line) for line in lines]


def _route(route: dict[str, Any]) -> str:
    destination = "default" if route["destination"].endswith("/0") else route["destination"]
    if route["kind"] != "unicast":
        return f"{route['kind']} {destination}"
    return f"{destination} via {route['gateway']}" if route["gateway"] else destination


def context_lines(context: dict[str, Any], most: int) -> Iterator[str]:
    def listed(items: Sequence[str], limit: int = most) -> str:
        return abridged(items, limit) or "none"

    facts = [f"Ran as {context['user'] or 'uid ' + str(context['uid'])}"]
    if (held := context["capabilities"]) is not None:
        counted = f"{len(held) or 'no'} capabilities"
        facts.append(f"with {', '.join(held) if 0 < len(held) <= most else counted}")
    if context["namespace"]:
        facts.append(f"in network namespace {context['namespace']}")
    yield " ".join(facts) + "."
    if context["interfaces"] is not None:
        links = []
        for link in context["interfaces"]:
            shown = [a for a in link["addresses"] if not a.startswith(("127.", "::1/", "fe80:"))]
            links.append(" ".join([link["name"], *(shown[:most] if link["up"] else ["(down)"])]))
        yield f"Interfaces: {listed(links)}."
        routes = sorted(context["routes"], key=lambda route: not route["gateway"])
        outward = [_route(r) for r in routes if r["destination"] not in ("fe80::/64", "::1/128")]
        yield f"Routes: {listed(outward, max(3, most - 1))}."
    resolvers = (
        "" if context["resolvers"] is None else f"Resolvers: {listed(context['resolvers'])}. "
    )
    yield f"{resolvers}Proxies: {listed(context['proxies'])}."


def headline(report: Report) -> str:
    rules = plural(len(report.rules), "rule")
    counts = Counter(rule.verdict for rule in report.rules)
    if report.verdict == "pass":
        has_deny = any(rule.kind == "deny" for rule in report.rules)
        summary = (
            f"nothing denied got out; {rules}" if has_deny else f"{rules}, none denying anything,"
        )
        return f"PASS: {summary} checked in {report.seconds:.1f} s"
    leaks = sum(rule.kind != "allow" and rule.verdict == "fail" for rule in report.rules)
    parts = {
        "leaking": leaks,
        "allowed but not working": counts["fail"] - leaks,
        "not proven": counts["inconclusive"],
        "passed": counts["pass"],
    }
    tally = ", ".join(f"{count:,} {label}" for label, count in parts.items() if count)
    return f"{report.verdict.upper()}: of {rules}, {tally}"


def _rows(lines: Sequence[str]) -> int:
    return sum(max(1, -(-len(line) // _SCREEN_COLUMNS)) for line in lines)


def _passing_lines(rules: Sequence[RuleResult], room: int, verbose: bool) -> list[str]:
    full = [line for rule in rules for line in rule_lines(rule, verbose)]
    if verbose or _rows(full) <= room or not rules or any(map(_is_explained, rules)):
        return full
    lines: list[str] = []
    for shown, rule in enumerate(rules):
        if lines and _rows(lines + _brief_lines(rule)) >= room:
            return [
                *lines,
                f"... and {plural(len(rules) - shown, 'more rule')} passed; see --verbose.",
            ]
        lines += _brief_lines(rule)
    return [*lines, "See --verbose for each probe."]


def _troubled_lines(rules: Sequence[RuleResult], room: int, verbose: bool) -> list[str]:
    """Of many rules, the worst line of as many as fit on the screen."""
    if verbose or len(rules) <= _MAX_RULES_IN_FULL:
        return [line for rule in rules for line in rule_lines(rule, verbose)]
    lines: list[str] = []
    for shown, rule in enumerate(rules):
        if lines and _rows(lines + rule_lines(rule)[:2]) >= room:
            return [*lines, f"... and {plural(len(rules) - shown, 'more rule')}; see --verbose."]
        lines += rule_lines(rule)[:2]
    return [*lines, "See --verbose for each probe."]


def _gap_lines(report: Report) -> list[str]:
    lines = [printable(f"  {gap.what} {gap.remedy}") for gap in report.gaps]
    return ["Not covered:", *lines] if lines else []


def render_text(report: Report, verbose: bool = False) -> str:
    ordered = sorted(report.rules, key=lambda r: (WORST_FIRST.index(r.verdict), r.kind != "deny"))
    notes = [*report.notes, *(n for rule in ordered for n in rule.notes), *report.context["notes"]]
    closing = [
        "",
        *context_lines(report.context, 1 << 30 if verbose else 4),
        *(f"Note: {note}" for note in dict.fromkeys(notes)),
        *(f"Warning: {warning}" for warning in report.warnings),
        *_gap_lines(report),
    ]
    room = max(4, _SCREEN_ROWS - 2 - _rows(closing))
    unproven, passed = [rule for rule in ordered if not rule], [rule for rule in ordered if rule]
    troubled = _troubled_lines(unproven, room - bool(passed), verbose)
    if passed and len(unproven) > _MAX_RULES_IN_FULL and not verbose:
        passing = [f"{plural(len(passed), 'rule')} passed."]
    else:
        passing = _passing_lines(passed, room, verbose)
    lines = [headline(report), "", *troubled, *passing, *map(printable, closing)]
    return "\n".join(lines) + "\n"
