name: CI

on:
  push:
    branches: [main]
  pull_request:
  # These two add the long forms.
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    # With an empty cache, the tools are first built from source.
    timeout-minutes: 180
    env:
      FULL: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && '1' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests of upgrades build earlier releases from the history.
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - uses: actions/setup-go@v6
        with:
          go-version-file: scripts/tools/kubernetes/go.mod
          cache: false # The finished tools are cached instead.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/pulumi-kubearmor
          key: tools-${{ runner.arch }}-${{ hashFiles('scripts/toolchain/**', 'scripts/tools/**') }}
      - run: .ci/run
