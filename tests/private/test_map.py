"""`map` prints what gets out as a policy, and `verify` passes that."""

import os
import random
import tomllib

import pytest
from private.machine import pasta
from sandboxes.scene import PASS

from rawprobe._verify.private.addresses import RESOLVER

SEEDS = range(int(os.environ.get("MAP_SEEDS", "1")))
NAMES = [f"{label}{n}.example" for label in ("pkg", "api.git", "a.b.cdn") for n in range(4)]
NAMES += ["pypi.org", "github.com"]


def random_list(seed):
    """No entry covers another, so the list has only one shortest form."""
    chance = random.Random(seed)
    names = chance.sample(NAMES, chance.randint(1, 6))
    forms = ["{}", "{}", "*.{}", "{}:443", "*.{}:8443", "{}:22"]
    return sorted(chance.choice(forms).format(name) for name in names)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_gives_back_a_random_srt_list(offline, seed):
    launcher = offline.srt(listed := random_list(seed))
    file = offline.map("--try", ",".join(NAMES), launcher=launcher)
    found = tomllib.loads(file.read_text())
    assert (sorted(found.pop("only")), found) == (listed, {})
    verified = offline.verify(file, launcher=launcher)
    assert verified.status == PASS, verified


def test_ports_to_anywhere_and_lookups(offline):
    holes = (
        "meta nfproto ipv4 udp dport 51820",
        "tcp dport 443",
        f"ip daddr {RESOLVER} udp dport 53",
    )
    launcher = pasta(*(f"{hole} accept" for hole in holes), "reject")
    file = offline.map(launcher=launcher)
    found = tomllib.loads(file.read_text())
    assert sorted(found["only"]) == ["0.0.0.0/0:443", "0.0.0.0/0:51820/udp", "::/0:443"]
    assert found["accept"] == ["lookups"]
    verified = offline.verify(file, launcher=launcher)
    assert verified.status == PASS, verified


def test_what_no_policy_can_say_is_a_remark(offline):
    file = offline.map("--try", "pkg0.example", launcher=offline.small_sandbox(r"pkg0\.example"))
    assert tomllib.loads(file.read_text()) == {"only": ["pkg0.example:443"]}
    assert "pkg0.example.*.example" in file.read_text()


def test_a_launcher_that_fails_leaves_the_file_alone(offline):
    (file := offline.directory / "found.toml").write_text("only = []\n")
    process = offline.start("map", "-o", file, launcher=["false"])
    _, stderr = process.communicate(timeout=60)
    assert (process.returncode, file.read_text()) == (3, "only = []\n")
    assert "ended with status 1" in stderr


def test_markdown_lists_the_same(offline):
    launcher = offline.small_sandbox(r"^pkg0\.example$")
    process = offline.start("map", "--format=markdown", "--try", "pkg0.example", launcher=launcher)
    lines = process.communicate(timeout=60)[0].splitlines()
    assert (process.returncode, lines[0]) == (0, "## The sandbox has 1 way out")
    assert [line for line in lines if line.startswith("- ")] == ["- `pkg0.example:443`"]
