#!/usr/bin/env bash
# ./run.sh             set up, then run the demo
# ./run.sh test [...]  set up, then run the tests; further arguments go to pytest
# ./run.sh ...         set up, then pass the arguments to capsule
# PYTHON names the interpreter, and CAPSULE_VARIANT (cpu or cuda) the build of torch.
set -euo pipefail
root=$(cd "$(dirname "$0")" && pwd -P)
unset PYTHONPATH PYTHONHOME

say() { echo "$@" >&2; }
fail() { say "Error: $*"; exit 2; }

find_python() {
    local supported='import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
    for candidate in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        if "$candidate" -c "$supported" 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    fail "capsule needs Python 3.11, 3.12 or 3.13. Install one, or name it in PYTHON."
}

# Root gets the PDF's system libraries installed. Others get the line to type, from capsule itself.
install_system_libraries() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 0
    local missing=()
    while read -r package; do
        dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
    done <"$root/capsule/report/debian-packages.txt"
    [ ${#missing[@]} = 0 ] && return
    say "Installing ${missing[*]}"
    { apt-get update -qq && apt-get install -y -qq --no-install-recommends "${missing[@]}"; } \
        >/dev/null </dev/null || say "That failed. The PDF may need them."
}

stamp() { { echo "$root"; cat "$root/pyproject.toml" "$root"/lockfiles/*.txt; } | cksum; }
is_fresh() { [ -x "$1/bin/python" ] && [ "$(cat "$1/$2.installed" 2>/dev/null)" = "$(stamp)" ]; }

add_lock() {
    say "Installing lockfiles/$2.txt into ${1##*/} (once)"
    "$root/scripts/install-lock.sh" "$1" "$2" >&2 ||
        fail "the packages could not be installed. Check the network, then run this again."
}

build() {
    local venv=$1 lock=$2 python
    is_fresh "$venv" "$lock" && return
    python=$(find_python)
    "$python" -m venv --clear "$venv" >&2 ||
        fail "no virtual environment could be made. On Debian: sudo apt-get install python3-venv"
    add_lock "$venv" "$lock"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --no-deps --no-build-isolation --editable "$root" >&2
    stamp >"$venv/$lock.installed"
}

# A built environment keeps its variant, since a cluster's login node has no GPU to detect.
if [ -n "${CAPSULE_VARIANT:-}" ]; then
    variant=$CAPSULE_VARIANT
elif [ -e "$root/.venv/cuda.installed" ]; then
    variant=cuda
elif [ ! -e "$root/.venv/cpu.installed" ] && nvidia-smi -L >/dev/null 2>&1; then
    variant=cuda
else
    variant=cpu
fi
[ "$variant" = cpu ] || [ "$variant" = cuda ] || fail "CAPSULE_VARIANT must be cpu or cuda."

[ $# = 0 ] && set -- run
venv=$root/.venv
case $1 in
    cache | compare | lock | report | verify | --help)
        is_fresh "$venv" "$variant" || { venv=$root/.venv-light; variant=light; } ;;
esac
case $1 in
    check | report | run | test) install_system_libraries ;;
esac
build "$venv" "$variant"

add_once() { is_fresh "$venv" "$1" || { add_lock "$venv" "$1"; stamp >"$venv/$1.installed"; }; }
case " $* " in
    " fetch"*" neuro-transfer "* | " run"*" neuro-transfer "*) add_once census ;;
esac

if [ "$1" != test ]; then
    exec "$venv/bin/capsule" "$@"
fi
shift
add_once dev
cd "$root"
if [ $# = 0 ]; then
    # The processes fill the cores, and threads that wait for a core spin.
    export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
    set -- --numprocesses auto --maxprocesses 4 --dist loadfile
fi
exec "$venv/bin/python" -m pytest "$@"
