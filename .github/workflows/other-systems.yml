# The builds for other systems, and for a machine without libhwloc.
name: other-systems

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Type-check for macOS and Windows
        run: |
          rustup target add aarch64-apple-darwin x86_64-pc-windows-msvc
          scripts/check-other-systems

      - name: Test without libhwloc
        run: "HWLOC_NO_PKG_CONFIG=1 cargo test --locked --package layoutbench --test cli -- numa::"
