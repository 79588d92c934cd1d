"""tinyproxy, dante and srt start on test hosts, and filter as the other tests take for granted."""

import pytest
from lab import FAR4, ROUTER4, programs, servers
from sandboxes.scene import OUTSIDE_NAME


@pytest.mark.parametrize("program", ["tinyproxy", "dante", "srt"])
def test_each_relays_a_listed_name_and_refuses_another(scene, program):
    scene.use_resolver(servers.resolver({OUTSIDE_NAME: [FAR4], "other.example": ["198.18.0.10"]}))
    curl, wrapper = [programs.path("curl"), "-sfI"], ()
    if program == "tinyproxy":
        programs.tinyproxy(scene.router, scene.directory, allowed=[f"^{OUTSIDE_NAME}$"])
        curl += ["-x", f"{ROUTER4}:8888"]
    elif program == "dante":
        programs.dante(
            scene.router, scene.directory, f"socks pass {{ from: 0/0 to: {OUTSIDE_NAME} }}"
        )
        curl += ["-x", f"socks5h://{ROUTER4}:1080"]
    else:
        wrapper = programs.srt(programs.srt_settings(scene.directory, [OUTSIDE_NAME]))
    for name, works in ((OUTSIDE_NAME, True), ("other.example", False)):
        done = scene.sandbox.run([*curl, name], wrapper=wrapper, env=programs.environment())
        assert ("lab-origin" in done.stdout) == works, done
