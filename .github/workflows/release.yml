# A tag such as v0.1.0 makes a draft release with the conda package, the archive and the wheel. A run by hand only
# builds and tests them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep --fixed-strings "project(reprise VERSION ${GITHUB_REF_NAME#v} " CMakeLists.txt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          post-cleanup: none
      - name: Build the three packages
        run: scripts/package
      - name: Test the archive and the wheel in a clean Debian root
        run: |
          sudo apt-get update
          sudo apt-get install --yes mmdebstrap debian-archive-keyring
          sudo scripts/test-package
      - name: List the hashes
        working-directory: build/dist
        run: |
          cp ../channel/linux-64/reprise-*.conda .
          sha256sum reprise-* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/dist
          compression-level: 0
          if-no-files-found: error

  # Only this job may write, and it runs none of the project's code.
  release:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "Reprise ${GITHUB_REF_NAME#v}"
          --notes "See CHANGELOG.md for the changes, and docs/install.md for how to install." reprise-* SHA256SUMS
