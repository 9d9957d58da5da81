# NOT YET RUN. This workflow passes actionlint, but has never run on GitHub. Its Windows and macOS
# jobs would be the first runs of scrygpu on those systems, so expect them to find faults.
# .ci/run is the full set of checks.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PYTHON: python # the scripts make .venv from this one

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        # No runner has a real GPU to itself. scripts/test fails if it finds no adapter.
        include:
          # Vulkan and OpenGL: scripts/test installs Mesa's software drivers with apt.
          - { os: ubuntu-24.04, python: "3.11" }
          # DirectX 12: WARP, the "Basic Render Driver", comes with Windows.
          - { os: windows-2025, python: "3.12" }
          # Metal: the Apple silicon runners have a paravirtual GPU.
          - { os: macos-15, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - name: Keep the scripts' line endings
        if: runner.os == 'Windows'
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install, and run the first example
        id: install
        run: scripts/quickstart
      - name: Run the quick tests
        run: |
          # With CI set, a skipped test fails, and some tests can run only on Linux.
          [[ $RUNNER_OS == Linux ]] || unset CI
          scripts/test
      - name: Check every kernel on this driver
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          PATH=$PWD/.venv/bin:$PWD/.venv/Scripts:$PATH
          scrygpu info
          scrygpu check

  lint-and-docs:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install --editable ".[dev]"
      - run: ruff check && ruff format --check
      - run: mypy && mypy scrygpu/*.py
      - run: scripts/docs
      - uses: actions/upload-artifact@v4
        with:
          name: manual
          path: build/docs
