"""Statuses that a real kubelet gives and the stand-in in tests/cluster does not."""

import pytest
from kubernetes.manifests import manifest

from rawprobe._fleet.pod_state import state_of
from rawprobe._policy.dialects.kubernetes.objects import Field, Manifest


def containers(**states):
    return [{"name": name, "state": state} for name, state in states.items()]


def waiting(reason):
    return {"waiting": {"reason": reason}}


@pytest.mark.parametrize(
    ("status", "stage", "reason"),
    [
        ({}, "starting", "did not start on n1: the node gave no reason"),
        ({"phase": "Failed", "reason": "OutOfcpu"}, "lost", "The pod failed: OutOfcpu"),
        (
            {"containerStatuses": containers(rawprobe=waiting("CreateContainerConfigError"))},
            "starting",
            "on n1: CreateContainerConfigError",
        ),
        (
            {"containerStatuses": containers(rawprobe=waiting("InvalidImageName"))},
            "lost",
            "cannot be pulled",
        ),
        (
            {"initContainerStatuses": containers(mesh=waiting("ImagePullBackOff"))},
            "pulling",
            "cannot be pulled",
        ),
        (
            {
                "phase": "Running",
                "containerStatuses": containers(
                    mesh={"running": {}},
                    rawprobe={"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
                ),
            },
            "ended",
            "exited with 137 (OOMKilled)",
        ),
    ],
)
def test_the_stage_and_the_reason(status, stage, reason):
    pod = manifest("v1", "Pod", "a/x", spec={"nodeName": "n1"}, status=status)
    state = state_of(Manifest(Field(pod, "test"), "test"))
    assert state.stage == stage
    assert reason in state.reason
