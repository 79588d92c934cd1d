"""Bad arguments and failure to start. What the network did is data, never an exception."""

from ._public import public


@public()
class RawprobeError(Exception):
    """The base of every error that rawprobe raises."""


@public()
class TargetError(RawprobeError, ValueError):
    """A target or port that cannot be probed as written."""


@public()
class OptionError(RawprobeError, ValueError):
    """An option with a value that cannot be used."""


@public()
class PolicyError(RawprobeError, ValueError):
    """A policy, rule or baseline that cannot be used."""


@public()
class PrivilegeError(RawprobeError, PermissionError):
    """The probe needs a socket that this process may not open."""
