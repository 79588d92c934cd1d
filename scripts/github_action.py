"""The second step of action.yml: runs rawprobe, writes the job's summary, and exits as it did."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

RAWPROBE = [sys.executable, "-I", "-m", "rawprobe"]
SAVE_JSON, PRINT_MARKDOWN = ("check", "verify"), ("map", "fleet", "report")
USAGE = 2
VERDICTS = {0: "pass", 1: "fail", USAGE: "error"}


def arguments_of(command: str, text: str) -> list[str]:
    """Raises ValueError."""
    if command not in (*SAVE_JSON, *PRINT_MARKDOWN):
        raise ValueError(f"the command must be one of {', '.join((*SAVE_JSON, *PRINT_MARKDOWN))}")
    words = shlex.split(text.replace("\\\n", ""))
    own = words[: words.index("--")] if "--" in words else words
    # These would take the report away from the summary, or end without a verdict.
    refused = ["--format", "--dry-run", "--forever", "--help", "-h"]
    refused += [] if command in ("map", "fleet") else ["--output", "-o"]
    if flag := next((word for word in own if word.startswith(tuple(refused))), None):
        raise ValueError(f"{flag} cannot be in the action's args")
    if command == "check" and own != words:
        raise ValueError("run the command after -- as the job's next step")
    return words


def rawprobe(*words: str) -> tuple[int, str, str]:
    done = subprocess.run([*RAWPROBE, *words], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def run(command: str, report: str) -> tuple[int, str, str]:
    """The exit code, the Markdown if there is any, and what was said beside it."""
    try:
        words = arguments_of(command, os.environ["RAWPROBE_ARGS"])
    except ValueError as error:
        return USAGE, "", f"rawprobe: {error}\n"
    if command in PRINT_MARKDOWN:
        return rawprobe(command, "--format=markdown", *words)
    status, _, said = rawprobe(command, "--format=json", f"--output={report}", *words)
    markdown = "" if status == USAGE else rawprobe("report", "--format=markdown", report)[1]
    return status, markdown, said


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    home, command = Path(os.environ["RAWPROBE_HOME"]), os.environ["RAWPROBE_COMMAND"]
    report = os.path.abspath(os.environ["RAWPROBE_REPORT"] or home / "report.json")
    status, markdown, said = run(command, report)
    verdict = VERDICTS.get(status, "inconclusive")
    cause = textwrap.indent(said[-4000:], "    ")
    markdown = markdown or f"## {verdict.upper()}: rawprobe gave no report\n\n{cause}"
    (summary := home / "summary.md").write_text(markdown, encoding="utf-8")
    append("GITHUB_STEP_SUMMARY", markdown)
    saved = report if command in SAVE_JSON and status != USAGE else ""
    append("GITHUB_OUTPUT", f"verdict={verdict}\nsummary={summary}\nreport={saved}\n")
    # The runner obeys commands in the log, and a server's banner is part of the report.
    token = os.urandom(16).hex()
    print(f"::stop-commands::{token}\n{said}{markdown}\n::{token}::")
    if status:
        print(f"::error title=rawprobe::The verdict is {verdict}; see the job's summary.")
    return status if status >= 0 else 3


if __name__ == "__main__":
    sys.exit(main())
