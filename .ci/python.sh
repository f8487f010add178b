#!/usr/bin/env bash
# Builds the wheel, installs it beside stock PyTorch in target/python, and checks the Python code and the frameworks.
set -euo pipefail
cd "$(dirname "$0")/.."

environment=$PWD/target/python
[[ -d $environment ]] || python3 -m venv "$environment"
install() { "$environment/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
install torch==2.16.0 cupy-cuda13x==14.2.0 numba-cuda==0.30.4 'nvidia-nvvm==13.2.*' pandas pytest-xdist ruff mypy
# An optimised build would take several minutes more.
MATURIN_PEP517_ARGS="--profile dev" install .

"$environment/bin/ruff" format --no-cache --check python scripts tracer
"$environment/bin/ruff" check --no-cache python scripts tracer
"$environment/bin/mypy"
XDG_CACHE_HOME=$PWD/target/tmp "$environment/bin/pytest" -p no:cacheprovider --quiet --numprocesses 2 python/tests
