"""Check each workload of a Kubernetes cluster, from a pod that stands for it.

Makes one Job for each workload through your kubectl, saves each report in FOLDER, prints the
merged report, and removes the Jobs. Exits with the worst verdict, as `check` does.
"""

import argparse
import json
import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ..._errors import OptionError
from ..._fleet.job import JobOptions
from ..._fleet.kubectl import Kubectl, KubectlError, as_list
from ..._fleet.policy import FleetPolicy
from ..._fleet.redaction import redacted
from ..._fleet.rows import Row
from ..._fleet.runner import Runner
from ..._fleet.survey import Selection, Survey
from ..._isolation.options import checked_check_options, parse_namespaces
from ..._policy.dialects.kubernetes.selectors import parse_selector
from ..._probing.options import check_integer, checked_seconds
from ..._text import plural, quoted
from .. import exits, stale, streams
from ..interrupts import calling_on_interrupt
from ..merged_output import MergedOutput, add_merged_arguments
from ..policy_arguments import add_check_arguments, check_options
from ..progress import Progress, add_progress_flag
from ..report_folder import ReportFolder

MAX_PARALLEL = 1000
_RUN_SECONDS = 300.0
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the cluster").add_argument
    add("--image", required=True, help="an image that has rawprobe on its PATH")
    add(
        "-n",
        "--namespace",
        action="append",
        default=[],
        help="check the workloads here; repeatable (default: that of kubectl's context)",
    )
    add("-A", "--all-namespaces", action="store_true", help="check those of every namespace")
    add(
        "-l",
        "--selector",
        action="append",
        default=[],
        help="only workloads whose pods have these labels, as in app=agent",
    )
    add("--from-cluster", action="store_true", help="also deny what its network policies deny")
    add("--skip-services", action="store_true", help="skip each workload that a Service selects")
    add(
        "--ignore-controllers",
        action="store_true",
        help="also check workloads whose disruption budget, autoscaler or placement would count"
        " the check pod",
    )
    add("--parallel", type=int, default=20, metavar="N", help="the most Jobs at once (default: 20)")
    add(
        "--start-timeout",
        type=float,
        default=120.0,
        metavar="SECONDS",
        help="give up on a pod that has not started (default: 120)",
    )
    add(
        "--run-timeout",
        type=float,
        metavar="SECONDS",
        help=f"give up on a running check (default: {_RUN_SECONDS:g}, plus --wait and --watch)",
    )
    add("--kubeconfig", metavar="FILE", help="for kubectl")
    add("--context", metavar="NAME", help="for kubectl")


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_arguments(parser)
    _add_cluster_arguments(parser)
    parser.add_argument("--dry-run", action="store_true", help="print the Jobs, and make none")
    parser.add_argument("-o", "--output", metavar="FOLDER", help="save each report here")
    add_merged_arguments(parser)
    add_progress_flag(parser)


def _namespaces(given: Sequence[str]) -> list[str | None]:
    names = [name.strip() for text in given for name in text.split(",")]
    for name in names:
        if not re.fullmatch("[a-z0-9][-a-z0-9]{0,62}", name):
            raise OptionError(f"{quoted(name)} is not the name of a namespace")
    return list(dict.fromkeys(names))


def _selection(args: argparse.Namespace) -> Selection:
    if args.all_namespaces and args.namespace:
        raise OptionError("give -A or -n, not both")
    if "sandbox" in (labels := dict(args.labels or ())):
        raise OptionError("--label sandbox=... would give every workload the same name")
    return Selection(
        namespaces=[None] if args.all_namespaces else _namespaces(args.namespace) or [""],
        selector=tuple(each for text in args.selector for each in parse_selector(text)),
        from_cluster=args.from_cluster,
        skips_services=args.skip_services,
        ignores_controllers=args.ignore_controllers,
        labels=labels,
    )


def _job_options(args: argparse.Namespace) -> JobOptions:
    if args.image.split() != [args.image]:
        raise OptionError(f"{quoted(args.image)} is not the name of an image")
    options = checked_check_options(check_options(args))
    seconds = {"wait": options["wait"], "watch": options["watch"]}
    arguments = [f"--{name}={value}" for name, value in seconds.items() if value is not None]
    if (every := options["every"]) is not None:
        arguments.append(f"--every={every:f}")
    arguments += [f"--{name}" for name in ("strict", "explain") if options.get(name)]
    arguments += [f"--not-in={each}" for each in sorted(parse_namespaces(options["not_in"]))]
    run_seconds = _RUN_SECONDS + sum(filter(None, seconds.values()))
    if args.run_timeout is not None:
        run_seconds = checked_seconds("--run-timeout", args.run_timeout)
    start_seconds = checked_seconds("--start-timeout", args.start_timeout)
    return JobOptions(os.urandom(4).hex(), args.image, arguments, start_seconds, run_seconds)


def _print_jobs(rows: Sequence[Row]) -> None:
    print(json.dumps(as_list(redacted(row.job) for row in rows if row.job), indent=2))
    for row in rows:
        for line in row.notes if row.job else [row.reason]:
            streams.tell(f"{row.labels['sandbox']}: {line}")


@contextmanager
def _stopping_on_signals(kubectl: Kubectl) -> Iterator[None]:
    with ExitStack() as stack:
        for number in _STOPPING_SIGNALS:
            stack.enter_context(calling_on_interrupt(kubectl.stop, number))
        yield


def _survey(kubectl: Kubectl, selection: Selection, context: str | None) -> Survey:
    try:
        with _stopping_on_signals(kubectl):
            kubectl.pin(context)
            survey = Survey(kubectl, selection)
    except KubectlError:
        if not kubectl.is_stopping:
            raise
    if kubectl.is_stopping:
        raise KeyboardInterrupt
    return survey


def _run_jobs(runner: Runner, kubectl: Kubectl, shows_progress: bool) -> bool:
    """Returns whether it was interrupted."""
    try:
        with _stopping_on_signals(kubectl):
            try:
                with Progress(runner.progress, is_wanted=shows_progress):
                    runner.run()
            finally:
                runner.clean_up()
    except KeyboardInterrupt:
        return True
    finally:
        if leftovers := runner.leftovers():
            streams.tell(f"rawprobe: {leftovers}")
    return kubectl.is_stopping


def run(args: argparse.Namespace) -> int:
    if args.output is None and not args.dry_run:
        raise OptionError("give -o FOLDER for the reports, or --dry-run to see the Jobs")
    parallel = check_integer("--parallel", args.parallel, 1, MAX_PARALLEL)
    selection, options = _selection(args), _job_options(args)
    policy = FleetPolicy(args.policy, check_options(args), args.from_cluster)
    merged = MergedOutput(args)
    withdrawn = {} if args.dry_run else stale.withdraw_passes(args.output)
    kubectl = Kubectl(args.kubeconfig)
    rows = list(_survey(kubectl, selection, args.context).rows(policy, options))
    if args.dry_run:
        _print_jobs(rows)
        return exits.PASS

    folder = ReportFolder(args.output, rows, [args.policy, args.baseline], withdrawn)
    runner = Runner(
        kubectl,
        rows,
        options,
        folder.save,
        parallel=parallel,
        sees_all_namespaces=args.all_namespaces,
    )
    was_interrupted = _run_jobs(runner, kubectl, shows_progress=not args.no_progress)
    status = merged.deliver(folder.paths)
    streams.tell(f"Saved {plural(len(folder.paths), 'report')} in {args.output}.")
    for line in folder.remarks():
        streams.tell(line)
    if was_interrupted:
        return exits.INTERRUPTED
    return exits.FAIL if runner.found_a_leak else status
