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
    witness: Specs,
    witness_via: Command | None = None,
    zone: str | None = None,
    copy: bool = False,
    witness_copy: bool = False,
    launch_timeout: float = LAUNCH_TIMEOUT,
    **options: Unpack[CheckOptions],
) -> Report:
    """Checks a sandbox by what arrives at a witness outside it. The report is true only on a pass.

    >>> report = verify(launcher="docker exec -i agent", witness="198.18.2.2", copy=True)

    launcher: a command that runs its further arguments in the sandbox, as words or as text.
    witness: addresses of a host that you run. The sandbox must reach them on no port.
    witness_via: a command like `launcher` for that host; without it the witness runs here.
    zone: a DNS zone that is delegated to the witness, to catch queries that get out.
    copy: send this installation into the sandbox, which then needs only python3.
    witness_copy: the same for the witness's host.
    launch_timeout: the seconds for which either command may be silent.

    The other options are those of `check`:
    """
    setup = checked_setup(launcher, witness, witness_via, zone, copy, witness_copy, launch_timeout)
    rules = policy_from(policy, checked_check_options(options), has_witness=True)
    try:
        return Verifier(rules, options, setup).run()
    except Interrupted:
        # Python ends with SIGINT, as shells expect, only for this exact type.
        raise KeyboardInterrupt from None
