"""Files in allow_lists that mean something only together, permit nothing, or are refused."""

import re
from pathlib import Path

import pytest

from rawprobe import PolicyError
from rawprobe._cli.main import main
from rawprobe._policy.dialects import read_allow_list

FOLDER = Path(__file__).with_name("allow_lists")
NEVER = "192.0.2.8/30:22,53,80,443 192.0.2.8/30:53/udp"
# The dialect and its files; what they permit; what they deny; a part of the notes.
READ = [
    ("srt claude-project.json", "pkg0.example", "", "may ask"),
    ("srt claude-managed.json claude-project.json", "mirror.example", "", "ManagedDomainsOnly"),
    ("srt claude-user.json", "", "", "nothing is permitted"),
    ("srt claude-user.json claude-project.json", "pkg0.example", "", "may ask"),
    ("srt claude-user.json claude-managed.json claude-project.json", "mirror.example", "", "left"),
    ("srt claude-user-off.json claude-project.json", "pkg0.example", "", "taken to override it"),
    ("srt srt-by-method.json", "pkg0.example *.cdn.example *.pkg0.example", "up.cdn.example", None),
    ("srt claude-deny.json", "*.cdn.example", "up.cdn.example", "may ask"),
    ("codex codex-requirements.toml", "pkg0.example", "", "unless another file sets"),
    ("codex codex.toml codex-requirements.toml", "pkg0.example", "upload.cdn.example", "left out"),
    ("codex codex-network-off.toml", "", "", "line 3: By sandbox_workspace_write.network_access"),
    ("harden-runner workflow-deny-all.yml", "", "", "nothing is permitted"),
    (
        "harden-runner workflow-env-list.yml",
        "pkg0.example:443 files.example:443",
        "",
        "private addresses and the cloud's metadata addresses",
    ),
    ("kubernetes k8s-deny-apart/allow.yaml", "192.0.2.9:443", "", None),
    ("kubernetes k8s-deny-apart", "", NEVER, None),
    ("kubernetes k8s-deny-apart/allow.yaml k8s-deny-apart/deny.yaml", "", NEVER, None),
    ("kubernetes k8s-open-443.yaml", "0.0.0.0/0:443 ::/0:443", "", None),
    ("kubernetes istio-service-entry.yaml", "pkg0.example:443", "", "REGISTRY_ONLY"),
    ("list list-comments-only.txt", "", "", "only comments, so nothing is permitted"),
    ("firewall-script init-firewall.sh", "pkg0.example files.example", "", "rules are not read"),
]


def specs(files):
    dialect, *names = files.split()
    return [f"{dialect}:{FOLDER / name}" for name in names]


@pytest.mark.parametrize(("files", "only", "deny", "note"), READ, ids=[row[0] for row in READ])
def test_what_they_mean_in_either_order(files, only, deny, note):
    for ordered in (specs(files), specs(files)[::-1]):
        found = read_allow_list(*ordered)
        assert (" ".join(found.only), " ".join(found.deny)) == (only, deny)
        assert note in " ".join(found.notes) if note else not found.notes


@pytest.mark.parametrize("files", [files for files, only, *_ in READ if not only])
def test_no_entry_is_an_empty_allow_list_and_not_a_missing_one(files, capsys):
    assert main(["import", *specs(files)]) == 0
    assert "\nonly = []\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("srt claude-user-off.json", "line 1: sandbox.enabled is false"),
        ("kubernetes k8s-admin-policy.yaml", "AdminNetworkPolicy no-lab"),
        ("kubernetes k8s-flux-variable.yaml", "fill in the variable '${zone}'"),
    ],
)
def test_it_is_refused_with_the_cause(files, cause):
    with pytest.raises(PolicyError, match=re.escape(cause)):
        read_allow_list(*specs(files))


def test_a_second_codex_file_may_only_deny(write_policy):
    denial = write_policy('[experimental_network.domains]\n"pkg0.example" = "deny"\n')
    found = read_allow_list(*specs("codex codex.toml"), f"codex:{denial}")
    assert found.only == ["cdn.example", "*.cdn.example", "*.git.example"]
    assert sorted(found.deny) == ["pkg0.example", "upload.cdn.example"]


def test_harden_runner_parts_endpoints_at_spaces_alone(write_policy):
    workflow = (FOLDER / "workflow-deny-all.yml").read_text()
    workflow += "          allowed-endpoints: |\n"
    workflow += "            a.example:443\n            b.example:443\n"
    notes = read_allow_list(f"harden-runner:{write_policy(workflow)}").notes
    assert "parts endpoints at spaces alone" in " ".join(notes)


def test_a_profile_leaves_out_what_the_list_permits(dry_run):
    def ports(*more):
        rules = dry_run("--profile=internet", *more)["rules"]
        rules = [rule for rule in rules if rule["name"].startswith("internet")]
        return {p["port"] for rule in rules for p in rule["probes"] if "tcp" in p.values()}

    (listed,) = specs("kubernetes k8s-open-443.yaml")
    assert 443 in ports()
    assert ports(f"--from={listed}") == ports() - {443} != set()
