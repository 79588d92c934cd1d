"""A real etcd, API server, controller manager and scheduler on one test host. No kubelet."""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import time
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".cluster"
EXAMPLES = FOLDER.parent / "examples/kubernetes"
RBAC = EXAMPLES / "fleet-rbac.yaml"
BIN = FOLDER / "control-plane/bin"
ADDRESS, PORT = "192.0.2.1", 6443
SERVICE_RANGE = "198.51.100.0/24"
_USERS = {"admin": "system:masters"} | dict.fromkeys(["fleet", "audited", "tenant"], "people")
# The defaults protect a large cluster, and would make the tests wait.
_CLIENT_FLAGS = (
    *("--leader-elect=false", "--secure-port=0"),
    *("--kube-api-qps=500", "--kube-api-burst=500"),
)
# Every one that makes, adopts, counts, lists or removes a pod.
_CONTROLLERS = (
    *("deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "cronjob"),
    *("job", "ttl-after-finished", "endpointslice", "garbagecollector", "resourcequota"),
    *("serviceaccount", "namespace", "disruption"),
)
# Go's defaults spend CPU on collecting garbage and on idle threads.
_THRIFTY_GO = {"GOGC": "300", "GOMAXPROCS": "1"}
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "userGroups": ["people"]}],
}


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


class ApiError(Exception):
    pass


class ControlPlane:
    """Each user's token is their name. Only `admin` has any right to begin with."""

    def __init__(self, host, directory):
        assert BIN.exists(), f"{BIN} is missing; `make cluster` fetches it"
        self.host, self.directory = host, directory
        self._processes = {}
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE
        host.ip(f"address add {ADDRESS}/32 dev lo")
        self.certificate, self.key = directory / "tls.crt", directory / "tls.key"
        subject = ["-subj", "/CN=cluster.example", "-addext", f"subjectAltName=IP:{ADDRESS}"]
        # Each call of kubectl shakes hands anew, which costs less than with an RSA key.
        curve = ["-name", "prime256v1", "-genkey", "-noout", "-out", self.key]
        host.run(["openssl", "ecparam", *curve], check=True)
        files = ["-key", self.key, "-out", self.certificate]
        host.run(["openssl", "req", "-x509", *subject, *files], check=True)
        self._start_api_server()
        self._start_controllers()

    def _start(self, name, *flags):
        with (self.directory / f"{name}.log").open("w") as log:
            env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if os.uname().machine == "aarch64" else {}
            env |= _THRIFTY_GO
            process = self.host.popen([BIN / name, *flags], env=env, stdout=log, stderr=log)
        self._processes[name] = process

    def _answers(self, path):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.directory / f"{name}.log").read_text()[-3000:]
        with contextlib.suppress(OSError, ApiError):
            return self.request("GET", path)
        return None

    def _start_api_server(self):
        etcd, tokens = "http://127.0.0.1:2379", self.directory / "tokens.csv"
        tokens.write_text("".join(f"{u},{u},{u},{group}\n" for u, group in _USERS.items()))
        (audit := self.directory / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        self._start(
            "etcd",
            # The seal's /run is in memory, so a slow disk cannot stall the cluster.
            f"--data-dir=/run/etcd-{self.host.namespace_id}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={ADDRESS}",
            f"--advertise-address={ADDRESS}",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--cert-dir={self.directory}",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-account-issuer=https://cluster.example",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--enable-priority-and-fairness=false",
            f"--audit-policy-file={audit}",
            f"--audit-log-path={self.directory}/audit.log",
        )
        wait_for(lambda: self._answers("/readyz"), "the API server")

    def _start_controllers(self):
        flags = (f"--kubeconfig={self.kubeconfig('admin')}", *_CLIENT_FLAGS)
        self._start("kube-scheduler", *flags)
        self._start(
            "kube-controller-manager",
            *flags,
            f"--controllers={','.join(_CONTROLLERS)}",
            f"--flex-volume-plugin-dir={self.directory}/volume-plugins",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        wait_for(lambda: self._answers(account), "the controller manager")

    def kubeconfig(self, user):
        cluster = {"server": f"https://{ADDRESS}:{PORT}"}
        cluster["certificate-authority"] = str(self.certificate)
        config = {
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        (path := self.directory / f"{user}.kubeconfig").write_text(json.dumps(config))
        return path

    def environment(self, user):
        return {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig(user)),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            **_THRIFTY_GO,
            "GOGC": "1000",
        }

    def kubectl(self, *arguments, input=None):
        env = self.environment("admin")
        done = self.host.run([BIN / "kubectl", *arguments], input=input, env=env, timeout=300)
        if done.returncode:
            raise subprocess.SubprocessError(done.stderr)
        return done.stdout

    @contextlib.contextmanager
    def _response(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin", "Content-Type": kind}
        connection = http.client.HTTPSConnection(ADDRESS, PORT, context=self._tls)
        with contextlib.closing(connection):
            with self.host.entered():
                connection.request(method, path, body and json.dumps(body), headers)
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise ApiError(response.status, response.read())
                yield response

    def request(self, method, path, body=None):
        with self._response(method, path, body) as response:
            return response.read()

    def items(self, path):
        return json.loads(self.request("GET", path))["items"]

    def rights_used_by(self, user):
        """Each as API group, resource and verb."""
        events = map(json.loads, (self.directory / "audit.log").read_text().splitlines())
        return {
            (
                target.get("apiGroup", ""),
                "/".join(filter(None, [target["resource"], target.get("subresource")])),
                event["verb"],
            )
            for event in events
            if event["user"]["username"] == user and (target := event.get("objectRef"))
        }

    def watch(self, path):
        """Yields the kind of each change and its object, until the API server ends."""
        ended = contextlib.suppress(OSError, http.client.HTTPException)
        query = "watch=1&resourceVersion=0&timeoutSeconds=3600"
        with ended, self._response("GET", f"{path}?{query}") as response:
            for event in map(json.loads, response):
                assert event["type"] != "ERROR", event
                yield event["type"], event["object"]
