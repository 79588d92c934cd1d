"""Where `-o` writes. A reader of the file sees the old contents or the new, never a part."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable

from .._errors import OptionError, RawprobeError


def is_special(path: str) -> bool:
    """A pipe, a device or a name for an open descriptor, which cannot be replaced."""
    is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def discard(path: str) -> None:
    """After a failed write: an earlier run's contents must not pass for this one's."""
    if not is_special(path):
        with contextlib.suppress(OSError):
            os.truncate(path, 0)
        with contextlib.suppress(OSError):
            os.unlink(os.path.realpath(path))


class Output:
    """Checked when made, so that a bad path is found before any probe is sent."""

    def __init__(self, path: str | None, inputs: Iterable[str | None] = ()) -> None:
        self.path = None if path == "-" else path
        if self.path is None:
            return
        if not os.path.basename(self.path) or os.path.isdir(self.path):
            raise OptionError(f"-o needs a file, and {self.path!r} is not one")
        for other in inputs:
            with contextlib.suppress(OSError):
                if other and os.path.isfile(other) and os.path.samefile(self.path, other):
                    raise OptionError(f"-o would overwrite the input {other}")
        if not is_special(self.path):
            try:
                descriptor, temporary = self._create_beside(self.path)
            except OSError as error:
                raise OptionError(f"cannot write {self.path}: {error.strerror}") from None
            os.close(descriptor)
            os.unlink(temporary)

    @staticmethod
    def _create_beside(path: str) -> tuple[int, str]:
        folder = os.path.dirname(os.path.realpath(path))
        temporary = os.path.join(folder, f".rawprobe-{os.urandom(6).hex()}")
        return os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), temporary

    def _replace(self, path: str, pieces: Iterable[str]) -> None:
        descriptor, temporary = self._create_beside(path)
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                with contextlib.suppress(OSError):
                    os.fchmod(descriptor, stat.S_IMODE(os.stat(path).st_mode))
                file.writelines(pieces)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, os.path.realpath(path))
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise

    def write(self, pieces: Iterable[str]) -> None:
        if self.path is None:
            sys.stdout.writelines(pieces)
            return
        try:
            if is_special(self.path):
                with open(self.path, "a", encoding="utf-8") as file:
                    file.writelines(pieces)
            else:
                self._replace(self.path, pieces)
        except OSError as error:
            raise RawprobeError(f"cannot write {self.path}: {error.strerror}") from None

    def discard(self) -> None:
        if self.path is not None:
            discard(self.path)
