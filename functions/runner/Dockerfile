# The runner and the node agent. From the repository's root:
#   docker build -f functions/runner/Dockerfile -t fabricmap .
# XDR needs infiniband-diags 50, which Debian 12 lacks.
ARG BASE=python:3.12-slim-trixie

FROM ${BASE} AS build
# Fewer make a much smaller image: k8s alone serves InfiniBand, NetQ and node labels.
ARG EXTRAS=all
WORKDIR /source
COPY requirements/hashes.txt requirements/installer.txt requirements/
RUN pip install --no-cache-dir --require-hashes --requirement requirements/installer.txt
COPY pyproject.toml README.md ./
COPY shared shared
COPY functions/runner/install.sh functions/runner/
# The root file system is read-only at run time, so the bytecode is made now.
RUN UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 sh functions/runner/install.sh /opt/fabricmap "${EXTRAS}"

FROM ${BASE}
# ssh needs its user in /etc/passwd.
RUN apt-get update \
    && apt-get install -y --no-install-recommends infiniband-diags lldpd openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 fabricmap \
    && useradd --uid 65532 --gid 65532 --home-dir /var/lib/fabricmap --create-home fabricmap
COPY --from=build /opt/fabricmap /opt/fabricmap
ENV PATH=/opt/fabricmap/bin:${PATH}
USER 65532:65532
EXPOSE 49021
# tini reaps what ssh and a timed-out ibnetdiscover leave behind.
ENTRYPOINT ["tini", "--", "fabricmap"]
CMD ["serve"]
