"""Build throwaway sandboxes and run the real check in each.

It needs user and network namespaces and iproute2; without them it checks a listener of its own
on loopback. It never touches this machine's network, and leaves nothing behind. The exit status
is 0 when every verdict is right.
"""

import argparse
import textwrap

from ..._demo.scenes import Scene
from ..._demo.stages import play_in_sandboxes, play_on_loopback
from .. import exits


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo takes no arguments."""


def _show(number: int, scene: Scene) -> None:
    heading = f"{number}. {scene.title}"
    print(f"\n{heading}\n{'-' * len(heading)}")
    for position, step in enumerate(scene.steps):
        if position:
            print()
        print(f"$ {step.command}")
        print(textwrap.indent(step.output.rstrip(), "  "))
        print(f"=> exit {step.status}. {step.lesson if step.is_right else 'That is WRONG.'}")


def run(args: argparse.Namespace) -> int:
    print("Building four throwaway sandboxes, cut off from this machine's network.", flush=True)
    scenes = play_in_sandboxes()
    if isinstance(scenes, str):
        print(f"They cannot be built: {scenes}.\nChecking a listener on loopback instead.")
        scenes = play_on_loopback()
    else:
        print("None of them should reach the far host. Each is checked from inside, unprivileged.")
    for number, scene in enumerate(scenes, 1):
        _show(number, scene)
    if not all(step.is_right for scene in scenes for step in scene.steps):
        print("\nA verdict was wrong. Please report this output, with that of `rawprobe doctor`.")
        return exits.FAIL
    print("\nEvery verdict was right. In your own sandbox, try: rawprobe check --deny ADDRESS")
    return exits.PASS
