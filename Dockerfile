ARG BASE=python:3.11-slim-bookworm@sha256:0a310eeecf4e1f5a0743f9a6520c90c88d089c903ca5fd283f501e3a805f5f89

FROM ${BASE} AS build
# cpu or cuda
ARG VARIANT=cpu
# A folder or page with the CPU build of torch, where PyTorch's own page cannot be reached.
ARG TORCH_LINKS=""
WORKDIR /source
COPY lockfiles lockfiles
COPY scripts/install-lock.sh scripts/
# The optional secret is a certificate bundle, for a proxy. It does not stay in the image.
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && python3 -m venv /opt/venv \
 && PIP_NO_CACHE_DIR=1 PIP_FIND_LINKS="$TORCH_LINKS" scripts/install-lock.sh /opt/venv "$VARIANT"
COPY . .
RUN /opt/venv/bin/pip install --quiet --no-cache-dir --no-index --no-deps --no-build-isolation .

FROM ${BASE}
COPY capsule/report/debian-packages.txt /opt/
RUN apt-get update \
 && xargs -a /opt/debian-packages.txt apt-get install -y --no-install-recommends \
 && rm -rf /var/lib/apt/lists/* \
 && mkdir /data /out
COPY --from=build /opt/venv /opt/venv
# Any user id must work, so nothing depends on an account or a home folder.
ENV PATH=/opt/venv/bin:$PATH \
    CAPSULE_CONTAINER=1 \
    HOME=/tmp \
    USER=capsule \
    MPLCONFIGDIR=/tmp/matplotlib \
    PYTHONNOUSERSITE=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    LANG=C.UTF-8
# Writable even under --read-only.
VOLUME /tmp
WORKDIR /data
ENTRYPOINT ["capsule"]
CMD ["run"]
