#!/usr/bin/env bash
# Rewrites lockfiles/ from pyproject.toml, then checks that each lock resolves to wheels on every
# supported platform. Needs uv. Pins are kept unless you pass uv's --upgrade or --upgrade-package.
set -euo pipefail
cd "$(dirname "$0")/.."
uv=${UV:-uv}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

compile() {
    "$uv" pip compile --quiet --universal --python-version 3.11 --fork-strategy fewest \
        --no-header --no-annotate "$@"
}
derive() {
    local name=$1
    shift
    compile --generate-hashes --constraint "$scratch/all.txt" "$@" >"lockfiles/$name.txt"
}

# One resolution for everything, so that the locks agree wherever they overlap.
torch=$(sed -n 's/^torch==\([0-9.]*\).*/\1/p' lockfiles/torch-cpu.txt)
echo "torch==$torch" >"$scratch/torch.txt"
cat lockfiles/{cuda,dev}.txt >"$scratch/all.txt" 2>/dev/null || true
compile pyproject.toml --extra census --group build --group dev --group light \
    --constraint "$scratch/torch.txt" --output-file "$scratch/all.txt" "$@"

derive cuda pyproject.toml --group build
derive light --group light --group build
derive dev --group dev
derive census <(echo tiledbsoma)
grep -oE '^(nvidia-|cuda-|triton)[a-z0-9-]*' lockfiles/cuda.txt >"$scratch/gpu-only.txt"
derive cpu pyproject.toml --group build --excludes "$scratch/gpu-only.txt"
sed -E "s/^(torch==$torch) .*\\\\$/\1 ; sys_platform != 'linux' \\\\/" lockfiles/cpu.txt >"$scratch/cpu.txt"
{ echo "-r torch-cpu.txt"; cat "$scratch/cpu.txt"; } >lockfiles/cpu.txt

export MACOSX_DEPLOYMENT_TARGET=14.0
for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin; do
    for python in 3.11 3.12 3.13; do
        for lock in "$scratch/cpu.txt" lockfiles/{census,cuda,dev,light}.txt; do
            "$uv" pip install --quiet --dry-run --target "$scratch/none" --require-hashes --no-deps \
                --only-binary :all: --python-platform $platform --python-version $python -r "$lock"
        done
        echo "Resolves: $platform, Python $python"
    done
done
