"""The `harden-runner` dialect: the text of `allowed-endpoints`, or a workflow that has it."""

import re
from typing import Any

from ..._targets.tokenize import refuse_url
from ..._text import abridged, quoted
from .source import ImportedList, Source, host_spec, refuse_prose, split_port

_KEY = "allowed-endpoints"
_ACTION = "step-security/harden-runner"
_YAML_KEY = r"(?m)^[ \t-]*+[A-Za-z_-]++:(?:[ \t]|$)"

_Steps = dict[int, dict[str, Any]]


def _workflow(source: Source, text: str) -> object:
    try:
        import yaml
    except ImportError:
        raise source.error(
            f"a workflow needs `pip install 'rawprobe[yaml]'`; or give only the text of {_KEY}"
        ) from None
    try:
        # This loader makes nothing but text, lists and dictionaries.
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = mark.line + 1 if mark else 0
        raise source.syntax_error("YAML", str(problem), text, line) from None


def _inputs(node: object, seen: dict[int, _Steps]) -> _Steps:
    """The `with` of each step that uses the action. What aliases share is searched only once."""
    if not isinstance(node, dict | list):
        return {}
    if id(node) in seen:
        return seen[id(node)]
    found = seen[id(node)] = {}
    uses = node.get("uses") if isinstance(node, dict) else None
    if isinstance(node, dict) and isinstance(uses, str):
        if uses.lower().startswith(_ACTION):
            found[id(node)] = node["with"] if isinstance(node.get("with"), dict) else {}
    elif isinstance(node, dict) and (_KEY in node or "egress-policy" in node):
        found[id(node)] = node
    else:
        for child in node.values() if isinstance(node, dict) else node:
            found.update(_inputs(child, seen))
    return found


def _endpoints_in_workflow(source: Source, text: str) -> tuple[str, str]:
    """With their place."""
    workflow = _workflow(source, text)
    jobs = source.table(workflow, "jobs") if isinstance(workflow, dict) else {}
    if source.choice is not None:
        if source.choice not in jobs:
            listed = abridged([quoted(name) for name in jobs], 8) or "none"
            raise source.error(f"there is no job {quoted(source.choice)}; it has {listed}")
        jobs = {source.choice: jobs[source.choice]}
    seen = dict[int, _Steps]()
    by_job = {name: _inputs(job, seen) for name, job in (jobs or {"": workflow}).items()}
    steps = [(name, each) for name, found in by_job.items() for each in found.values()]
    if not steps:
        raise source.error(f"it has no allow list: no step uses {_ACTION}")
    if others := [quoted(name) for name, found in by_job.items() if not found]:
        source.note(f"No step of {abridged(others, 8)} uses the action.")
    job, inputs = steps[0]
    if len(steps) > 1 and len({_text_inputs(each) for _, each in steps}) > 1:
        listed = abridged([quoted(name) for name, _ in steps], 8)
        raise source.error(f"the jobs {listed} differ; add #JOB to the file's name")
    place = f"job {quoted(job)}" if job else ""
    source.refuse_misspelt(inputs, (_KEY, "egress-policy"), place)
    endpoints, policy = _text_inputs(inputs)
    if policy != "block":
        problem = f"egress-policy is {quoted(policy)}; only with block is anything filtered"
        raise source.error(problem, place)
    if not endpoints or "${{" in endpoints:
        raise source.error(f"it has no allow list: {_KEY} is not written out as text", place)
    if inputs.get("policy") or inputs.get("use-policy-store") == "true":
        source.note("The policy store's list may replace this one, and is not read.")
    return endpoints, f"{place} {_KEY}".strip()


def _text_inputs(inputs: dict[str, Any]) -> tuple[str, str]:
    """The endpoints and the egress policy."""
    values = inputs.get(_KEY), inputs.get("egress-policy", "block")
    endpoints, policy = (" ".join(v.split()) if isinstance(v, str) else "" for v in values)
    return endpoints, policy


def read(source: Source) -> ImportedList:
    text = source.text()
    if source.choice is not None or re.search(_YAML_KEY, text):
        try:
            parts = [_endpoints_in_workflow(source, text)]
        except RecursionError:
            raise source.error("this is nested deeper than a workflow is") from None
    else:
        lines = enumerate(text.split("\n"), 1)
        parts = [(line.partition("#")[0], f"line {number}") for number, line in lines]
    only = []
    for endpoints, place in parts:
        with source.reading(place):
            refuse_prose(endpoints)
            for endpoint in endpoints.split():
                refuse_url(endpoint, with_port=True)
                host, port = split_port(endpoint)
                only.append(host_spec(source.widened(host), "443" if port is None else port))
    if not only:
        raise source.error("it lists no endpoint")
    source.note_bare_words(spec.removesuffix(":443") for spec in only)
    source.note("harden-runner also permits hosts of GitHub Actions and of StepSecurity.")
    return ImportedList(only, [], source.notes)
