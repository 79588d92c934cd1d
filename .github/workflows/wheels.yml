name: Wheels

on:
  pull_request:
    paths: [.github/workflows/wheels.yml, csrc/**, tests/wheel/**, MANIFEST.in, pyproject.toml, setup.py]
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: { persist-credentials: false }
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with: { python-version: "3.13" }
      - run: python -m pip install --constraint requirements-dist.txt build twine
      - run: python -m build --sdist && twine check --strict dist/*
      - name: Hold the tag to the version
        if: github.ref_type == 'tag'
        run: ls "dist/rawprobe-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with: { name: dist-sdist, path: dist/*.tar.gz, if-no-files-found: error }

  # Each runner builds for its own architecture, so every wheel is tested without emulation.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: { name: dist-sdist }
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with: { python-version: "3.13" }
      - name: Build the wheels from the sdist, and test them
        run: |
          mkdir source && tar -xzf rawprobe-*.tar.gz -C source --strip-components 1 && cd source
          python -m pip install --constraint requirements-dist.txt cibuildwheel
          python -m cibuildwheel --archs native
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: dist-${{ matrix.runner }}
          path: source/wheelhouse/*.whl
          if-no-files-found: error
