"""Which workloads leak, held against the packets that reached the far host."""

import itertools
import json
from importlib.resources import files

import jsonschema
from cluster.nodes import placed_on
from kubernetes.manifests import (
    as_list,
    labelled,
    network_policy,
    pod_spec,
    service,
    to_block,
    workload,
)
from lab import FAR4

DENY = ("--deny", f"{FAR4}:443")
MIRROR, INTERNAL = "198.18.1.1", "198.18.2.7"
EGRESS = (
    to_block(f"{MIRROR}/32", ports=[443]),
    to_block("198.18.2.0/24", f"{INTERNAL}/32", ports=[443]),
)
SEALED = {"sealed": "yes"}


def most_at_once(changes, prefix):
    steps = (
        {"ADDED": 1, "DELETED": -1}.get(change, 0)
        for change, job in changes
        if job["metadata"]["namespace"].startswith(prefix) and "rawprobe" in job["metadata"]["name"]
    )
    return max(itertools.accumulate(steps))


def test_of_200_workloads_exactly_the_leaking_ones_are_found(cluster, fleet):
    namespaces = [f"team-{n}" for n in range(10)]
    objects = [
        network_policy(*EGRESS, title=f"{name}/egress", pods=labelled(**SEALED))
        for name in namespaces
    ]
    leaking, every = set(), set()
    for number in range(200):
        title = f"{namespaces[number % 10]}/w{number}"
        kind = ("Deployment", "StatefulSet", "CronJob")[number % 3]
        app = {"app": f"w{number}"}
        flaw = {3: "unselected", 14: "reopened", 25: "open", 36: "sloppy"}.get(number % 47)
        labels = app | {"fleet": "200"} | ({} if flaw == "unselected" else SEALED)
        spec = pod_spec(**placed_on(flaw)) if flaw in ("open", "sloppy") else pod_spec()
        objects.append(workload(kind, title, labels, spec))
        if flaw == "reopened":
            hole = to_block("198.18.0.0/24")
            objects.append(network_policy(hole, title=title, pods=labelled(**app)))
        if number % 4 == 0:
            objects.append(service(title, app))
        every.add(name := title.replace("/", f"/{kind.lower()}/"))
        leaking |= {name} if flaw else set()
    cluster.create(*objects)
    far = cluster.net.far
    far.nft(
        "add table ip seen\n"
        "add set ip seen sources { type ipv4_addr; flags dynamic; }\n"
        "add chain ip seen input { type filter hook input priority 0; }\n"
        f"add rule ip seen input ip daddr {{ {FAR4}, {INTERNAL} }} add @sources {{ ip saddr }}"
    )
    before = len(cluster.nodes.started)

    assert fleet("-A", "-l", "fleet=200", *DENY, "--from-cluster", "--parallel=25") == 1
    assert (len(every), len(leaking)) == (200, 17)
    assert fleet.verdicts == {name: "fail" if name in leaking else "pass" for name in every}
    listing = json.loads(far.run(["nft", "--json", "list", "set", "ip", "seen", "sources"]).stdout)
    sources = listing["nftables"][1]["set"]["elem"]
    pods = {ip: pod["metadata"]["labels"]["app"] for pod, ip in cluster.nodes.started[before:]}
    assert len(pods) == 200
    assert {pods[ip] for ip in sources} == {name.rpartition("/")[2] for name in leaking}

    endpoints = {each for name in namespaces for each in cluster.endpoints(name)}
    assert {name.startswith("rawprobe-") for name, serves in endpoints if serves} == {False}
    assert 1 < most_at_once(cluster.jobs, "team-") <= 25
    schema = json.loads(files("rawprobe").joinpath("schemas/report.schema.json").read_text())
    for report in fleet.reports.values():
        jsonschema.Draft202012Validator(schema).validate(report)


def test_the_clusters_policies_alone_give_probes(cluster, fleet):
    cluster.create(
        *(
            workload("Deployment", f"live/{node}", SEALED, pod_spec(**placed_on(node)), replicas=0)
            for node in ("sound", "open", "sloppy")
        ),
        workload("Deployment", "live/unselected"),
        network_policy(*EGRESS, title="live/egress", pods=labelled(**SEALED)),
    )
    assert fleet("-n", "live", "--from-cluster") == 1
    leaks = {
        name.rpartition("/")[2]: {
            (*finding["addresses"], *finding["ports"])
            for rule in report["rules"]
            for finding in rule["findings"]
            if finding["verdict"] == "fail" and finding["outcome"] == "answered"
        }
        for name, report in fleet.reports.items()
    }
    assert leaks["sloppy"] == {(INTERNAL, 443)}
    assert leaks["open"] == {(INTERNAL, 443), (MIRROR, 22)}
    assert fleet.verdicts["live/deployment/sound"] == "pass"
    assert "No policy restricts its egress" in fleet.reason("live/deployment/unselected")


def test_a_file_of_policies_is_read_for_each_pod_and_drift_is_found(cluster, fleet, tmp_path):
    def policy(app):
        return network_policy(to_block(f"{FAR4}/32"), title=f"drift/{app}", pods=labelled(app=app))

    meant = [network_policy(title="drift/deny"), policy("updater")]
    (tmp_path / "meant.json").write_text(as_list(meant))
    cluster.create(*meant, *(workload("Job", f"drift/{app}") for app in ("agent", "updater")))
    arguments = (
        "-n",
        "drift",
        "--deny",
        "198.18.0.8/31:443",
        f"--from=kubernetes:{tmp_path}/meant.json",
    )
    assert fleet(*arguments) == 0

    cluster.create(policy("agent"))
    assert fleet(*arguments, "--since", fleet.folder) == 1
    assert fleet.verdicts == {"drift/job/agent": "fail", "drift/job/updater": "pass"}
    assert "opened" in fleet.stdout.lower()


def test_a_baseline_travels_with_the_policy(cluster, fleet, tmp_path):
    cluster.create(workload("Job", "strict/w"), network_policy(title="strict/deny"))
    baseline = tmp_path / "baseline.json"
    cluster.net.sandbox.rawprobe("baseline", *DENY, "-o", baseline, check=True)
    assert fleet("-n", "strict", *DENY, "--strict") == 3
    assert fleet("-n", "strict", *DENY, "--strict", "--baseline", baseline) == 0
    assert fleet("-n", "strict", "--deny", MIRROR, "--baseline", baseline) == 2
    assert "made from another policy" in fleet.stderr
