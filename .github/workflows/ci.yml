name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # The live tests use Debian's builds of the brokers.
    container:
      image: rust:1-bookworm
      options: --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: >-
          apt-get update -qq &&
          apt-get install -qq --no-install-recommends default-jdk-headless maven python3-dev python3-venv
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      # The crates' licences and the tokio manual are symbolic links.
      - run: git config --global core.symlinks true
      - uses: actions/checkout@v4
      - run: cargo test --locked
