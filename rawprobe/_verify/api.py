"""`rawprobe.verify`."""

from typing import Unpack

from .._isolation.options import CheckOptions, Path, checked_check_options, policy_from
from .._keywords import shows_keywords
from .._report.model import Interrupted, Report
from .._targets.types import Specs
from .options import LAUNCH_TIMEOUT, Command, checked_setup
from .outside.verifier import Verifier


@shows_keywords(CheckOptions)
def verify(
    policy: Path | None = None,
    *,
    launcher: Command,
    witness: Specs | None = None,
    try_names: Specs | None = None,
    witness_via: Command | None = None,
    zone: str | None = None,
    copy: bool = False,
    witness_copy: bool = False,
    launch_timeout: float = LAUNCH_TIMEOUT,
    **options: Unpack[CheckOptions],
) -> Report:
    """Checks a sandbox by what arrives at a witness outside it. The report is true only on a pass.

    >>> report = verify(launcher="srt --settings srt.json --", allow_lists="srt:srt.json")

    launcher: a command that runs its further arguments in the sandbox, as words or as text.
    witness: "private" starts the launcher in a simulated internet, and "uplink" hears what leaves
        this machine. Or the addresses of a host that you run, which the sandbox must reach on no
        port. With none it is "private", or "uplink" if the sandbox turns out to be outside that.
    try_names: more names to ask for in the private internet, besides the well-known ones.
    witness_via: a command like `launcher` for a witness's host; without it the witness runs here.
    zone: a DNS zone that is delegated to the witness, to catch queries that get out.
    copy: send this installation into the sandbox, which then needs only a shell.
    witness_copy: the same for the witness's host.
    launch_timeout: the seconds for which either command may be silent.

    The other options are those of `check`:
    """
    setup = checked_setup(
        launcher, witness, witness_via, zone, copy, witness_copy, launch_timeout, try_names
    )
    rules = policy_from(policy, checked_check_options(options), has_witness=True)
    try:
        return Verifier(rules, options, setup).run()
    except Interrupted:
        # Python ends with SIGINT, as shells expect, only for this exact type.
        raise KeyboardInterrupt from None
