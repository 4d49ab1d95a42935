name: CI
on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable && rustup default stable
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/fitout
            ~/.cargo/registry
          key: fitout-${{ hashFiles('Cargo.lock', '**/requirements.txt') }}
          restore-keys: fitout-
      - run: .ci/run
      - name: Build the CLI
        if: github.ref_type == 'tag'
        run: cargo install --locked --path . --root dist/cli
      - name: Keep the functions, the templates and the CLI
        if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with:
          name: fitout-${{ github.ref_name }}
          path: |
            dist
            infra
            statemachine
