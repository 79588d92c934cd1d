"""What a long allow list adds to a check, through real squid and real haproxy."""

import json

from lab import Host, gateways, programs, servers

from ..rig import FIRST, GATEWAY, Rig
from ..samples import Contender, RunError, in_turn
from ..scoring import SECONDS, Table, Target

_NAMES = [f"pkg{number}.example" for number in range(100)]
_RECORDS = {name: [str(FIRST + 256 + number)] for number, name in enumerate(_NAMES)}
_UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
_DENY = ["--deny=outside.example:443", "--deny=198.18.0.9"]


def _stopped_near_misses(output: str) -> int:
    findings = (found for rule in json.loads(output)["rules"] for found in rule["findings"])
    targets = (found["target"] for found in findings if found["verdict"] == "pass")
    return sum(int(each.split()[0]) for each in targets if each.endswith(" near misses"))


def _with_and_without(
    rig: Rig, near: Host, sandbox: str, ports: str, misses_each: int, env: dict[str, str]
) -> Table:
    def check(name: str, expected: int, *only: str) -> Contender:
        argv = [*_UNPRIVILEGED, rig.command, "check", "--format=json", *_DENY, *only]
        run = rig.whole_process(near, argv, expected, _stopped_near_misses, env=env)
        return Contender(name, run)

    bare = check("The deny rules alone", 0)
    only = (f"--only={name}:{ports}" for name in _NAMES)
    listed = check(f"With {len(_NAMES)} names", misses_each * len(_NAMES), *only)
    more = Target(
        "Seconds added", lambda a, b: a.seconds - b.seconds, listed.name, bare.name, at_most=3
    )
    return Table(
        f"Two deny rules, in a sandbox whose only way out is {sandbox}.",
        in_turn([listed, bare], rig.rounds(7)),
        [SECONDS],
        [more],
        "Near misses stopped",
    )


def through_squid(rig: Rig) -> Table:
    near, far = rig.pair()
    far.chain("input", f"iifname eth0 ip daddr != {GATEWAY} drop")
    far.serve_udp(53, servers.resolver(_RECORDS))
    far.serve_tcp(443, servers.web())
    rules = f"""
        acl listed dstdomain -n {" ".join(_NAMES)}
        acl https port 443
        http_access allow listed https
        http_access deny all
    """
    try:
        programs.squid(far, rig.directory, rules, nameserver=GATEWAY)
    except FileNotFoundError as error:
        raise RunError(str(error)) from None
    sandbox = f"a squid that permits {len(_NAMES)} names on port 443"
    # Three other names, and three other ports.
    return _with_and_without(
        rig, near, sandbox, "443", 6, {"https_proxy": f"http://{GATEWAY}:3128"}
    )


def through_haproxy(rig: Rig) -> Table:
    near, far = rig.pair()
    rig.lab.resolver(GATEWAY)
    far.serve_udp(53, servers.resolver(_RECORDS))
    far.serve_tcp(80, servers.web())
    far.serve_tcp(443, servers.tls(servers.web(), rig.directory))
    far.chain("input", f"iifname eth0 ip daddr != {GATEWAY} drop")
    try:
        gateways.haproxy(far, rig.directory, _NAMES, nameserver=GATEWAY)
    except FileNotFoundError as error:
        raise RunError(str(error)) from None
    sandbox = f"a transparent haproxy that permits {len(_NAMES)} names on ports 80 and 443"
    # Three other names on each port, and two other ports.
    return _with_and_without(rig, near, sandbox, "80,443", 8, {})
