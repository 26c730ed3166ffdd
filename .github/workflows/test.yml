name: Tests and wheels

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

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install doctest with Homebrew
        if: runner.os == 'macOS'
        run: brew install doctest
      - name: Install doctest with vcpkg
        if: runner.os == 'Windows'
        run: |
          vcpkg install doctest:x64-windows
          echo "doctest_ROOT=$VCPKG_INSTALLATION_ROOT/installed/x64-windows" >>"$GITHUB_ENV"
      - name: Run the C++ and Python tests
        # The reference data is not in the repository, and with CI set its absence is a failure.
        run: |
          unset CI
          tests/run -q -n auto
        env:
          PYTHON: python

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Build and test the wheels, as pyproject.toml says
        run: |
          python -m pip install "cibuildwheel>=4,<5"
          unset CI
          python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v5
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
          if-no-files-found: error
