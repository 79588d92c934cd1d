"""Runs the command on a pseudo-terminal, and works out what a person would see."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import sys
import termios

_PIECE = re.compile(r"\x1b\[([0-9;?]*)([A-Za-z])|(.)", re.DOTALL)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
WITHOUT_RICH = "sys.modules['rich'] = None"


def command(*arguments, before="pass"):
    """The command, for which every run is long."""
    script = (
        f"import sys; {before}; from rawprobe._cli import main, progress;"
        "progress.BAR_AFTER, progress.LINES_EVERY = 0, 0.05; sys.exit(main.main())"
    )
    return [sys.executable, "-c", script, *arguments]


def screen(output, columns):
    """Every line, with those that scrolled away."""
    lines, row, column = [[]], 0, 0
    for number, action, character in _PIECE.findall(output):
        if action == "K":
            del lines[row][0 if number == "2" else column :]
        elif action == "A":
            row -= int(number or 1)
        elif character == "\r":
            column = 0
        elif character:
            if character == "\n" or column == columns:
                row, column = row + 1, 0
                lines += [[]] * (row == len(lines))
            if character != "\n":
                lines[row] += " " * (column - len(lines[row]))
                lines[row][column : column + 1] = character
                column += 1
    return "\n".join("".join(line).rstrip() for line in lines).rstrip().splitlines()


class Terminal:
    def __init__(self, host, argv, columns=100, env=None, **streams):
        self._columns, self._received = columns, b""
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        unset = [f"--unset={name}" for name in ("NO_COLOR", "COLUMNS", "LINES")]
        settings = {"TERM": "xterm", "PYTHONIOENCODING": "utf-8", **(env or {})}
        wrapper = ["env", *unset, *map("=".join, settings.items())]
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, **streams}
        self.process = host.popen(argv, wrapper=wrapper, **streams)
        os.close(slave)

    @property
    def output(self):
        return self._received.decode(errors="ignore")

    @property
    def screen(self):
        return screen(self.output, self._columns)

    def _read(self):
        assert select.select([self._master], [], [], 30)[0], self.output
        with contextlib.suppress(OSError):
            self._received += (data := os.read(self._master, 65536))
            return data
        return b""

    def wait_for(self, pattern):
        """Returns the screen once it shows the pattern."""
        while not re.search(pattern, "\n".join(self.screen)):
            assert len(self._received) < 200_000, self.screen
            assert self._read(), self.screen
        return self.screen

    def type(self, keys):
        os.write(self._master, keys.encode())

    def finish(self, interrupt=False):
        if interrupt:
            self.process.send_signal(signal.SIGINT)
        while self._read():
            pass
        os.close(self._master)
        return self.process.wait(30)
