# Checks a runner's egress rules before the job does anything that depends on them.
# Copy this to .github/workflows/, and commit your policy and a rawprobe wheel under ci/.
name: Isolated build

on: push

permissions:
  contents: read

jobs:
  build:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: { persist-credentials: false }

      - name: Check the runner's isolation
        shell: bash # with pipefail, so that tee does not hide the verdict
        run: |
          python3 -m venv "$RUNNER_TEMP/rawprobe"
          "$RUNNER_TEMP/rawprobe/bin/pip" install --quiet --no-index ci/rawprobe-*.whl
          "$RUNNER_TEMP/rawprobe/bin/rawprobe" check ci/policy.toml | tee "$RUNNER_TEMP/report.txt"

      - name: Show the report in the job's summary
        if: always()
        run: sed 's/^/    /' "$RUNNER_TEMP/report.txt" >>"$GITHUB_STEP_SUMMARY"

      - run: make
