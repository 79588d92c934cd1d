"""The user's kubectl, which holds the credentials and speaks to the cluster."""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._errors import OptionError, RawprobeError
from .._policy.dialects.kubernetes.objects import Field, Manifest, manifests_in

CALLS_AT_ONCE = 4
# Not --request-timeout: with that flag, kubectl in a pod ignores the pod's own credentials.
_MAX_SECONDS = 120
_NOISE = re.compile(r"[EWI][0-9]{4} |Warning: ")


class KubectlError(RawprobeError):
    """kubectl failed. The message is its own."""


class Result(NamedTuple):
    output: str
    problem: str | None


def as_list(objects: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def in_namespace(namespace: str | None) -> list[str]:
    """None is every namespace, and "" is that of kubectl's context."""
    if namespace is None:
        return ["--all-namespaces"]
    return [f"--namespace={namespace}"] if namespace else []


class Kubectl:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        if not shutil.which("kubectl"):
            raise OptionError("fleet reaches the cluster through kubectl, which is not on PATH")
        self._words = ["kubectl", *[f"--kubeconfig={kubeconfig}"] * bool(kubeconfig)]
        # Pinned, or `kubectl config use-context` during a run would send the rest elsewhere.
        context = context or self.attempt("config", "current-context").output.strip()
        self._words += [f"--context={context}"] * bool(context)

    def command_line(self, *arguments: str) -> str:
        return shlex.join([*self._words, *arguments])

    def attempt(self, *arguments: str, objects: Iterable[dict[str, Any]] | None = None) -> Result:
        """`objects` go in as one List, since each call takes a fifth of a second."""
        try:
            done = subprocess.run(
                [*self._words, *arguments, *["--filename=-"] * (objects is not None)],
                input=json.dumps(as_list(objects or ())),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_MAX_SECONDS,
                # Ctrl-C must not end a change halfway, or Jobs could appear after the clean-up.
                start_new_session=objects is not None,
            )
        except subprocess.TimeoutExpired:
            return Result("", f"kubectl {arguments[0]} did not finish in {_MAX_SECONDS} s")
        if done.returncode == 0:
            return Result(done.stdout, None)
        said = [line for line in done.stderr.splitlines() if line and not _NOISE.match(line)]
        return Result(done.stdout, said[0] if said else f"kubectl exited with {done.returncode}")

    def run(self, *arguments: str) -> str:
        output, problem = self.attempt(*arguments)
        if problem:
            raise KubectlError(problem)
        return output

    def get(self, kinds: Iterable[str], namespace: str | None, *options: str) -> list[Manifest]:
        output = self.run("get", ",".join(kinds), *in_namespace(namespace), *options, "-o", "json")
        try:
            document = json.loads(output)
        except ValueError:
            raise KubectlError("kubectl get printed something that is not JSON") from None
        return list(manifests_in(Field(document, "kubectl"), "the cluster"))
