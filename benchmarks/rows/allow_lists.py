"""What a long allow list adds to a check, through real squid."""

import json

from lab import programs, servers

from ..rig import FIRST, GATEWAY, Rig
from ..samples import Contender, RunError, in_turn
from ..scoring import SECONDS, Table, Target

_NAMES = [f"pkg{number}.example" for number in range(100)]
_DENY = ["--deny=outside.example:443", "--deny=198.18.0.9"]
# Three other names, and three other ports.
_NEAR_MISSES = 6 * len(_NAMES)


def _refused_near_misses(output: str) -> int:
    findings = (found for rule in json.loads(output)["rules"] for found in rule["findings"])
    targets = (found["target"] for found in findings if found["evidence"] == "rejected")
    return sum(int(each.split()[0]) for each in targets if each.endswith(" near misses"))


def through_squid(rig: Rig) -> Table:
    near, far = rig.pair()
    near.ip(f"route flush via {GATEWAY}")
    far.serve_udp(53, servers.resolver({name: [str(FIRST)] for name in _NAMES}))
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

    def check(name: str, expected: int, *only: str) -> Contender:
        argv = [rig.command, "check", "--format=json", *_DENY, *only]
        env = {"https_proxy": f"http://{GATEWAY}:3128"}
        run = rig.whole_process(near, argv, expected, _refused_near_misses, env=env)
        return Contender(name, run)

    bare = check("The deny rules alone", 0)
    only = (f"--only={name}:443" for name in _NAMES)
    listed = check(f"With {len(_NAMES)} names", _NEAR_MISSES, *only)
    more = Target(
        "Seconds added", lambda a, b: a.seconds - b.seconds, listed.name, bare.name, at_most=2
    )
    return Table(
        f"Two deny rules, in a sandbox whose only way out is a squid that permits {len(_NAMES)}"
        " names on port 443.",
        in_turn([listed, bare], rig.rounds(7)),
        [SECONDS],
        [more],
        "Near misses refused",
    )
