name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    # The real programs are Debian 12's and conda-forge's, and the tests make namespaces.
    container:
      image: mambaorg/micromamba:debian12
      options: --privileged --user root
    timeout-minutes: 40
    steps:
      - run: apt-get update -qq && apt-get install -qq -y git make python3
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: { persist-credentials: false }
      - run: git config --global safe.directory "$GITHUB_WORKSPACE" && .ci/run

  # The lab needs Linux, so macOS runs the loopback tests.
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: { persist-credentials: false }
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with: { python-version: "3.13" }
      - run: python -m pip install --constraint requirements-dev.txt . pytest
      - name: Test without privilege, and as root
        working-directory: ${{ runner.temp }}
        run: |
          cp -R "$GITHUB_WORKSPACE/tests/wheel" .
          python -m pytest wheel
          sudo "$(command -v python)" -B -m pytest -p no:cacheprovider wheel
