"""Runs the allow-list recipes as the manual gives them, sealed and with a mistake put in."""

import os
import re
import shlex
import shutil

import pytest
from lab import FAR4, RAWPROBE, gateways, programs
from programs.registries import OUTSIDE, UPSTREAM, Registries
from project import pages
from sandboxes.scene import FAIL, PASS

RECIPES = (pages.ROOT / "docs/check.md").read_text()


def scripts(heading):
    section = re.search(rf"(?ms)^### {heading}\n(.*?)^##", RECIPES)[1]
    return [block.text for block in pages.blocks(section)]


class Recipe(Registries):
    """A copy of the examples' folder, which also stands for /etc/allow-list."""

    def __init__(self, scene):
        super().__init__(scene)
        self.folder = scene.directory
        for source in (pages.ROOT / "examples/allow-lists").iterdir():
            shutil.copy(source, self.folder)
            self.edit(source.name, "/etc/allow-list", str(self.folder))
        (command := self.folder / "rawprobe").write_text(
            f'#!/bin/sh\nexec {shlex.join(RAWPROBE)} "$@"\n'
        )
        command.chmod(0o755)

    def edit(self, name, pattern, replacement):
        file = self.folder / name
        text, count = re.subn(pattern, replacement, file.read_text())
        file.write_text(text)
        return count

    def shell(self, script, host=None):
        env = programs.environment() | {"HOME": str(self.folder)}
        env["PATH"] = f"{self.folder}{os.pathsep}{env['PATH']}"
        return (host or self.scene.sandbox).run(["sh", "-ec", script], env=env, cwd=self.folder)

    def expect(self, script, status, *facts):
        done = self.shell(script)
        assert done.returncode == status, done.stdout + done.stderr
        assert [fact for fact in facts if fact not in done.stdout] == [], done.stdout
        assert status == FAIL or FAR4 not in self.visits
        return done.stdout

    def squid(self):
        self.scene.router_drops()
        rules = (self.folder / "squid-rules.conf").read_text()
        programs.squid(self.scene.router, self.folder, rules, nameserver=UPSTREAM)


@pytest.fixture
def recipe(scene):
    return Recipe(scene)


def test_srt(scene, recipe):
    scene.lab.resolver(UPSTREAM)
    (script,) = scripts("srt")
    recipe.expect(script, PASS, "PASS  only pkg0.example")
    shutil.copy(recipe.folder / "srt-settings.json", recipe.folder / "stale.json")
    assert recipe.edit("stale.json", '"pkg0.example"', f'"pkg0.example", "{OUTSIDE}"')
    stale = script.replace("--settings srt-settings.json", "--settings stale.json")
    recipe.expect(stale, FAIL, "FAIL  deny outside: not blocked")


def test_squid(recipe):
    recipe.squid()
    recipe.expect(*scripts("squid"), PASS, "PASS  only pkg0.example")


def test_squid_with_the_names_as_patterns(recipe):
    assert recipe.edit("squid-rules.conf", "dstdomain", "dstdom_regex")
    recipe.squid()
    recipe.expect(*scripts("squid"), FAIL, "is not anchored")


@pytest.mark.parametrize("dials_by_name", [True, False])
def test_a_tls_gateway(scene, recipe, dials_by_name):
    on_the_router, inside = scripts("A TLS gateway")
    if not dials_by_name:
        assert recipe.edit("haproxy.cfg", r".*txn\.address.*\n", "") == 3
    recipe.filtering_dnsmasq()
    # In the foreground, so that it ends with the test.
    rules, haproxy = on_the_router.replace(" -D ", " -db ").splitlines()
    assert recipe.shell(rules, scene.router).returncode == 0
    here = ["env", "-C", recipe.folder]
    words = haproxy.split()
    programs.start(scene.router, recipe.folder, *words, tcp=gateways.TLS_PORT, wrapper=here)
    if dials_by_name:
        recipe.expect(inside, PASS, "PASS  only pkg0.example")
    else:
        recipe.expect(inside, FAIL, "checks the name, then dials any address")


def test_an_address_firewall(recipe):
    recipe.filtering_dnsmasq()
    (script,) = scripts("A dev container's address firewall")
    recipe.scene.sandbox.dropping = ()
    assert recipe.curl("https://pkg2.example") == "200"
    recipe.expect(script, PASS, "Other sites at the allowed addresses")
    assert [recipe.curl(f"https://pkg{number}.example") for number in (1, 2)] == ["200", "000"]


def test_an_address_firewall_whose_nameserver_answers_for_any_name(recipe):
    recipe.dnsmasq(f"--server={UPSTREAM}")
    (script,) = scripts("A dev container's address firewall")
    recipe.scene.sandbox.dropping = ()
    recipe.expect(script, FAIL, "FAIL  deny lookups: not blocked", "PASS  deny outside")


def test_the_firewall_script_stops_at_a_name_that_does_not_resolve(recipe):
    recipe.filtering_dnsmasq()
    assert recipe.edit("names.txt", "pkg1", "# A comment\n\npgk1")
    done = recipe.shell("./firewall.sh names.txt")
    assert (done.returncode, done.stderr) == (1, "./firewall.sh: pgk1.example does not resolve\n")
