# docker build --target command -t shardmill .          the program
# docker build --target worker -t shardmill-worker .    a Beam worker, as for Dataflow
#
# Keep both versions equal to those of the driver: see constraints.txt.
ARG PYTHON=3.11
ARG BEAM=2.78.0

FROM python:${PYTHON}-slim AS base
# Give --build-arg EXTRAS=dataflow,train for an image that trains too.
ARG EXTRAS=dataflow
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /opt/shardmill
COPY pyproject.toml setup.py constraints.txt README.md LICENSE ./
COPY shardmill shardmill
RUN export PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
    && pip install --constraint constraints.txt ".[${EXTRAS}]" && pip check
WORKDIR /data

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM base AS worker
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base AS command
# Any --user can then keep compiled code and downloads.
ENV HOME=/tmp
USER 65534
ENTRYPOINT ["shardmill"]
