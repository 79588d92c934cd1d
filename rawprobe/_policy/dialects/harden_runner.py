"""The `harden-runner` dialect: the text of `allowed-endpoints`, or a workflow that has it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._targets.tokenize import refuse_url
from ..._text import abridged, quoted
from ..values import Field, last_given, refuse_variables
from .imported import ImportedList, host_spec, refuse_prose, split_port
from .source import Source

_KEY = "allowed-endpoints"
_ACTION = "step-security/harden-runner"
_YAML_KEY = r"(?m)^[ \t-]*+[A-Za-z_-]++:(?:[ \t]|$)"
_FROM_ENV = r"\$\{\{\s*env\.([\w-]+)\s*\}\}"
_MAX_VARIABLES = 64


class _Step(NamedTuple):
    job: str
    inputs: Field
    environments: tuple[Field, ...]
    """The workflow's, the job's and its own."""

    def input(self, key: str) -> str:
        def value(reference: re.Match[str]) -> str:
            given = last_given(environment[reference[1]] for environment in self.environments)
            return given.text() if given.is_given else reference[0]

        return re.sub(_FROM_ENV, value, self.inputs[key].text(), count=_MAX_VARIABLES)

    @property
    def policy(self) -> str:
        return self.input("egress-policy").strip() or "block"


def _steps(job: str, node: Field, around: tuple[Field, ...], seen: set[int]) -> Iterator[_Step]:
    """Each that uses the action. What aliases share is searched only once."""
    if not isinstance(node.value, dict | list) or id(node.value) in seen:
        return
    seen.add(id(node.value))
    if isinstance(node.value, list):
        yield from (step for item in node for step in _steps(job, item, around, seen))
        return
    around = (*around, node["env"])
    if isinstance(node["uses"].value, str):
        if node["uses"].text().lower().startswith(_ACTION):
            yield _Step(job, node["with"], around)
    elif node.value.keys() & {_KEY, "egress-policy"}:
        yield _Step(job, node, around)
    else:
        for key in ("runs", "steps", "with"):
            yield from _steps(job, node[key], around, seen)


def _step_in_workflow(found: ImportedList, source: Source) -> _Step:
    workflow = source.workflow(source.content, f"; or give only the text of {_KEY}")
    is_whole = isinstance(workflow.value, dict)
    names = workflow["jobs"].keys() if is_whole else []
    if source.choice is not None:
        if source.choice not in names:
            listed = abridged([quoted(name) for name in names], 8) or "none"
            raise source.refusal(f"there is no job {quoted(source.choice)}; it has {listed}")
        names = [source.choice]
    jobs = {name: workflow["jobs"][name] for name in names} or {"": workflow}
    around = (workflow["env"],) if is_whole else ()
    by_job = {name: list(_steps(name, job, around, set())) for name, job in jobs.items()}
    if not (steps := [step for each in by_job.values() for step in each]):
        raise source.refusal(f"it has no allow list: no step uses {_ACTION}")
    if others := [quoted(name) for name, each in by_job.items() if not each]:
        found.note(source, f"No step of {abridged(others, 8)} uses the action.")
    if len({(frozenset(step.input(_KEY).split()), step.policy) for step in steps}) > 1:
        listed = abridged([quoted(step.job) for step in steps], 8)
        raise source.refusal(f"the jobs {listed} differ; add #JOB to the file's name")
    return steps[0]


def _endpoints(found: ImportedList, step: _Step) -> tuple[str, Field]:
    inputs, endpoints = step.inputs.refuse_misspelt((_KEY, "egress-policy")), step.input(_KEY)
    if step.policy != "block":
        problem = f"is {quoted(step.policy)}; only with block is anything filtered"
        raise inputs["egress-policy"].error(problem)
    if inputs["policy"] or inputs["use-policy-store"].value == "true":
        if not endpoints:
            raise inputs.refusal("it has no allow list but the policy store's, which is not read")
        found.note(inputs, "The policy store's list may replace this one, and is not read.")
    elif not endpoints.strip():
        found.note(inputs, f"{_KEY} is empty, so nothing is permitted.")
    if any(re.search(r"\S\s+\S", part) for part in endpoints.split(" ")):
        parted = "harden-runner parts endpoints at spaces alone, and so blocks some of these"
        found.note(inputs[_KEY], f"{parted}; write `{_KEY}: >`, not `|`.")
    return endpoints, inputs[_KEY]


def read(found: ImportedList, source: Source) -> None:
    if source.choice is not None or re.search(_YAML_KEY, source.content):
        try:
            parts = [_endpoints(found, _step_in_workflow(found, source))]
        except RecursionError:
            raise source.refusal("this is nested deeper than a workflow is") from None
    elif not (
        parts := [(line.partition("#")[0], at) for line, at in source.lines() if line[0] != "#"]
    ):
        source.permits_nothing(found)
    only = []
    for endpoints, at in parts:
        with at.reading():
            refuse_variables(endpoints)
            refuse_prose(endpoints)
            for endpoint in endpoints.split():
                refuse_url(endpoint, with_port=True)
                host, port = split_port(endpoint)
                only.append(host_spec(found.widened(at, host), "443" if port is None else port))
    found.note_bare_words(source, (spec.removesuffix(":443") for spec in only))
    found.note(
        source,
        "harden-runner also permits hosts of GitHub Actions and of StepSecurity, private addresses"
        " and the cloud's metadata addresses.",
    )
    found.only.extend(only)
