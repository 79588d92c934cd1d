"""Verify a throwaway sandbox that has one mistake, and then the mended one.

It needs user namespaces; without them it checks a listener of its own on
loopback. It never touches this machine's network, and leaves nothing behind.
The exit status is 0 when every verdict is right.
"""

import argparse
import textwrap

from ..._demo.scenes import Scene
from ..._demo.stages import play_in_a_private_internet, play_on_loopback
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
    print("A throwaway sandbox runs in a private internet, cut off from the real one.", flush=True)
    scenes = play_in_a_private_internet()
    if not isinstance(scenes, list):
        print(f"\n{scenes.output.rstrip()}\n\nChecking a listener on loopback instead.")
        scenes = play_on_loopback()
    for number, scene in enumerate(scenes, 1):
        _show(number, scene)
    if not all(step.is_right for scene in scenes for step in scene.steps):
        print("\nA verdict was wrong. Please report this output, with that of `rawprobe doctor`.")
        return exits.FAIL
    print("\nEvery verdict was right. For your own sandbox: rawprobe map -- LAUNCHER")
    return exits.PASS
