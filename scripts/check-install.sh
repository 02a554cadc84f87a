#!/usr/bin/env bash
# Installs the last commit as a wheel and from a git URL, each in a new environment with the locked
# packages. Each then runs the demo and verifies it, from another folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
cd "$scratch"

for source in wheel git; do
    python3 -m venv "$source"
    "$root/scripts/install-lock.sh" "$scratch/$source" cpu
    package=git+file://$root
    if [ "$source" = wheel ]; then
        "$source/bin/pip" wheel --quiet --no-deps --wheel-dir dist "$package"
        package=$(echo dist/*.whl)
    fi
    "$source/bin/pip" install --quiet "$package"
    time CAPSULE_CACHE=$source/cache "$source/bin/capsule" run demo --out "$source/run" | tail -1
    time "$source/bin/capsule" verify "$source/run" | tail -1
    "$source/bin/capsule" verify published | tail -1
done
cmp {wheel,git}/run/predictions.csv
echo "Both installs pass, with the same predictions."
