# Builds the addon on each platform, and packs a tarball for each and one with all four. Nothing is published.
name: prebuilds

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  # Its script fetches a CUDA provider that the build does not use.
  ONNXRUNTIME_NODE_INSTALL: skip

jobs:
  build:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # These images have glibc 2.28, the oldest that ONNX Runtime runs on, and a recent compiler.
          - platform: linux-x64
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - platform: linux-arm64
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          - platform: darwin-arm64
            runner: macos-15
          - platform: win32-x64
            runner: windows-2022
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install nvcc, for the GPU's kernels
        if: matrix.platform == 'linux-x64'
        run: |
          dnf config-manager --add-repo https://developer.download.nvidia.com/compute/cuda/repos/rhel8/x86_64/cuda-rhel8.repo
          dnf install --assumeyes cuda-nvcc-13-0 cuda-cudart-devel-13-0
          echo CUDACXX=/usr/local/cuda-13.0/bin/nvcc >> "$GITHUB_ENV"
      - name: Build
        run: npm ci
      - name: Check that the kernels were built
        if: matrix.platform == 'linux-x64'
        run: ls prebuilds/linux-x64/libragproofcuda.so
      - name: Compare with the reference values
        run: npx ava test/native/hosting.test.js test/models/embeddings.test.js test/models/dinov2.test.js
      - name: Pack, and run the tarball in an empty project
        run: |
          npm pack
          checkout=$PWD
          mkdir ../empty
          cd ../empty
          npm init --yes
          npm install --ignore-scripts "$checkout"/ragproof-*.tgz
          npx ragproof doctor
          npx ragproof demo --retriever "$checkout/test/fixtures/models/tiny-siglip" --generator none
          npx ragproof scan node_modules/ragproof/demo/photos/cat.jpg
      - uses: actions/upload-artifact@v4
        with:
          name: prebuilds-${{ matrix.platform }}
          path: prebuilds
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: tarball-${{ matrix.platform }}
          path: ragproof-*.tgz
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v5
        with:
          pattern: prebuilds-*
          path: prebuilds
          merge-multiple: true
      - name: Pack, and check that each platform's own build is in it
        run: |
          sha256sum prebuilds/{linux-x64,linux-arm64,darwin-arm64,win32-x64}/ragproof.node > "$RUNNER_TEMP/sums"
          npm ci
          npm pack
          tar -xzf ragproof-*.tgz -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/package"
          sha256sum --check ../sums
      - uses: actions/upload-artifact@v4
        with:
          name: tarball-all
          path: ragproof-*.tgz
          if-no-files-found: error
