name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        include:
          - { system: ubuntu-latest, other: aarch64-unknown-linux-gnu }
          - { system: macos-latest, other: x86_64-apple-darwin }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      OTHER: ${{ matrix.other }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: The tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup target add "$OTHER" && scripts/release "$OTHER"
      - name: The wheel runs the demo
        run: |
          python3 -m venv "$RUNNER_TEMP/empty"
          "$RUNNER_TEMP/empty/bin/pip" install --no-index --find-links dist revbench
          "$RUNNER_TEMP/empty/bin/bench" demo
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.system }}
          path: |
            dist/*.whl
            dist/*.tar.gz
  release:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: A draft, for a person to publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.whl *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes -- *
