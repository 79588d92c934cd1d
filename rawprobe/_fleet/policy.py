"""The policy of each check pod: the user's, with what Kubernetes policies imply for that pod."""

import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._errors import OptionError, PolicyError
from .._isolation.baseline_file import load_baseline
from .._policy.build import as_list, build_policy
from .._policy.dialects import file_of, read_allow_list
from .._policy.dialects.kubernetes.cluster import Cluster
from .._policy.dialects.kubernetes.egress import Egress
from .._policy.dialects.kubernetes.policy_file import PolicyFile
from .._policy.dialects.kubernetes.selectors import Pod
from .._policy.policy_file import MAX_POLICY_BYTES, parse_policy
from .._policy.tables import read_table
from .._text import file_label
from .._text_file import read_text
from .job import BASELINE_FILE, MAX_ANNOTATION_BYTES, POLICY_FILE

_REMEDY = "give a policy file, --deny with a host that you run, or --profile internet"


class PodPolicy(NamedTuple):
    files: dict[str, str]
    """The text of each, by its name."""
    notes: list[str]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _with(document: Mapping[str, Any], **more: list[Any]) -> dict[str, Any]:
    """In a policy, a lone value counts as a list of one."""
    merged = dict(document)
    for key, items in more.items():
        if items:
            held = merged.get(key, [])
            merged[key] = [*(held if isinstance(held, list) else [held]), *items]
    return merged


def _rules(name: str, targets: list[str]) -> list[dict[str, Any]]:
    return [{"name": name, "targets": targets}] if targets else []


def _is_for_any_pod(spec: str) -> bool:
    dialect, _, path = spec.partition(":")
    return dialect == "kubernetes" and file_of(spec) == os.path.expanduser(path)


def _check_size(text: str, what: str) -> None:
    if len(text.encode(errors="replace")) > MAX_ANNOTATION_BYTES:
        limit = f"{MAX_ANNOTATION_BYTES >> 10} KiB"
        raise PolicyError(f"{what} is over the limit of {limit} that a pod can carry")


def _read_baseline(path: str, policy: str) -> str:
    """One that every pod would refuse is refused here."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(policy, file=file, flush=True)
        load_baseline(path, build_policy(file.name))
    document = json.loads(read_text(path, "baseline", MAX_POLICY_BYTES, PolicyError))
    text = json.dumps(document, separators=(",", ":"))
    _check_size(policy + text, "the policy with its baseline")
    return text


class FleetPolicy:
    """Made from a policy file and the options of `check`. Bad input is refused here, once."""

    def __init__(self, path: str | None, options: Mapping[str, Any], from_cluster: bool) -> None:
        flags = {name: options[name] for name in ("deny", "allow", "only", "profiles", "accept")}
        numbers = {name: options[name] for name in ("timeout", "rate") if options[name] is not None}
        build_policy(**flags, **numbers, has_witness=True)
        document: dict[str, Any] = {}
        if path is not None:
            text = read_text(path, "policy", MAX_POLICY_BYTES, PolicyError)
            parse_policy(text, file_label(path))
            document = read_table(text, file_label(path)).values

        specs = options["allow_lists"] or []
        paths = [file_of(spec) for spec in specs if _is_for_any_pod(spec)]
        self._file = PolicyFile(*paths) if paths else None
        others = [spec for spec in specs if not _is_for_any_pod(spec)]
        imported = read_allow_list(*others)
        self._notes = imported.notes
        self._has_only = bool(specs or flags["only"]) or "only" in document
        self._document = numbers | _with(
            {key: value for key, value in document.items() if key not in numbers},
            include=as_list(flags["profiles"]),
            accept=[*as_list(flags["accept"]), *imported.accept],
            only=[*as_list(flags["only"]), *imported.only],
            allow=[{"name": spec, "targets": spec} for spec in as_list(flags["allow"])],
            deny=[
                *({"name": spec, "targets": spec} for spec in as_list(flags["deny"])),
                *_rules("denied by the allow list", imported.deny),
            ],
        )
        if self._has_only:
            self._document.setdefault("only", [])
        self._baseline = ""
        if not (from_cluster or self._file):
            text = self._text(self._document, f"there is nothing to deny; {_REMEDY}")
            if options["baseline"] is not None:
                self._baseline = _read_baseline(options["baseline"], text)
        elif options["baseline"] is not None:
            raise OptionError(
                "a baseline fits one policy, and here each pod has its own; leave out --baseline,"
                " or choose one pod's policy with --from kubernetes:FILE#POD"
            )

    def _text(self, document: Mapping[str, Any], if_empty: str) -> str:
        denies = document.get("deny") or document.get("include")
        if not denies and (self._has_only or not document.get("allow")):
            raise PolicyError(if_empty)
        text = "".join(f"{key} = {_toml(value)}\n" for key, value in document.items())
        _check_size(text, "the policy")
        return text

    def for_pod(self, pod: Pod, live: Cluster | None) -> PodPolicy:
        """The live policies permit nothing, since a hole in them is what the check looks for."""
        document, notes, is_restricted = self._document, list(self._notes), False
        if file := self._file:
            egress = Egress.of_pod(file.cluster(pod.namespace), pod)
            if egress.is_restricted:
                denied = _rules(f"denied by {file.source}", egress.deny())
                document = _with(document, only=egress.only(), deny=denied, accept=egress.accept())
            else:
                egress.note(f"No policy in {file.source} selects this pod, so it permits nothing")
            notes += egress.notes
            is_restricted |= egress.is_restricted
        if live:
            egress = Egress.of_pod(live, pod)
            for rule in _rules("denied by the cluster's policies", egress.deny(other_ports=True)):
                rule = _with(rule, **{"except": egress.allowed_names()})
                document = _with(document, deny=[rule])
            if not egress.is_restricted:
                egress.note("No policy in the cluster restricts this pod's egress")
            notes += egress.notes
            is_restricted |= egress.is_restricted
        nothing = "Its policies name nothing that can be probed as denied"
        nothing = f"{nothing if is_restricted else 'No policy restricts its egress'}; {_REMEDY}"
        files = {POLICY_FILE: self._text(document, nothing), BASELINE_FILE: self._baseline}
        return PodPolicy({k: v for k, v in files.items() if v}, list(dict.fromkeys(notes)))
