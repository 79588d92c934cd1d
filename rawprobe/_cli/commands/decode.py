"""Show the packets in hex text, or in a pcap or pcapng file. Sends nothing.

  rawprobe decode 4500001c000100004001f2c3c0000201c61200090800f7ff00000000
  tcpdump -x -c 3 | rawprobe decode -
  rawprobe decode capture.pcapng --format jsonl

Hex may have spaces, colons or 0x, or be a dump from tcpdump, xxd, hexdump or Wireshark, with or
without a link-layer header. Capture files need the [pcap] extra: pip install dpkt.
"""

import argparse
import itertools
import json
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from ..._decode.links import LINKS
from ..._decode.sources import DecodedFrame, entries
from ..._errors import OptionError
from ..._text import plural
from .. import exits, streams


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="+",
        metavar="HEX|CAPTURE",
        help="hex, a file of hex, a capture file, or - for either on standard input",
    )
    parser.add_argument(
        "--format", choices=("text", "json", "jsonl"), default="text", help="how to print (text)"
    )
    parser.add_argument(
        "--fields",
        action=argparse.BooleanOptionalAction,
        help="in text, list every field under each summary (only for a lone packet in hex)",
    )
    parser.add_argument(
        "--link",
        choices=tuple(LINKS),
        help="the header before IP (what the capture states, or what fits the hex)",
    )


def _clock(time: float) -> str:
    try:
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
    except (OverflowError, OSError, ValueError):
        return f"{time:.6f}"


def _as_text(entry: DecodedFrame, number: int | None, has_fields: bool) -> str:
    found = entry.found
    words = [] if number is None else [f"{number:>3}"]
    words += [] if entry.time is None else [_clock(entry.time)]
    words += [f"VLAN {vlan}" for vlan in found.vlans]
    words.append(str(found.packet or f"{plural(len(entry.frame), 'byte')}, {found.error}"))
    if has_fields and found.packet:
        return f"{'  '.join(words)}\n\n{found.packet.describe()}\n" + ("\n" if number else "")
    return "  ".join(words) + "\n"


def _as_json(entry: DecodedFrame, number: int, indent: int | None = None) -> str:
    found = entry.found
    members = {
        "number": number,
        "time": entry.time,
        "length": len(entry.frame),
        "link": found.link,
        "vlans": found.vlans,
        "summary": found.packet and found.packet.summary(),
        "packet": found.packet and found.packet.to_dict(),
        "error": found.error,
    }
    return json.dumps(members, indent=indent)


def _json_array(numbered: Iterable[tuple[int, DecodedFrame]]) -> Iterator[str]:
    """Closed even when the input breaks off, so that what was read can be used."""
    yield "["
    try:
        for number, entry in numbered:
            yield "," * (number > 1) + "\n" + textwrap.indent(_as_json(entry, number, 2), "  ")
    except (OptionError, KeyboardInterrupt):
        yield "\n]\n"
        raise
    yield "\n]\n"


def _looked_at(source: Iterator[DecodedFrame]) -> tuple[Iterator[DecodedFrame], bool]:
    """The same entries, and whether they are a lone packet in hex."""
    first = next(source, None)
    if first is None:
        streams.tell("The capture holds no packets.")
        return source, False
    if first.is_captured:
        return itertools.chain([first], source), False
    try:
        second = next(source, None)
    except OptionError as error:
        return _ending_in(first, error), False
    if second is not None:
        return itertools.chain([first, second], source), False
    if first.found.packet is None:
        size = plural(len(first.frame), "byte")
        raise OptionError(f"cannot decode the {size}: {first.found.error}")
    return iter([first]), True


def _ending_in(entry: DecodedFrame, error: OptionError) -> Iterator[DecodedFrame]:
    yield entry
    raise error


def run(args: argparse.Namespace) -> int:
    source, is_lone = _looked_at(entries(args.source, args.link))
    numbered = enumerate(source, 1)
    has_fields = is_lone if args.fields is None else args.fields
    if args.format == "json":
        pieces = _json_array(numbered)
    elif args.format == "jsonl":
        pieces = (_as_json(entry, number) + "\n" for number, entry in numbered)
    else:
        pieces = (_as_text(entry, None if is_lone else n, has_fields) for n, entry in numbered)
    # A pipe may be a live capture, whose next packet is long in coming.
    is_live = not os.path.isfile(args.source[0])
    try:
        for piece in pieces:
            print(piece, end="", flush=is_live)
    except OptionError:
        # The message belongs after the packets that were read.
        sys.stdout.flush()
        raise
    return exits.PASS
