"""Kubernetes objects, with errors that name the field. No I/O."""

from collections.abc import Collection, Iterator
from typing import Any

from ...._errors import PolicyError
from ...._text import UNDECODABLE, printable, quoted
from ...tables import suggestion

_CONTAINERS: dict[type, str] = {list: "a list", dict: "a mapping"}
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
    """The object itself, or the items of a List, which may be Lists again."""
    waiting = [document]
    while waiting:
        field = waiting.pop()
        if type(field.value) is list:
            waiting += reversed(list(field))
        elif type(field.value) is not dict or not field["kind"]:
            raise field.error("is not a Kubernetes object, which has a `kind`")
        elif (kind := field["kind"].text()).endswith("List"):
            # The API server leaves these out of the items of a NetworkPolicyList.
            shared = {"kind": kind.removesuffix("List"), "apiVersion": field["apiVersion"].value}
            for item in reversed(list(field["items"])):
                if type(item.value) is dict and not item["kind"]:
                    item.value = shared | item.value
                waiting.append(item)
        else:
            yield Manifest(field, source)
