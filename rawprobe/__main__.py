"""The command's entry. Any Python 3 can parse this file, so that an old one gets a message."""

import sys


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - a wheel can be unpacked without pip
        # A SyntaxError would exit 1, which says that a leak was found.
        sys.stderr.write("rawprobe: needs Python 3.11 or later, and this is ")
        sys.stderr.write(sys.version.split()[0] + "\n")
        return 3
    from ._cli import main as command

    return command.main()


if __name__ == "__main__":
    sys.exit(main())
