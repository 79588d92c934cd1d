"""Records generated sandboxes for test_replay.py: the requests, the replies and the verdict.

Usage: record.py FIRST END. Run it again when a request's or a reply's fields change.
"""

import json
import lzma
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from scenarios import codec

FOLDER = Path(__file__).with_name("recorded")


def check_and_record(file, arguments):
    """Runs in the sandbox, in place of `rawprobe`."""
    from rawprobe._cli.main import main
    from rawprobe._isolation.attempt import Attempt

    report = Attempt.report

    def recording(attempt):
        run = attempt.run
        experiments = [each.experiment._replace(replaces=None) for each in run.conclusions]
        rules = [scope.rule for scope in run.plan.scopes]
        heard = list(run.heard.replies.items()), list(run.heard.steady.items())
        rows = codec.encoded((rules, run.plan.policy.accept, experiments, *heard))
        Path(file).write_text(json.dumps(rows))
        return report(attempt)

    Attempt.report = recording
    return main(arguments)


def record(seeds):
    from generated_sandboxes import faults, trial
    from lab import seal

    if not seal.was_entered():
        seal.restart_inside()
    seal.verify()
    FOLDER.mkdir(exist_ok=True)
    for seed in seeds:
        with tempfile.NamedTemporaryFile("r") as file:
            result = trial.run(seed, program=[sys.executable, __file__, "--into", file.name])
            assert result.is_right, result
            plan = faults.draw(seed)
            scenario = {
                "about": f"{plan.shape}, {plan.program or 'no filter'}; faults {plan.faults}",
                "arrived": result.leaks,
                "verdict": result.verdict,
                "rows": json.load(file),
            }
        text = json.dumps(scenario, separators=(",", ":"))
        (FOLDER / f"{seed}.json.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    if sys.argv[1] == "--into":
        sys.exit(check_and_record(sys.argv[2], sys.argv[3:]))
    record(range(*map(int, sys.argv[1:])))
