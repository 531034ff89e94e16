# Fails a pull request that makes a benchmark slower, by its code or by upgrading jax or jaxlib.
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
  # Patterns of the files that pin jax. If empty: every lock, requirements file and environment.yml, in any folder.
  PINS: ""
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
      - uses: actions/checkout@v7
        with:
          # A pull request is checked out merged, so HEAD^ is the branch that it goes into.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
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
          before=HEAD
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then before=HEAD^; fi
          pairs="$BASE ${HEAD:-latest}"
          if [ -z "$BASE" ]; then
            pairs=$(jaxperf pins "$before" HEAD "${files[@]}") || {
              [ $? = 1 ]
              echo "::warning::No file pins jax, so this gate cannot see an upgrade. Pin it, or set PINS."
              echo "**No file pins jax, so this gate cannot see an upgrade.**" >> "$GITHUB_STEP_SUMMARY"
            }
          fi
          options=(--machine github-actions --markdown "$RUNNER_TEMP/verdicts.md")
          is_installed=false
          if [ "$INSTALL_REPOSITORY" = true ] && { [ -f pyproject.toml ] || [ -f setup.py ]; }; then
            is_installed=true
            options+=(--base-with "git:$(git rev-parse "$before")" --head-with "git:$(git rev-parse HEAD)")
          fi
          if [ -f "$ACCEPT" ]; then options+=(--accept "$ACCEPT"); fi
          status=0
          while read -r base head; do
            if [ "$base" = "$head" ] && [ "$is_installed" = false ]; then
              echo "Nothing to compare: both sides run the same code on jax $base." >> "$GITHUB_STEP_SUMMARY"
              continue
            fi
            : > "$RUNNER_TEMP/verdicts.md"
            jaxperf compare "$base" "$head" "${options[@]}" < /dev/null || status=$?
            cat "$RUNNER_TEMP/verdicts.md" >> "$GITHUB_STEP_SUMMARY"
          done <<< "$pairs"
          exit "$status"
