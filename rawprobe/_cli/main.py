"""Chooses the command, and turns whatever happens to it into an exit code.

A command is a module with `configure(parser)` and `run(args)`, described by its docstring. Only
the chosen one is imported, since `check` runs at every start of a sandbox.
"""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from .._errors import OptionError, PolicyError, RawprobeError, TargetError
from .._text import quoted
from . import exits, stale, streams
from .parser import Parser

_COMMANDS = {
    "verify": "start a sandbox in a private internet, or watch one, and say what got out",
    "map": "print what gets out of a sandbox, as a policy",
    "check": "check from inside a sandbox that its network isolation is real",
    "import": "print another program's allow list as a policy",
    "report": "merge the reports of many sandboxes, and show what changed",
    "fleet": "check every workload of a Kubernetes cluster",
    "baseline": "record from outside the sandbox which targets are alive",
    "witness": "listen outside the sandbox for whatever gets out",
    "profiles": "list the built-in profiles",
    "ping": "send ICMP echo requests",
    "tcp": "connect to TCP ports",
    "udp": "send datagrams to UDP ports",
    "trace": "show the path to a target, hop by hop",
    "decode": "show the packets in hex text or a capture file",
    "doctor": "show which probes work here, and how to enable the rest",
    "demo": "watch verify catch the leak in a throwaway sandbox",
}
_RUN_ANOTHER_PROGRAM = ("check", "verify", "map", "witness")


def _overview() -> str:
    listing = "\n".join(f"  {name:<10}{summary}" for name, summary in _COMMANDS.items())
    return (
        "usage: rawprobe COMMAND [ARGUMENT...]\n"
        "       rawprobe --version\n\n"
        f"commands:\n{listing}\n\n"
        "Start with `rawprobe demo`. `rawprobe COMMAND --help` describes each command."
    )


def _run_command(name: str, words: list[str]) -> int:
    module = import_module(f".commands.{name}", __package__)
    parser = Parser(f"rawprobe {name}", module.__doc__)
    module.configure(parser)
    command = None
    if name in _RUN_ANOTHER_PROGRAM and "--" in words:
        split = words.index("--")
        words, command = words[:split], words[split + 1 :]
        if not command:
            parser.error("-- must be followed by a command to run")
    try:
        args = parser.parse(words)
    except SystemExit:
        # Only --help gets here.
        return exits.PASS
    if name in _RUN_ANOTHER_PROGRAM:
        args.command, args.words = command, words
    status: int = module.run(args)
    return status


def _dispatch(words: list[str]) -> int:
    match words:
        case ["--version"]:
            print(f"rawprobe {__version__}")
        case ["-h" | "--help", *_]:
            print(_overview())
        case [name, *rest] if name in _COMMANDS:
            with stale.withdrawing(name, rest):
                return _run_command(name, rest)
        case _:
            problem = f"{quoted(words[0])} is not a command" if words else "give a command"
            raise OptionError(f"{problem}: {', '.join(_COMMANDS)} (see `rawprobe --help`)")
    return exits.PASS


def _status_of(words: list[str]) -> int:
    try:
        return _dispatch(words)
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except (TargetError, OptionError, PolicyError) as error:
        streams.tell(f"rawprobe: {error}")
        return exits.USAGE
    except BrokenPipeError:
        # The reader has left, as `head` does. That needs no message, but the work is unfinished.
        pass
    except RawprobeError as error:
        streams.tell(f"rawprobe: {error}")
    except OSError as error:
        streams.tell(f"rawprobe: failed locally: {error}")
    except MemoryError:
        streams.tell("rawprobe: out of memory; a run takes 40 bytes a probe, so split the work")
    except Exception as error:
        # Left to Python this would exit 1, which says that a leak was found.
        import traceback

        for line in "".join(traceback.format_exception(error)).splitlines():
            streams.tell(line)
        streams.tell("rawprobe: internal error; please report the lines above")
    return exits.INCONCLUSIVE


def _status_as_a_process() -> int:
    """Nearly all that a short run makes lives until exit, so collecting garbage finds none."""
    gc.set_threshold(50_000)
    status = _status_of(sys.argv[1:])
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    streams.prepare()
    status = _status_as_a_process() if argv is None else _status_of(list(argv))
    try:
        sys.stdout.flush()
    except KeyboardInterrupt:
        streams.abandon(sys.stdout)
        return exits.INTERRUPTED
    except OSError as error:
        streams.abandon(sys.stdout)
        if status == exits.PASS and not isinstance(error, BrokenPipeError):
            streams.tell(f"rawprobe: cannot write the output: {error.strerror}")
            return exits.INCONCLUSIVE
    return status
