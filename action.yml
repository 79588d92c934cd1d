name: rawprobe
description: Check that a sandbox's network isolation is real, and put the report in the job's summary.
branding: { icon: shield, color: green }

inputs:
  command:
    description: One of check, verify, map, fleet and report.
    default: check
  args:
    description: Its arguments, quoted as in a shell. Nothing in them is expanded.
    required: true
  report:
    description: Where check and verify save their JSON report. By default in the runner's temporary folder.
    default: ""
  wheel:
    description: A rawprobe wheel, for a runner with no package index or C compiler. May have a *.
    default: ""
  python:
    description: Python 3.11 or later.
    default: python3

outputs:
  verdict:
    description: pass, fail, inconclusive, or error if the arguments were refused.
    value: ${{ steps.run.outputs.verdict }}
  summary:
    description: The path of the report in Markdown, which fits a comment on a pull request.
    value: ${{ steps.run.outputs.summary }}
  report:
    description: The path of the JSON report of check or verify.
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        WHEEL: ${{ inputs.wheel }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/rawprobe.XXXXXX")
        "$PYTHON" -I -m venv "$home"
        source=("${GITHUB_ACTION_PATH}[yaml]")
        if [ -n "$WHEEL" ]; then
          wheel=$(compgen -G "$WHEEL") || { echo "::error::No file matches the input 'wheel'."; exit 2; }
          source=(--no-index "$wheel")
        fi
        "$home/bin/python" -I -m pip install --quiet --disable-pip-version-check "${source[@]}"
        echo "home=$home" >>"$GITHUB_OUTPUT"

    - id: run
      shell: bash
      env:
        RAWPROBE_HOME: ${{ steps.install.outputs.home }}
        RAWPROBE_COMMAND: ${{ inputs.command }}
        RAWPROBE_ARGS: ${{ inputs.args }}
        RAWPROBE_REPORT: ${{ inputs.report }}
      run: |
        "$RAWPROBE_HOME/bin/python" -I "$GITHUB_ACTION_PATH/scripts/github_action.py"
