"""The policy, baseline and proxy URL parsers on generated input, and what exclusions leave."""

import ipaddress
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from generated import examples, made_of
from hypothesis import given
from hypothesis import strategies as st

from rawprobe import PolicyError, TargetError
from rawprobe._isolation.baseline_file import load_baseline
from rawprobe._isolation.context import Context
from rawprobe._isolation.plan.scopes import begin_scopes, fill_scopes
from rawprobe._net.resolver import Lookup
from rawprobe._policy.build import build_policy
from rawprobe._policy.policy_file import DENY_KEYS, POLICY_KEYS, parse_policy
from rawprobe._policy.proxy_urls import parse_proxy

STORED = Path(__file__).parent / "stored"
BASE = ipaddress.ip_address("198.18.0.0")
SPEC_PIECES = ("198.18.0.9", "2001:db8::", "a.example", "80", "/udp", "/24", *":[],- %", "all")
TOML_PIECES = (
    *("[[deny]]\n", "[allow]\n", "targets = ", "tcp = ", "name = ", '"198.18.0.9"', "80", "true"),
    *("\n\"'[]{},.=#\\\u201c\u201d\u00a0"),
    *('"""', "```", "1979-05-27", "nan"),
)

specs = made_of(*SPEC_PIECES, most=5)
values = st.recursive(
    specs | st.integers() | st.booleans() | st.sampled_from(["198.18.0.9", "gateways", 80, 0.5]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=3,
)


def as_toml(table):
    return "".join(f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in table.items())


def probes_of(policy):
    nowhere = Context(None, None, None, None, [])
    scopes = fill_scopes(policy, begin_scopes(policy, nowhere), nowhere, lambda _: Lookup(), [])
    return [
        (str(host), protocol, port or None)
        for block in (b for scope in scopes if scope.rule.kind == "deny" for b in scope.blocks)
        for host in (block.addresses() if block.base else [block.target.name])
        for protocol, ports in block.methods.protocols()
        for port in ports
    ]


def is_read_or_refused_by_place(text):
    try:
        policy = parse_policy(text, "ours.toml")
    except PolicyError as refusal:
        return str(refusal).startswith("ours.toml") and "\n" not in str(refusal)
    return all(rule.entries or rule.resolve or rule.discover for rule in policy.rules)


@examples(400)
@given(made_of(*TOML_PIECES, most=16))
def test_any_text(text):
    assert is_read_or_refused_by_place(text)


@examples(250)
@given(
    st.dictionaries(st.sampled_from(POLICY_KEYS), values, max_size=1),
    st.dictionaries(st.sampled_from(DENY_KEYS), values, max_size=2),
)
def test_any_value_under_any_key(top, rule):
    rule = {"targets": "198.18.0.9", **rule}
    assert is_read_or_refused_by_place(f"{as_toml(top)}[[deny]]\n{as_toml(rule)}")


@examples(300)
@given(specs)
def test_any_spec_is_refused_or_has_something_to_probe(spec):
    try:
        (rule,) = build_policy(deny=spec).rules
    except TargetError:
        return
    assert rule.entries
    assert all(entry.methods.size and entry.target.size for entry in rule.entries)


def spelled(block):
    first, more, ports = block
    return f"{BASE + first}-{BASE + first + more}:{','.join(map(str, ports))}"


def listed(blocks):
    return {
        (str(BASE + first + n), "tcp", port)
        for first, more, ports in blocks
        for n in range(more + 1)
        for port in ports
    }


blocks = st.tuples(st.integers(0, 24), st.integers(0, 12), st.sets(st.integers(1, 3), min_size=1))


@examples(150)
@given(blocks, st.lists(blocks, max_size=4), st.lists(blocks, max_size=3))
def test_what_is_probed_is_the_denied_set_less_the_allowed_and_excepted(denied, allowed, excepted):
    hosts = [spelled(block).partition(":")[0] for block in excepted]
    text = as_toml({"except": hosts}) + "[[deny]]\n" + as_toml({"targets": spelled(denied)})
    text += "".join("[[allow]]\n" + as_toml({"targets": spelled(block)}) for block in allowed)
    first, last = denied[0], denied[0] + denied[1]
    # An allowed range gives way to a denied one strictly inside it.
    allowed = [
        b for b in allowed if not (b[0] <= first and last <= b[0] + b[1] and denied[1] < b[1])
    ]
    left = listed([denied]) - listed(allowed) - listed([(*b[:2], (1, 2, 3)) for b in excepted])
    if left:
        assert sorted(probes_of(parse_policy(text, ""))) == sorted(left)
    else:
        with pytest.raises(PolicyError, match="nothing is left to probe"):
            probes_of(parse_policy(text, ""))


@examples(100)
@given(st.text(max_size=8), st.text(max_size=8), st.sampled_from(["a.example", "[2001:db8::1]"]))
def test_a_proxys_login_is_read_back_and_never_shown(user, password, host):
    proxy = parse_proxy(f"http://{quote(user, '')}:{quote(password, '')}@{host}:3128/", "ours")
    assert proxy.credentials == (user.encode(), password.encode())
    assert (proxy.label, repr(proxy)) == (f"http://***@{host}:3128", f"<Proxy {proxy.label}>")


@examples(200)
@given(made_of("http://", "socks5://", "\ud800", *"@:/%", *SPEC_PIECES, most=6))
def test_any_proxy_url_has_a_host_or_a_problem(url):
    proxy = parse_proxy(url, "ours")
    assert bool(proxy.problem) != bool(proxy.host and 1 <= proxy.port <= 65535)


@examples(100)
@given(data=st.data())
def test_a_damaged_baseline_is_refused_or_usable(tmp_path_factory, data):
    document = json.loads((STORED / "baseline-1.json").read_text())
    part = data.draw(st.sampled_from([document, document["alive"][0]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(values | st.none())
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        baseline = load_baseline(path, build_policy(STORED / "policy-1.toml"))
    except PolicyError as refusal:
        message = str(refusal)
        assert message.startswith(str(path))
        return
    assert len(baseline.alive) <= 2 * len(document["alive"])
