"""Label selectors, and the pods that they choose.

A pod's namespace, that namespace's labels and its service account count as further labels, under
the keys that Cilium gives them. So one kind of selector serves every kind of policy.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from ...._errors import OptionError
from ...._text import quoted
from ...values import Field

NAMESPACE = "io.kubernetes.pod.namespace"
NAMESPACE_LABEL = "io.cilium.k8s.namespace.labels."
NAMESPACE_NAME = f"{NAMESPACE_LABEL}kubernetes.io/metadata.name"
SERVICE_ACCOUNT = "io.cilium.k8s.policy.serviceaccount"

LABEL_KEY, LABEL_VALUE = "[A-Za-z0-9][-A-Za-z0-9_./]*", "[-A-Za-z0-9_.]*"
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_TERM = re.compile(
    rf"!\s*(?P<absent>{LABEL_KEY})|(?P<key>{LABEL_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{LABEL_VALUE})"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[-A-Za-z0-9_.,\s]*)\))?"
)


class Requirement(NamedTuple):
    """That a label has one of `values`, or with none that it exists; or the opposite."""

    key: str
    values: tuple[str, ...] = ()
    is_negated: bool = False

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (not self.values or labels[self.key] in self.values)
        return found != self.is_negated

    @property
    def labels(self) -> set[tuple[str, str]]:
        """Of which a pod must have one. Empty if it names none."""
        return {(self.key, value) for value in self.values if not self.is_negated}

    def __str__(self) -> str:
        if not self.values:
            return "!" * self.is_negated + self.key
        if len(self.values) == 1:
            return f"{self.key}{'!' * self.is_negated}={self.values[0]}"
        return f"{self.key} {'not' * self.is_negated}in ({','.join(self.values)})"


Selector = tuple[Requirement, ...]
_Item = TypeVar("_Item")


class Pod(NamedTuple):
    """What a policy can tell a pod by."""

    namespace: str
    labels: Mapping[str, str]
    service_account: str = "default"

    @classmethod
    def from_template(cls, template: Field, namespace: str) -> "Pod":
        account = template["spec"]["serviceAccountName"].text() or "default"
        return cls(namespace, template["metadata"]["labels"].labels(), account)

    def identity(self, namespace_labels: Mapping[str, str]) -> dict[str, str]:
        return {
            **self.labels,
            **{NAMESPACE_LABEL + key: value for key, value in namespace_labels.items()},
            NAMESPACE: self.namespace,
            NAMESPACE_NAME: self.namespace,
            SERVICE_ACCOUNT: self.service_account,
        }


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in selector)


class SelectorIndex(Generic[_Item]):
    """Finds the items whose selectors take a pod, without trying each. Their order is kept."""

    def __init__(self, items: Iterable[tuple[Selector, _Item]]) -> None:
        self._items = list(items)
        self._by_label: dict[tuple[str, str] | None, list[int]] = defaultdict(list)
        counts = Counter(each for selector, _ in self._items for each in selector)
        for place, (selector, _) in enumerate(self._items):
            rarest = min((r for r in selector if r.labels), key=counts.__getitem__, default=None)
            for label in rarest.labels if rarest else [None]:
                self._by_label[label].append(place)

    def matching(self, labels: Mapping[str, str]) -> list[_Item]:
        places = (place for key in (None, *labels.items()) for place in self._by_label.get(key, ()))
        found = (self._items[place] for place in sorted(places))
        return [item for selector, item in found if matches(selector, labels)]


def equal_to(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, (value,)) for key, value in sorted(labels.items()))


def describe(selector: Selector) -> str:
    text = ",".join(map(str, selector)).replace(NAMESPACE_NAME, NAMESPACE)
    return text.replace(NAMESPACE, "namespace").replace(NAMESPACE_LABEL, "namespace:")


def _expression(field: Field) -> Requirement:
    operator = field.having_only(("key", "operator", "values"))["operator"].text()
    values = tuple(sorted(value.text() for value in field["values"]))
    if operator not in _OPERATORS:
        raise field["operator"].error(f"must be one of {', '.join(_OPERATORS)}")
    if bool(values) != operator.endswith("In"):
        raise field.error(f"with {operator} {'takes no' if values else 'needs'} values")
    return Requirement(field["key"].text(), values, "Not" in operator)


def read_selector(field: Field, prefix: str = "") -> Selector:
    """A LabelSelector. Cilium's keys may name their source, as in `k8s:app`."""
    field.having_only(("matchLabels", "matchExpressions"))
    found = (*equal_to(field["matchLabels"].labels()), *map(_expression, field["matchExpressions"]))
    return tuple(
        each._replace(key=prefix + re.sub("^(?:k8s|any):", "", each.key)) for each in found
    )


def parse_selector(text: str) -> Selector:
    """As `kubectl -l` takes it."""
    found = []
    for term in re.split(r",(?![^()]*\))", text):
        if not (match := _TERM.fullmatch(term.strip())):
            raise OptionError(
                f"{quoted(text)} is not a label selector, such as app=agent or 'tier in (a,b),!x'"
            )
        listed = match["values"] if match["word"] else match["value"]
        values = () if listed is None else tuple(value.strip() for value in listed.split(","))
        is_negated = bool(match["absent"]) or match["sign"] == "!=" or match["word"] == "notin"
        found.append(Requirement(match["key"] or match["absent"], values, is_negated))
    return tuple(found)
