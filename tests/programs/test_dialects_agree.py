"""For random lists, a dialect permits exactly what the real program's proxy permits."""

import itertools
import json
import random
import re
import sys

import pytest
from lab import FAR4, FAR6, ROUTER4, programs, servers

from rawprobe._policy.allow_list import patterns_of
from rawprobe._policy.build import build_policy

DOMAINS = [
    ".".join([*labels, "example"])
    for depth in (1, 2, 3)
    for labels in itertools.product("ab", repeat=depth)
]
ADDRESSES = [FAR4, f"[{FAR6}]"]
HOSTS = [*DOMAINS, "xa.example", "xa.b.example", "a.example.x.example", "x.a.a.a.example"]
REQUESTS = list(itertools.product([*HOSTS, *ADDRESSES], (443, 8443)))

# Prints the proxy's status for each CONNECT. The header lets one squid serve many lists.
ASK = """
import base64, json, os, socket, sys
from urllib.parse import unquote, urlsplit
proxy = urlsplit(os.environ["https_proxy"])
login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password}").encode()).decode()
for host, port in json.loads(sys.argv[1]):
    lines = [f"CONNECT {host}:{port} HTTP/1.1", f"Host: {host}:{port}", f"X-List: {sys.argv[2]}"]
    lines += [f"Proxy-Authorization: Basic {login}"] * bool(proxy.username)
    with socket.create_connection((proxy.hostname, proxy.port), 30) as connection:
        connection.sendall("\\r\\n".join([*lines, "", ""]).encode())
        print(connection.makefile().readline().split()[1])
"""


@pytest.fixture
def far(scene):
    """Every name leads to a server, so each request is either relayed or refused."""
    for port in (443, 8443):
        scene.far.serve_tcp(port, servers.web())
    scene.use_resolver(servers.resolver({name: ["198.18.0.10"] for name in HOSTS}))
    return scene


def relayed(scene, number=0, **options):
    done = scene.sandbox.run([sys.executable, "-Sc", ASK, json.dumps(REQUESTS), number], **options)
    statuses = done.stdout.split()
    assert len(statuses) == len(REQUESTS), done.stderr
    assert set(statuses) <= {"200", "403"}, statuses
    return {request for request, status in zip(REQUESTS, statuses, strict=True) if status == "200"}


def matches(pattern, host):
    return pattern == host or pattern in patterns_of(host)


def holds(entries, host, port):
    def pattern(target):
        return target.name or (
            f"[{target.first}]" if target.first.family == 6 else str(target.first)
        )

    return any(matches(pattern(e.target), host) and port in e.methods.tcp for e in entries)


def permitted(dialect, file):
    """By the policy that `--from` makes, less the denied patterns inside allowed ones."""
    policy = build_policy(allow_lists=f"{dialect}:{file}", has_witness=True)
    # A denied host with no port is probed on a few, and is denied on all.
    denied = [e for e in policy.entries_of("deny") if not e.methods.are_defaults]
    whole = [e.text for e in policy.entries_of("deny") if e.methods.are_defaults]
    said = re.findall(r"The denied (\*[^: ]+):?(\d*) is (?:not )?probed", " ".join(policy.notes))
    made_up = {e.target.name.replace("rp--denied", "*") for e in denied if "rp--" in e.text}
    assert made_up == {pattern for pattern, _ in said if dialect == "srt"}
    return {
        (host, port)
        for host, port in REQUESTS
        if holds(policy.only, host, port) and not holds(denied, host, port) and host not in whole
        if not any(matches(pattern, host) and only in ("", str(port)) for pattern, only in said)
    }


def in_any_case(chance, entry):
    return entry.upper() if chance.random() < 0.2 else entry


def squid_list(chance):
    """squid will not start if one entry covers another."""
    lines, taken = ["# a comment", ""], []
    for domain in chance.sample(DOMAINS, 6):
        if any(f".{a}".endswith(f".{b}") for d in taken for a, b in ((d, domain), (domain, d))):
            continue
        idle = ["*.{}", "{}.", "{}:443", "{} b.example", "# {}"] if taken else []
        form = chance.choice(["{}", ".{}", "  {}\t", ".{} # why", *idle])
        lines.append(form.format(in_any_case(chance, domain)))
        taken.append(domain)
    lines += chance.sample([*ADDRESSES, FAR6, "-n"], chance.randrange(3))
    chance.shuffle(lines)
    return chance.choice(["\n", "\r\n"]).join(lines)


def test_squid(far):
    files, rules = [far.directory / f"list{seed}" for seed in range(40)], []
    for seed, file in enumerate(files):
        file.write_text(squid_list(random.Random(seed)))
        rules += [f'acl l{seed} dstdomain -n "{file}"', f"acl h{seed} req_header X-List ^{seed}$"]
        rules += [f"http_access allow h{seed} l{seed}"]
    rules = "\n".join([*rules, "http_access deny all"])
    programs.squid(far.router, far.directory, rules, nameserver=ROUTER4)
    for seed, file in enumerate(files):
        real = relayed(far, seed, env={"https_proxy": f"http://{ROUTER4}:3128"})
        assert 0 < len(real) < len(REQUESTS)
        assert permitted("squid", file) == real, file.read_text()


def squid_rules(chance, prefix):
    """ACLs, and rules in which each `allow` names hosts, since any other is left out."""
    acls, rules = [f"acl {prefix}{port} port {port}" for port in (443, 8443)], []
    for number in range(6):
        domain, name = chance.choice(DOMAINS[:10]), f"{prefix}d{number}"
        escaped = re.escape(domain)
        hosts = [f"dstdomain -n {in_any_case(chance, dot + domain)}" for dot in ("", ".", ".")]
        hosts += [f"dstdom_regex -n {start}{escaped}$" for start in ("^", r"\.", r"(^|\.)")]
        acls.append(f"acl {name} {chance.choice(hosts)}")
        more = [f"{prefix}443", f"!{prefix}443", f"{prefix}8443", f"!{prefix}d{number // 2}"]
        terms = [name, *chance.sample(more, chance.randrange(2))]
        # A denial of CONNECT alone would leave the port open to GET, which is not asked here.
        rule = chance.choice(["allow", "allow", "allow CONNECT", "deny"])
        rules.append(" ".join(["http_access", rule, *terms]))
    return [*acls, *rules, "http_access deny all"]


def test_a_whole_squid_conf(far):
    confs, lines = [squid_rules(random.Random(seed), f"s{seed}_") for seed in range(40)], []
    for seed, conf in enumerate(confs):
        lines.append(f"acl h{seed} req_header X-List ^{seed}$")
        lines += [f"{line} h{seed}" if line.startswith("http_access") else line for line in conf]
    programs.squid(far.router, far.directory, "\n".join(lines), nameserver=ROUTER4)
    file, exact = far.directory / "meant.conf", 0
    for seed, conf in enumerate(confs):
        file.write_text("\n".join(conf))
        real = relayed(far, seed, env={"https_proxy": f"http://{ROUTER4}:3128"})
        policy = build_policy(allow_lists=f"squid:{file}", has_witness=True)
        listed = {request for request in REQUESTS if holds(policy.only, *request)}
        denied = policy.entries_of("deny")
        assert real <= listed, file.read_text()
        assert not any(holds(denied, *request) for request in real), file.read_text()
        # A policy cannot cut a hole in a wildcard, so each hole must be a denial that is probed.
        holes = [
            entry.target.name.replace("rp--denied", "*") for entry in denied if entry.target.name
        ]
        for host, _ in listed - real:
            assert any(matches(hole, host) for hole in holes), file.read_text()
        exact += bool(real) and listed == real
    assert len(confs) / 2 < exact < len(confs)


TINYPROXY_FORMS = {
    "ere": ["^{}$", r"\.{}$", r"^.*\.{}$", r"(^|\.){}$", r"^(.+\.)?{}$", r"^(a|b)\.{}$", r"^x?{}$"],
    "bre": ["^{}$", r"\.{}$", r"^.*\.{}$", r"^\(.*\.\)\?{}$", r"^\(a\|b\)\.{}$", r"^(a|b)\.{}$"],
    "fnmatch": ["{}", "*.{}"],
}


@pytest.mark.parametrize(
    ("kind", "by_url"), [*((kind, False) for kind in TINYPROXY_FORMS), ("ere", True)]
)
def test_tinyproxy(far, kind, by_url):
    for seed in range(4):
        chance, port = random.Random(f"{kind} {by_url} {seed}"), 8888 + seed
        lines = ["# a comment", ""]
        for domain in chance.sample(DOMAINS, 5):
            name = domain if kind == "fnmatch" else re.escape(in_any_case(chance, domain))
            pattern = chance.choice(TINYPROXY_FORMS[kind]).format(name)
            if by_url:
                pattern = pattern.replace("$", chance.choice([":443$", ":443$", ":8443$", "$"]))
            lines.append(chance.choice(["{}", "{}\t", "{} # why", "{} b.example"]).format(pattern))
        file = far.directory / f"filter{seed}"
        file.write_text(chance.choice(["\n", "\r\n"]).join(lines))
        settings = f'Filter "{file}"\nFilterType {kind}\nFilterDefaultDeny Yes'
        settings += "\nFilterURLs On" * by_url
        programs.tinyproxy(far.router, far.directory, settings, port=port)
        real = relayed(far, env={"https_proxy": f"http://{ROUTER4}:{port}"})
        assert 0 < len(real) < len(REQUESTS)
        conf = far.directory / f"tinyproxy-{port}.conf"
        assert permitted("tinyproxy", conf) == real, file.read_text()


def entries(chance, count, wildcards, hosts):
    choices = [*hosts, *(f"{star}.{domain}" for domain in DOMAINS[:6] for star in wildcards)]
    return [
        in_any_case(chance, host) + chance.choice(["", "", ":443", ":8443"])
        for host in chance.sample(choices, count)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_srt(far, seed):
    chance, hosts = random.Random(seed), [*DOMAINS, *ADDRESSES]
    allowed = entries(chance, 9, ["*"], hosts)
    denied = entries(chance, chance.randrange(5), ["*"], [*hosts, "*"])
    file = programs.srt_settings(far.directory, allowed, denied)
    real = relayed(far, wrapper=programs.srt(file), env=programs.environment())
    assert 0 < len(real) < len(REQUESTS)
    assert permitted("srt", file) == real, file.read_text()


@pytest.mark.parametrize("seed", range(8))
def test_codex(far, seed):
    chance = random.Random(seed)
    chosen = entries(chance, 9, ["*", "**"], [*DOMAINS, *ADDRESSES])
    lines = [f'"{e}" = "{"deny" if n < seed % 4 else "allow"}"' for n, e in enumerate(chosen)]
    file = far.directory / ".codex/config.toml"
    file.parent.mkdir()
    # Without allow_local_binding it refuses the test ranges, which are not public.
    head = """
        default_permissions = "agent"
        features.network_proxy = true
        [permissions.agent]
        extends = ":read-only"
        [permissions.agent.network]
        enabled = true
        allow_local_binding = true
        [permissions.agent.network.domains]
    """
    file.write_text(head + "\n".join(lines))
    real = relayed(far, wrapper=programs.codex_sandbox(far.directory))
    assert 0 < len(real) < len(REQUESTS)
    assert permitted("codex", file) == real, file.read_text()


@pytest.mark.parametrize("is_enforced", [True, False])
@pytest.mark.parametrize("denied", ["a.a.example", "*.a.a.example"])
def test_what_is_denied_below_an_allowed_wildcard_is_probed(far, denied, is_enforced):
    allowed = ["*.a.example:443", "b.example:443"]
    meant = far.directory / "meant.json"
    programs.srt_settings(far.directory, allowed, [denied]).rename(meant)
    inside = programs.srt(programs.srt_settings(far.directory, allowed, [denied] * is_enforced))
    done = far.sandbox.rawprobe(
        "check", f"--from=srt:{meant}", wrapper=inside, env=programs.environment()
    )
    assert done.returncode == (0 if is_enforced else 1), done.stdout + done.stderr
    leak = f"LEAK  tcp 443 to {denied.replace('*', 'rp--denied')}"
    assert (leak in done.stdout) != is_enforced, done.stdout
