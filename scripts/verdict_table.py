"""Prints the judge's table as docs/verdicts.md has it."""

from collections.abc import Iterator

from rawprobe._evidence.replies import Sign
from rawprobe._isolation.judge.table import TABLE


def lines() -> Iterator[str]:
    yield from ("| The reply | When | Conclusion |", "|---|---|---|")
    for _, signs, applies, result in TABLE:
        names = ["any"] if len(signs) == len(Sign) else [each.name for each in signs]
        replies = ", ".join(names).lower().replace("_", " ")
        yield f"| {replies} | {applies.__doc__} | {result.name.lower() if result else 'varies'} |"


if __name__ == "__main__":
    print("\n".join(lines()))
