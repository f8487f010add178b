#!/usr/bin/env bash
# Installs CUDA 12.2 from conda-forge as target/cuda12, for the extended tests: CUDA 13 cannot compile for sm_70.
set -euo pipefail
cd "$(dirname "$0")/.."

toolkit=$PWD/target/cuda12
if [[ ! -f $toolkit/installed || ! -e $toolkit/lib/libnvrtc.so.12 ]]; then
    rm -rf "$toolkit"
    micromamba create --yes --quiet --prefix "$toolkit" --channel conda-forge cuda-version=12.2 cuda-nvcc-tools \
        cuda-nvcc-impl cuda-nvcc-dev_linux-64 cuda-cudart-dev cuda-cccl cuda-nvdisasm cuda-nvrtc
    touch "$toolkit/installed"
fi
