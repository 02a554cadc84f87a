#!/usr/bin/env bash
# Installs lockfiles/NAME.txt into a virtual environment: hash-checked wheels and nothing else.
# Usage: install-lock.sh VENV NAME
set -euo pipefail
venv=$1
name=$2
locks=$(dirname "$0")/../lockfiles

install() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --require-hashes --no-deps --only-binary :all: "$@"
}

if [ "$name" = cpu ]; then
    # From wherever pip is set to look, which serves mirrors; otherwise from PyTorch's own page.
    install -r "$locks/torch-cpu.txt" 2>/dev/null ||
        install -r "$locks/torch-cpu.txt" --find-links https://download.pytorch.org/whl/cpu/torch/
fi
install -r "$locks/$name.txt"
