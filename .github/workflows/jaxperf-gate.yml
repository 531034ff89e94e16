# Fails a pull request that makes a benchmark slower, by its code or by moving the jax==X pin.
# Run it by hand to try any upgrade. The table of verdicts is in the run's summary.
name: JAX gate

on:
  pull_request:
  workflow_dispatch:
    inputs:
      base:
        description: The release in use
        required: true
      head:
        description: The release to upgrade to
        default: latest

env:
  # What pip installs jaxperf from. It is not on PyPI.
  SOURCE: ${{ vars.JAXPERF_SOURCE || '.' }}
  # The files that may pin jax==X. Without a pin, a side runs on the latest release.
  PINS: requirements*.txt pyproject.toml
  # Whether each side gets its own revision of this repository, where that is a Python package.
  INSTALL_REPOSITORY: false
  # If this file exists, it lists the slowdowns to tolerate, as lines of NAME RATIO.
  ACCEPT: jaxperf-accept.txt
  JAXPERF_CACHE_SIZE: 8GB

permissions:
  contents: read

concurrency:
  group: jaxperf-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          # A pull request is checked out merged, so HEAD^ is the branch that it goes into.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          # No one Python fits every JAX release.
          python-version: |
            3.11
            3.12
      - name: Install jaxperf
        run: python -m pip install "${SOURCE:?Set the repository variable JAXPERF_SOURCE to a git URL or a wheel of jaxperf}"
      - name: Compare
        env:
          BASE: ${{ inputs.base }}
          HEAD: ${{ inputs.head }}
        run: |
          read -ra files <<< "$PINS"
          pinned() {
            git grep -hiE '^[^#]*jax' "$1" -- "${files[@]}" |
              sed -nE 's/^([^#]*[^-_[:alnum:]#])?jax(\[[^]]*\])? *== *([0-9]+(\.[0-9]+)*).*/\3/p' | grep -m 1 . || echo latest
          }
          before=HEAD
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then before=HEAD^; fi
          base="${BASE:-$(pinned "$before")}"
          head="${HEAD:-$(pinned HEAD)}"
          options=(--machine github-actions --markdown "$GITHUB_STEP_SUMMARY")
          if [ "$INSTALL_REPOSITORY" = true ] && { [ -f pyproject.toml ] || [ -f setup.py ]; }; then
            options+=(--base-with "git:$(git rev-parse "$before")" --head-with "git:$(git rev-parse HEAD)")
          elif [ "$base" = "$head" ]; then
            echo "Nothing to compare: both sides run the same code on jax $base." >> "$GITHUB_STEP_SUMMARY"
            exit 0
          fi
          if [ -f "$ACCEPT" ]; then options+=(--accept "$ACCEPT"); fi
          jaxperf compare "$base" "$head" "${options[@]}"
