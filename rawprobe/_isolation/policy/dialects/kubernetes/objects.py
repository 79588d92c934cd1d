"""Kubernetes objects, read from JSON or YAML, with errors that name the field."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from ....._errors import PolicyError
from ....._text import MEBIBYTE, UNDECODABLE, file_label, printable, quoted, read_text
from ...tables import suggestion

MAX_JSON_BYTES = 64 * MEBIBYTE
# PyYAML takes some seconds for each MiB.
MAX_YAML_BYTES = 2 * MEBIBYTE
_MAX_YAML_VALUES = 1_000_000
_CONTAINERS: dict[type, str] = {list: "a list", dict: "a mapping"}
_SPACE = re.compile(r"\s*")
# Where each kind of workload keeps its pod.
POD_PATHS = {
    "Deployment": ("spec", "template"),
    "StatefulSet": ("spec", "template"),
    "DaemonSet": ("spec", "template"),
    "ReplicaSet": ("spec", "template"),
    "ReplicationController": ("spec", "template"),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Job": ("spec", "template"),
    "Pod": (),
}


class Field:
    """A value in a manifest, and its place. One that is missing or null reads as empty."""

    def __init__(self, value: Any, owner: str, path: str = "") -> None:
        self.value = value
        self.owner = owner
        self._path = path

    def error(self, problem: str) -> PolicyError:
        return PolicyError(printable(f"{self.owner}: {self._path or 'it'} {problem}"))

    def _as(self, kind: type, what: str) -> Any:
        if self.value is None:
            return kind()
        if type(self.value) is not kind:
            shown = _CONTAINERS.get(type(self.value)) or quoted(self.value)
            raise self.error(f"must be {what}, not {shown}")
        return self.value

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Field":
        value = self._as(dict, "a mapping").get(key)
        return Field(value, self.owner, f"{self._path}.{key}".removeprefix("."))

    def __iter__(self) -> Iterator["Field"]:
        for position, item in enumerate(self._as(list, "a list")):
            yield Field(item, self.owner, f"{self._path}[{position}]")

    def keys(self) -> list[str]:
        keys = list(self._as(dict, "a mapping"))
        for key in keys:
            if not isinstance(key, str):
                raise self.error(f"has a key that YAML reads as {quoted(key)}; put it in quotes")
        return keys

    def having_only(self, known: Collection[str]) -> "Field":
        """A misspelt key would otherwise read as one left out, which often permits everything."""
        for key in self.keys():
            if key not in known:
                raise self.error(f"has the unknown key {quoted(key)}; {suggestion(key, known)}")
        return self

    def text(self) -> str:
        text: str = self._as(str, "text in quotes")
        if UNDECODABLE in text:
            raise self.error("has bytes that are not text; save the file as UTF-8")
        return text

    def flag(self, default: bool) -> bool:
        return default if self.value is None else bool(self._as(bool, "true or false"))

    def labels(self) -> dict[str, str]:
        return {key: self[key].text() for key in self.keys()}


class Manifest(Field):
    """One object, such as a Pod or a NetworkPolicy."""

    def __init__(self, field: Field, source: str) -> None:
        self.kind = field["kind"].text()
        self.group = field["apiVersion"].text().rpartition("/")[0]
        self.name = field["metadata"]["name"].text()
        self.namespace = field["metadata"]["namespace"].text()
        self.title = f"{self.kind} {'/'.join(filter(None, [self.namespace, self.name]))}".strip()
        super().__init__(field.value, f"{source}, {self.title}")

    def pod_template(self) -> Field:
        """Of a kind in POD_PATHS."""
        field: Field = self
        for key in POD_PATHS[self.kind]:
            field = field[key]
        return field


def manifests_in(document: Field, source: str) -> Iterator[Manifest]:
    """The object itself, or the items of a List."""
    if type(document.value) is list:
        items = list(document)
    elif type(document.value) is dict and document["kind"].text().endswith("List"):
        items = list(document["items"])
    else:
        items = [document]
    for item in items:
        if type(item.value) is not dict or not item["kind"]:
            raise item.error("is not a Kubernetes object, which has a `kind`")
        yield Manifest(item, source)


def _json_documents(text: str) -> Iterator[object]:
    """kubectl prints several objects one after the other."""
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        document, end = decoder.raw_decode(text, space.end())
        yield document


def _refuse_runaway_aliases(documents: list[object], source: str) -> None:
    waiting, count = list(documents), 0
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
            if (count := count + len(value)) > _MAX_YAML_VALUES:
                raise PolicyError(f"{source}: its aliases make over {_MAX_YAML_VALUES:,} values")


def _yaml_documents(text: str, source: str) -> list[object]:
    as_json = "or give it as JSON (kubectl get ... -o json)"
    if len(text) > MAX_YAML_BYTES:
        limit = f"{MAX_YAML_BYTES // MEBIBYTE} MiB"
        raise PolicyError(f"{source} is over the limit of {limit} for YAML; split it, {as_json}")
    try:
        import yaml
    except ImportError:
        raise PolicyError(
            f"{source} is not JSON, and YAML needs the [yaml] extra; install rawprobe[yaml],"
            f" {as_json}"
        ) from None

    class Loader(yaml.SafeLoader):
        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            """Where two objects lack the --- between them, PyYAML drops the first."""
            node, seen = super().compose_mapping_node(anchor), set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    problem = f"the key {quoted(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
            return node

    try:
        documents = list(yaml.load_all(text, Loader))
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        hint = "; render a Helm template first" * ("{{" in text)
        raise PolicyError(f"{place}: this is not valid YAML: {printable(problem)}{hint}") from None
    _refuse_runaway_aliases(documents, source)
    return documents


def read_manifests(path: str) -> list[Manifest]:
    source, text = file_label(path), read_text(path, "manifest", MAX_JSON_BYTES, PolicyError)
    try:
        is_json = re.match(r'\s*(?:\[|\{\s*")', text)
        documents = list(_json_documents(text)) if is_json else _yaml_documents(text, source)
    except RecursionError:
        raise PolicyError(f"{source} is nested deeper than a manifest is") from None
    except PolicyError:
        raise
    except ValueError as error:
        raise PolicyError(f"{source} is not valid JSON: {printable(str(error))}") from None
    return [
        manifest
        for number, document in enumerate(documents, 1)
        if document is not None
        for manifest in manifests_in(Field(document, f"{source}, document {number}"), source)
    ]
