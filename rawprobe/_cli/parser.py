"""An argument parser that refuses abbreviations and raises its errors."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from .._errors import OptionError
from .._text import quoted

_NEGATIVE_NUMBER = r"(?i)-(\.?[0-9]|inf|nan)"

# Python ships no translations for argparse, and looking for them imports `locale`.
vars(argparse)["_"] = lambda message: message


def _unseen_formatter(prog: str) -> argparse.HelpFormatter:
    """argparse makes one for each argument, and finding the terminal's width imports `shutil`."""
    return argparse.HelpFormatter(prog, width=80)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog=prog,
            description=description,
            formatter_class=_unseen_formatter,
            # Any text here keeps argparse from laying out the usage before each parse.
            usage="",
            # An abbreviation that works today would break when an option is added.
            allow_abbrev=False,
        )
        self._positional_counts: list[tuple[argparse.Action, int | str | None]] = []

    def format_help(self) -> str:
        self.formatter_class, self.usage = argparse.RawDescriptionHelpFormatter, None
        # While it parses options, argparse hides the positional arguments.
        for action, nargs in self._positional_counts:
            action.nargs = nargs
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message} (see `{self.prog} --help`)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        self._positional_counts = [(each, each.nargs) for each in self._get_positional_actions()]
        return self.parse_intermixed_args(self._with_negative_values_attached(words))

    def _with_negative_values_attached(self, words: Sequence[str]) -> list[str]:
        """Beside flags such as -4, argparse reads the -1 of `--timeout -1` as another flag."""
        attached: list[str] = []
        for word in words:
            option = self._option_string_actions.get(attached[-1]) if attached else None
            is_value = option is not None and option.nargs != 0
            if not is_value and word.startswith(("\u2013", "\u2014")):
                self.error(f"{quoted(word)} begins with a typographic dash; type - or -- instead")
            if is_value and word.startswith("-") and re.match(_NEGATIVE_NUMBER, word):
                attached[-1] += f"={word}"
            else:
                attached.append(word)
        return attached
