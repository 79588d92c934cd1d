"""Print other programs' allow lists as one policy. Sends nothing.

`check --from DIALECT:FILE` reads such a list as it is; import it to edit it or to keep it.
"""

import argparse
import json
from collections.abc import Iterator

from ..._errors import PolicyError
from ..._policy.dialects import DIALECTS, ImportedList, file_of, read_allow_list
from ..._policy.policy_file import MAX_POLICY_BYTES
from ..._text import plural, printable
from .. import exits, streams
from ..output import Output

_NEEDS_TARGETS = "A check needs targets that stand for everything else"


def configure(parser: argparse.ArgumentParser) -> None:
    listing = (f"  {name:<15}{dialect.summary}" for name, dialect in DIALECTS.items())
    parser.epilog = "\n".join(["dialects:", *listing])
    parser.add_argument("lists", nargs="+", metavar="DIALECT:FILE", help="FILE may be - for stdin")
    parser.add_argument("-o", "--output", metavar="POLICY", help="write it here, atomically")


def _string(spec: str) -> str:
    return json.dumps(spec, ensure_ascii=False)


def _policy_lines(lists: list[str], imported: ImportedList) -> Iterator[str]:
    comments = [f"Imported from {spec}" for spec in lists] + imported.notes
    yield from (f"# {printable(comment)}" for comment in comments)
    yield ""
    yield f"# {_NEEDS_TARGETS}. Switch on this profile,"
    yield "# or add a [[deny]] rule with a host that you run."
    yield '# include = ["internet"]'
    yield ""
    if imported.accept:
        yield f"accept = [{', '.join(map(_string, imported.accept))}]"
    items = [f"  {_string(spec)}," for spec in imported.only]
    yield from ["only = [", *items, "]"] if items else ["only = []"]
    for spec in imported.deny:
        yield from ("", "[[deny]]", f"targets = [{_string(spec)}]")


def run(args: argparse.Namespace) -> int:
    output = Output(args.output, map(file_of, args.lists))
    imported = read_allow_list(*args.lists)
    policy = "".join(f"{line}\n" for line in _policy_lines(args.lists, imported))
    if len(policy.encode()) > MAX_POLICY_BYTES:
        raise PolicyError("as a policy this would be too large to load; use `check --from`")
    output.write([policy])
    if output.path:
        for note in imported.notes:
            streams.tell(f"Note: {note}")
        counts = f"{plural(len(imported.only), 'permitted target')} and {len(imported.deny):,}"
        streams.tell(f"Wrote {counts} denied to {output.path}.")
    if not imported.deny:
        streams.tell(f"{_NEEDS_TARGETS}: add --profile internet, or a [[deny]] rule.")
    return exits.PASS
