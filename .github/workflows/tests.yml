name: Tests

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

jobs:
  # Lint, and the suite with PyTorch.
  full:
    name: ubuntu-24.04, Python 3.11, with lint and PyTorch
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run
        env:
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  # With the job above, each system meets an older Python and a newer one, and every supported Python runs.
  suite:
    name: ${{ matrix.system }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-24.04, python: "3.12" }
          - { system: ubuntu-24.04, python: "3.14t", gil: "0" }
          - { system: ubuntu-24.04-arm, python: "3.13" }
          - { system: ubuntu-24.04-arm, python: "3.14t", gil: "0" }
          - { system: macos-15, python: "3.11" }
          - { system: macos-15, python: "3.14" }
          - { system: windows-2025, python: "3.12" }
          - { system: windows-2025, python: "3.14" }
    env:
      # Otherwise one library that has not declared itself safe would switch the GIL back on.
      PYTHON_GIL: ${{ matrix.gil }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --no-compile --editable ".[dev]"
      - run: lanewise info
      - run: python -m pytest --quiet --numprocesses auto -ra
      - run: lanewise demo --width 320 --samples 16
