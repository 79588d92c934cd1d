"""Other programs' allow lists: what each means, what is refused, and what is said."""

import json
import re
import sys
from pathlib import Path

import pytest
from generated import examples
from hypothesis import given
from hypothesis import strategies as st

from rawprobe import PolicyError
from rawprobe._cli.main import main
from rawprobe._policy.build import build_policy
from rawprobe._policy.dialects import read_allow_list

FOLDER = Path(__file__).with_name("allow_lists")
NOT_22 = ":1-21,23-65535"
SAMPLES = {
    "list:list.txt": (
        "pkg0.example:443 *.cdn.example:80,443 198.18.3.0/28:5432 [2001:db8:f::9]:53/udp"
        " git.example",
        "",
    ),
    "srt:srt.json": (
        f"pkg0.example:443 *.cdn.example{NOT_22} git.example{NOT_22}",
        "upload.cdn.example git.example:22",
    ),
    "srt:claude-code.json": ("pkg0.example *.cdn.example docs.example", "paste.cdn.example"),
    "codex:codex.toml": (
        "cdn.example *.cdn.example *.git.example pkg0.example",
        "upload.cdn.example",
    ),
    "squid:squid.txt": ("pkg0.example cdn.example *.cdn.example 198.18.3.3", ""),
    "harden-runner:endpoints.txt": (
        "pkg0.example:443 git.example:22 *.cdn.example:443 docs.example:443",
        "",
    ),
    "harden-runner:workflow.yml": ("pkg0.example:443 *.cdn.example:443", ""),
    "firewall-script:init-firewall.sh": ("pkg0.example files.example", ""),
    "gh-aw:gh-aw.md": (
        "pkg0.example:80,443 *.pkg0.example:80,443 files.example:80,443 *.files.example:80,443",
        "",
    ),
    "cursor:cursor-sandbox.json": ("pkg0.example cdn.example *.cdn.example", ""),
    "tinyproxy:tinyproxy-filter.txt": ("pkg0.example *.cdn.example", ""),
    "squid:squid-inline.conf": ("pkg0.example cdn.example *.cdn.example", ""),
}
CODEX, WORKFLOW = ((FOLDER / name).read_text() for name in ("codex.toml", "workflow.yml"))
SECOND_JOB = WORKFLOW.partition("jobs:\n")[2].replace("build", "test").replace("pkg0", "pkg1")


def sample(name):
    return name.replace(":", f":{FOLDER}/")


def srt(*allowed, **network):
    return json.dumps({"network": {"allowedDomains": allowed, **network}})


def claude(network=None, **sandbox):
    network = {"allowedDomains": ["a.example"]} if network is None else network
    return json.dumps({"sandbox": {"enabled": True, "network": network, **sandbox}})


def short(value):
    return value[-40:] if isinstance(value, str) else ""


@pytest.fixture
def read(write_policy):
    return lambda dialect, text, choice="": read_allow_list(
        f"{dialect}:{write_policy(text, 'file')}{choice}"
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_what_each_permits_and_denies(name):
    only, deny, *_ = read_allow_list(sample(name))
    assert (" ".join(only), " ".join(deny)) == SAMPLES[name]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(read, name, encoding):
    dialect, _, file = name.partition(":")
    saved = (FOLDER / file).read_text().replace("\n", "\r\n").encode(encoding)
    assert read(dialect, saved)[:2] == read_allow_list(sample(name))[:2]


@pytest.mark.parametrize("names", [*([name] for name in SAMPLES), list(SAMPLES)], ids=" ".join)
def test_an_imported_policy_gives_the_same_dry_run(names, dry_run, tmp_path, capsys):
    policy, lists = tmp_path / "policy.toml", [sample(name) for name in names]
    assert main(["import", *lists]) == 0
    policy.write_text(capsys.readouterr().out)
    deny = "--deny=198.18.0.9:443"
    direct = dry_run(deny, *(f"--from={each}" for each in lists))
    imported = dry_run(deny, str(policy))

    def rules(listing):
        return sorted(listing["rules"], key=lambda rule: rule["name"])

    assert rules(imported) == rules(direct)
    assert "only" in [rule["kind"] for rule in rules(direct)]
    for note in read_allow_list(*lists).notes:
        assert f"# {note}\n" in policy.read_text()
        assert note in direct["notes"]


# From 3.13 the parser names it itself.
TRAILING_COMMA = "comma after the last item" if sys.version_info < (3, 13) else "trailing comma"
REFUSED = [
    # No allow list
    ("squid", "*.a.example\n", "line 1: squid matches no name with '*.a.example'"),
    ("srt", "{}", "it has no allow list"),
    ("srt", '{"network": {"deniedDomains": []}}', "it has no allow list"),
    ("srt", claude({}, allowedDomains=["a.example"]), "the lists belong in sandbox.network"),
    ("codex", 'model = "a"\n', "it has no allow list"),
    ("harden-runner", "\n", "the file is empty"),
    ("harden-runner", WORKFLOW.replace("step-security", "other"), "no step uses"),
    ("harden-runner", "allowed-endpoints: ${{ vars.HOSTS }}\n", "fill in the variable"),
    # A misspelt key
    ("srt", srt("a.example").replace("network", "netwrok"), "did you mean 'network'?"),
    ("srt", srt(allowDomains=["a.example"]), "did you mean 'allowedDomains'?"),
    ("srt", srt("a.example", blockedDomains=["b.example"]), "unknown key 'blockedDomains'"),
    ("srt", srt("a.example", denied_domains=[]), "did you mean 'deniedDomains'?"),
    ("srt", claude().replace("enabled", "enable"), "did you mean 'enabled'?"),
    ("srt", claude().replace("sandbox", "Sandbox"), "did you mean 'sandbox'?"),
    ("codex", CODEX.replace(".domains", ".allowed_domains"), "did you mean 'domains'?"),
    ("codex", CODEX.replace("[permissions", "[permission"), "did you mean 'permissions'?"),
    ("codex", CODEX.replace("network_proxy", "network-proxy"), "did you mean 'network_proxy'?"),
    ("codex", CODEX.replace('"deny"', '"denied"'), 'must be "allow" or "deny"'),
    ("codex", CODEX.replace('= "agent"', '= "agnet"'), "no profile 'agnet'; it has 'agent'"),
    ("harden-runner", WORKFLOW.replace("d-end", "d_end"), "did you mean 'allowed-endpoints'?"),
    # The filter is off
    ("srt", claude(enabled=False), "sandbox.enabled is false, so nothing is filtered"),
    ("srt", claude(enabled="false"), "must be true or false"),
    ("srt", srt("a.example", httpProxyPort=8080), "hands the filtering to another proxy"),
    ("srt", srt("*"), "filters nothing"),
    ("codex", CODEX.replace("proxy = true", "proxy = false"), "nothing is filtered"),
    ("codex", f'sandbox_mode = "danger-full-access"\n{CODEX}', "switches the sandbox off"),
    ("codex", f'{CODEX}"*" = "allow"\n', "filters nothing"),
    ("harden-runner", WORKFLOW.replace("block", "audit"), "egress-policy is 'audit'"),
    ("harden-runner", "*:443\n", "filters nothing"),
    # Another dialect's file
    ("list", srt("a.example"), "name their dialect"),
    ("list", ".a.example\n", "use the squid dialect"),
    ("squid", "http_port 3128\n", "it has no http_access rule"),
    ("squid", "^a\\.example$\n", "dstdom_regex"),
    ("srt", CODEX, "line 1: this is not valid JSON"),
    ("srt", '["a.example"]', "these are not settings"),
    ("codex", srt("a.example"), "this is not valid TOML"),
    ("harden-runner", "jobs: [\n", "this is not valid YAML"),
    # As people type and paste
    ("list", "a.example the registry\n", "line 1: 'the' is no host"),
    ("list", "Allowed hosts:\n- a.example\n", "begin other text with #"),
    ("harden-runner", "a.example 443\n", "write each as HOST:PORT"),
    ("harden-runner", WORKFLOW.replace("on: push", "on:\u00a0push"), "no-break or wide space"),
    ("srt", "", "the file is empty"),
    ("srt", f"```json\n{srt()}\n```", "Markdown fence"),
    ("srt", f"// ours\n{srt()}", "no such comment"),
    ("srt", srt("a.example").replace('"]', '",\n]'), TRAILING_COMMA),
    (
        "codex",
        CODEX.replace('"deny"', "\u201cdeny\u201d"),
        "line 16: this is not valid TOML: retype the curly",
    ),
    # Entries
    ("list", "a.example\nb.example:99999\n", "line 2: port 99999 is out of range"),
    ("list", b"b\xfccher.example\n", "UTF-8"),
    ("squid", "198.18.0.0/24\n", "is not one host name or address"),
    ("srt", srt("a.example", "https://b.example/"), "allowedDomains[1]: a target is not a URL"),
    ("srt", srt("*.example"), "two labels or more"),
    ("srt", srt("a.example."), "leave out the final dot"),
    ("srt", srt("a.example "), "leave out the spaces"),
    ("srt", srt("a.example:80,443"), "needs a port from 1 to 65535"),
    ("srt", srt("2001:db8::9"), "needs brackets"),
    ("srt", srt("bücher.example"), "write 'xn--bcher-kva.example'"),
    ("srt", srt(443), "must be text in quotes"),
    ("srt", '{"network": {"allowedDomains": "a.example"}}', "must be a list"),
    ("codex", f'{CODEX}b.example = "allow"\n', "in quotes"),
    ("codex", CODEX.replace(":read-only", "agent"), "extends itself"),
    ("codex", "[permissions.a]\n[permissions.b]\n", "add #PROFILE"),
    ("harden-runner", WORKFLOW + SECOND_JOB, "add #JOB"),
    # Limits
    ("list", "a.example\n" * 110_000, "over the limit of 1 MiB"),
    ("srt", "[" * 100_000, "nested deeper"),
    ("srt", '{"a": %s}' % ("1" * 5000), "longer numbers"),
    ("codex", "a." * 100_000 + "a = 1", "nested deeper"),
    ("harden-runner", "a:\n" + "- " * 2000, "nested deeper"),
]


@pytest.mark.parametrize(("dialect", "text", "cause"), REFUSED, ids=short)
def test_it_is_refused_with_the_cause(dialect, text, cause, write_policy, capsys):
    path = write_policy(text, "file")
    spec = f"{dialect}:{path}"
    for words in (["import", spec], ["check", "--dry-run", "--deny=198.18.0.9", "--from", spec]):
        status, (out, err) = main(words), capsys.readouterr()
        assert (status, out) == (2, "")
        assert cause in err
        assert path in err


NOTED = [
    ("list", "domain\na.example:80, 443\n", "not for a heading: 'domain'"),
    ("squid", "a.example\n*.b.example\nc.example:443\n", "'*.b.example', 'c.example:443'"),
    ("squid", "-n\na.example\n2001:db8::9\n", "matches no name with '2001:db8::9'"),
    ("srt", srt(), "is empty, so nothing is permitted"),
    ("srt", srt("a.example", allowUnixSockets=["/a"]), "from network: 'allowUnixSockets'"),
    ("srt", srt("a.example", later=True), "Not carried over from network: 'later'"),
    ("srt", srt("*.a.example", deniedDomains=["*.b.a.example"]), "rp--denied.b.a.example:443"),
    ("srt", srt("a.example", deniedDomains=["*.b.example"]), "no deny rule is made of *.b.example"),
    ("srt", claude(), "may ask about a name that is not listed"),
    ("srt", claude(enabled=None), "unless another settings file sets sandbox.enabled"),
    ("srt", claude(excludedCommands=["docker"]), "run outside the filter"),
    ("srt", claude(enableWeakerNetworkIsolation=True), "enableWeakerNetworkIsolation"),
    ("codex", f'{CODEX}"b.example:443" = "allow"\n', "ignores the port in 'b.example:443'"),
    ("codex", f'{CODEX}"eu-*.b.example" = "allow"\n', "is read as '*.b.example'"),
    ("codex", f'{CODEX}"pkg?.example" = "deny"\n', "applied only to the entries that it matches"),
    ("codex", f'{CODEX}"*.b.cdn.example" = "deny"\n', "*.b.cdn.example is not probed"),
    ("codex", CODEX.replace("network_proxy = true", ""), "unless features.network_proxy"),
    ("codex", CODEX.replace("enabled = true", 'mode = "limited"'), "limit on HTTP methods"),
    ("harden-runner", "a.example:443\n", "also permits hosts of GitHub Actions"),
    ("harden-runner", f"{WORKFLOW}  lint:\n    steps: []\n", "No step of 'lint' uses the action"),
    ("harden-runner", "allowed-endpoints: a.example\npolicy: p\n", "policy store"),
]


@pytest.mark.parametrize(("dialect", "text", "note"), NOTED, ids=short)
def test_what_is_not_carried_over_is_said(dialect, text, note, write_policy, capsys):
    spec = f"{dialect}:{write_policy(text, 'file')}"
    for words in (["import", spec], ["check", "--dry-run", "--deny=198.18.0.9", "--from", spec]):
        assert main(words) == 0
        assert note in capsys.readouterr().out


def test_a_choice_picks_the_job_or_the_profile(read):
    assert read("harden-runner", WORKFLOW + SECOND_JOB, "#test").only[0] == "pkg1.example:443"
    child = '[permissions.child]\nextends = "agent"\nnetwork.domains."pkg0.example" = "deny"\n'
    assert "pkg0.example" in read("codex", CODEX + child).only
    only, deny, *_ = read("codex", CODEX + child, "#child")
    assert ("pkg0.example" in only, "pkg0.example" in deny, len(only)) == (False, True, 3)


def test_jobs_may_share_steps_by_aliases_without_multiplying_them(read):
    doubling = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    imported = read("harden-runner", WORKFLOW.replace("steps:", "steps: &a0") + doubling)
    assert (len(imported.only), len(imported.notes)) == (2, 1)


def test_a_deny_in_one_settings_file_wins_over_an_allow_in_another(write_policy, planned):
    user = write_policy(claude({"allowedDomains": [], "deniedDomains": ["198.18.0.9"]}), "user")
    project = write_policy(claude({"allowedDomains": ["198.18.0.9", "a.example"]}), "project")
    probes = planned(f"--from=srt:{user}", f"--from=srt:{project}")
    assert probes == planned("--deny=198.18.0.9", "--only=a.example") != set()


def test_a_workflow_without_the_extra_names_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(PolicyError, match=r"rawprobe\[yaml\]"):
        read("harden-runner", WORKFLOW)


@pytest.mark.parametrize("spec", ["settings.json", "claude:settings.json", "srt:"])
def test_the_dialect_is_never_guessed(spec, capsys):
    assert main(["import", spec]) == 2
    assert "the dialects are list, srt, codex, cursor, firewall-script" in capsys.readouterr().err


def test_the_list_is_never_overwritten(write_policy, capsys):
    path = write_policy(CODEX, "config.toml")
    for words in (["import"], ["check", "--dry-run", "--from"]):
        assert main([*words, f"codex:{path}#agent", "-o", path]) == 2
        assert "would overwrite" in capsys.readouterr().err
    assert Path(path).read_text() == CODEX


def test_a_files_name_cannot_add_to_the_policy(write_policy, dry_run, tmp_path):
    path = write_policy("a.example\n", 'x\ninclude = "internet"\n')
    assert main(["import", f"list:{path}", "-o", str(tmp_path / "out.toml")]) == 0
    listing = dry_run("--deny=198.18.0.9", str(tmp_path / "out.toml"))
    assert [rule["name"] for rule in listing["rules"]][:2] == ["198.18.0.9", "a.example"]
    assert len(listing["rules"]) == 3


@pytest.mark.parametrize("name", SAMPLES)
@examples(60)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(name, tmp_path_factory, data):
    dialect, _, file = name.partition(":")
    text = (FOLDER / file).read_text()
    start = data.draw(st.integers(0, len(text)))
    put = data.draw(st.text("*.:[]{}\"'#=,-/%?& \n0aé", max_size=4))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:start] + put + text[start + data.draw(st.integers(0, 20)) :])
    policy = path.with_suffix(".toml")
    status = main(["import", f"{dialect}:{path}", "-o", str(policy)])
    assert status in (0, 2)
    if status == 0:
        assert build_policy(policy, deny="198.18.0.9").only is not None


def test_the_manuals_examples_are_read(read):
    page = (FOLDER.parents[2] / "docs/policies.md").read_text()
    blocks = re.findall(r"(?ms)^### ([a-z-]+)(?:(?!^##).)*?^```\w+\n(.*?)^```", page)
    assert len(blocks) == 6
    for dialect, text in blocks:
        assert any(spec.startswith("*.cdn.example") for spec in read(dialect, text).only)


@pytest.mark.parametrize(
    ("allowed", "denied", "probed"),
    [
        ("*.a.example", "*.b.a.example", ["rp--denied.b.a.example:443"]),
        ("*.a.example:8443", "*.b.a.example", ["rp--denied.b.a.example:8443"]),
        ("*.a.example", "*.b.a.example:22", ["rp--denied.b.a.example:22"]),
        ("*.a.example:443", "*.b.a.example:22", []),
        ("*.a.example", "*.b.example", []),
        ("*.a.example", f"*.{'.'.join(['b' * 59] * 4)}.a.example", []),
    ],
)
def test_a_denied_pattern_is_probed_only_inside_an_allowed_one(
    allowed, denied, probed, write_policy
):
    path = write_policy(srt(allowed, deniedDomains=[denied]), "file")
    assert read_allow_list(f"srt:{path}").deny == probed


def test_settings_that_only_deny_count_beside_an_allow_list(write_policy):
    text = json.dumps({"permissions": {"deny": ["WebFetch(domain:b.a.example)"]}})
    user = f"srt:{write_policy(text, 'user')}"
    project = f"srt:{write_policy(srt('*.a.example'), 'project')}"
    assert read_allow_list(user, project)[:2] == (["*.a.example"], ["b.a.example"])
    for specs in ([user], [user, user]):
        with pytest.raises(PolicyError, match="it has no allow list"):
            read_allow_list(*specs)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (', "deniedDomains": ["b.example"], "deniedDomains": []', "'deniedDomains' is given twice"),
        (" // why\n", "line 1: this is not valid JSON: it takes no such comment"),
    ],
)
def test_a_slip_in_settings_edited_by_hand_is_named(more, cause, write_policy):
    path = write_policy(f'{{"network": {{"allowedDomains": ["a.example"]{more}}}}}', "file")
    with pytest.raises(PolicyError, match=cause):
        read_allow_list(f"srt:{path}")
