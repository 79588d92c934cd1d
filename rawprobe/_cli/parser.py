"""An argument parser that refuses abbreviations and raises its errors."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from .._errors import OptionError

_NEGATIVE_NUMBER = re.compile(r"-(\.?[0-9]|inf|nan)", re.IGNORECASE)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog=prog,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation that works today would break when an option is added.
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see `{self.prog} --help`)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        return self.parse_intermixed_args(self._with_negative_values_attached(words))

    def _with_negative_values_attached(self, words: Sequence[str]) -> list[str]:
        """Beside flags such as -4, argparse reads the -1 of `--timeout -1` as another flag."""
        attached: list[str] = []
        for word in words:
            option = self._option_string_actions.get(attached[-1]) if attached else None
            if option is not None and option.nargs != 0 and _NEGATIVE_NUMBER.match(word):
                attached[-1] += f"={word}"
            else:
                attached.append(word)
        return attached
