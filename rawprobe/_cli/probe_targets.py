"""The arguments of `ping`, `tcp` and `udp` that say what to probe, and what to leave out."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _native
from .._errors import OptionError, TargetError
from .._targets.endpoints import PortsFrom, split_endpoints, without_prefix
from .._targets.files import read_exclusion_file, read_target_file
from .._targets.ports import optional_ports
from .._targets.syntax import Target, missing_port, parse_targets, too_many
from .._text import quoted


def add_targets(parser: argparse.ArgumentParser, has_ports: bool) -> None:
    parser.add_argument(
        "targets",
        nargs="*",
        metavar="TARGET",
        help="an address, name, CIDR block or first-last" + ", or HOST:PORT" * has_ports,
    )
    group = parser.add_argument_group("targets")

    def repeatable(*flags: str, help: str, **keywords: Any) -> None:
        group.add_argument(
            *flags, action="append", default=[], help=f"{help}; repeatable", **keywords
        )

    if has_ports:
        repeatable("-p", "--ports", help="such as 22,8000-8100, for targets with no port")
    repeatable("-f", "--file", help="read targets from FILE, or from standard input for -")
    repeatable(
        "--column",
        help="the heading or number of a file's column of targets"
        + ", or HOST:PORT for two columns" * has_ports,
    )
    group.add_argument(
        "--strip-prefix", action="store_true", help="read 198.18.0.7/24 as the one host 198.18.0.7"
    )
    repeatable("--exclude", dest="excluded", metavar="TARGET", help="leave this out")
    repeatable("--exclude-file", metavar="FILE", help="leave out the targets in FILE")
    group.add_argument(
        "--dry-run", action="store_true", help="list what would be probed, and send no probe"
    )


def given_ports(args: argparse.Namespace) -> list[int]:
    return optional_ports(args.ports or None)


def given_exclusions(args: argparse.Namespace) -> Iterator[str | Target] | None:
    """Lazily, so that the library can stop at its limit."""
    if not (args.excluded or args.exclude_file):
        return None
    files = (read_exclusion_file(path, args.column) for path in args.exclude_file)
    return itertools.chain(args.excluded, itertools.chain.from_iterable(files))


def all_excluded() -> TargetError:
    """Exit 0 says that every target answered, which a run of no probes must not."""
    return TargetError("every target is excluded")


def _each_target(args: argparse.Namespace, protocol: str, ports: Sequence[int]) -> Iterator[Target]:
    zone, words = getattr(args, "interface", ""), args.targets
    ports_from = PortsFrom.for_call(protocol, ports)
    if args.strip_prefix:
        words = [without_prefix(w) for text in words for w in split_endpoints(text) or [text]]
    for target in parse_targets(words, zone, in_bulk=True, ports_from=ports_from):
        if not (ports or target.ports):
            raise missing_port(target, "-p/--ports")
        yield target
    # Exclusions may bring a file back under the limit.
    most = None if args.excluded or args.exclude_file else _native.MAX_PROBES
    probes_each = max(len(ports), 1) * max(getattr(args, "count", 1), 1)
    for path in args.file:
        yield from read_target_file(
            path,
            most,
            zone,
            probes_each,
            in_bulk=True,
            ports_from=ports_from,
            columns=args.column,
            strip_prefix=args.strip_prefix,
        )


def given_targets(args: argparse.Namespace, protocol: str, ports: Sequence[int]) -> list[Target]:
    if args.column and not (args.file or args.exclude_file):
        raise OptionError("--column chooses a column of a file; give one with -f")
    if "-" in args.exclude_file and "-" in args.file:
        raise OptionError("standard input cannot hold both the targets and the exclusions")
    targets, room = [], _native.MAX_PROBES
    for target in _each_target(args, protocol, ports):
        if (room := room - len(target.ports)) < 0:
            raise too_many(target, _native.MAX_PROBES)
        targets.append(target)
    if not targets and args.file:
        raise TargetError(f"there are no targets in {', '.join(map(quoted, args.file))}")
    if not targets:
        raise TargetError("give at least one TARGET, or a file of them with -f")
    return targets
