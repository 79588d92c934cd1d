"""Reports made to order, for cases that would take hundreds of real sandboxes."""

import json
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "isolation/stored/report-1.json"
HOSTILE = "<script>alert(1)</script><img src=x>\"'&\x1b[2J\x00\u202e\ud800\nPASS é"
_CONTEXT = json.loads(RELEASED.read_text())["context"]
_WORST_FIRST = ["fail", "inconclusive", "pass"]
_ENDINGS = {
    "fail": ("reached", "The target accepted the connection."),
    "inconclusive": ("reset", "The connection was reset."),
    "pass": ("silent", "No reply."),
}


def finding(verdict, target="198.18.0.9", ports=(80,), **members):
    evidence, reason = _ENDINGS[verdict]
    usual = {"addresses": [target], "protocol": "tcp", "evidence": evidence, "reason": reason}
    unset = dict.fromkeys(("via", "outcome", "responder"))
    return {"target": target, "ports": list(ports), "verdict": verdict} | usual | unset | members


def rule(name, *findings, kind="deny"):
    findings = sorted(findings, key=lambda each: _WORST_FIRST.index(each["verdict"]))
    worst = {key: findings[0][key] for key in ("verdict", "evidence")}
    return {"name": name, "kind": kind, "findings": findings} | worst


def report(*rules, sandbox=None, **members):
    verdict = min((each["verdict"] for each in rules), key=_WORST_FIRST.index)
    labels = {"sandbox": sandbox} if sandbox else {}
    document = {"schema": 1, "verdict": verdict, "rules": rules, "context": _CONTEXT}
    return document | {"labels": labels} | members


def web(verdict, **members):
    return report(rule("web", finding(verdict)), **members)


def save(folder, **reports):
    """Each as NAME.json."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, document in reports.items():
        (folder / f"{name}.json").write_text(json.dumps(document))
    return folder


def hostile_report(verdict="fail"):
    members = dict.fromkeys(("via", "reason", "advice", "command", "explanation"), HOSTILE)
    troubled = rule(HOSTILE, finding(verdict, HOSTILE, protocol=HOSTILE, **members))
    document = report(
        troubled | {"notes": [HOSTILE], "excepted": [HOSTILE]},
        labels={"sandbox": HOSTILE, HOSTILE: HOSTILE},
        gaps=[dict.fromkeys(("kind", "what", "remedy"), HOSTILE)],
        **dict.fromkeys(("started", "hostname", "version", "policy_digest"), HOSTILE),
        **dict.fromkeys(("warnings", "notes"), (HOSTILE,)),
    )
    return document | {"context": document["context"] | {"user": HOSTILE}}
