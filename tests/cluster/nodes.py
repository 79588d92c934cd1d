"""Stand-ins for kubelets and for a network plugin.

A check pod's command runs in a network namespace of its own, behind a router on which nftables
enforces the NetworkPolicies that select that pod. Other pods only get a status.
"""

import contextlib
import ipaddress
import os
import re
import ssl
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cluster.control_plane import ADDRESS, ApiError
from lab import Host

# All but the first are tainted. `open` enforces nothing, `sloppy` ignores an ipBlock's
# exceptions, and `offline` cannot pull an image.
NODES = ("sound", "open", "sloppy", "offline")
IMAGE = "registry.example/rawprobe"
POD_RANGE = ipaddress.ip_network("198.19.0.0/16")
_LOG_PORT = 10250
_GONE = (404, 409)


def placed_on(node):
    """The fields of a pod that runs there."""
    return {"nodeSelector": {"node": node}, "tolerations": [{"key": node, "operator": "Exists"}]}


def _path(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def _field(pod, path):
    if annotation := re.fullmatch(r"metadata.annotations\['(.*)'\]", path):
        return pod["metadata"]["annotations"][annotation[1]]
    return {"status.hostIP": ADDRESS}[path]


def _environment(pod, container):
    env = {}
    for each in container.get("env", ()):
        source = each.get("valueFrom")
        value = _field(pod, source["fieldRef"]["fieldPath"]) if source else each["value"]
        env[each["name"]] = re.sub(r"\$\((\w+)\)", lambda m: env.get(m[1], m[0]), value)
    return env


def _firewall(pod, policies):
    """For matchLabels, IPv4 blocks and numbered TCP ports."""
    labels, node = pod["metadata"]["labels"].items(), pod["spec"]["nodeName"]
    specs = [each["spec"] for each in policies]
    specs = [each for each in specs if each["podSelector"].get("matchLabels", {}).items() <= labels]
    if not specs or node == "open":
        return
    for rule in (rule for spec in specs for rule in spec.get("egress", ())):
        ports = ",".join(str(port["port"]) for port in rule.get("ports", ()))
        for block in (peer["ipBlock"] for peer in rule["to"] if "ipBlock" in peer):
            holes = () if node == "sloppy" else block.get("except", ())
            words = [f"ip daddr {block['cidr']}", *(f"ip daddr != {hole}" for hole in holes)]
            yield " ".join([*words, f"tcp dport {{ {ports} }}" * bool(ports), "accept"])
    yield "drop"


class Nodes(contextlib.ExitStack):
    def __init__(self, plane, lab, router, directory):
        super().__init__()
        self._plane, self._lab, self._router, self._directory = plane, lab, router, directory
        self.images = {IMAGE: os.path.dirname(sys.executable)}
        """The folder that each image has on its PATH."""
        self.started = []
        """Each check pod whose command was started, with its address."""
        self.errors = []
        self._subnets = POD_RANGE.subnets(new_prefix=31)
        self._pods, self._processes = set(), {}
        self._lock = threading.Lock()
        self._pool = self.enter_context(ThreadPoolExecutor(32))
        self.callback(lambda: [process.kill() for process in list(self._processes.values())])
        self._serve_logs()
        for name in NODES:
            self._register(name)
        threading.Thread(target=self._follow_pods, daemon=True).start()

    def add_image(self, name, script):
        """One whose `rawprobe` is a shell script. The real one is "$real"."""
        (folder := self._directory / name).mkdir()
        real = f"{self.images[IMAGE]}/rawprobe"
        (folder / "rawprobe").write_text(f"#!/bin/sh\nreal='{real}'\n{script}\n")
        (folder / "rawprobe").chmod(0o755)
        self.images[f"registry.example/{name}"] = folder
        return f"registry.example/{name}"

    def _register(self, name):
        room = {"cpu": "500", "memory": "500Gi", "pods": "1000"}
        status = {
            "capacity": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": _LOG_PORT}},
        }
        node = {"metadata": {"name": name, "labels": {"node": name}}, "status": status}
        self._plane.request("POST", "/api/v1/nodes", node)
        taints = [{"key": name, "effect": "NoSchedule"}] * (name != NODES[0])
        self._plane.request("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": taints}})

    def _serve_logs(self):
        directory = self._directory

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self):
                _, _, namespace, pod, _ = self.path.split("/")
                self.send_response(200)
                self.end_headers()
                self.wfile.write((directory / f"{namespace}_{pod}/log").read_bytes())

            def log_message(self, *_):
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._plane.certificate, self._plane.key)
        with self._plane.host.entered():
            server = self.enter_context(ThreadingHTTPServer((ADDRESS, _LOG_PORT), Logs))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)

    def _follow_pods(self):
        for change, pod in self._plane.watch("/api/v1/pods"):
            uid = pod["metadata"]["uid"]
            is_ending = change == "DELETED" or "deletionTimestamp" in pod["metadata"]
            if "nodeName" in pod["spec"] and (uid, is_ending) not in self._pods:
                self._pods.add((uid, is_ending))
                # The pool refuses work once the tests are over.
                with contextlib.suppress(RuntimeError):
                    self._pool.submit(self._guarded, self._end if is_ending else self._start, pod)

    def _guarded(self, action, pod):
        try:
            action(pod)
        except Exception as error:
            if not (isinstance(error, ApiError) and error.args[0] in _GONE):
                self.errors.append(traceback.format_exc())

    def _end(self, pod):
        with self._lock:
            if process := self._processes.get(pod["metadata"]["uid"]):
                process.kill()
        self._plane.request("DELETE", f"{_path(pod)}?gracePeriodSeconds=0")

    def _report(self, pod, phase, state, address=None):
        """As a kubelet does, it calls a pod Ready only when each readiness gate is met too."""
        is_running = "running" in state
        met = {c["type"] for c in pod["status"].get("conditions", ()) if c["status"] == "True"}
        gates = {gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())}
        (container,) = pod["spec"]["containers"]
        status = {
            "phase": phase,
            "hostIP": ADDRESS,
            "conditions": [{"type": "Ready", "status": str(is_running and gates <= met)}],
            "containerStatuses": [
                {key: container[key] for key in ("name", "image")}
                | {"state": state, "ready": is_running}
            ],
        }
        status |= {"podIP": str(address)} if address else {}
        self._plane.request("PATCH", f"{_path(pod)}/status", {"status": status})

    def _start(self, pod):
        image = pod["spec"]["containers"][0]["image"]
        with self._lock:
            gateway, address = next(self._subnets)
        if image == "registry.example/workload":
            self._report(pod, "Running", {"running": {}}, address)
        elif image not in self.images or pod["spec"]["nodeName"] == "offline":
            waiting = {"reason": "ErrImagePull", "message": f"failed to pull {image}"}
            self._report(pod, "Pending", {"waiting": waiting})
        else:
            with contextlib.closing(Host(pod["metadata"]["name"])) as host:
                self._connect(pod, host, gateway, address)
                self._report(pod, "Running", {"running": {}}, address)
                code = self._run(pod, host, address)
            ended = {"exitCode": code % 256, "reason": "Error" if code else "Completed"}
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": ended}, address)

    def _connect(self, pod, host, gateway, address):
        namespace = pod["metadata"]["namespace"]
        path = f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"
        rules = [f"ip saddr {address} {rule}" for rule in _firewall(pod, self._plane.items(path))]
        with self._lock:
            self._lab.link(host, self._router, [f"{address}/31"], [f"{gateway}/31"])
            self._router.chain("forward", *rules)
        host.ip(f"route add default via {gateway}")

    def _run(self, pod, host, address):
        (container,), uid = pod["spec"]["containers"], pod["metadata"]["uid"]
        (folder := self._directory / "{namespace}_{name}".format(**pod["metadata"])).mkdir()
        (volume,), (mount,) = pod["spec"]["volumes"], container["volumeMounts"]
        for item in volume["downwardAPI"]["items"]:
            (folder / item["path"]).write_text(_field(pod, item["fieldRef"]["fieldPath"]))
        argv = [w.replace(f"{mount['mountPath']}/", f"{folder}/") for w in container["command"]]
        env = _environment(pod, container)
        env["PATH"] = f"{self.images[container['image']]}:{os.environ['PATH']}"
        with (folder / "log").open("w") as log, self._lock:
            if (uid, True) in self._pods:
                return 137
            self._processes[uid] = process = host.popen(
                argv, env=env, capabilities=False, stdout=log, stderr=subprocess.STDOUT
            )
            self.started.append((pod, str(address)))
        return process.wait()
