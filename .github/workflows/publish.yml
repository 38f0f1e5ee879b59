name: Publish a converted model

on:
  workflow_dispatch:
    inputs:
      release:
        description: The release to convert
        default: StrandsAgents/strands-decider-2B-qwen3.5-v1-2610
        required: true
      quant:
        description: Its precision
        type: choice
        options: [q4, q8]
        default: q4
      repository:
        description: The Hub repository to write (org/name). Without one, the model is only verified
        required: false

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"
  DECIDER_WGPU: target/release/decider-wgpu
  # Inputs reach the shell as variables, so that they stay text.
  RELEASE: ${{ inputs.release }}
  QUANT: ${{ inputs.quant }}
  REPOSITORY: ${{ inputs.repository }}

jobs:
  convert:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - run: scripts/publish convert "$RELEASE" model "$QUANT"
      - run: cat model/README.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: model
          path: model
          compression-level: 0
          retention-days: 7
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: binary
          path: ${{ env.DECIDER_WGPU }}
          retention-days: 7
          if-no-files-found: error

  verify:
    needs: convert
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - uses: actions/download-artifact@v4
        with:
          name: model
          path: model
      - run: scripts/publish verify model

  upload:
    if: inputs.repository != ''
    needs: verify
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: model
          path: model
      - uses: actions/download-artifact@v4
        with:
          name: binary
          path: target/release
      - run: chmod +x "$DECIDER_WGPU"
      - run: pipx install "$(grep ^huggingface scripts/requirements-clients.txt)"
      - run: scripts/publish upload model "$REPOSITORY"
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
