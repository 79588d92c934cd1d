"""The user's kubectl, which holds the credentials and speaks to the cluster."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from .._errors import OptionError, RawprobeError
from .._logins import without_logins
from .._policy.dialects.kubernetes.objects import Field, Manifest, manifests_in
from .._text import MEBIBYTE

CALLS_AT_ONCE = 4
# Not --request-timeout: with that flag, kubectl in a pod ignores the pod's own credentials.
_MAX_SECONDS = 120
_SECONDS_WHEN_STOPPING = 5
_MAX_OUTPUT = 256 * MEBIBYTE
_LOOK_EVERY = 0.02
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


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


class Kubectl:
    def __init__(self, kubeconfig: str | None) -> None:
        if not shutil.which("kubectl"):
            raise OptionError("fleet reaches the cluster through kubectl, which is not on PATH")
        self._words = ["kubectl", *[f"--kubeconfig={kubeconfig}"] * bool(kubeconfig)]
        self.is_stopping = False

    def pin(self, context: str | None) -> None:
        """Or `kubectl config use-context` during a run would send the rest elsewhere."""
        context = context or self.attempt("config", "current-context").output.strip()
        self._words += [f"--context={context}"] * bool(context)

    def command_line(self, *arguments: str) -> str:
        return shlex.join([*self._words, *arguments])

    def stop(self) -> None:
        """For a signal handler. What only reads ends at once, and a change gets a few seconds."""
        self.is_stopping = True

    def _wait(self, child: subprocess.Popen[bytes], files: list[IO[bytes]], is_change: bool) -> str:
        """Returns why it must be ended, if it must."""
        deadline = time.monotonic() + _MAX_SECONDS
        while sum(os.fstat(each.fileno()).st_size for each in files) <= _MAX_OUTPUT:
            if child.returncode is not None:
                return ""
            if self.is_stopping:
                deadline = min(deadline, time.monotonic() + _SECONDS_WHEN_STOPPING * is_change)
            if time.monotonic() >= deadline:
                return "was stopped" if self.is_stopping else f"did not finish in {_MAX_SECONDS} s"
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_LOOK_EVERY)
        return f"printed more than {_MAX_OUTPUT // MEBIBYTE} MiB; choose fewer namespaces with -n"

    def attempt(self, *arguments: str, objects: Iterable[dict[str, Any]] | None = None) -> Result:
        """`objects` go in as one List, since each call takes a fifth of a second."""
        is_change = objects is not None
        with contextlib.ExitStack() as stack:
            given, *files = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
            given.write(json.dumps(as_list(objects or ())).encode())
            given.seek(0)
            # Ctrl-C must not end a change halfway, or Jobs could appear after the clean-up.
            with subprocess.Popen(
                [*self._words, *arguments, *["--filename=-"] * is_change],
                stdin=given,
                stdout=files[0],
                stderr=files[1],
                start_new_session=is_change,
            ) as child:
                try:
                    if trouble := self._wait(child, list(files), is_change):
                        return Result("", f"kubectl {arguments[0]} {trouble}")
                finally:
                    if child.poll() is None:
                        (os.killpg if is_change else os.kill)(child.pid, signal.SIGKILL)
            output, errors = map(_text_of, files)
        if child.returncode == 0:
            return Result(output, None)
        said = (line for line in errors.splitlines() if line and not _NOISE.match(line))
        return Result(output, without_logins(next(said, f"kubectl exited with {child.returncode}")))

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
