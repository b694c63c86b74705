#!/usr/bin/env bash
# Unpacks Debian's ARM Python, and LiteRT's aarch64 build, in the folder $1. Needs mmdebstrap and qemu-user-static.
set -euo pipefail
litert=$(python -c "from importlib.metadata import version; print(version('ai-edge-litert'))")
mmdebstrap --variant=extract --arch=arm64 --include=python3,libstdc++6,libgomp1 --skip=check/qemu bookworm "$1" "${@:2}"
python -m pip install --quiet --target "$1/site" --only-binary :all: --no-deps --python-version 3.11 \
    --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 "ai-edge-litert==$litert" numpy
