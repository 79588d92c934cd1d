"""Which hosts a shell script is taken to let through, and what is said of the rest."""

import pytest

from rawprobe import PolicyError
from rawprobe._policy.dialects import read_allow_list

ADD = 'ipset add ok "$(dig +short "$n")"'
FIRST = f"for n in first.example; do {ADD}; done\n"
OUT = "iptables -A OUTPUT"


@pytest.fixture
def read(write_policy):
    """Gives what a script permits besides first.example, and its notes but the standing one."""

    def run(script):
        found = read_allow_list(f"firewall-script:{write_policy(FIRST + script, 'file')}")
        return " ".join(each for each in found.only if each != "first.example"), found.notes[1:]

    return run


@pytest.mark.parametrize(
    ("script", "only"),
    [
        (
            f'N=(a.example # why\n "b.example")\nfor n in "${{N[@]}}"; do {ADD}; done',
            "a.example b.example",
        ),
        (f"let_in() {{ n=$1; {ADD}; }}\nlet_in a.example", "a.example"),
        (f"while read n; do {ADD}; done <<END\na.example\n# b.example\nEND", "a.example"),
        ('for n in a.example; do echo "ipset=/$n/ok" >> "$f"; done', "a.example *.a.example"),
        # These endings are countries' domains too.
        (f"for n in a.example.sh b.example.md; do {ADD}; done", "a.example.sh b.example.md"),
        (f"{OUT} -d a.example,b.example -p tcp -j ACCEPT", "a.example b.example"),
        (f'NET=192.0.2.0/24\n{OUT} -d "$NET" -j ACCEPT', "192.0.2.0/24"),
        ("ipset -exist add ok 192.0.2.0/24", "192.0.2.0/24"),
        (f"{OUT} ! -d 192.0.2.0/24 -j ACCEPT\n{OUT} -d 192.0.2.1 -j DROP", ""),
        ("iptables -A INPUT -d 192.0.2.1 -j ACCEPT\niptables -D OUTPUT -d 192.0.2.2 -j ACCEPT", ""),
        (
            'for n in a.example; do all=$(dig +short "$n")\n'
            'while read a; do ipset add ok "$a"; done < <(echo "$all"); done',
            "a.example",
        ),
        (f"{OUT} -m set ! --match-set ok dst -j DROP\nipset add ok a.example", "a.example"),
    ],
)
def test_it_is_read_with_no_more_said(read, script, only):
    assert read(script) == (only, [])


@pytest.mark.parametrize(
    ("script", "noted"),
    [
        (f'for n in "*.a.example"; do {ADD}; done', "'*.a.example' (line 2)"),
        (f'let_in() {{ n=$1; {ADD}; }}\nlet_in "*.a.example"', "'*.a.example' (line 3)"),
        (f"echo a.example | while read n; do {ADD}; done", "'<stdin>' (line 2)"),
        (f"while read n; do {ADD}; done < more.txt", "more.txt' (line 2)"),
        (f"for n in $MORE; do {ADD}; done", "'$MORE' (line 2)"),
        (f"{OUT} -d 192.0.2.1 -p tcp --dport 22 -j ACCEPT", "'192.0.2.1' (line 2)"),
        (f"{OUT} -d 192.0.2.1 -p icmp -j ACCEPT", "'192.0.2.1' (line 2)"),
        (f"{OUT} -d a.*.example -j ACCEPT", "'a.*.example' (line 2)"),
        ('for n in a.example; do curl "https://$n"; done', "'a.example' (line 2)"),
        (
            'for n in a.example; do ipset add bad "$(dig +short "$n")"; done\n'
            f"ipset add bad 192.0.2.1\n{OUT} -m set --match-set bad dst -j REJECT",
            "'a.example' (line 2)",
        ),
    ],
)
def test_it_is_not_permitted_and_its_line_is_named(read, script, noted):
    only, notes = read(script)
    assert only == ""
    assert noted in " ".join(notes)


def test_rules_alone_may_name_the_hosts(write_policy):
    path = write_policy(f"{OUT} -p tcp --dport 443 -d a.example -j ACCEPT", "file")
    assert read_allow_list(f"firewall-script:{path}").only == ["a.example"]


@pytest.mark.parametrize(
    "script",
    [f'for n in 192.0.2.0/24; do {OUT} -d "$n" -j REJECT; done', f"{OUT} -d 192.0.2.1 -j ACCEPT"],
)
def test_a_script_that_lets_no_name_through_is_no_allow_list(script, write_policy):
    path = write_policy(script, "file")
    with pytest.raises(PolicyError, match="no loop or rule was found"):
        read_allow_list(f"firewall-script:{path}")


def test_it_is_never_run(read, tmp_path):
    only, _ = read(f"for n in a.example $(touch {tmp_path}/ran); do {ADD}; done")
    assert (only, (tmp_path / "ran").exists()) == ("a.example", False)
