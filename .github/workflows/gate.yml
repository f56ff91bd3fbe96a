# Fails a pull request that makes a kernel slower. docs/ci.md shows how to use it in another project.
name: gate

on:
  pull_request:
  # Pull requests can read the main branch's cache, but not each other's.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # A file that exists in every commit that has an engine.
      ENGINE: kernels/engine/include/engine.h
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false

      # A pull request is checked out merged into its target, so it differs from the first parent by
      # its own changes alone. The event's base.sha can be older than that parent.
      # On main, head is its own base: that verifies it, and leaves its build in the cache.
      - name: Find the base
        run: |
          base=HEAD
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            if git cat-file -e "HEAD^1:$ENGINE"; then
              base=HEAD^1
            else
              echo "::notice::The base has no engine yet, so this one is verified and compared with itself."
            fi
          fi
          echo "BASE=$(git rev-parse "$base")" >>"$GITHUB_ENV"

      - uses: actions/cache/restore@v6
        id: cache
        with:
          path: |
            ~/.cache/layoutbench
            ~/.cargo/registry
            target
          key: gate-${{ runner.os }}-${{ runner.arch }}-${{ env.BASE }}
          restore-keys: gate-${{ runner.os }}-${{ runner.arch }}-

      - name: Build layoutbench
        run: cargo build --release --locked --package layoutbench

      - name: Compare with the base
        env:
          # Otherwise a change to one function shifts the loops of others within their cache lines.
          RUSTFLAGS: -C llvm-args=-align-all-functions=6
        run: target/release/layoutbench gate --base "$BASE" --head HEAD --out "$RUNNER_TEMP/gate"

      - uses: actions/cache/save@v6
        if: ${{ github.event_name == 'push' && steps.cache.outputs.cache-hit != 'true' }}
        with:
          path: |
            ~/.cache/layoutbench
            ~/.cargo/registry
            target
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Show the summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/gate/summary.md" ]; then
            cat "$RUNNER_TEMP/gate/summary.md" >>"$GITHUB_STEP_SUMMARY"
          fi

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: ${{ runner.temp }}/gate
          if-no-files-found: ignore
