"""Bad arguments and failure to start. What the network did is data, never an exception."""


class RawprobeError(Exception):
    """The base of every error that rawprobe raises."""


class TargetError(RawprobeError, ValueError):
    """A target or port that cannot be probed as written."""


class OptionError(RawprobeError, ValueError):
    """An option with a value that cannot be used."""


class PolicyError(RawprobeError, ValueError):
    """A policy, rule or baseline that cannot be used."""


class PrivilegeError(RawprobeError, PermissionError):
    """The probe needs a socket that this process may not open."""
