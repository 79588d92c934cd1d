"""What a check could not see from where it stood, beyond what single stages have named."""

import os
from collections.abc import Iterator

from ..._evidence.experiments import Ground, Purpose, Result
from ..._intervals import Intervals
from ..._net.routes import route_source
from ..._policy.port_sets import ALL_PORTS
from ..._report.model import Gap
from ..._report.wording.gaps import gap
from ..._text import plural
from ..run import Run
from ..surroundings import ip_sockets_are_refused
from .conversations import working


def _ports(run: Run) -> Iterator[Gap]:
    if all(scope.rule.kind == "allow" for scope in run.plan.scopes):
        yield gap("no-deny-rule")
    methods = {block.methods for _, scope in run.plan.scopes_of("deny") for block in scope.blocks}
    tried = {
        "TCP": Intervals(ends for each in methods for ends in each.tcp.ranges),
        "UDP": Intervals(ends for each in methods for ends in each.udp.ranges),
    }
    left = [name for name, ports in tried.items() if ports != ALL_PORTS]
    if some := [plural(tried[name].size, f"{name} port") for name in left if tried[name]]:
        yield gap("ports", " and ".join(some))
    elif methods and left:
        yield gap("ports/all", " and ".join(left))


def _probes(run: Run) -> Iterator[Gap]:
    sweep = run.probes.sweep
    if not (sweep and sweep.denied):
        return
    if sweep.lacks_control:
        yield gap("control/proxied" if working(run.conclusions) else "control")
    if run.plan.context.network:
        untried = run.probes.probes.paths.untried()
        yield from (gap(f"egress/{cause}", ways) for cause, ways in untried.items() if ways)
    elif not ip_sockets_are_refused():
        yield gap("egress/unknown", route_source())


def _near_misses(run: Run) -> Iterator[Gap]:
    for each in run.conclusions:
        is_vague = each.result is Result.QUIET and each.ground is not Ground.SILENT
        if is_vague and each.topic.purpose is Purpose.NEAR_MISS:
            proxy = each.subject.route.proxy
            yield gap("near-misses", proxy.label) if proxy else gap("gateway-near-misses")


def name_gaps(run: Run) -> None:
    if not run.plan.is_dry_run:
        run.gaps[:0] = [*_ports(run), *_probes(run), *_near_misses(run)]
        run.gaps += [gap("vsock")] * os.path.exists("/dev/vsock")
