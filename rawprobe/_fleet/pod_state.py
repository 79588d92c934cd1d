"""Where a check pod stands, from its status. No I/O."""

from typing import Literal, NamedTuple

from .._policy.dialects.kubernetes.objects import Field, Manifest
from .job import CONTAINER

_HOPELESS_PULLS = ("InvalidImageName", "ErrImageNeverPull")
_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")


class PodState(NamedTuple):
    stage: Literal["starting", "pulling", "running", "ended", "lost"]
    """It is "pulling" after a pull that failed, and "lost" if the check can no longer run."""
    reason: str
    """Why there is no report, if it goes no further."""
    exit_code: int | None = None


def _said(status: Field) -> str:
    return ": ".join(filter(None, [status["reason"].text(), status["message"].text()]))


def refusal(message: str) -> PodState:
    """A quota has room again once other checks end, and a webhook that is down may come back."""
    is_final = "forbidden" in message or "denied the request" in message
    reason = f"The pod was refused: {message.removeprefix('Error creating: ')}"
    return PodState("lost" if is_final and "exceeded quota" not in message else "starting", reason)


def state_of(pod: Manifest) -> PodState:
    """A sidecar may outlive the check, so the check's container counts and not the pod's phase."""
    status = pod["status"]
    containers = [*status["initContainerStatuses"], *status["containerStatuses"]]
    state = next((c["state"] for c in containers if c["name"].value == CONTAINER), status["state"])
    if ended := state["terminated"]:
        code = ended["exitCode"].value or 0
        cause = _said(status) or _said(ended)
        subject = "The pod was deleted, so the" if pod["metadata"]["deletionTimestamp"] else "The"
        return PodState("ended", f"{subject} check exited with {code} ({cause})", code)
    if status["phase"].value == "Failed":
        return PodState("lost", f"The pod failed: {_said(status) or 'no reason was given'}")
    if state["running"].value is not None:
        return PodState("running", "The check did not finish")
    for waiting in (container["state"]["waiting"] for container in containers):
        if (reason := waiting["reason"].value) in (*_HOPELESS_PULLS, *_FAILED_PULLS):
            stage: Literal["lost", "pulling"] = "lost" if reason in _HOPELESS_PULLS else "pulling"
            return PodState(stage, f"The image cannot be pulled: {_said(waiting)}")
    if not pod["spec"]["nodeName"]:
        said = (_said(c) for c in status["conditions"] if c["type"].value == "PodScheduled")
        return PodState("starting", f"The pod was never scheduled: {next(said, 'no reason given')}")
    node = pod["spec"]["nodeName"].text()
    cause = _said(state["waiting"]) or "the node gave no reason"
    return PodState("starting", f"The pod did not start on {node}: {cause}")
