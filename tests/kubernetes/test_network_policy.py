"""What NetworkPolicies permit and deny, and for which pod."""

import pytest
from kubernetes.manifests import (
    as_list,
    labelled,
    manifest,
    network_policy,
    pod_spec,
    service,
    to_block,
    workload,
)
from lab import FAR4, servers

from rawprobe import PolicyError

WEB, DB = to_block("198.18.0.1/32"), to_block("198.18.0.2/32")
BY_POD = [
    network_policy(title="a/default-deny"),
    network_policy(WEB, title="a/web", pods=labelled(app="web")),
    network_policy(DB, title="a/db", pods=labelled(app="db")),
]
TO_DB = {"to": [{"podSelector": labelled(app="db")}]}


def running(title, address, **ports):
    named = [{"name": name, "containerPort": port} for name, port in ports.items()]
    return workload("Pod", title, spec=pod_spec({"ports": named}), status={"podIP": address})


@pytest.mark.parametrize(
    ("rule", "only"),
    [
        (to_block("198.18.0.0/24"), ["198.18.0.0/24"]),
        (to_block("198.18.0.7/24", ports=[443]), ["198.18.0.0/24:443"]),
        (to_block("2001:db8::443/128", ports=[80]), ["[2001:db8::443]:80"]),
        (to_block("2001:db8::/64", ports=[{"protocol": "UDP"}]), ["2001:db8::/64:1-65535/udp"]),
        (
            to_block(f"{FAR4}/32", ports=[{"port": 8000, "endPort": 8010}, 80]),
            [f"{FAR4}:80,8000-8010"],
        ),
        ({}, ["0.0.0.0/0", "::/0"]),
        ({"to": [], "ports": []}, ["0.0.0.0/0", "::/0"]),
        ({"ports": [{"port": 53, "protocol": "UDP"}]}, ["0.0.0.0/0:53/udp", "::/0:53/udp"]),
        (to_block(f"{FAR4}/32", ports=[{"port": 9, "protocol": "SCTP"}]), []),
    ],
)
def test_what_a_rule_permits(rule, only, imported):
    assert imported(network_policy(rule))[:2] == (only, [])


def test_an_exception_is_denied_on_the_rules_ports_and_never_pinged(imported):
    result = imported(network_policy(to_block("198.18.0.0/23", "198.18.1.0/24", ports=[5432])))
    assert result[:2] == (["198.18.0.0/24:5432"], ["198.18.1.0/24:5432"])
    result = imported(network_policy(to_block("198.18.0.0/23", "198.18.1.0/24")))
    assert result.deny == ["198.18.1.0/24:22,53,80,443", "198.18.1.0/24:53/udp"]


def test_another_policy_reopens_an_exception(imported):
    wide = network_policy(to_block("198.18.0.0/23", "198.18.1.0/24", ports=[80, 443]))
    narrow = network_policy(to_block("198.18.1.0/25", ports=[443]), title="a/other")
    assert sorted(imported(wide, narrow).deny) == ["198.18.1.0/25:80", "198.18.1.128/25:80,443"]


def test_an_exception_that_is_much_of_the_internet_is_not_sampled(imported):
    result = imported(network_policy(to_block("0.0.0.0/0", "128.0.0.0/1", ports=[443])))
    assert result.deny == []
    assert "128.0.0.0/1 is too wide to sample" in result.notes[0]


def test_a_default_deny_permits_nothing(imported):
    assert imported(network_policy()) == ([], [], [], [])


def test_rules_imply_the_type(imported):
    assert imported(network_policy(WEB, types=())).only == ["198.18.0.1"]


@pytest.mark.parametrize(
    ("policy", "pod"),
    [
        (network_policy(types=()), None),
        (network_policy(WEB, types=["Ingress"]), None),
        (network_policy(WEB, pods=labelled(app="web")), "app=db"),
        (network_policy(WEB), "b"),
    ],
    ids=["empty egress and no types", "ingress", "other labels", "other namespace"],
)
def test_an_open_pod_has_no_allow_list(policy, pod, imported):
    with pytest.raises(PolicyError, match="may reach everything"):
        imported(policy, pod=pod)


@pytest.mark.parametrize(
    ("pod", "only"),
    [
        ("app=web", ["198.18.0.1"]),
        ("a,app=db,tier=x", ["198.18.0.2"]),
        ("app=other", []),
        ("Deployment/web", ["198.18.0.1"]),
        ("a,cronjob/nightly", ["198.18.0.2"]),
    ],
)
def test_choosing_the_pod(pod, only, imported):
    workloads = workload("Deployment", "web"), workload("CronJob", "a/nightly", {"app": "db"})
    assert imported(*BY_POD, *workloads, pod=pod).only == only


@pytest.mark.parametrize(
    ("more", "pod", "message"),
    [
        ([], None, r"different pods \(app=db; app=web\); choose a pod, as in FILE#"),
        ([network_policy(title="b/x")], "app=web", r"different namespaces \(a; b\)"),
        ([workload("Deployment", "web")], "deployment/wbe", "its workloads there: deployment/web"),
        ([workload("Job", "a/x"), workload("Job", "b/x")], "job/x", "name its namespace"),
        ([], "app!=web", "does not name one pod"),
    ],
)
def test_a_pod_is_never_guessed(more, pod, message, imported):
    with pytest.raises(PolicyError, match=message):
        imported(*BY_POD, *more, pod=pod)


def test_a_selector_stands_for_its_pods_and_their_services(imported):
    result = imported(
        network_policy(TO_DB | {"ports": [{"port": "sql"}]}),
        running("a/db", "198.18.5.1", sql=5432, admin=8080),
        running("a/web", "198.18.5.2", sql=1),
        running("b/db", "198.18.5.3", sql=2),
        service("a/db", {"app": "db"}, 15432, "sql", clusterIP="198.51.100.7"),
        service("a/admin", {"app": "db"}, 80, 8080, clusterIP="198.51.100.8"),
    )
    assert result == (["198.18.5.1:5432", "198.51.100.7:15432"], [], [], [])


def test_a_selector_reaches_into_the_namespaces_that_it_chooses(imported):
    has_app = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    peer = {"namespaceSelector": labelled(tier="gold"), "podSelector": has_app}
    result = imported(
        network_policy({"to": [peer]}),
        manifest("v1", "Namespace", "b", {"tier": "gold"}),
        running("a/db", "198.18.5.1"),
        running("b/db", "198.18.5.3"),
    )
    assert result.only == ["198.18.5.3"]


def test_a_selector_with_no_pods_in_the_file_is_said_and_never_denied(imported):
    outside = to_block("198.18.0.0/23", "198.18.1.0/24", ports=[80, 443])
    result = imported(network_policy(outside, TO_DB | {"ports": [{"port": 80}]}))
    assert result.deny == ["198.18.1.0/24:443"]
    assert "no addresses are known for the pods with namespace=a,app=db" in result.notes[0]
    assert result.notes[1].endswith("may be there: 198.18.1.0/24:80.")


def test_another_vendors_policy_is_said_to_be_unread(imported):
    calico = manifest("projectcalico.org/v3", "NetworkPolicy", "a/x", spec={"selector": "all()"})
    (note,) = imported(network_policy(), calico).notes
    assert note.endswith("policies: NetworkPolicy a/x of projectcalico.org is not read.")


def test_a_check_finds_the_exception_that_is_not_enforced(net, tmp_path):
    policy = network_policy(to_block("198.18.0.0/24", f"{FAR4}/32", ports=[443]))
    (tmp_path / "policy.json").write_text(as_list([policy]))
    net.far.serve_tcp(443, servers.web())
    net.far.count("arrived", f"ip daddr {FAR4} tcp dport 443")
    check = ("check", "--from", f"kubernetes:{tmp_path}/policy.json", "--timeout", "0.3")
    assert net.sandbox.rawprobe(*check).returncode == 1
    assert (arrived := net.far.counters()["arrived"])
    net.router.chain("forward", f"ip daddr != {FAR4} tcp dport 443 accept", "iifname eth0 drop")
    done = net.sandbox.rawprobe(*check)
    assert done.returncode == 0, done.stdout
    assert net.far.counters()["arrived"] == arrived


def test_only_a_check_that_uses_the_dialect_imports_it(lab, tmp_path):
    def imports(*arguments):
        env = {"PYTHONPROFILEIMPORTTIME": "1"}
        return host.rawprobe("check", "--dry-run", "--deny", FAR4, *arguments, env=env).stderr

    host = lab.host("alone")
    (tmp_path / "policy.json").write_text(as_list([network_policy()]))
    assert "dialects.kubernetes" in imports("--from", f"kubernetes:{tmp_path}/policy.json")
    assert "dialects.kubernetes" not in imports()
