# Builds a wheel and a binary for each system, and attaches them to a draft release of the tag.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      # What is downloaded must start on machines without libhwloc.
      HWLOC_NO_PKG_CONFIG: "1"
      TARGET: ${{ matrix.target }}
    steps:
      - name: Check out links as links
        run: git config --global core.symlinks true

      - uses: actions/checkout@v7

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      # A binary needs the glibc that it was linked with, so Linux builds in Debian 11, which has 2.31.
      - name: Build the binary and the engine library
        run: |
          build=(cargo build --release --locked --package layoutbench --package layoutbench-engine)
          if [ "$RUNNER_OS" = Linux ]; then
            docker run --rm --user "$(id -u):$(id -g)" --env HWLOC_NO_PKG_CONFIG \
              --volume "$PWD:/source" --workdir /source rust:1.89-bullseye "${build[@]}"
          else
            "${build[@]}"
          fi
          folder=layoutbench-$TARGET
          mkdir dist "$folder"
          cp README.md LICENSE-* kernels/engine/include/*.h "$folder"
          find target/release -maxdepth 1 -type f \( -name layoutbench -o -name layoutbench.exe \
            -o -name '*layoutbench_engine.so' -o -name '*layoutbench_engine.dylib' \
            -o -name 'layoutbench_engine.dll*' \) -exec cp {} "$folder" \;
          "$folder/layoutbench" run --suite ci --threads 1 --time 0.01
          tar -czf "dist/$folder.tar.gz" "$folder"

      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist --target-dir target-wheel

      - name: Test the wheel
        run: |
          python -m pip install dist/*.whl --requirement harness/python/tests/requirements.txt
          python -m pytest harness/python/tests/test_new_arrays.py
          layoutbench run --suite ci --threads 1 --time 0.01 --engine layoutbench --engine numpy

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true

      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --generate-notes
