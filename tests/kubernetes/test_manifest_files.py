"""Manifests as people save them, and as they get them wrong."""

import json
import sys

import pytest
import yaml
from kubernetes.manifests import as_list, network_policy, to_block

from rawprobe import PolicyError

POLICY = network_policy(to_block("198.18.0.0/23", "198.18.1.0/24", ports=[443]))
YAML = yaml.safe_dump(POLICY)
OTHER = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}
ALIASES = "kind: X\nk0: &k0 [x]\n" + "".join(
    f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
FORMS = {
    "yaml": YAML,
    "helm": f"---\n# Source: chart\n---\n{yaml.safe_dump(OTHER)}---\n{YAML}...\n",
    "repeated label": f"{YAML}---\nkind: Service\nmetadata: {{labels: {{app: a, app: a}}}}",
    "odd scalars": f"{YAML}---\nkind: ConfigMap\ndata: {{sign: =, day: 0000-00-00}}",
    "notepad": YAML.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": YAML.encode("utf-16"),
    "cp1252": f"# caf\xe9\n{YAML}".encode("cp1252"),
    "flow": yaml.safe_dump(POLICY, default_flow_style=True),
    "powershell": json.dumps(POLICY).encode("utf-16"),
    "array": json.dumps([OTHER, POLICY]),
    "stream": f"{json.dumps(OTHER)}\n{json.dumps(POLICY)}\n",
    "list of lists": as_list([OTHER, json.loads(as_list([POLICY]))]),
    "api server": json.dumps({"kind": "NetworkPolicyList", "items": [{"spec": POLICY["spec"]}]}),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same(content, imported):
    assert imported(content) == (["198.18.0.0/24:443"], ["198.18.1.0/24:443"], [], [])


MISTAKES = {
    "": "has no NetworkPolicy",
    YAML.replace("NetworkPolicy", "networkpolicy"): "it holds 'networkpolicy' of networking",
    "only = []": "is not a Kubernetes object",
    YAML.replace("egress:", "egres:"): "spec has the unknown key 'egres'; did you mean 'egress'",
    YAML.replace("except:", "exept:"): r"egress\[0\].to\[0\].ipBlock has the unknown key",
    YAML.replace("- Egress", "- egress"): "must be Ingress or Egress",
    YAML.replace("198.18.0.0/23", "a.example"): "cidr must be a CIDR block",
    YAML.replace("443", "70000"): "port must be a port from 1 to 65535",
    YAML.replace("443", "80-90"): "port must be a port from 1 to 65535",
    YAML.replace("443", "true"): "port must be a port from 1 to 65535",
    YAML.replace("port: 443", "endPort: 443"): "needs a `port`",
    YAML.replace("{}", "{matchLabels: {on: x}}"): "a key that YAML reads as True",
    YAML.replace("{}", "{matchLabels: {x: yes}}"): "must be text in quotes, not True",
    YAML.replace("  podSelector", "\tpodSelector"): "line [0-9]+: this is not valid YAML",
    YAML.replace("443", "{{ .Values.port }}"): "render a Helm template first",
    YAML.replace("443", "!!python/name:os.system"): "not valid YAML",
    YAML + "spec: {}\n": "line [0-9]+: .*the key 'spec' is given twice",
    YAML.replace("port: 443", "{port: 443, port: 80}"): "the key 'port' is given twice",
    f"NAME: x\nMANIFEST:\n---\n{YAML}\nNOTES:\nHello\n": "what `helm template` prints",
    json.dumps({"kind": "List", "items": [{"spec": {}}]}): "is not a Kubernetes object",
    json.dumps(POLICY)[:-9]: "not valid JSON",
    "[" * 100_000: "nested deeper",
    ALIASES: "aliases make over",
    "#" * (3 << 20): "over the limit of 2 MiB for YAML",
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_named(content, message, imported):
    with pytest.raises(PolicyError, match=message):
        imported(content)


def test_only_yaml_needs_the_extra(imported, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert imported(as_list([POLICY])).deny
    with pytest.raises(PolicyError, match=r"rawprobe\[yaml\].*-o json"):
        imported(YAML)
