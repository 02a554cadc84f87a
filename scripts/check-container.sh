#!/usr/bin/env bash
# Builds the Dockerfile with buildah and runs the demo with podman: offline, as an arbitrary user,
# on a read-only root. Run it as root, on Debian with: buildah podman runc debootstrap.
#
# With --stand-in-base, the base image is made with debootstrap, for a machine that reaches no
# image registry. It holds this machine's resolv.conf, so do not publish the result.
# pip's certificate bundle (PIP_CERT) and wheel folder (PIP_FIND_LINKS) are passed to the build.
set -euo pipefail
cd "$(dirname "$0")/.."
image=localhost/capsule:cpu
limits=(--ulimit nofile=4096:4096 --ulimit nproc=4096:4096)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

options=()
if [ "${1:-}" = --stand-in-base ]; then
    base=localhost/capsule-base:bookworm
    if ! podman image exists $base; then
        debootstrap --variant=minbase --include=ca-certificates,python3,python3-venv \
            bookworm "$scratch/base" >/dev/null
        rm -f "$scratch"/base/var/cache/apt/archives/*.deb
        tar -C "$scratch/base" -c . | podman import --change 'ENV PATH=/usr/sbin:/usr/bin' - $base
    fi
    options+=(--pull-never --build-arg "BASE=$base")
fi
if [ -f "${PIP_CERT:-}" ]; then
    options+=(--secret "id=ca,src=$PIP_CERT")
fi
if [ -d "${PIP_FIND_LINKS:-}" ]; then
    options+=(--build-arg TORCH_LINKS=/wheels --volume "$PIP_FIND_LINKS:/wheels:ro")
fi
buildah build --isolation chroot --layers "${limits[@]}" "${options[@]}" --tag $image .

locked_down() {
    podman --runtime runc run --rm --pull=never "${limits[@]}" --network none --user 1234:1234 \
        --read-only --read-only-tmpfs=false --cap-drop all --security-opt no-new-privileges "$@"
}

echo "== With nothing mounted"
time locked_down $image 2>&1 | tee "$scratch/log"
grep -q 'Nothing is mounted at /out' "$scratch/log"

echo "== Twice with /out mounted"
for out in first second; do
    install -d -o 1234 -g 1234 "$scratch/$out"
    time locked_down --volume "$scratch/$out:/out" $image >/dev/null
    test -s "$scratch/$out/demo/report.pdf"
done
diff -r "$scratch"/{first,second}/demo/evidence
cmp "$scratch"/{first,second}/demo/predictions.csv

echo "== The transfer study, on two workers"
time locked_down --volume "$scratch/first:/out" $image run neuro-transfer-demo --workers 2 >/dev/null
locked_down --volume "$scratch/first:/out" $image verify /out/neuro-transfer-demo
echo "The container passes: both runs gave the same evidence and predictions."
